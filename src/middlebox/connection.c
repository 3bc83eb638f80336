#include "middlebox/connection.h"

#include <stdlib.h>

#include "common/connect/pool.h"
#include "middlebox/trust.h"

/* ---- For handlers ---- */

bool connection_hand_over(struct middlebox_connection *connection, const struct handler *handler)
{
    void *state = calloc(1, handler->state_size);
    if (!state)
        return fail_memory(&connection->inbound.error);
    free(connection->state);
    connection->state = state;
    connection->handler = handler;
    return true;
}

void connection_hand_back(struct middlebox_connection *connection)
{
    free(connection->state);
    connection->state = NULL;
    connection->handler = NULL;
}

void connection_note_next(struct middlebox_connection *connection, const struct host_port *where)
{
    connection->inbound.next = host_port_text(where, connection->next_text);
}

void connection_end_inbound(struct middlebox_connection *connection)
{
    const struct middlebox *middlebox = connection->middlebox;
    inbound_end(&connection->inbound, middlebox ? middlebox->name : "a middlebox");
}

struct section *route_for(const struct middlebox_connection *connection, const char *name)
{
    const struct inbound *inbound = &connection->inbound;
    bool open;
    return routes_find(inbound->settings->own, connection->inside, name, &inbound->peer, &open);
}

bool route_takes(const struct middlebox_connection *connection, const char *name)
{
    const struct inbound *inbound = &connection->inbound;
    bool open;
    struct section *section =
        routes_find(inbound->settings->own, connection->inside, name, &inbound->peer, &open);
    return open && section == route_section(connection->route);
}

bool is_gateway(const struct middlebox_connection *connection)
{
    const struct grant *grant = connection->middlebox->credential->identity->grant;
    return grant_allows_gateway(grant) && grant_covers(grant, connection->inbound.name);
}

struct exchange *filter_requests(struct forwarder *forwarder, struct request *request)
{
    struct inbound *inbound = inbound_of(forwarder);
    struct middlebox_connection *connection = connection_of(inbound);
    const struct identity *client = path_client(inbound->path);
    const char *user = inbound->user ? inbound->user : "";
    connection->filter_context =
        (struct filter_context){.client = inbound->peer,
                                .local = inbound->local,
                                .pool_client = &inbound->client,
                                .path = inbound->path,
                                .seals = inbound->path->seals,
                                .origin = inbound->name,
                                .client_name = client ? client->name : user,
                                .inside = connection->inside,
                                .drops_claims = connection->handler == &gateway_handler,
                                .workers = inbound->settings->workers};
    return filters_on_request(connection->route->filters, &connection->filter_context,
                              &request->own, request->exchange);
}

struct exchange *filter_responses(struct inbound *inbound, struct request *request,
                                  struct exchange *answer)
{
    struct middlebox_connection *connection = connection_of(inbound);
    return filters_on_response(connection->route->filters, request->exchange,
                               &connection->filter_context, &request->own, answer);
}

void middlebox_report(struct forwarder *forwarder, const struct request *request,
                      const struct exchange *answer, struct report *report)
{
    report->own = &request->own;
    report->inspections = filters_inspections(request->exchange);
    report->self = connection_of(inbound_of(forwarder))->middlebox->name;

    /* For a stock client, the channel that we are an end of lies onward. */
    const struct path *onward = pool_exchange_path(answer);
    if (onward && onward->before.present)
        report_describe(report, answer);

    /* A pool's sessions may each have another hop. If none opened, only a single hop is known. */
    const struct middlebox_connection *connection = connection_of(inbound_of(forwarder));
    char only[HOST_PORT_TEXT_SIZE];
    if (onward)
        report->next = onward->dialled[0] ? onward->dialled : connection->inbound.next;
    else if (answer && !report->next && !connection->next.hops)
        report->next = host_port_text(&connection->next.where, only);
    inbound_report(forwarder, request, answer, report);
}

/* ---- Routing ---- */

bool connection_find_route(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    const struct routes *routes = inbound->settings->own;
    bool open;
    struct section *section =
        routes_find(routes, connection->inside, inbound->name, &inbound->peer, &open);
    const struct route *route = section ? reliance_take(&connection->reliance, section) : NULL;
    if (section && !route)
        return false;
    connection->route = route;
    if (route) {
        connection->middlebox = route->middlebox;
        inbound_route(inbound, &route->label);
    }
    const char *name = inbound->name[0] ? inbound->name : "a connection without SNI";
    const char *own = connection->middlebox->name;
    if (!route && connection->peeled)
        return fail(&inbound->error, CHECK_ROUTE, "no route for %s inside the layer for %s", name,
                    connection->inside);
    if (!route && routes_find(routes, own, inbound->name, &inbound->peer, &open))
        return fail(&inbound->error, CHECK_LAYERS,
                    "%s is reached only inside an outer layer for %s", name, own);
    if (!route)
        return fail(&inbound->error, CHECK_ROUTE, "no route for %s", name);
    if (route->mode == MODE_REFUSE)
        return fail(&inbound->error, CHECK_ROUTE, "the route for %s refuses connections", name);
    if (!open)
        return fail(&inbound->error, CHECK_ROUTE, "the route for %s is not open to this address",
                    name);
    return true;
}

/* TLS that is sent straight to the listener has passed no login. */
static bool has_user_if_needed(struct inbound *inbound)
{
    const struct routes *routes = inbound->settings->own;
    return !routes->users || inbound->user ||
           fail(&inbound->error, CHECK_ROUTE,
                "this proxy needs a CONNECT with a user name and a password before any TLS");
}

