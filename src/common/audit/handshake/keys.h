/* The handshake's cryptography: the transcript, X25519 shares, and the keys derived from both. */
#pragma once

#include "common/audit/handshake/hello.h"
#include "common/audit/keyring.h"

/* Fetched once, because a fetch takes global locks. NULL after a failure. */
struct algorithms {
    EVP_MD *sha256;
    EVP_KDF *hkdf;
    EVP_MAC *hmac;
    EVP_CIPHER *aead;
};

const struct algorithms *algorithms(void);

enum {
    TRANSCRIPT_SIZE = 32,
    CONFIRM_MAC_SIZE = 32,
};

struct transcript {
    uint8_t hash[TRANSCRIPT_SIZE];
};

/* SHA-256 of the two, joined. `hash` may overlap them. */
MUST_CHECK bool hash_pair(struct span first, struct span second, uint8_t hash[TRANSCRIPT_SIZE],
                          struct error *error);

/* T = H(hello), and T = H(T || body). */
MUST_CHECK bool transcript_start(struct transcript *transcript, const struct hello *hello,
                                 struct error *error);
MUST_CHECK bool transcript_add(struct transcript *transcript, struct span body,
                               struct error *error);

/* The name that every party's logs give the channel whose final T this is. */
MUST_CHECK bool transcript_id(const struct transcript *final, uint8_t id[CHANNEL_ID_SIZE],
                              struct error *error);

/* The X25519 key pair of these private bytes, with its public half in `share`. */
EVP_PKEY *share_new(const uint8_t private_key[SHARE_SIZE], uint8_t share[SHARE_SIZE],
                    struct error *error);

/* Where to put each key that is wanted of a pair of parties; NULL for the others. */
struct pair_keys {
    uint8_t *request, *response, *confirm;
    uint8_t (*seal)[KEY_SIZE]; /* two, by direction */
};

/* Derives the keys that we share with the owner of `share`. Fails with `check` if the share gives
 * an all-zero secret. */
MUST_CHECK bool pair_keys_derive(EVP_PKEY *own, const uint8_t share[SHARE_SIZE],
                                 const struct transcript *salt, struct pair_keys keys,
                                 enum check check, struct error *error);

MUST_CHECK bool confirm_mac(const uint8_t key[KEY_SIZE], struct span covered,
                            uint8_t mac[CONFIRM_MAC_SIZE], struct error *error);

/* Appends the exporter's context for a channel on a pooled segment. The stream's id keeps two apart
 * even if a client has repeated its hello. */
MUST_CHECK bool pooled_binding_context(struct buf *out, const struct hello *hello, uint32_t stream,
                                       struct error *error);
