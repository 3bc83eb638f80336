/* Built in place of the rest of this folder when GnuTLS is left out. */
#include "common/tls/gnutls/engine.h"

const struct engine *engine_gnutls(struct error *error)
{
    return fail_null(
        error, CHECK_CONFIG,
        "this build has no GnuTLS; install its headers (libgnutls28-dev) and build with "
        "-DHOPSEAL_GNUTLS=ON");
}
