/* The mode terminate beside a stock peer. For a stock client we are its server, under the route's
 * site-cert, and the first party of any channel onward. Before a stock server we are the last party
 * of the client's channel. What we saw of the stock peer travels as hearsay. */
#include "common/channel/channel.h"
#include "common/connect/opening.h"
#include "common/connect/pool.h"
#include "common/connect/stock.h"
#include "common/service/connection/authority.h"
#include "common/service/connection/proxy_answer.h"
#include "middlebox/trust.h"

struct gateway {
    struct audit_policy policy;
    struct opening_settings onward;
    struct segment_pooling pooling;
    struct pool_entry *pool;
    struct hearsay hearsay; /* its identity is borrowed from `stock_path` */
    struct path *stock_path;

    bool client_left;
};

static struct audit_policy policy_of(const struct middlebox_connection *connection,
                                     const struct tls_context *context)
{
    return (struct audit_policy){
        .tls = *tls_context_policy(context),
        .origin_anchors = connection->route->origin_anchors,
        .middlebox_anchors = connection->route->middlebox_anchors,
        .accept_vouched = true,
        .allow_partial = true,
        .takes_pooled = !connection->peeled,
    };
}

static struct opening_settings onward_of(struct middlebox_connection *connection,
                                         struct gateway *gateway)
{
    return (struct opening_settings){
        .origin = connection->inbound.name,
        .first_hop = connection->next,
        .proxy = connection->route->next.proxy,
        .tls = connection->route->next_tls,
        .policy = &gateway->policy,
        .stock_only = true,
        .timeout_ms = connection->inbound.settings->handshake_ms,
        .review = trust_review_onward,
        .review_context = connection,
    };
}

static struct pool_entry *pool_of(struct middlebox_connection *connection, struct gateway *gateway)
{
    return pool_entry_new(
        &(struct pool_settings){.opener = &gateway->onward, .owner = &connection->inbound.task});
}

/* ---- Exchanges ---- */

static struct section *find_route(const void *context, const char *name)
{
    return route_for(context, name);
}

/* A browser may reuse a connection for any name on the site's certificate. What runs onward was
 * verified for one name only, so the others are sent back to make their own. */
static bool check_authority(struct middlebox_connection *connection, struct request *request,
                            struct error *error)
{
    struct inbound *inbound = &connection->inbound;
    struct host_port asked;
    if (request->kind == REQUEST_CONNECT && inbound->name[0])
        return true;
    request->status = 400;
    const char *usual =
        authority_default(inbound->name, &connection->route->label, connection->next.where.host);
    if (request->kind != REQUEST_CONNECT &&
        authority_is_vague(request->head.authority, inbound->name, find_route, connection) &&
        !request_set_authority(request, usual, error))
        return false;
    if (!host_port_parse(request->head.authority, 443, &asked, error))
        return fail(error, CHECK_PROTOCOL, "the request names no host");
    /* Without SNI, the first request that belongs to this route names the origin. */
    if (!inbound->name[0] && route_takes(connection, asked.host))
        memcpy(inbound->name, asked.host, sizeof inbound->name);
    request->status = strcmp(asked.host, inbound->name) == 0 ? 0 : 421;
    return !request->status ||
           fail(error, CHECK_ROUTE, "the request is for another name than its connection");
}

static bool open_pool(struct middlebox_connection *connection, struct gateway *gateway)
{
    gateway->policy = policy_of(connection, connection->route->next_tls);
    gateway->policy.must_seal = connection->route->must_seal.parts;
    gateway->policy.must_seal_count = connection->route->must_seal.count;
    gateway->policy.require_audit = connection->route->must_seal.count;
    gateway->onward = onward_of(connection, gateway);
    if (is_gateway(connection)) {
        gateway->policy.credential = connection->middlebox->credential;
        gateway->onward.before = &gateway->hearsay;
        gateway->onward.stock_only = false;
        gateway->onward.pooling = connection_pooling(connection, &gateway->pooling);
    }
    gateway->pool = pool_of(connection, gateway);
    return gateway->pool;
}