static bool matches_connect(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    const char *host = connection->connect.host;
    if (!connection->connect.port || connection->peeled)
        return true;
    if (!inbound->name[0] && name_is_address(host))
        memcpy(inbound->name, host, sizeof inbound->name);
    return strcmp(inbound->name, host) == 0 ||
           fail(&inbound->error, CHECK_ROUTE, "the SNI is \"%s\", but the CONNECT was for %s",
                inbound->name, host);
}

static const struct handler *choose_handler(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    const struct route *route = connection->route;
    if (route->mode == MODE_PASSTHROUGH)
        return &passthrough_handler;
    if (inbound->greeting->pooled && connection->peeled)
        return fail_null(&inbound->error, CHECK_LAYERS, "nothing is pooled inside an outer layer");
    if (inbound->greeting->channel || inbound->greeting->pooled) {
        if (grant_covers(connection->middlebox->credential->identity->grant, inbound->name))
            return inbound->greeting->pooled ? &pooled_handler : &relay_handler;
        return fail_null(&inbound->error, CHECK_MIDDLEBOX_CERTIFICATE,
                         "its certificate does not allow it to serve %s", inbound->name);
    }
    if (route->awaited)
        return fail_null(&inbound->error, CHECK_ROUTE, "the route waits for its first site-cert");
    if (route->site || route->passes_stock_clients)
        return route->site ? &gateway_handler : &passthrough_handler;
    return fail_null(&inbound->error, CHECK_VERDICT,
                     "the route has no site-cert for a stock client");
}

static bool start_peeling(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    const struct route *route = connection->route;
    if (inbound->greeting->channel)
        return fail(&inbound->error, CHECK_LAYERS, "%s names an outer layer, and is no origin",
                    inbound->name);
    if (connection->peeled++ == EXTRA_LAYERS_MAX)
        return fail(&inbound->error, CHECK_LIMIT, "more than %d outer layers", EXTRA_LAYERS_MAX);
    connection->arrival = ARRIVAL_PEELING;
    return inbound_answer(inbound, route->client_tls, PROTOCOL_NONE, &route->clients);
}

static enum io route(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    enum io result = inbound_greet(inbound);
    if (result != IO_OK)
        return result;
    if (!has_user_if_needed(inbound) || !matches_connect(connection) ||
        !connection_find_route(connection))
        return IO_FAILED;
    if (inbound->is_pooled_channel && connection->route->mode != MODE_TERMINATE)
        return fail_io(&inbound->error, CHECK_ROUTE, "the route for %s no longer terminates TLS",
                       inbound->name);
    if (connection->route->mode == MODE_PEEL)
        return start_peeling(connection) ? IO_OK : IO_FAILED;
    const struct handler *handler = choose_handler(connection);
    uint16_t port = connection->peeled ? 0 : connection->connect.port;
    const struct next_hop *next = &connection->route->next;
    if (!handler || !next_hop_target(next, inbound->name, port, &connection->next, &inbound->error))
        return IO_FAILED;
    connection->next.announced = inbound_announced(inbound);
    connection->next.timeout_ms = inbound->settings->connect_ms;
    bool ok = next->proxy && next->by_sni ? check_next_first(connection, handler)
                                          : connection_hand_over(connection, handler);
    return ok ? IO_OK : IO_FAILED;
}

static enum io peel(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    enum io result = inbound_handshake(inbound);
    if (result == IO_FAILED)
        error_prefix(&inbound->error, "outer layer for %s", inbound->name);
    if (result != IO_OK)
        return result;
    if (!trust_note_peeled(connection, tls_facts(inbound->pipe)->peer))
        return IO_FAILED;
    memcpy(connection->inside, inbound->name, sizeof connection->inside);
    *inbound->greeting = (struct greeting){0};
    inbound->phase = ACCEPT_GREETING;
    connection->arrival = ARRIVAL_GREETING;
    return IO_OK;
}

/* ---- Life ---- */

static enum io step(struct inbound *inbound)
{
    struct middlebox_connection *connection = connection_of(inbound);
    if (!reliance_check(&connection->reliance))
        return IO_FAILED;
    if (connection->handler)
        return connection->handler->step(connection);
    return connection->arrival == ARRIVAL_PEELING ? peel(connection) : route(connection);
}

static void time_out(struct inbound *inbound)
{
    struct middlebox_connection *connection = connection_of(inbound);
    if (connection->handler && connection->handler->time_out)
        connection->handler->time_out(connection);
}

static void end(struct inbound *inbound)
{
    struct middlebox_connection *connection = connection_of(inbound);
    if (connection->handler)
        connection->handler->end(connection);
    else
        connection_end_inbound(connection);
    free(connection->state);
    trust_clear(connection);
    reliance_clear(&connection->reliance);
}

struct middlebox_connection *connection_begin(const struct service_settings *settings,
                                              struct pipe *pipe, const struct endpoints *ends)
{
    static const struct inbound_ops ops = {sizeof(struct middlebox_connection), step, time_out, end,
                                           trust_review};
    struct inbound *inbound = inbound_begin(&ops, settings, pipe, ends);
    if (!inbound)
        return NULL;
    struct middlebox_connection *connection = connection_of(inbound);
    const struct routes *routes = settings->own;
    connection->reliance.inbound = inbound;
    connection->middlebox = reliance_take(&connection->reliance, routes->top);
    return connection;
}

void middlebox_accept(const struct service_settings *settings, struct pipe *pipe,
                      const struct endpoints *ends)
{
    const struct routes *routes = settings->own;
    struct middlebox_connection *connection = connection_begin(settings, pipe, ends);
    if (connection && routes->connect_port_count &&
        !connection_hand_over(connection, &forward_handler))
        connection->reliance.failed = true;
}
