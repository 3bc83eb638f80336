/* The suites and groups that can be named, and how OpenSSL names them. */
#pragma once

#include <openssl/ssl.h>

#include "common/tls/params.h"

/* Only suites that encrypt and authenticate with a certificate are listed. NULL if unknown. */
const SSL_CIPHER *suite_by_id(uint16_t id);
const SSL_CIPHER *suite_by_name(struct span name);

/* "AES", "ChaCha20", "ARIA", "Camellia" or "other". */
const char *suite_family(uint16_t id);

/* Whether a server with this key can pick the suite. */
bool suite_fits_key(uint16_t id, const EVP_PKEY *key);

struct group {
    uint16_t id;
    int nid; /* 0 for one that only a provider knows */
    const char *name, *aliases[2];
};

const struct group *group_by_id(uint16_t id);
const struct group *group_by_name(struct span name);

/* A policy may allow a group on other segments that this library cannot use on its own. */
bool group_available(const struct group *group);

/* The number of the group that SSL_get_negotiated_group() gave, or 0. */
uint16_t group_id_of(int nid);
