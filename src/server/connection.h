/* One connection to the server; or the inner layers of one, in their tunnel on its channel. */
#pragma once

#include "common/audit/handshake/handshake.h"
#include "common/service/connection/inbound.h"
#include "common/tls/layers/layer_stack.h"
#include "server/sites.h"

enum connection_state {
    GREETING,
    HANDSHAKING,
    AWAITING_CONFIRM,
    NESTING,
};

struct connection {
    struct visit visit;
    enum connection_state state;
    const struct site *site;

    struct nest nest;
    bool has_tunnel; /* a channel carries its inner layers only once */
};

void server_accept(const struct service_settings *settings, struct pipe *pipe,
                   const struct endpoints *ends);

/* Takes `exchange`, a tunnel on the channel of `outer`, and builds the site's layers in it. */
void connection_nest(const struct connection *outer, struct exchange *exchange);
