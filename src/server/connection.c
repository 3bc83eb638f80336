#include "server/connection.h"

#include <stdlib.h>

#include "common/http/stock.h"
#include "common/http/tunnel.h"
#include "server/answer.h"
#include "server/recall.h"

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

/* `session` has taken the pipe, and is NULL after a failure. */
static enum io start_serving(struct connection *connection, struct session *session,
                             const struct visit_ops *ops)
{
    connection->visit.pipe = NULL;
    if (!session)
        return IO_FAILED;
    visit_start_serving(&connection->visit, session, ops);
    connection->state = SERVING;
    return IO_OK;
}

static enum io serve_http(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    bool raw = tunnels_have_backend(connection->site->tunnels) &&
               tls_facts(visit->pipe)->protocol == PROTOCOL_NONE;
    struct session *session =
        raw ? stock_raw_session(visit->pipe, SIDE_SERVER, connection->path, &visit->error)
            : stock_session(visit->pipe, SIDE_SERVER, connection->path, &visit->settings->limits,
                            &visit->error);
    return start_serving(connection, session, &answer_ops);
}

static void start_nest(struct connection *connection)
{
    struct path *path = connection->path;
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
    connection->handshake = visit_attest(visit, site->credential, &site->policy, NULL);
    if (!connection->handshake)
        return IO_FAILED;
    recall_note(visit->greeting->hello.nonce, server_handshake_transcript(connection->handshake),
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
    visit->path = connection->path =
        stock_path(visit->pipe, visit->name, site->credential->identity, &visit->error);
    if (!connection->path)
        return IO_FAILED;
    if (!site->layers.count)
        return serve_http(connection);
    start_nest(connection);
    return IO_OK;
}

static enum io confirm(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    struct session *channel;
    enum io result = visit_confirm(visit, connection->handshake, visit->name, &channel);
    if (result != IO_OK)
        return result;
    connection->path = path_hold(session_path(channel));
    server_handshake_free(connection->handshake);
    connection->handshake = NULL;
    return start_serving(connection, channel,
                         connection->site->layers.count ? &layers_ops : &answer_ops);
}

static enum io step(struct connection *connection)
{
    switch (connection->state) {
    case GREETING:
        return greet(connection);
    case HANDSHAKING:
        return handshake(connection);
    case AWAITING_CONFIRM:
        return confirm(connection);
    case NESTING:
        return nest(connection);
    default:
        return visit_serve(&connection->visit);
    }
}

static void end(struct connection *connection)
{
    visit_end(&connection->visit, connection->site ? connection->visit.name : "the server");
    server_handshake_free(connection->handshake);
    path_release(connection->path);
    free(connection);
}

static void run(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, visit.task);
    struct visit *visit = &connection->visit;
    enum io result;
    do
        result = step(connection);
    while (result == IO_OK);
    if (result == IO_WAIT && !visit->deadline.passed)
        return;
    if (result == IO_WAIT) {
        error_set(&visit->error, CHECK_TIMEOUT, "the handshake took too long");
        if (connection->state == NESTING)
            nest_name_layer(&connection->nest, &visit->error);
    }
    end(connection);
}

static void drop(struct resident *resident)
{
    end(CONTAINER_OF(resident, struct connection, visit.resident));
}

/* Takes `pipe`. NULL for lack of memory. */
static struct connection *begin(const struct service_settings *settings, struct pipe *pipe,
                                const struct endpoints *ends)
{
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        pipe_abort(pipe);
    else if (visit_begin(&connection->visit, settings, pipe, ends, run, drop))
        return connection;
    free(connection);
    return NULL;
}

void server_accept(const struct service_settings *settings, struct pipe *pipe,
                   const struct endpoints *ends)
{
    begin(settings, pipe, ends);
}

void connection_nest(const struct connection *outer, struct exchange *exchange)
{
    struct error ignored;
    const struct findings *findings = exchange_findings(exchange);
    struct pipe *pipe = tunnel_accept(exchange, &ignored);
    struct endpoints ends = {outer->visit.peer, outer->visit.local};
    if (pipe && !findings_keep_for_layers(findings, outer->path, &ignored)) {
        pipe_abort(pipe);
        return;
    }
    struct connection *inner = pipe ? begin(outer->visit.settings, pipe, &ends) : NULL;
    if (!inner)
        return;
    memcpy(inner->visit.name, outer->visit.name, sizeof inner->visit.name);
    inner->visit.stage = STAGE_TLS;
    inner->site = outer->site;
    visit_route(&inner->visit, &inner->site->label);
    inner->visit.path = inner->path = path_hold(outer->path);
    start_nest(inner);
}
