/* The mode terminate, for a channel: a segment on each side, our attestation between them, and the
 * filters on every exchange. */
#include "common/audit/handshake/attestations.h"
#include "common/audit/handshake/endorsement.h"
#include "common/audit/handshake/handshake.h"
#include "common/channel/channel.h"
#include "common/channel/handshake_io.h"
#include "common/connect/segment.h"
#include "middlebox/connection.h"

enum relay_state {
    ANSWERING,  /* until we know the suite on the client's side */
    CONNECTING, /* both segments' handshakes */
    AWAITING_CONFIRM,
    RELAYING,
    FINISHING, /* the client has left */
};

struct relay {
    enum relay_state state;

    struct segment segment;
    struct segment_pooling pooling;
    struct middlebox_handshake *handshake;

    struct session *next;
    struct path *path; /* as far as we know it */

    bool continued; /* an exchange has gone onward */
    bool retiring, draining, doomed;
};

/* ---- Exchanges ---- */

static enum io open_next(struct forwarder *forwarder, struct request *request,
                         struct exchange **answer, struct error *error)
{
    struct inbound *inbound = inbound_of(forwarder);
    struct relay *relay = connection_of(inbound)->state;
    /* The next hop would refuse what is past its limit, which it has yet to name. */
    if (relay->continued && session_state(relay->next) == IO_WAIT &&
        !session_bottom(relay->next)->peer_streams)
        return IO_WAIT;
    request->next = inbound->next;
    enum io result = channel_continue(relay->next, request->exchange, answer);
    if (result == IO_WAIT)
        return IO_WAIT;
    relay->continued = true;
    if (result == IO_OK && (*answer = filter_responses(inbound, request, *answer)))
        return IO_OK;
    if (result == IO_OK)
        fail_memory(error);
    else if (result == IO_END)
        error_set(error, CHECK_CONNECTION, "the next hop takes no more exchanges");
    else
        *error = relay->next->error;
    return IO_FAILED;
}

static bool is_fatal(struct forwarder *forwarder)
{
    if (inbound_has_failed(forwarder))
        return true;
    struct relay *relay = connection_of(inbound_of(forwarder))->state;
    relay->doomed = session_state(relay->next) == IO_FAILED;
    return relay->doomed;
}

/* It has no `reply`, since we may not be the source of a 502. */
static const struct forwarder_ops ops = {.wrap = filter_requests,
                                         .own_response = filters_response,
                                         .held_head = filters_held_head,
                                         .open = open_next,
                                         .is_fatal = is_fatal,
                                         .report = middlebox_report};

/* ---- States ---- */

static enum io answer(struct middlebox_connection *connection, struct relay *relay)
{
    struct inbound *inbound = &connection->inbound;
    const struct route *route = connection->route;
    if (inbound->phase == ACCEPT_GREETING &&
        !inbound_answer(inbound, route->client_tls, PROTOCOL_CHANNEL, NULL))
        return IO_FAILED;
    if (inbound_handshake(inbound) == IO_FAILED)
        return IO_FAILED;
    uint16_t suite = tls_facts(inbound->pipe)->params.suite;
    if (!suite)
        return IO_WAIT;

    struct segment_settings settings = {
        .origin = inbound->name,
        .hop = connection->next,
        .proxy = route->next.proxy,
        .tls = route->next_tls,
        .protocols = PROTOCOL_CHANNEL | PROTOCOLS_HTTP,
        .hello = &inbound->greeting->hello,
        .trail = inbound->greeting->trail,
        .pooling = connection_pooling(connection, &relay->pooling),
        .origin_anchors = route->origin_anchors,
        .middlebox_anchors = route->middlebox_anchors,
    };
    relay->state = CONNECTING;
    /* A failure here is kept until the client's side has keys to tell it with. */
    if (trail_add(&settings.trail, suite, &inbound->error))
        (void)!segment_start(&relay->segment, &settings, &inbound->task, &inbound->error);
    return IO_OK;
}

static enum io reach_next_hop(struct middlebox_connection *connection, struct relay *relay)
{
    struct inbound *inbound = &connection->inbound;
    if (inbound->error.check)
        return IO_FAILED;
    enum io result = segment_poll(&relay->segment, &inbound->error);
    connection_note_next(connection, &relay->segment.settings.hop.where);
    if (result == IO_OK && tls_facts(relay->segment.pipe)->protocol != PROTOCOL_CHANNEL &&
        !is_gateway(connection)) {
        error_set(&inbound->error, CHECK_VERDICT,
                  "%s: it speaks ordinary TLS, and this middlebox may not be a gateway",
                  inbound->next);
        result = IO_FAILED;
    }
    if (result == IO_FAILED)
        error_prefix(&inbound->error, "next hop");
    return result;
}

