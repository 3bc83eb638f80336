#include "server/connection.h"

#include "common/connect/stock.h"
#include "common/http/tunnel.h"
#include "common/service/connection/pooled_inbound.h"
#include "server/answer.h"
#include "server/transcript_cache.h"

/* Its key is all that counts, and it is served nothing but what this server remembers. */
static enum io greet_replica(struct server_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    const struct site *site = connection->site;
    if (!site->replicas)
        return fail_io(&inbound->error, CHECK_ROUTE,
                       "the peer calls as a replica, but the site has no replicas");
    connection->state = HANDSHAKING;
    return inbound_answer(inbound, site->tls, PROTOCOL_REPLICA, &site->replicas->callers)
               ? IO_OK
               : IO_FAILED;
}

static enum io greet(struct server_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    enum io result = inbound_greet(inbound);
    if (result != IO_OK)
        return result;
    struct section *section = sites_find(inbound->settings->own, inbound->name);
    if (!section)
        return fail_io(&inbound->error, CHECK_ROUTE, "no site for %s",
                       inbound->name[0] ? inbound->name : "a connection without SNI");
    const struct site *site = connection->site = reliance_take(&connection->reliance, section);
    if (!site)
        return IO_FAILED;
    inbound_route(inbound, &site->label);
    if (site->awaited)
        return fail_io(&inbound->error, CHECK_ROUTE, "the site waits for its first certificate");
    if (inbound->greeting->tls.protocols == PROTOCOL_REPLICA)
        return greet_replica(connection);
    if (inbound->greeting->pooled) {
        connection->state = CARRYING_CHANNELS;
        return IO_OK;
    }
    if (site->policy.require_audit && !inbound->greeting->channel)
        return fail_io(&inbound->error, CHECK_PATH,
                       "the site requires %s, but the peer is a stock client",
                       site->policy.required[0]);
    connection->state = HANDSHAKING;
    unsigned protocols = PROTOCOL_CHANNEL | (site->layers.count ? 0 : PROTOCOLS_HTTP);
    if (!inbound_answer(inbound, site->tls, protocols, &site->policy.clients))
        return IO_FAILED;
    if (tunnels_have_backend(site->content->tunnels) && !inbound->greeting->channel)
        tls_hold_tickets(inbound->pipe);
    return IO_OK;
}

static enum io serve_http(struct server_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    bool raw = tunnels_have_backend(connection->site->content->tunnels) &&
               tls_facts(inbound->pipe)->protocol == PROTOCOL_NONE;
    struct session *session =
        raw ? stock_raw_session(inbound->pipe, SIDE_SERVER, inbound->path, &inbound->error)
            : stock_session(inbound->pipe, SIDE_SERVER, inbound->path, &inbound->settings->limits,
                            &inbound->error);
    return inbound_start_serving(inbound, session, &answer_ops);
}

static enum io serve_replica(struct server_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    connection->state = SERVING_REPLICA;
    return inbound_start_serving(inbound,
                                 stock_session(inbound->pipe, SIDE_SERVER, inbound->path,
                                               &inbound->settings->limits, &inbound->error),
                                 &replica_ops);
}

static void start_layers(struct server_connection *connection)
{
    struct path *path = connection->inbound.path;
    connection->stack = (struct layer_stack){
        .layers = &connection->site->layers,
        .end = connection->site->layers.count,
        .built = &path->layers,
        .origin = path->origin,
        .protocols = PROTOCOLS_HTTP,
        .segment_suite = path->segments[0].suite,
    };
    connection->state = BUILDING_LAYERS;
}

static enum io stack(struct server_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    connection->stack.pipe = inbound->pipe;
    enum io result = layer_stack_accept(&connection->stack, &inbound->error);
    inbound->pipe = connection->stack.pipe;
    return result == IO_OK ? serve_http(connection) : result;
}

static enum io attest(struct server_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    const struct site *site = connection->site;
    if (!inbound_attest(inbound, tls_facts(inbound->pipe)->own, &site->policy, NULL))
        return IO_FAILED;
    transcript_cache_note(inbound->greeting->hello.nonce,
                          server_handshake_transcript(inbound->handshake), loop_now());
    connection->state = AWAITING_CONFIRM;
    return IO_OK;
}

static enum io handshake(struct server_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    const struct site *site = connection->site;
    enum io result = inbound_handshake(inbound);
    if (result != IO_OK)
        return result;
    if (inbound->greeting->channel)
        return attest(connection);
    inbound->path = stock_path(inbound->pipe, inbound->name,
                               tls_facts(inbound->pipe)->own->identity, &inbound->error);
    if (!inbound->path)
        return IO_FAILED;
    if (tls_facts(inbound->pipe)->protocol == PROTOCOL_REPLICA)
        return serve_replica(connection);
    if (!site->layers.count)
        return serve_http(connection);
    start_layers(connection);
    return IO_OK;
}

