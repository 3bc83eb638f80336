/* One connection to the server; or the inner layers of one, in their tunnel on its channel. */
#pragma once

#include "common/audit/handshake/handshake.h"
#include "common/service/connection/reliance.h"
#include "common/tls/layers/layer_stack.h"
#include "server/sites.h"

enum connection_state {
    GREETING,
    HANDSHAKING,
    AWAITING_CONFIRM,
    BUILDING_LAYERS,
    SERVING_REPLICA,
    CARRYING_CHANNELS, /* it is a pooled connection */
};

struct server_connection {
    struct inbound inbound;
    enum connection_state state;
    struct reliance reliance;
    const struct site *site;

    struct layer_stack stack;
    bool has_tunnel; /* a channel carries its inner layers only once */
};

void server_accept(const struct service_settings *settings, struct pipe *pipe,
                   const struct endpoints *ends);

/* Takes `exchange`, a tunnel on the channel of `outer`, and builds the site's layers in it. */
void connection_open_layers(const struct server_connection *outer, struct exchange *exchange);