static void forget_handshake(struct middlebox_connection *connection, struct relay *relay)
{
    const struct error *why = connection->inbound.error.check ? &connection->inbound.error : NULL;
    segment_clear(&relay->segment, why, connection->middlebox->name);
    middlebox_handshake_free(relay->handshake);
    relay->handshake = NULL;
}

static bool accepts_seals(struct middlebox_connection *connection, const struct seals *seals)
{
    struct inbound *inbound = &connection->inbound;
    const struct route *route = connection->route;
    if (!seals || route->sealed == SEALED_ACCEPT)
        return true;
    if (route->sealed == SEALED_BY_FILTERS)
        return filters_can_spare(route->filters, seals, inbound->name, &inbound->peer,
                                 &inbound->error);
    return fail(&inbound->error, CHECK_PATH,
                "the site seals %s%s, and the route has \"sealed: refuse\": the middlebox's "
                "operator can set \"sealed: accept\"",
                seals->parts[0].text, seals->count > 1 ? " and more" : "");
}

static enum io attest(struct middlebox_connection *connection, struct relay *relay)
{
    struct inbound *inbound = &connection->inbound;
    enum io next = reach_next_hop(connection, relay);
    enum io client = inbound_handshake(inbound);
    if (client != IO_OK || next != IO_OK)
        return client != IO_OK ? client : next;

    const struct tls_facts *facts = tls_facts(relay->segment.pipe);
    if (facts->protocol != PROTOCOL_CHANNEL) {
        struct pipe *stock = relay->segment.pipe;
        relay->segment.pipe = NULL;
        forget_handshake(connection, relay);
        return gateway_to_stock_server(connection, stock);
    }
    struct middlebox_view view = {
        .hello = &inbound->greeting->hello,
        .attestations = buf_span(&relay->segment.attestations),
        .next_hop = facts->peer,
        .client_side = &tls_facts(inbound->pipe)->params,
        .server_side = &facts->params,
        .asks_client = connection->route->clients.anchors,
        .takes_pooled = !connection->peeled,
    };
    struct ephemeral ephemeral;
    struct buf attestations = {0};
    if (ephemeral_draw(&ephemeral, &inbound->error))
        relay->handshake = middlebox_handshake_attest(&ephemeral, tls_facts(inbound->pipe)->own,
                                                      &view, &attestations, &inbound->error);
    bool ok =
        relay->handshake && accepts_seals(connection, middlebox_handshake_seals(relay->handshake));
    if (ok)
        pipe_write(inbound->pipe, buf_span(&attestations));
    buf_clear(&attestations);
    if (!ok)
        return IO_FAILED;
    relay->state = AWAITING_CONFIRM;
    inbound->phase = ACCEPT_CONFIRM;
    return IO_OK;
}

/* For a next hop that segment_poll() has taken on the server's word. */
static time_t endorsed_until(const struct segment *segment, const struct identity *peer)
{
    struct attestations list;
    struct endorsement endorsement;
    struct error ignored;
    bool found = attestations_read(buf_span(&segment->attestations), segment->settings.hello, peer,
                                   &list, &ignored) &&
                 endorsement_find(list.statements.items[0].endorsements, peer, &endorsement);
    return found ? endorsement_end(&endorsement) : 0;
}

/* A middlebox verifies only its neighbour, so its log shows only that much of the path. */
static struct path *own_path(struct middlebox_connection *connection, const struct relay *relay,
                             const struct middlebox_outcome *outcome)
{
    struct path *path = middlebox_path(outcome, connection->inbound.name,
                                       tls_facts(connection->inbound.pipe)->own->identity);
    if (!path)
        return NULL;
    const struct tls_facts *facts = tls_facts(relay->segment.pipe);
    struct party *next = &path->parties[path->self + 1];
    next->identity = identity_hold(facts->peer);
    next->trust = facts->unanchored ? TRUST_ENDORSED : TRUST_ANCHOR;
    if (facts->unanchored)
        next->endorsed_until = endorsed_until(&relay->segment, facts->peer);
    path->segments[path->self - 1] = tls_facts(connection->inbound.pipe)->params;
    path->segments[path->self] = facts->params;
    return path;
}

