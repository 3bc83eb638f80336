/* The cryptography of records: one party's hash context and keyed contexts on one segment.
 *
 * A tag is the first 16 bytes of HMAC-SHA256, under its owner's key for the receiver, over
 *
 *   exchange-number(8) count(8) type(1) flags(1) entry previous-tag
 *
 * `count` is how many records the owner sent before this one in this exchange and direction,
 * `entry` is its entry without the tag, and `previous-tag` is empty for the source. */
#pragma once

#include <openssl/evp.h>

#include "common/audit/keyring.h"
#include "common/audit/record/record.h"

struct tagger {
    EVP_MD_CTX *hash;
    EVP_MAC_CTX *send;
    EVP_MAC_CTX *receive[PARTIES_MAX]; /* by position; only at an endpoint */
    EVP_CIPHER_CTX *seal, *open;       /* only at an endpoint of a channel with seals */
};

/* For a party that sends in `direction`. `parties` is the count of the path at an endpoint, and 0
 * at a middlebox, which verifies nothing. Clear the tagger even after a failure. */
MUST_CHECK bool tagger_init(struct tagger *tagger, const struct keyring *keys,
                            enum direction direction, size_t parties, struct error *error);
void tagger_clear(struct tagger *tagger);

/* SHA-256. These two fail only if the library does. */
MUST_CHECK bool tagger_hash(struct tagger *tagger, struct span bytes,
                            uint8_t digest[RECORD_DIGEST_SIZE], struct error *error);

struct tag_input {
    uint64_t number, count;
    enum part_type type;
    bool end;
    struct span entry, previous;
};

MUST_CHECK bool tag_make(EVP_MAC_CTX *key, const struct tag_input *input,
                         uint8_t tag[RECORD_TAG_SIZE], struct error *error);
