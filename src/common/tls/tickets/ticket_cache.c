/* The tickets that stock servers gave us: the latest for each name, as far as there is room. */
#include <pthread.h>

#include "common/tls/connection.h"
#include "common/tls/tickets/ticket_keys.h"
#include "common/tls/tickets/tickets.h"

enum {
    TICKET_CACHE_SLOTS = 256,
    TICKET_CACHE_ENTRY_MAX = 16 * 1024, /* of a ticket and the server's chain together */
};

struct cached_ticket {
    char name[NAME_SIZE];
    SSL_SESSION *session; /* never given to a connection, which would mark it as used */
    struct identity *server;
    uint64_t since; /* the full handshake that it goes back to */
};

struct ticket_cache {
    pthread_mutex_t lock;
    struct cached_ticket *slots[TICKET_CACHE_SLOTS];
};

static struct cached_ticket **slot_of(struct ticket_cache *tickets, const char *name)
{
    size_t sum = 0;
    for (; *name; name++)
        sum = sum * 31 + (uint8_t)*name;
    return &tickets->slots[sum % TICKET_CACHE_SLOTS];
}

static void entry_free(struct cached_ticket *entry)
{
    if (!entry)
        return;
    SSL_SESSION_free(entry->session);
    identity_release(entry->server);
    free(entry);
}

/* Always 0, which leaves `session` with OpenSSL. */
static int on_session(SSL *ssl, SSL_SESSION *session)
{
    struct tls *tls = SSL_get_app_data(ssl);
    tls->got_ticket = true;
    struct identity *server = SSL_session_reused(ssl) ? tls->ticket.peer : tls->facts.peer;
    const uint8_t *ticket;
    size_t len;
    SSL_SESSION_get0_ticket(session, &ticket, &len);
    if (!tls->ticket.allowed || !server || selected_protocol(ssl) == PROTOCOL_CHANNEL ||
        len + server->chain.len > TICKET_CACHE_ENTRY_MAX)
        return 0;
    struct cached_ticket *entry = calloc(1, sizeof *entry);
    if (!entry)
        return 0;
    memcpy(entry->name, tls->name, sizeof entry->name);
    entry->server = identity_hold(server);
    entry->since = SSL_session_reused(ssl) ? tls->ticket.since : ticket_clock();
    entry->session = SSL_SESSION_dup(session);
    struct ticket_cache *tickets = tls->ticket.context->tickets;
    pthread_mutex_lock(&tickets->lock);
    struct cached_ticket **slot = slot_of(tickets, tls->name);
    struct cached_ticket *old = *slot;
    *slot = entry;
    pthread_mutex_unlock(&tickets->lock);
    entry_free(old);
    return 0;
}

static void free_cache(struct tls_context *context)
{
    struct ticket_cache *tickets = context->tickets;
    for (size_t i = 0; i < TICKET_CACHE_SLOTS; i++)
        entry_free(tickets->slots[i]);
    pthread_mutex_destroy(&tickets->lock);
    free(tickets);
}

static uint16_t suite_of(const SSL_SESSION *session)
{
    return SSL_CIPHER_get_protocol_id(SSL_SESSION_get0_cipher(session));
}

/* Offers the ticket for the name, if there is one that still holds. */
static bool offer(struct tls *tls, struct tls_context *context, uint16_t suite)
{
    struct ticket_cache *tickets = context->tickets;
    if (tls->own_identity || tls->peeler_of || (tls->guest && !tls->guest->resume_ms))
        return true;
    tls->ticket.context = context;
    tls->ticket.allowed = true;
    SSL_clear_options(tls->ssl, SSL_OP_NO_TICKET);

    pthread_mutex_lock(&tickets->lock);
    const struct cached_ticket *entry = *slot_of(tickets, tls->name);
    bool found = entry && entry->session && strcmp(entry->name, tls->name) == 0 &&
                 (!suite || suite_of(entry->session) == suite) &&
                 (!tls->guest || ticket_clock() - entry->since < tls->guest->resume_ms);
    tls->ticket.since = found ? entry->since : 0;
    SSL_SESSION *session = found ? SSL_SESSION_dup(entry->session) : NULL;
    struct identity *server = session ? identity_hold(entry->server) : NULL;
    pthread_mutex_unlock(&tickets->lock);

    /* The chain may have expired since, and another route may have other anchors. A resumed
     * handshake has no staple, so where one is demanded nothing resumes. */
    struct error ignored;
    if (server)
        tls->ticket.peer = anchors_verify_presented(tls->origin_anchors,
                                                    &(struct presented){.chain = server->chain},
                                                    USAGE_ORIGIN, tls->name, time(NULL), &ignored);
    if (tls->ticket.peer)
        SSL_set_session(tls->ssl, session);
    SSL_SESSION_free(session);
    identity_release(server);
    return true;
}

bool tls_context_keep_tickets(struct tls_context *context)
{
    if (context->tickets)
        return true;
    context->tickets = calloc(1, sizeof *context->tickets);
    if (!context->tickets)
        return false;
    context->resume = offer;
    context->free_tickets = free_cache;
    pthread_mutex_init(&context->tickets->lock, NULL);
    SSL_CTX_set_session_cache_mode(context->ssl, SSL_SESS_CACHE_CLIENT |
                                                     SSL_SESS_CACHE_NO_INTERNAL |
                                                     SSL_SESS_CACHE_NO_AUTO_CLEAR);
    SSL_CTX_sess_set_new_cb(context->ssl, on_session);
    return true;
}
