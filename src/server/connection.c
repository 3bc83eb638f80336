#include "server/connection.h"

#include <stdlib.h>

#include "common/connect/stock.h"
#include "common/http/tunnel.h"
#include "server/answer.h"
#include "server/transcript_cache.h"

static enum io greet(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    enum io result = visit_greet(visit);
    if (result != IO_OK)
        return result;
    const struct site *site = connection->site = router_find(visit->settings->own, visit->name);
    if (!site) {
        error_set(&visit->error, CHECK_ROUTE, "no site for %s",
                  visit->name[0] ? visit->name : "a connection without SNI");
        return IO_FAILED;
    }
    visit_route(visit, &site->label);
    if (site->policy.require_audit && !visit->greeting->channel) {
        error_set(&visit->error, CHECK_PATH, "the site requires %s, but the peer is a stock client",
                  site->policy.required[0]);
        return IO_FAILED;
    }
    connection->state = HANDSHAKING;
    unsigned protocols = PROTOCOL_CHANNEL | (site->layers.count ? 0 : PROTOCOLS_HTTP);
    return visit_answer(visit, site->tls, protocols, &site->policy.clients) ? IO_OK : IO_FAILED;
}

static enum io serve_http(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    bool raw = tunnels_have_backend(connection->site->tunnels) &&
               tls_facts(visit->pipe)->protocol == PROTOCOL_NONE;
    struct session *session =
        raw ? stock_raw_session(visit->pipe, SIDE_SERVER, visit->path, &visit->error)
            : stock_session(visit->pipe, SIDE_SERVER, visit->path, &visit->settings->limits,
                            &visit->error);
    return visit_start_serving(visit, session, &answer_ops);
}

static void start_nest(struct connection *connection)
{
    struct path *path = connection->visit.path;
    connection->nest = (struct nest){
        .layers = &connection->site->layers,
        .end = connection->site->layers.count,
        .built = &path->layers,
        .origin = path->origin,
        .protocols = PROTOCOLS_HTTP,
        .segment_suite = path->segments[0].suite,
    };
    connection->state = NESTING;
}

static enum io nest(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    connection->nest.pipe = visit->pipe;
    enum io result = nest_accept(&connection->nest, &visit->error);
    visit->pipe = connection->nest.pipe;
    return result == IO_OK ? serve_http(connection) : result;
}

static enum io attest(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    const struct site *site = connection->site;
    if (!visit_attest(visit, site->credential, &site->policy, NULL))
        return IO_FAILED;
    recall_note(visit->greeting->hello.nonce, server_handshake_transcript(visit->handshake),
                loop_now());
    connection->state = AWAITING_CONFIRM;
    return IO_OK;
}

static enum io handshake(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    const struct site *site = connection->site;
    enum io result = visit_handshake(visit);
    if (result != IO_OK)
        return result;
    if (visit->greeting->channel)
        return attest(connection);
    visit->path = stock_path(visit->pipe, visit->name, site->credential->identity, &visit->error);
    if (!visit->path)
        return IO_FAILED;
    if (!site->layers.count)
        return serve_http(connection);
    start_nest(connection);
    return IO_OK;
}

static enum io step(struct visit *visit)
{
    struct connection *connection = CONTAINER_OF(visit, struct connection, visit);
    if (visit->session)
        return visit_serve(visit);
    switch (connection->state) {
    case GREETING:
        return greet(connection);
    case HANDSHAKING:
        return handshake(connection);
    case AWAITING_CONFIRM:
        return visit_confirm(visit, visit->name,
                             connection->site->layers.count ? &layers_ops : &answer_ops);
    default:
        return nest(connection);
    }
}

static void time_out(struct visit *visit)
{
    struct connection *connection = CONTAINER_OF(visit, struct connection, visit);
    if (connection->state == NESTING)
        nest_name_layer(&connection->nest, &visit->error);
}

static void end(struct visit *visit)
{
    visit_end(visit, visit->route ? visit->name : "the server");
}

static const struct visit_ops ops = {sizeof(struct connection), step, time_out, end};

void server_accept(const struct service_settings *settings, struct pipe *pipe,
                   const struct endpoints *ends)
{
    visit_begin(&ops, settings, pipe, ends);
}

void connection_nest(const struct connection *outer, struct exchange *exchange)
{
    struct error ignored;
    const struct findings *findings = exchange_findings(exchange);
    struct pipe *pipe = tunnel_accept(exchange, &ignored);
    struct endpoints ends = {outer->visit.peer, outer->visit.local};
    if (pipe && !findings_keep_for_layers(findings, outer->visit.path, &ignored)) {
        pipe_abort(pipe);
        return;
    }
    struct visit *visit = pipe ? visit_begin(&ops, outer->visit.settings, pipe, &ends) : NULL;
    if (!visit)
        return;
    struct connection *inner = CONTAINER_OF(visit, struct connection, visit);
    memcpy(visit->name, outer->visit.name, sizeof visit->name);
    visit->stage = STAGE_TLS;
    inner->site = outer->site;
    visit_route(visit, &inner->site->label);
    visit->path = path_hold(outer->visit.path);
    start_nest(inner);
}