static enum io open_onward(struct forwarder *forwarder, struct request *request,
                           struct exchange **answer, struct error *error)
{
    struct inbound *inbound = inbound_of(forwarder);
    struct middlebox_connection *connection = connection_of(inbound);
    struct gateway *gateway = connection->state;
    if (!check_authority(connection, request, error))
        return IO_FAILED;
    if ((gateway->pool || open_pool(connection, gateway)) &&
        (*answer = pool_exchange(gateway->pool))) {
        pool_exchange_declare(*answer, &request->own);
        pool_exchange_set_client(*answer, &inbound->client);
        /* A stock client asks a site at another origin without the secrets of this one. */
        struct answer_rules rules = {.leaves_origin = true, .one_origin = true, .is_gateway = true};
        if (!gateway->onward.stock_only)
            *answer = proxy_answer(*answer, rules);
        if (*answer)
            *answer = filter_responses(inbound, request, *answer);
    }
    if (*answer)
        return IO_OK;
    return fail_io_memory(error);
}

static struct exchange *wrap(struct forwarder *forwarder, struct request *request)
{
    exchange_declare(request->exchange, &request->own);
    return filter_requests(forwarder, request);
}

static const struct forwarder_ops ops = {.wrap = wrap,
                                         .own_response = filters_response,
                                         .held_head = filters_held_head,
                                         .open = open_onward,
                                         .is_fatal = inbound_has_failed,
                                         .reply = reply_with_status,
                                         .report = middlebox_report};

/* ---- For a stock client ---- */

static enum io accept_stock_client(struct middlebox_connection *connection, struct gateway *gateway)
{
    struct inbound *inbound = &connection->inbound;
    const struct route *route = connection->route;
    if (inbound->phase == ACCEPT_GREETING &&
        !inbound_answer(inbound, route->site_tls, PROTOCOLS_HTTP, &route->clients))
        return IO_FAILED;
    enum io result = inbound_handshake(inbound);
    if (result != IO_OK)
        return result;
    struct path *path = gateway->stock_path = stock_path(
        inbound->pipe, inbound->name, tls_facts(inbound->pipe)->own->identity, &inbound->error);
    if (!path)
        return IO_FAILED;
    gateway->hearsay = (struct hearsay){
        .present = true, .segment = path->segments[0], .identity = path->parties[0].identity};
    struct session *session = stock_session(inbound->pipe, SIDE_SERVER, path,
                                            &inbound->settings->limits, &inbound->error);
    if (session)
        inbound->path = path_hold(path);
    return inbound_start_serving(inbound, session, &ops);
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

static bool pool_stock_server(struct middlebox_connection *connection, struct gateway *gateway,
                              struct pipe *stock)
{
    struct inbound *inbound = &connection->inbound;
    struct path *path = gateway->stock_path =
        stock_path(stock, inbound->name, NULL, &inbound->error);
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
        stock_session(stock, SIDE_CLIENT, path, &SESSION_LIMITS_DEFAULT, &inbound->error);
    if (!session)
        return false;
    gateway->pool = pool_of(connection, gateway);
    if (!gateway->pool)
        session_close(session, NULL);
    return (gateway->pool && pool_entry_add(gateway->pool, session)) ||
           fail_memory(&inbound->error);
}

enum io gateway_to_stock_server(struct middlebox_connection *connection, struct pipe *stock)
{
    if (!connection_hand_over(connection, &gateway_handler)) {
        pipe_abort(stock);
        return IO_FAILED;
    }
    struct gateway *gateway = connection->state;
    bool ok = pool_stock_server(connection, gateway, stock) &&
              inbound_attest(&connection->inbound, tls_facts(connection->inbound.pipe)->own,
                             &gateway->policy, &gateway->hearsay);
    return ok ? IO_OK : IO_FAILED;
}

/* ---- Life ---- */

/* The end of an upload may still wait behind the next hop's flow control when its client leaves. */
static enum io serve(struct inbound *inbound, struct gateway *gateway)
{
    if (!gateway->client_left) {
        enum io result = inbound_serve(inbound);
        if (result != IO_END || !gateway->pool)
            return result;
        gateway->client_left = true;
        inbound_hang_up(inbound);
        pool_entry_drain(gateway->pool);
    }
    return pool_entry_is_empty(gateway->pool) ? IO_END : IO_WAIT;
}

static enum io step(struct middlebox_connection *connection)
{
    struct gateway *gateway = connection->state;
    if (connection->inbound.session || gateway->client_left)
        return serve(&connection->inbound, gateway);
    if (connection->inbound.handshake)
        return inbound_confirm(&connection->inbound, connection->middlebox->name, &ops);
    return accept_stock_client(connection, gateway);
}

static void end(struct middlebox_connection *connection)
{
    struct gateway *gateway = connection->state;
    inbound_end(&connection->inbound, connection->middlebox->name);
    pool_entry_free(gateway->pool);

    path_release(gateway->stock_path);
}

const struct handler gateway_handler = {sizeof(struct gateway), step, NULL, end};
