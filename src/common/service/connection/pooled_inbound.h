/* Pooled segments, on the side that accepts. Each stream of the connection becomes an inbound
 * connection of its own, under the configuration in force and with its own place in the limits. */
#pragma once

#include "common/service/connection/reliance.h"

/* As `accept` of struct service, for a channel on the pooled connection `outer`. Returns the new
 * connection's reliance, or NULL for lack of memory. */
typedef struct reliance *channel_acceptor(const struct reliance *outer,
                                          const struct service_settings *settings,
                                          struct pipe *pipe, const struct endpoints *ends);

/* The `step` of a routed connection whose greeting says `pooled`, from then on. */
MUST_CHECK enum io pooled_inbound_step(struct reliance *reliance, struct tls_context *context,
                                       channel_acceptor *accept);

/* For inbound.c, and a connection that is such a channel. The first two stand in for
 * greeting_peek() and greeting_answer(). */
MUST_CHECK enum io pooled_inbound_greet(struct inbound *inbound);
MUST_CHECK bool pooled_inbound_answer(struct inbound *inbound, const struct tls_context *context);

/* For inbound.c: lets go of what any connection has to do with pooling. */
void pooled_inbound_end(struct inbound *inbound);