static bool start_relaying(struct middlebox_connection *connection, struct relay *relay,
                           const struct middlebox_outcome *outcome)
{
    struct inbound *inbound = &connection->inbound;
    relay->path = own_path(connection, relay, outcome);
    if (!relay->path)
        return fail_memory(&inbound->error);
    inbound->path = path_hold(relay->path);
    pipe_write(relay->segment.pipe, outcome->confirm);
    struct session *client;
    bool ok = channel_relay(inbound->pipe, relay->segment.pipe, relay->path, &outcome->keys,
                            &inbound->settings->limits, connection->middlebox->name, &client,
                            &relay->next, &inbound->error);
    inbound->pipe = relay->segment.pipe = NULL;
    if (!ok)
        return false;
    forget_handshake(connection, relay);

    relay->state = RELAYING;
    session_watch(relay->next, &inbound->task);
    inbound_start_serving(inbound, client, &ops);
    return true;
}

static enum io confirm(struct middlebox_connection *connection, struct relay *relay)
{
    struct inbound *inbound = &connection->inbound;
    enum io result =
        handshake_io_read(inbound->pipe, MESSAGE_CONFIRM, &inbound->confirm, &inbound->error);
    if (result != IO_OK)
        return result;
    struct middlebox_outcome outcome = {0};
    bool ok = middlebox_handshake_finish(relay->handshake, buf_span(&inbound->confirm),
                                         &connection->route->clients, &outcome, time(NULL),
                                         &inbound->error) &&
              start_relaying(connection, relay, &outcome);
    keyring_wipe(&outcome.keys);
    identity_release(outcome.client);
    return ok ? IO_OK : IO_FAILED;
}

static enum io finish(const struct relay *relay)
{
    return session_state(relay->next) == IO_WAIT ? IO_WAIT : IO_END;
}

static enum io serve(struct inbound *inbound, struct relay *relay)
{
    enum io result = inbound_serve(inbound);
    if (result == IO_END) {
        /* The end of an upload may still wait behind the next hop's flow control. */
        inbound_hang_up(inbound);
        session_drain(relay->next);
        relay->state = FINISHING;
        return IO_OK;
    }
    enum io next = session_state(relay->next);
    if (result != IO_WAIT || (next == IO_WAIT && !session_bottom(relay->next)->peer_leaving))
        return result;
    /* Responses that arrived whole before the next hop went away are still delivered. */
    const struct error *error = &relay->next->error;
    if (next == IO_FAILED && (relay->doomed || check_is_refusal(error->check) ||
                              forwarder_is_idle(&inbound->forwarder))) {
        inbound->error = *error;
        error_prefix(&inbound->error, "next hop");
        return IO_FAILED;
    }
    /* While the next hop stays, it is the one to say how long the client has. */
    if (next != IO_WAIT && !relay->draining)
        session_drain(inbound->session);
    else if (next == IO_WAIT && !relay->retiring)
        inbound_retire(inbound);
    relay->retiring = true;
    relay->draining = next != IO_WAIT;
    return IO_WAIT;
}

static enum io step(struct middlebox_connection *connection)
{
    struct relay *relay = connection->state;
    switch (relay->state) {
    case ANSWERING:
        return answer(connection, relay);
    case CONNECTING:
        return attest(connection, relay);
    case AWAITING_CONFIRM:
        return confirm(connection, relay);
    case FINISHING:
        return finish(relay);
    default:
        return serve(&connection->inbound, relay);
    }
}

/* ---- Life ---- */

static void time_out(struct middlebox_connection *connection)
{
    const struct relay *relay = connection->state;
    if (relay->state == CONNECTING && relay->segment.state != SEGMENT_READY) {
        segment_time_out(&relay->segment, &connection->inbound.error);
        error_prefix(&connection->inbound.error, "next hop");
    }
}

static void end(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    struct relay *relay = connection->state;
    const struct error *why = inbound->error.check ? &inbound->error : NULL;
    forget_handshake(connection, relay);
    session_close(relay->next, why);
    inbound_end(inbound, connection->middlebox->name);
    path_release(relay->path);
}

const struct handler relay_handler = {sizeof(struct relay), step, time_out, end};
