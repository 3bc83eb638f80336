/* An identity: a parsed certificate chain. It is immutable and reference-counted, and any thread
 * may hold it. Parsing says nothing about trust; anchors.h does. */
#pragma once

#include <openssl/x509.h>

#include "common/base/buf.h"
#include "common/base/name.h"
#include "common/pki/chain.h"
#include "common/pki/grant.h"

enum {
    SPKI_HASH_SIZE = 32
};

struct identity {
    struct span chain; /* as it travels: leaf first, each a 2-byte length and DER */
    X509 *leaf;
    STACK_OF(X509) * intermediates;
    EVP_PKEY *key;
    uint8_t spki_sha256[SPKI_HASH_SIZE];
    char name[NAME_SIZE];      /* printable, from describe_certificate() */
    const struct grant *grant; /* set exactly if the leaf is a middlebox's */
};

/* Returns a new reference, or NULL with `check`. A chain seen lately is not parsed again. */
struct identity *identity_parse(struct span chain, enum check check, struct error *error);

/* From certificates in hand, as chain_write() takes them. NULL with CHECK_CONFIG. */
struct identity *identity_of(X509 *leaf, STACK_OF(X509) * rest, struct error *error);

/* Takes a chain that was read from `path`, which an error then names. NULL gives NULL. */
struct identity *identity_of_file(STACK_OF(X509) * chain, const char *path, struct error *error);

/* From a file that holds a chain in any order. NULL with CHECK_CONFIG. */
struct identity *identity_load(const char *path, struct error *error);

struct identity *identity_hold(struct identity *identity);
void identity_release(struct identity *identity); /* NULL is allowed */

/* Whether the leaf's subject alternative names cover this normalised name or address. A wildcard
 * stands for one whole label, and in a middlebox's certificate for nothing. */
bool identity_has_name(const struct identity *identity, const char *name);

static inline bool identity_same_key(const struct identity *a, const struct identity *b)
{
    return memcmp(a->spki_sha256, b->spki_sha256, SPKI_HASH_SIZE) == 0;
}
