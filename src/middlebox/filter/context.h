#pragma once

#include "common/audit/path.h"
#include "common/connect/pool_client.h"
#include "common/net/address.h"

/* What filters know of a connection. It must outlive the exchanges that use it.
 */
struct filter_context {
    union address client, local;
    const struct path *path;   /* by which the client came */
    const struct seals *seals; /* of a channel that we relay. An end sees all, and has none here */
    const char *origin;
    const char *client_name; /* of a verified certificate, or else the proxy's user, or else "" */
    const char *inside;      /* the outer layer that it came in; NULL or "" for none */

    /* Whatever a gateway sends on counts as its own word, so before its filters it removes the
     * unfounded claims of a request; see connection/claims.h. It also sees to Date,
     * Max-Forwards and 100 without a permission. */
    bool drops_claims;

    struct pool_client *pool_client; /* the connection, for a login at an authoriser; may be NULL */
    size_t workers;                  /* of the daemon, which share an inspector's connections */
};
