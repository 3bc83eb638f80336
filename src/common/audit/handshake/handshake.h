/* The handshake that makes a channel, as each kind of party runs it. Bytes in, bytes out.
 *
 *     client               middlebox                  server
 *     new      -- hello ->               -- hello ->
 *     finish   <- attestations -- attest <- attestations -- attest
 *              -- confirm ->      finish -- confirm ->      finish
 *
 * Messages are whole, as message_scan() finds them, and are appended to `out`, which gains nothing
 * on failure. A handshake serves one connection and finishes at most once. It borrows its policy
 * until it is freed, and copies or holds everything else. The free functions take NULL.
 * Certificates and endorsements are judged as of `now`. */
#pragma once

#include "common/audit/handshake/hello.h"
#include "common/audit/handshake/keys.h"
#include "common/audit/keyring.h"
#include "common/audit/policy.h"

/* The random inputs of one party's handshake. Draw new ones for each: a share is never reused. */
struct ephemeral {
    uint8_t key[SHARE_SIZE];   /* an X25519 private key */
    uint8_t nonce[NONCE_SIZE]; /* only the client uses it */
};

/* The functions that start a handshake wipe the one they are given, whether or not they succeed. */
MUST_CHECK bool ephemeral_draw(struct ephemeral *ephemeral, struct error *error);

/* ---- The end that makes the hello: a client, or a gateway for a stock client ---- */

struct client_handshake;

/* `origin` is normalised. A gateway passes what it saw of its stock client as `before`, and its
 * middlebox credential in the policy; a client passes NULL. */
struct client_handshake *client_handshake_new(struct ephemeral *ephemeral, const char *origin,
                                              const struct audit_policy *policy,
                                              const struct hearsay *before, struct error *error);

const struct hello *client_handshake_hello(const struct client_handshake *handshake);

/* Checks the attestations, given our view of the first segment and the TLS peer's certificate, and
 * writes confirm, in an introduction if the first hop gets `first_hop_credential`. */
MUST_CHECK bool client_handshake_finish(struct client_handshake *handshake,
                                        struct span attestations, const struct tls_params *segment,
                                        struct identity *peer, struct buf *out,
                                        struct keyring *keys, time_t now, struct error *error);

/* Borrowed; path_hold() keeps it. After a failed finish it is the path as the messages claimed it,
 * for reports, and unverified parties have TRUST_NONE. If they were unreadable, it ends at the
 * middlebox that sent them, or else `count` is 0. */
struct path *client_handshake_path(const struct client_handshake *handshake);

/* After a finish that went well: T as of the server's attestation, which a second path compares. */
const struct transcript *client_handshake_transcript(const struct client_handshake *handshake);

void client_handshake_free(struct client_handshake *handshake);

/* ---- A middlebox that relays the channel ---- */

struct middlebox_handshake;

/* What a middlebox has once the next hop has answered. */
struct middlebox_view {
    const struct hello *hello;
    struct span attestations;        /* from the next hop */
    const struct identity *next_hop; /* its TLS certificate */
    const struct tls_params *client_side, *server_side;
    bool asks_client;  /* it will finish with anchors for client certificates */
    bool takes_pooled; /* as in struct audit_policy */
};

/* Writes the attestations with ours added. */
struct middlebox_handshake *middlebox_handshake_attest(struct ephemeral *ephemeral,
                                                       const struct credential *credential,
                                                       const struct middlebox_view *view,
                                                       struct buf *out, struct error *error);

/* What the server seals, or NULL. Our attestation says that we accept it, so the caller sends that
 * only if it does. */
const struct seals *middlebox_handshake_seals(const struct middlebox_handshake *handshake);

struct middlebox_outcome {
    struct keyring keys;
    unsigned flags;          /* those of a path */
    enum verdict verdict;    /* as the ends claim it: partial if either is a gateway */
    struct identity *client; /* owned by the caller; NULL unless `clients` verified it */
    struct span confirm;     /* what to relay: within the message, without any introduction */

    /* The path as the messages claim it. */
    uint8_t id[CHANNEL_ID_SIZE];
    struct seals *seals; /* borrowed from the handshake */
    size_t parties;
    enum role first, last;
    bool first_is_current, next_is_current, last_is_current;
};

/* Checks confirm, and any introduction around it. `clients` may be NULL. */
MUST_CHECK bool middlebox_handshake_finish(struct middlebox_handshake *handshake,
                                           struct span confirm, const struct client_policy *clients,
                                           struct middlebox_outcome *outcome, time_t now,
                                           struct error *error);

/* The path as a middlebox knows it: every position, but only the identities of the client, if it
 * was verified, and `own`. The caller may add its next hop's and its segments. NULL for lack of
 * memory. */
struct path *middlebox_path(const struct middlebox_outcome *outcome, const char *origin,
                            struct identity *own);

void middlebox_handshake_free(struct middlebox_handshake *handshake);

/* ---- The end that answers the hello: a server, or a gateway for a stock server ---- */

struct server_handshake;

/* Writes the attestations, which are ours alone. A gateway passes what it saw of its stock server,
 * with that server's certificate, as `beyond`; a server passes NULL. */
struct server_handshake *
server_handshake_attest(struct ephemeral *ephemeral, const struct credential *credential,
                        const struct hello *hello, const struct audit_policy *policy,
                        const struct tls_params *segment, const struct hearsay *beyond,
                        struct buf *out, struct error *error);

MUST_CHECK bool server_handshake_finish(struct server_handshake *handshake, struct span confirm,
                                        struct keyring *keys, time_t now, struct error *error);

/* As client_handshake_path(). */
struct path *server_handshake_path(const struct server_handshake *handshake);

/* T as of our attestation. */
const struct transcript *server_handshake_transcript(const struct server_handshake *handshake);

void server_handshake_free(struct server_handshake *handshake);