/* By the site that has its name now. Where that verifies no clients, or there is none, a client
 * is still served under its certificate's name, and so is held to the anchors that gave it that. */
static bool review_by(const struct site *latest, const struct site *own, const struct path *path,
                      struct review *review)
{
    struct trust_stores stores = {.client = latest->policy.clients.anchors,
                                  .middlebox = latest->policy.middlebox_anchors};
    if (!stores.client)
        stores.client = own->policy.clients.anchors;
    for (size_t i = 0; i < path->layers.count; i++) {
        bool verifies = i < latest->layers.count && latest->layers.items[i].clients.anchors;
        if (path->layers.items[i].client)
            stores.layers[i] = (verifies ? latest : own)->layers.items[i].clients.anchors;
    }
    return review_path(review, path, &stores);
}

static bool review_peers(void *context, const struct path *path, struct review *review)
{
    const struct server_connection *connection = context;
    if (connection->state == SERVING_REPLICA)
        return true;
    const struct service_settings *newer = reliance_newer(&connection->inbound);
    struct section *section = newer ? sites_find(newer->own, connection->inbound.name) : NULL;
    struct config *edition = NULL;
    const struct site *latest = section ? section_take(section, &edition) : connection->site;
    bool ok = review_by(latest, connection->site, path, review);
    config_release(edition);
    config_release(newer ? newer->config : NULL);
    return ok;
}

static channel_acceptor accept_channel;

static enum io step(struct inbound *inbound)
{
    struct server_connection *connection = CONTAINER_OF(inbound, struct server_connection, inbound);
    if (!reliance_check(&connection->reliance))
        return IO_FAILED;
    if (connection->state == CARRYING_CHANNELS)
        return pooled_inbound_step(&connection->reliance, connection->site->tls, accept_channel);
    if (inbound->session)
        return inbound_serve(inbound);
    switch (connection->state) {
    case GREETING:
        return greet(connection);
    case HANDSHAKING:
        return handshake(connection);
    case AWAITING_CONFIRM:
        return inbound_confirm(inbound, inbound->name,
                               connection->site->layers.count ? &layers_ops : &answer_ops);
    default:
        return stack(connection);
    }
}

static void time_out(struct inbound *inbound)
{
    struct server_connection *connection = CONTAINER_OF(inbound, struct server_connection, inbound);
    if (connection->state == BUILDING_LAYERS)
        layer_stack_name_layer(&connection->stack, &inbound->error);
}

static void end(struct inbound *inbound)
{
    inbound_end(inbound, inbound->route ? inbound->name : "the server");
    reliance_clear(&CONTAINER_OF(inbound, struct server_connection, inbound)->reliance);
}

static const struct inbound_ops ops = {sizeof(struct server_connection), step, time_out, end,
                                       review_peers};

static struct server_connection *begin(const struct service_settings *settings, struct pipe *pipe,
                                       const struct endpoints *ends)
{
    struct inbound *inbound = inbound_begin(&ops, settings, pipe, ends);
    if (!inbound)
        return NULL;
    struct server_connection *connection = CONTAINER_OF(inbound, struct server_connection, inbound);
    connection->reliance.inbound = inbound;
    return connection;
}

static struct reliance *accept_channel(const struct reliance *outer,
                                       const struct service_settings *settings, struct pipe *pipe,
                                       const struct endpoints *ends)
{
    (void)outer;
    struct server_connection *channel = begin(settings, pipe, ends);
    return channel ? &channel->reliance : NULL;
}

void server_accept(const struct service_settings *settings, struct pipe *pipe,
                   const struct endpoints *ends)
{
    begin(settings, pipe, ends);
}

void connection_open_layers(const struct server_connection *outer, struct exchange *exchange)
{
    struct error ignored;
    const struct findings *findings = exchange_findings(exchange);
    struct pipe *pipe = tunnel_accept(exchange, &ignored);
    struct endpoints ends = {outer->inbound.peer, outer->inbound.local};
    if (pipe && !findings_keep_for_layers(findings, outer->inbound.path, &ignored)) {
        pipe_abort(pipe);
        return;
    }
    struct server_connection *inner = pipe ? begin(outer->inbound.settings, pipe, &ends) : NULL;
    if (!inner)
        return;
    struct inbound *inbound = &inner->inbound;
    memcpy(inbound->name, outer->inbound.name, sizeof inbound->name);
    inbound->phase = ACCEPT_TLS;
    if (!reliance_hold(&inner->reliance, config_hold(outer->site->edition)))
        return;
    inner->site = outer->site;
    inbound_route(inbound, &inner->site->label);
    inbound->path = path_hold(outer->inbound.path);
    start_layers(inner);
}
