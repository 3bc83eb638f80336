#include "middlebox/connection.h"

#include <stdlib.h>

#include "common/connect/pool.h"
#include "middlebox/connect.h"

/* ---- For handlers ---- */

bool connection_hand_over(struct connection *connection, const struct handler *handler)
{
    void *state = calloc(1, handler->state_size);
    if (!state)
        return fail_memory(&connection->visit.error);
    free(connection->state);
    connection->state = state;
    connection->handler = handler;
    return true;
}

bool is_gateway(const struct connection *connection)
{
    const struct grant *grant = connection->middlebox->credential->identity->grant;
    return grant_allows_gateway(grant) && grant_covers(grant, connection->visit.name);
}

static struct exchange *filter(struct visit *visit, enum direction direction, struct findings *own,
                               struct exchange *exchange)
{
    struct connection *connection = connection_of(visit);
    const struct identity *client = path_client(visit->path);
    connection->filter_context =
        (struct filter_context){.client = visit->peer,
                                .path = visit->path,
                                .origin = visit->name,
                                .client_name = client ? client->name : "",
                                .drops_claims = connection->handler == &gateway_handler};
    return filters_apply(connection->route->filters, direction, &connection->filter_context, own,
                         exchange);
}

struct exchange *filter_requests(struct forwarder *forwarder, struct request *request)
{
    return filter(visit_of(forwarder), DIRECTION_REQUEST, &request->own, request->exchange);
}

struct exchange *filter_responses(struct visit *visit, struct request *request,
                                  struct exchange *answer)
{
    return filter(visit, DIRECTION_RESPONSE, &request->own, answer);
}

void middlebox_report(struct forwarder *forwarder, const struct request *request,
                      const struct exchange *answer, struct report *report)
{
    report->own = &request->own;
    report->self = connection_of(visit_of(forwarder))->middlebox->name;

    /* For a stock client, the channel that we are an end of lies onward. */
    const struct path *onward = pool_exchange_path(answer);
    if (onward && onward->before.present)
        report_describe(report, answer);
    visit_report(forwarder, request, answer, report);
}

/* ---- Routing ---- */

static bool find_route(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    const struct router *routes = &connection->middlebox->routes;
    const struct route *route = router_find_in(routes, connection->inside, visit->name);
    const char *name = visit->name[0] ? visit->name : "a connection without SNI";
    const char *own = connection->middlebox->name;
    connection->route = route;
    if (route)
        visit_route(visit, &route->label);
    if (!route && connection->peeled)
        return fail(&visit->error, CHECK_ROUTE, "no route for %s inside the layer for %s", name,
                    connection->inside);
    if (!route && router_find_in(routes, own, visit->name))
        return fail(&visit->error, CHECK_LAYERS, "%s is reached only inside an outer layer for %s",
                    name, own);
    if (!route)
        return fail(&visit->error, CHECK_ROUTE, "no route for %s", name);
    if (route->mode == MODE_REFUSE)
        return fail(&visit->error, CHECK_ROUTE, "the route for %s refuses connections", name);
    if (route->from.count && !cidrs_contain(&route->from, &visit->peer))
        return fail(&visit->error, CHECK_ROUTE, "the route for %s is not open to this address",
                    name);
    return true;
}

static bool allows_port(const struct middlebox *middlebox, uint16_t port, struct error *error)
{
    for (size_t i = 0; i < middlebox->connect_port_count; i++)
        if (middlebox->connect_ports[i] == port)
            return true;
    return fail(error, CHECK_ROUTE, "CONNECT to port %u is not allowed", port);
}

static enum io take_connect(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    struct host_port target;
    unsigned status = 200;
    enum io result = connect_read(visit->pipe, &target, &status, &visit->error);
    if (result == IO_WAIT)
        return IO_WAIT;
    connection->arrival = ARRIVAL_GREETING;
    if (result == IO_END)
        return IO_OK;
    if (result == IO_OK) {
        connection->connect = target;
        memcpy(visit->name, target.host, sizeof visit->name);
        bool ok = allows_port(connection->middlebox, target.port, &visit->error) &&
                  find_route(connection);
        status = ok ? 200 : 403;
    }
    connect_answer(visit->pipe, status);
    if (status == 200)
        return IO_OK;
    visit->stage = STAGE_TLS;
    return IO_FAILED;
}

