/* The layers around and inside the segment layer, as configured and as they turned out. */
#pragma once

#include "common/pki/clients.h"
#include "common/tls/context.h"

enum {
    LAYERS_MAX = 8, /* with the segment layer */
    EXTRA_LAYERS_MAX = LAYERS_MAX - 1,
};

struct layer {
    const char *name; /* the middlebox that peels an outer layer; NULL for an inner one */
    struct tls_context *context;
    bool suites_named;                   /* so their order is the user's */
    const struct credential *credential; /* at the client it may be NULL */
    struct anchors *anchors;             /* at the client; NULL for those of the segment layer */
    const char *ca;                      /* the file of `anchors` */
    struct client_policy clients;        /* at the server */
};

/* Outermost first. A zeroed list is empty. */
struct layers {
    struct layer items[EXTRA_LAYERS_MAX];
    size_t count;
    size_t outer; /* how many of them are outer layers */
};

/* Read `layers:`. The config owns what the layers point to. `segment` is the credential of the
 * segment layer, whose key no other layer may use; a client's may be NULL. */
void layers_read_client(struct node list, const struct credential *segment, struct layers *layers);
void layers_read_server(struct node list, const struct credential *segment, struct layers *layers);

/* The policy of an outer layer, on either side. `node` is its `tls`. */
void outer_policy_read(struct node node, struct tls_policy *policy);

struct layer_facts {
    bool outer;
    enum library library; /* at our end */
    struct tls_params params;
    struct identity *server, *client; /* owned; `client` may be NULL */
};

/* The layers that were built, outermost first. */
struct built_layers {
    struct layer_facts items[EXTRA_LAYERS_MAX];
    size_t count;
};

void built_layers_clear(struct built_layers *built);

/* The suites for the layer at `index`, best first. One that an inner layer in `built` has is left
 * out. Unless the user named them, those of a cipher family that no other layer has come first,
 * where `segment_suite` is that of the first segment. */
void layer_order(const struct layers *layers, size_t index, uint16_t segment_suite,
                 const struct built_layers *built, struct suite_order *order);
