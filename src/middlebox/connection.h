/* One connection to the middlebox. One handler takes its CONNECT, if that may come first. Once it
 * is routed, a handler for the route's mode takes over. */
#pragma once

#include "common/connect/segment_pool.h"
#include "common/service/connection/reliance.h"
#include "middlebox/routes.h"

enum routing_phase {
    ARRIVAL_GREETING,
    ARRIVAL_PEELING,
};

struct middlebox_connection {
    struct inbound inbound;
    struct reliance reliance;
    struct peeled_client *peeled_clients; /* trust.h */
    const struct middlebox *middlebox;    /* its route's, once it has one */

    enum routing_phase arrival;
    struct host_port connect; /* the target of its CONNECT; port 0 if it sent none */
    char inside[NAME_SIZE];   /* the name of the layer last peeled; "" if none */
    unsigned peeled;

    const struct route *route;
    struct dial_target next;
    char next_text[HOST_PORT_TEXT_SIZE]; /* for `inbound.next` */
    struct filter_context filter_context;
    const struct handler *handler;
    void *state; /* the handler's: `state_size` bytes, zeroed at first */
};

struct handler {
    size_t state_size;

    /* IO_OK to be called again at once. IO_FAILED leaves the cause in `inbound.error`. */
    enum io (*step)(struct middlebox_connection *connection);

    /* The handshake deadline has passed: may make `inbound.error` more exact. May be
     * NULL. */
    void (*time_out)(struct middlebox_connection *connection);

    /* Calls inbound_end(), and frees what the state holds. */
    void (*end)(struct middlebox_connection *connection);
};

extern const struct handler forward_handler, passthrough_handler, relay_handler, gateway_handler,
    pooled_handler;

void middlebox_accept(const struct service_settings *settings, struct pipe *pipe,
                      const struct endpoints *ends);

/* For handlers. */

static inline struct middlebox_connection *connection_of(struct inbound *inbound)
{
    return CONTAINER_OF(inbound, struct middlebox_connection, inbound);
}

/* As middlebox_accept(), where no CONNECT can come. NULL for lack of memory. */
struct middlebox_connection *connection_begin(const struct service_settings *settings,
                                              struct pipe *pipe, const struct endpoints *ends);

/* Fills in `pooling` and returns it if the route has next-pool, and is otherwise NULL. */
const struct segment_pooling *connection_pooling(const struct middlebox_connection *connection,
                                                 struct segment_pooling *pooling);

/* Frees the present handler's state, which must hold nothing. On failure that handler stays. */
MUST_CHECK bool connection_hand_over(struct middlebox_connection *connection,
                                     const struct handler *handler);

/* Frees it likewise, and has the connection routed by the ClientHello that comes next. */
void connection_hand_back(struct middlebox_connection *connection);

/* Sets `route` to the one for `inbound.name`. Fails unless that lets the connection in. */
MUST_CHECK bool connection_find_route(struct middlebox_connection *connection);

/* Calls inbound_end() in the middlebox's name. */
void connection_end_inbound(struct middlebox_connection *connection);

/* As connection_hand_over(), once `next` has been judged as far as it can be without a dial. */
MUST_CHECK bool check_next_first(struct middlebox_connection *connection,
                                 const struct handler *then);

/* The section of the route that `name` would take on this connection, or NULL. */
struct section *route_for(const struct middlebox_connection *connection, const char *name);

/* Whether `name` goes to the route that the connection has. */
bool route_takes(const struct middlebox_connection *connection, const char *name);

/* Whether our certificate lets us end a channel for the name that was asked for. */
bool is_gateway(const struct middlebox_connection *connection);

/* For the log: the hop that the whole connection goes to, or was tried last. */
void connection_note_next(struct middlebox_connection *connection, const struct host_port *where);

/* Hands a channel over to the gateway. Takes `stock`, the TLS pipe to the server. */
MUST_CHECK enum io gateway_to_stock_server(struct middlebox_connection *connection,
                                           struct pipe *stock);

/* The route's filters, as filters.h applies them. */
struct exchange *filter_requests(struct forwarder *forwarder, struct request *request);
struct exchange *filter_responses(struct inbound *inbound, struct request *request,
                                  struct exchange *answer);

/* As inbound_report(), with what we did to the exchange ourselves. */
void middlebox_report(struct forwarder *forwarder, const struct request *request,
                      const struct exchange *answer, struct report *report);
