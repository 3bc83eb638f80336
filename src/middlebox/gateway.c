/* The mode terminate beside a stock peer. For a stock client we are its server, under the route's
 * site-cert, and the first party of any channel onward. Before a stock server we are the last party
 * of the client's channel. What we saw of the stock peer travels as hearsay. */
#include "common/channel/channel.h"
#include "common/connect/opening.h"
#include "common/connect/pool.h"
#include "common/connect/stock.h"
#include "middlebox/connection.h"

struct gateway {
    struct audit_policy policy;
    struct opening_settings onward;
    struct pool_entry *pool;
    struct hearsay hearsay; /* its identity is borrowed from `stock_path` */
    struct path *stock_path;

    bool client_left;
};

static struct audit_policy policy_of(const struct connection *connection,
                                     const struct tls_context *context)
{
    return (struct audit_policy){
        .tls = *tls_context_policy(context),
        .origin_anchors = connection->route->origin_anchors,
        .middlebox_anchors = connection->route->middlebox_anchors,
        .accept_vouched = true,
        .allow_partial = true,
    };
}

static struct opening_settings onward_of(struct connection *connection, struct gateway *gateway)
{
    return (struct opening_settings){
        .origin = connection->visit.name,
        .first_hop = connection->next,
        .tls = connection->route->next_tls,
        .policy = &gateway->policy,
        .stock_only = true,
        .timeout_ms = connection->visit.settings->handshake_ms,
    };
}

/* ---- Exchanges ---- */

/* A browser may reuse a connection for any name on the site's certificate. What runs onward was
 * verified for one name only, so the others are sent back to make their own. */
static bool check_authority(struct connection *connection, struct request *request,
                            struct error *error)
{
    struct visit *visit = &connection->visit;
    struct host_port asked;
    if (request_kind_of(&request->head) == REQUEST_CONNECT && visit->name[0])
        return true;
    request->status = 400;
    if (!host_port_parse(request->head.authority, 443, &asked, error))
        return fail(error, CHECK_PROTOCOL, "the request names no host");
    /* Without SNI, the first request that belongs to this route names the origin. */
    if (!visit->name[0] && connection->route == router_find_in(&connection->middlebox->routes,
                                                               connection->inside, asked.host))
        memcpy(visit->name, asked.host, sizeof visit->name);
    request->status = strcmp(asked.host, visit->name) == 0 ? 0 : 421;
    return !request->status ||
           fail(error, CHECK_ROUTE, "the request is for another name than its connection");
}

static bool open_pool(struct connection *connection, struct gateway *gateway)
{
    gateway->policy = policy_of(connection, connection->route->next_tls);
    gateway->onward = onward_of(connection, gateway);
    if (is_gateway(connection)) {
        gateway->policy.credential = connection->middlebox->credential;
        gateway->onward.before = &gateway->hearsay;
        gateway->onward.stock_only = false;
    }
    gateway->pool = pool_entry_new(
        &(struct pool_settings){.opener = &gateway->onward, .owner = &connection->visit.task});
    return gateway->pool;
}

static enum io open_onward(struct forwarder *forwarder, struct request *request,
                           struct exchange **answer, struct error *error)
{
    struct visit *visit = visit_of(forwarder);
    struct connection *connection = connection_of(visit);
    struct gateway *gateway = connection->state;
    if (!check_authority(connection, request, error))
        return IO_FAILED;
    if ((gateway->pool || open_pool(connection, gateway)) &&
        (*answer = pool_exchange(gateway->pool))) {
        pool_exchange_declare(*answer, &request->own);
        *answer = filter_responses(visit, request, *answer);
    }
    if (*answer)
        return IO_OK;
    fail_memory(error);
    return IO_FAILED;
}

static struct exchange *wrap(struct forwarder *forwarder, struct request *request)
{
    exchange_declare(request->exchange, &request->own);
    return filter_requests(forwarder, request);
}

static const struct forwarder_ops ops = {.wrap = wrap,
                                         .own_response = filters_response,
                                         .open = open_onward,
                                         .is_fatal = visit_has_failed,
                                         .reply = reply_with_status,
                                         .report = middlebox_report};

/* ---- For a stock client ---- */

