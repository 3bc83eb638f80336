/* What the files that put TLS on OpenSSL share. */
#pragma once

#include <openssl/ssl.h>

#include "common/tls/engine.h"

/* RFC 8446 section 5.5 allows AES-GCM 2^24.5 full records under one key. */
enum {
    RECORD_MAX = 16 * 1024,
    RECORDS_PER_KEY = 1 << 20,
    KEYS_WORTH_IN_TLS_1_2 = 8, /* it has no key update, and a new connection costs more */
};

struct tls_context {
    SSL_CTX *ssl;
    struct tls_policy policy, usable;
    uint64_t records_per_key;
    const struct credential *credentials; /* a server's */
    const struct engine *engine;          /* in place of `ssl` */
    void *shared;                         /* the engine's */

    /* Set by tickets/. `resume` prepares a new connection; a client's resumes only with `suite`,
     * unless that is 0. */
    bool (*resume)(struct tls *tls, struct tls_context *context, uint16_t suite);
    void (*free_tickets)(struct tls_context *context);
    struct ticket_keys *keys; /* if it issues tickets */
    uint64_t ticket_lifetime_ms;
    bool early_data;
    struct ticket_cache *tickets; /* if it keeps those of others */
};

enum tls_state {
    TLS_FIRST_FLIGHT, /* accepting a channel or early data: until our first flight is out */
    TLS_HANDSHAKING,
    TLS_EARLY,     /* we have keys, and the client may be sending early data */
    TLS_HALF_OPEN, /* we have keys, and have not yet looked for the client's Finished */
    TLS_OPEN,
    TLS_FAILED,
};

/* A connection's part in resumption. */
struct ticket {
    bool allowed;
    struct tls_context *context;
    struct identity *peer; /* verified anew; it is the peer's only if the handshake resumes */
    const struct credential *own; /* that the full handshake used */
    uint64_t number, since;
};

struct tls {
    struct pipe pipe;
    SSL *ssl;
    const struct engine *engine; /* in place of `ssl` */
    void *session;               /* the engine's */
    enum tls_state state;
    bool accepting;
    bool asked_in_vain; /* for a client certificate, where we have none */
    bool renegotiation_refused;
    unsigned late_requests; /* for a certificate, since our owner last wrote */
    uint64_t records_per_key, records_written, records_read;
    struct identity *own_identity; /* a client's, held for as long as the server may ask */
    EVP_PKEY *own_key;
    bool lower_ended, read_ended, write_ended;
    enum turn_kind first_turn;
    bool begun;      /* the handshake has had a turn */
    bool written;    /* by the pipe's owner */
    bool got_ticket; /* in the latest read */
    bool holds_tickets;
    struct buf held_tickets; /* sealed records, which have to precede the next ones */
    struct tls_facts facts;
    struct ticket ticket;
    struct buf early_input;
    struct buf held_output; /* OpenSSL cannot write in the middle of the peer's flight */
    char label[TLS_LABEL_SIZE];

    /* For OpenSSL's callbacks, during the handshake. */
    char name[NAME_SIZE];
    struct buf extension;
    struct anchors *origin_anchors, *middlebox_anchors;
    const char *peeler_of;
    bool defers;
    unsigned protocols;                   /* that we offered */
    const struct credential *credentials; /* the context's */
    const struct client_policy *clients;
    struct tls_guest *guest;
};

static inline struct tls *tls_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct tls, pipe);
}

/* A ticket holds the client's chain, and has to fit a ClientHello. */
static inline bool is_worth_a_ticket(const struct identity *client)
{
    return !client || client->chain.len <= (size_t)8 * 1024;
}

/* Takes `lower`, and aborts it on failure, which is NULL. */
struct tls *tls_new(struct pipe *lower, struct tls_context *context, struct error *error);

/* The one place where OpenSSL's results become ours, for a call that returned `result`. */
enum io tls_outcome(struct tls *tls, int result);

/* Reads from the lower pipe, and notes its end or its failure. */
enum io tls_read_lower(struct tls *tls, uint8_t *into, size_t size, size_t *got);

/* Fails the connection. An error that the pipe already has stands; otherwise `reason`, an SSL_R_
 * code or 0, and the library's `text` make one. `opening` is true during the handshake. */
enum io tls_fail(struct tls *tls, bool opening, int reason, const char *text);

/* after_handshake.c: what TLS itself still does on an open connection. */
void tls_note_renegotiation(const SSL *ssl, int where, int value);
MUST_CHECK bool tls_allow_late_request(struct tls *tls);

/* Call it after counting records. A failure has gone through tls_fail(). */
enum io tls_keep_keys_fresh(struct tls *tls);

/* Install the callbacks of each side's handshake. */
MUST_CHECK bool tls_prepare_client(SSL_CTX *ssl);
MUST_CHECK bool tls_prepare_server(SSL_CTX *ssl);

enum protocol selected_protocol(const SSL *ssl);

/* On OpenSSL, once it has keys. */
MUST_CHECK bool tls_export_binding(struct tls *tls, struct span context,
                                   uint8_t binding[BINDING_SIZE], struct error *error);

/* Accepting on OpenSSL, once it has chosen: the credential that this handshake shows, or that the
 * session which it resumes was shown. */
const struct credential *tls_own_credential(const struct tls *tls);

/* stapling.c. */
MUST_CHECK bool stapling_ask(SSL_CTX *ssl);
MUST_CHECK bool stapling_offer(SSL_CTX *ssl);

/* For a server whose chain is verified. `staple` is empty if it sent none. */
MUST_CHECK bool tls_check_staple(struct tls *tls, struct span staple);

/* Appends the suites of one version as OpenSSL's list, and a NUL. */
void suites_write(struct buf *out, const uint16_t *suites, size_t count, uint16_t version);