static bool matches_connect(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    const char *host = connection->connect.host;
    if (!connection->connect.port || connection->peeled)
        return true;
    if (!visit->name[0] && name_is_address(host))
        memcpy(visit->name, host, sizeof visit->name);
    return strcmp(visit->name, host) == 0 ||
           fail(&visit->error, CHECK_ROUTE, "the SNI is \"%s\", but the CONNECT was for %s",
                visit->name, host);
}

static const struct handler *choose_handler(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    const struct route *route = connection->route;
    if (route->mode == MODE_PASSTHROUGH)
        return &passthrough_handler;
    if (visit->greeting->channel) {
        if (grant_covers(connection->middlebox->credential->identity->grant, visit->name))
            return &relay_handler;
        error_set(&visit->error, CHECK_MIDDLEBOX_CERTIFICATE,
                  "its certificate does not allow it to serve %s", visit->name);
        return NULL;
    }
    if (route->site || route->passes_stock_clients)
        return route->site ? &gateway_handler : &passthrough_handler;
    error_set(&visit->error, CHECK_VERDICT, "the route has no site-cert for a stock client");
    return NULL;
}

static bool start_peeling(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    const struct route *route = connection->route;
    if (visit->greeting->channel)
        return fail(&visit->error, CHECK_LAYERS, "%s names an outer layer, and is no origin",
                    visit->name);
    if (connection->peeled++ == EXTRA_LAYERS_MAX)
        return fail(&visit->error, CHECK_LIMIT, "more than %d outer layers", EXTRA_LAYERS_MAX);
    connection->arrival = ARRIVAL_PEELING;
    return visit_answer(visit, route->client_tls, PROTOCOL_NONE, &route->clients);
}

static enum io route(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    enum io result = visit_greet(visit);
    if (result != IO_OK)
        return result;
    if (!matches_connect(connection) || !find_route(connection))
        return IO_FAILED;
    if (connection->route->mode == MODE_PEEL)
        return start_peeling(connection) ? IO_OK : IO_FAILED;
    const struct handler *handler = choose_handler(connection);
    uint16_t port = connection->peeled ? 0 : connection->connect.port;
    bool ok = handler &&
              next_hop_target(&connection->route->next, visit->name, port, &connection->next,
                              &visit->error) &&
              connection_hand_over(connection, handler);
    connection->next.announced = visit_announced(visit);
    connection->next.timeout_ms = visit->settings->connect_ms;
    return ok ? IO_OK : IO_FAILED;
}

static enum io peel(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    enum io result = visit_handshake(visit);
    if (result == IO_FAILED)
        error_prefix(&visit->error, "outer layer for %s", visit->name);
    if (result != IO_OK)
        return result;
    memcpy(connection->inside, visit->name, sizeof connection->inside);
    *visit->greeting = (struct greeting){0};
    visit->stage = STAGE_GREETING;
    connection->arrival = ARRIVAL_GREETING;
    return IO_OK;
}

/* ---- Life ---- */

static enum io step(struct visit *visit)
{
    struct connection *connection = connection_of(visit);
    if (connection->handler)
        return connection->handler->step(connection);
    if (connection->arrival == ARRIVAL_CONNECT)
        return take_connect(connection);
    return connection->arrival == ARRIVAL_PEELING ? peel(connection) : route(connection);
}

static void time_out(struct visit *visit)
{
    struct connection *connection = connection_of(visit);
    if (connection->handler && connection->handler->time_out)
        connection->handler->time_out(connection);
}

static void end(struct visit *visit)
{
    struct connection *connection = connection_of(visit);
    if (connection->handler)
        connection->handler->end(connection);
    else
        visit_end(visit, connection->middlebox->name);
    free(connection->state);
}

void middlebox_accept(const struct service_settings *settings, struct pipe *pipe,
                      const struct endpoints *ends)
{
    static const struct visit_ops ops = {sizeof(struct connection), step, time_out, end};
    struct visit *visit = visit_begin(&ops, settings, pipe, ends);
    if (!visit)
        return;
    struct connection *connection = connection_of(visit);
    connection->middlebox = settings->own;
    if (!connection->middlebox->connect_port_count)
        connection->arrival = ARRIVAL_GREETING;
}
