#include "support/crl.h"

#include "middlebox/cert/command.h"
#include "support/unit.h"

const char *crl_for_one_day(struct pki *pki)
{
    static const struct cert_options options = {.revokes = true, .days = 1};
    struct error error = {0};
    const char *path = pki_path(pki, "ca.crl");
    assert_true(cert_revoke(&options, pki->ca, pki_path(pki, "ca.key"), path, &error));
    return path;
}
