/* Makes keys and certificates, in memory. */
#pragma once

#include <time.h>

#include "common/pki/credential.h"

enum key_type {
    KEY_P256,
    KEY_P384,
    KEY_ED25519,
    KEY_RSA, /* 2048 bits */
};

enum cert_kind {
    CERT_SERVER,
    CERT_CLIENT,
    CERT_MIDDLEBOX,
    CERT_CA,
};

struct cert_order {
    enum cert_kind kind;
    /* A server's are host names, wildcards or addresses, and a middlebox's a host name. A CA's is
     * any text. A client's is either; only a host name or address becomes an alternative name. */
    const char *const *names;
    size_t name_count;
    const struct grant *grant; /* a middlebox's */
    time_t not_before, not_after;
    EVP_PKEY *key; /* the subject's; it needs its private half only to sign itself */
};

/* These return NULL on failure, with CHECK_CONFIG if the order is at fault. */
EVP_PKEY *issue_key(enum key_type type, struct error *error);

/* The certificate followed by the issuer's chain short of its root. With no `issuer` it signs
 * itself. */
struct identity *issue_certificate(const struct cert_order *order, const struct credential *issuer,
                                   struct error *error);
