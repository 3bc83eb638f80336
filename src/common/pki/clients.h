/* What a site, a route or a layer demands of a client's certificate. */
#pragma once

#include "common/config/config.h"
#include "common/pki/anchors.h"

struct client_policy {
    struct anchors *anchors;  /* NULL: every client counts as anonymous */
    bool optional;            /* a client may have none; a bad one is refused all the same */
    const char *const *names; /* if there are any, the certificate has to be for one of them */
    size_t name_count;
};

/* Reads `client-ca`, `client-auth`, `client-names` and `crl` from the mapping. */
void client_policy_read(struct node mapping, struct client_policy *policy);

/* Returns a new reference, or NULL with CHECK_CLIENT_CERTIFICATE. */
struct identity *client_policy_verify(const struct client_policy *policy, struct span chain,
                                      struct error *error);

/* The same with the staple that came with it, which may be empty. */
struct identity *client_policy_verify_stapled(const struct client_policy *policy, struct span chain,
                                              struct span staple, struct error *error);
