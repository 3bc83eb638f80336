/* What the handshakes of a channel's two ends have in common. */
#pragma once

#include "common/audit/handshake/handshake.h"
#include "common/audit/handshake/path_check.h"

struct handshake_end {
    const struct audit_policy *policy;
    struct path *path;
    EVP_PKEY *key;        /* our ephemeral key; NULL once it has been used */
    struct statement own; /* its `stock_chain` lives in the path */
};

/* Sets up a zeroed end, whose `own` gets its role, share and hearsay. `stock` is a gateway's
 * hearsay, or NULL. Clear the end even after a failure. */
MUST_CHECK bool handshake_end_start(struct handshake_end *end, enum statement_form form,
                                    const struct ephemeral *ephemeral, const char *origin,
                                    const struct hearsay *stock, struct error *error);

/* False, with an error, if the end has already tried to finish. */
MUST_CHECK bool handshake_end_is_fresh(const struct handshake_end *end, struct error *error);

/* Fills in the keys for the entries that middleboxes will send us. */
MUST_CHECK bool handshake_end_derive(const struct handshake_end *end,
                                     const struct path_check *checker, struct keyring *keys);

/* Destroys the ephemeral key, and `keys` too unless `ok`. Returns `ok`. See excuse_if_starved(). */
bool handshake_end_finish(struct handshake_end *end, bool ok, struct keyring *keys,
                          struct error *error);

void handshake_end_clear(struct handshake_end *end);