static enum io accept_stock_client(struct connection *connection, struct gateway *gateway)
{
    struct visit *visit = &connection->visit;
    const struct route *route = connection->route;
    if (visit->stage == STAGE_GREETING &&
        !visit_answer(visit, route->site_tls, PROTOCOLS_HTTP, &route->clients))
        return IO_FAILED;
    enum io result = visit_handshake(visit);
    if (result != IO_OK)
        return result;
    struct path *path = gateway->stock_path =
        stock_path(visit->pipe, visit->name, route->site->identity, &visit->error);
    if (!path)
        return IO_FAILED;
    gateway->hearsay = (struct hearsay){
        .present = true, .segment = path->segments[0], .identity = path->parties[0].identity};
    struct session *session =
        stock_session(visit->pipe, SIDE_SERVER, path, &visit->settings->limits, &visit->error);
    if (session)
        visit->path = path_hold(path);
    return visit_start_serving(visit, session, &ops);
}

/* ---- Before a stock server ---- */

/* The client judged the server by what we attested, so a further connection has to be its like. */
static bool is_as_attested(const void *context, const struct path *path, struct error *error)
{
    const struct hearsay *attested = context;
    const struct tls_params *now = &path->segments[0];
    return (identity_same_key(path->parties[1].identity, attested->identity) &&
            now->version == attested->segment.version && now->suite == attested->segment.suite &&
            now->group == attested->segment.group) ||
           fail(error, CHECK_SEGMENT_REPORT,
                "the server's key or TLS parameters are no longer those that were attested");
}

static bool pool_stock_server(struct connection *connection, struct gateway *gateway,
                              struct pipe *stock)
{
    struct visit *visit = &connection->visit;
    struct path *path = gateway->stock_path = stock_path(stock, visit->name, NULL, &visit->error);
    if (!path) {
        pipe_abort(stock);
        return false;
    }
    gateway->hearsay = (struct hearsay){
        .present = true, .segment = path->segments[0], .identity = path->parties[1].identity};
    gateway->hearsay.staple = tls_facts(stock)->staple;
    gateway->policy = policy_of(connection, connection->route->client_tls);
    gateway->policy.clients = connection->route->clients;
    gateway->onward = onward_of(connection, gateway);
    gateway->onward.suite = gateway->hearsay.segment.suite;
    gateway->onward.approves = is_as_attested;
    gateway->onward.context = &gateway->hearsay;
    struct session *session =
        stock_session(stock, SIDE_CLIENT, path, &SESSION_LIMITS_DEFAULT, &visit->error);
    if (!session)
        return false;
    gateway->pool = pool_entry_new(
        &(struct pool_settings){.opener = &gateway->onward, .owner = &connection->visit.task});
    if (!gateway->pool)
        session_close(session, NULL);
    return (gateway->pool && pool_entry_add(gateway->pool, session)) || fail_memory(&visit->error);
}

enum io gateway_to_stock_server(struct connection *connection, struct pipe *stock)
{
    if (!connection_hand_over(connection, &gateway_handler)) {
        pipe_abort(stock);
        return IO_FAILED;
    }
    struct gateway *gateway = connection->state;
    bool ok = pool_stock_server(connection, gateway, stock) &&
              visit_attest(&connection->visit, connection->middlebox->credential, &gateway->policy,
                           &gateway->hearsay);
    return ok ? IO_OK : IO_FAILED;
}

/* ---- Life ---- */

/* The end of an upload may still wait behind the next hop's flow control when its client leaves. */
static enum io serve(struct visit *visit, struct gateway *gateway)
{
    if (!gateway->client_left) {
        enum io result = visit_serve(visit);
        if (result != IO_END || !gateway->pool)
            return result;
        gateway->client_left = true;
        visit_hang_up(visit);
        pool_entry_drain(gateway->pool);
    }
    return pool_entry_is_empty(gateway->pool) ? IO_END : IO_WAIT;
}

static enum io step(struct connection *connection)
{
    struct gateway *gateway = connection->state;
    if (connection->visit.session || gateway->client_left)
        return serve(&connection->visit, gateway);
    if (connection->visit.handshake)
        return visit_confirm(&connection->visit, connection->middlebox->name, &ops);
    return accept_stock_client(connection, gateway);
}

static void end(struct connection *connection)
{
    struct gateway *gateway = connection->state;
    visit_end(&connection->visit, connection->middlebox->name);
    pool_entry_free(gateway->pool);

    path_release(gateway->stock_path);
}

const struct handler gateway_handler = {sizeof(struct gateway), step, NULL, end};
