/* Builds layers one inside another on a pipe, from either end. */
#pragma once

#include "common/tls/layers/layers.h"
#include "common/tls/tls.h"

/* Set all but `started`. Whoever holds the stack owns `pipe`, which is the deepest so far. */
struct layer_stack {
    const struct layers *layers;
    size_t next, end; /* the layers still to build */
    struct pipe *pipe;
    struct built_layers *built; /* gains each layer as it is done */

    const char *origin;
    unsigned protocols;                    /* for the last layer */
    uint16_t segment_suite;                /* of the first segment; 0 for outer layers */
    const struct identity *segment_server; /* at the client, for inner layers */
    struct anchors *anchors;               /* at the client, for a layer without its own */

    bool started; /* the layer `next` is in its handshake */
};

/* IO_OK once all are built. An error names the layer, and may leave `pipe` NULL. */
MUST_CHECK enum io layer_stack_connect(struct layer_stack *stack, struct error *error);
MUST_CHECK enum io layer_stack_accept(struct layer_stack *stack, struct error *error);

/* Fails if a peeler among `built` has the key of the segment layer's `server`. */
MUST_CHECK bool layer_stack_check_peelers(const struct layers *layers,
                                          const struct built_layers *built,
                                          const struct identity *server, struct error *error);

/* Puts the name of the layer under way before the error's message. */
void layer_stack_name_layer(const struct layer_stack *stack, struct error *error);
