#include <stdlib.h>

#include "common/audit/handshake/attestations.h"
#include "common/channel/handshake_io.h"
#include "common/connect/segment.h"
#include "dishonest.h"

struct greeted {
    struct hello hello;
    struct trail trail;
    struct segment next;
};

static bool answer_client(struct cheat *cheat, struct greeted *greeted)
{
    struct client_hello tls;
    enum io io;
    AWAIT(io, client_hello_peek(cheat->client, &tls, &cheat->error));
    if (io != IO_OK || !hello_extension_read(span_of(tls.extension, tls.extension_len), tls.sni,
                                             &greeted->hello, &greeted->trail, &cheat->error))
        return false;
    struct tls_answer answer = {.hello = &tls, .protocol = PROTOCOL_CHANNEL};
    suite_order_for(cheat->client_tls, &greeted->trail, &answer.order);
    cheat->client = tls_accept(cheat->client, cheat->client_tls, &answer, &cheat->error);
    if (!cheat->client)
        return false;
    AWAIT(io, tls_handshake(cheat->client));
    return io == IO_OK;
}

static bool reach_next(struct cheat *cheat, struct greeted *greeted)
{
    enum plot plot = cheat->trick->plot;
    if (plot == PLOT_SUBSTITUTE_SHARE)
        greeted->hello.share[0] ^= 1;
    if (plot == PLOT_CLEAR_FLAGS)
        greeted->hello.flags = 0;
    /* With the trail as it came, the next hop picks the suite that we picked. */
    if (plot != PLOT_SPLIT &&
        !trail_add(&greeted->trail, tls_facts(cheat->client)->params.suite, &cheat->error))
        return false;
    struct segment_settings settings = {
        .origin = greeted->hello.origin,
        .hop = {.where = cheat->next},
        .tls = cheat->next_tls,
        .protocols = PROTOCOL_CHANNEL,
        .hello = &greeted->hello,
        .trail = greeted->trail,
        .origin_anchors = cheat->anchors,
        .middlebox_anchors = cheat->anchors,
    };
    if (!segment_start(&greeted->next, &settings, NULL, &cheat->error))
        return false;
    enum io io;
    AWAIT(io, segment_poll(&greeted->next, &cheat->error));
    cheat->server = greeted->next.pipe;
    greeted->next.pipe = NULL;
    return io == IO_OK;
}

/* Leaves only the server's attestation, and returns its identity and its report. */
static struct identity *strip_middleboxes(struct cheat *cheat, struct greeted *greeted,
                                          struct tls_params *report)
{
    struct buf *message = &greeted->next.attestations;
    struct attestations list;
    if (!attestations_read(buf_span(message), &greeted->hello, tls_facts(cheat->server)->peer,
                           &list, &cheat->error))
        return NULL;
    const struct statement *server = &list.statements.items[0];
    struct identity *identity = identity_parse(server->chain, CHECK_ATTESTATION, &cheat->error);
    *report = server->client_side;
    struct buf stripped = {0};
    struct block body = message_open(&stripped, MESSAGE_ATTESTATIONS);
    buf_put(&stripped, span_first(list.all, list.all.len - list.middleboxes.len));
    buf_close_block(&stripped, body);
    buf_clear(message);
    *message = stripped;
    return identity;
}

/* The last byte of a chain is in the signature of a certificate. */
static void damage_certificate(struct cheat *cheat, struct greeted *greeted)
{
    struct buf *message = &greeted->next.attestations;
    struct span chain = tls_facts(cheat->server)->peer->chain;
    uint8_t *found = memmem(message->data, message->end, chain.data, chain.len);
    if (!found)
        abort();
    found[chain.len - 1] ^= 1;
}

static struct middlebox_handshake *attest(struct cheat *cheat, struct greeted *greeted)
{
    enum plot plot = cheat->trick->plot;
    struct tls_params server_side = tls_facts(cheat->server)->params, servers_report;
    struct identity *next_hop = plot == PLOT_STRIP_ATTESTATION || plot == PLOT_REPLACE_NEIGHBOUR
                                    ? strip_middleboxes(cheat, greeted, &servers_report)
                                    : identity_hold(tls_facts(cheat->server)->peer);
    if (!next_hop)
        return NULL;
    if (plot == PLOT_REPLACE_NEIGHBOUR)
        server_side = servers_report;
    if (plot == PLOT_DAMAGE_CERTIFICATE)
        damage_certificate(cheat, greeted);
    if (plot == PLOT_MISREPORT_SUITE)
        server_side.suite = tls_facts(cheat->client)->params.suite;
    if (plot == PLOT_MISREPORT_BINDING)
        server_side.binding[0] ^= 1;

    struct middlebox_view view = {&greeted->hello,
                                  buf_span(&greeted->next.attestations),
                                  next_hop,
                                  &tls_facts(cheat->client)->params,
                                  &server_side,
                                  false,
                                  false};
    struct middlebox_handshake *handshake = NULL;
    struct ephemeral ephemeral;
    struct buf message = {0};
    if (ephemeral_draw(&ephemeral, &cheat->error))
        handshake = middlebox_handshake_attest(&ephemeral, cheat->credential, &view, &message,
                                               &cheat->error);
    pipe_write(cheat->client, buf_span(&message));
    buf_clear(&message);
    identity_release(next_hop);
    return handshake;
}

static bool relay_confirm(struct cheat *cheat, struct middlebox_handshake *handshake)
{
    struct buf confirm = {0};
    enum io io;
    AWAIT(io, handshake_io_read(cheat->client, MESSAGE_CONFIRM, &confirm, &cheat->error));
    bool ok = io == IO_OK && middlebox_handshake_finish(handshake, buf_span(&confirm), NULL,
                                                        &cheat->outcome, time(NULL), &cheat->error);
    if (ok)
        pipe_write(cheat->server, buf_span(&confirm));
    buf_clear(&confirm);
    return ok;
}

bool cheat_handshake(struct cheat *cheat)
{
    struct greeted greeted = {0};
    bool ok = answer_client(cheat, &greeted) && reach_next(cheat, &greeted);
    if (ok && cheat->trick->plot == PLOT_SPLIT) {
        pipe_write(cheat->client, buf_span(&greeted.next.attestations));
    } else if (ok) {
        struct middlebox_handshake *handshake = attest(cheat, &greeted);
        ok = handshake && relay_confirm(cheat, handshake);
        middlebox_handshake_free(handshake);
    }
    segment_clear(&greeted.next, NULL, NULL);
    return ok;
}
