#include "common/tls/layers/layer_stack.h"

#include <stdio.h>

#include "common/tls/catalog.h"

#define SAME_KEY "its certificate has the same key as another layer's"

static const struct layer *current(const struct nest *nest)
{
    return &nest->layers->items[nest->next];
}

static const char *label_of(const struct nest *nest, char label[TLS_LABEL_SIZE])
{
    if (current(nest)->name)
        snprintf(label, TLS_LABEL_SIZE, "outer layer %zu (%.40s)", nest->next + 1,
                 current(nest)->name);
    else
        snprintf(label, TLS_LABEL_SIZE, "inner layer %zu", nest->next - nest->layers->outer + 1);
    return label;
}

void nest_name_layer(const struct nest *nest, struct error *error)
{
    char label[TLS_LABEL_SIZE];
    /* A TLS 1.3 layer further out may only now hear that it was refused, and has named itself. */
    if (!(error->details & ERROR_IN_LAYER))
        error_prefix(error, "%s", label_of(nest, label));
    error->details |= ERROR_IN_LAYER;
}

static unsigned protocols_of(const struct nest *nest)
{
    return nest->next + 1 == nest->end ? nest->protocols : PROTOCOL_NONE;
}

static bool order_suites(const struct nest *nest, struct suite_order *order, struct error *error)
{
    layer_order(nest->layers, nest->next, nest->segment_suite, nest->built, order);
    return order->count ||
           fail(error, CHECK_LAYERS, "another inner layer has each suite that this one allows");
}

static enum io start_connecting(struct nest *nest, struct error *error)
{
    const struct layer *layer = current(nest);
    struct tls_request request = {
        .name = layer->name ? layer->name : nest->origin,
        .protocols = protocols_of(nest),
        .credential = layer->credential,
        .peeler_of = layer->name ? nest->origin : NULL,
    };
    *(layer->name ? &request.middlebox_anchors : &request.origin_anchors) =
        layer->anchors ? layer->anchors : nest->anchors;
    if (!order_suites(nest, &request.order, error))
        return IO_FAILED;
    nest->pipe = tls_connect(nest->pipe, layer->context, &request, error);
    return nest->pipe ? IO_OK : IO_FAILED;
}

/* TLS settles the version before the suite, so a library would never reach a TLS 1.2 suite while
 * anything newer is on offer. We leave it just the suite that we want. If none will do, the
 * handshake fails by itself, with the right alert. */
static void pick_suite(struct suite_order *order, const struct client_hello *hello,
                       const struct credential *credential)
{
    for (size_t i = 0; i < order->count; i++) {
        uint16_t suite = order->suites[i];
        if (client_hello_offers(hello, suite) && suite_fits_key(suite, credential->key)) {
            *order = (struct suite_order){.suites = {suite}, .count = 1};
            return;
        }
    }
}

static enum io start_accepting(struct nest *nest, struct error *error)
{
    const struct layer *layer = current(nest);
    struct client_hello hello;
    enum io result = client_hello_peek(nest->pipe, &hello, error);
    if (result == IO_WAIT)
        return IO_WAIT;
    if (result != IO_OK) {
        if (error->check == CHECK_TLS)
            error_set(error, CHECK_LAYERS, "the client did not build it (%s)", error->message);
        return IO_FAILED;
    }
    struct tls_answer answer = {
        .hello = &hello,
        .protocol = protocol_best(hello.protocols & protocols_of(nest)),
        .clients = &layer->clients,
    };
    if (!order_suites(nest, &answer.order, error))
        return IO_FAILED;
    pick_suite(&answer.order, &hello, layer->credential);
    nest->pipe = tls_accept(nest->pipe, layer->context, &answer, error);
    return nest->pipe ? IO_OK : IO_FAILED;
}

/* One stolen key must not open two layers, whatever the other end was configured with. */
static bool check_key(const struct nest *nest, const struct identity *server, struct error *error)
{
    bool seen = nest->segment_server && identity_same_key(server, nest->segment_server);
    for (size_t i = 0; i < nest->built->count; i++)
        seen |= identity_same_key(server, nest->built->items[i].server);
    return !seen || fail(error, CHECK_LAYERS, SAME_KEY);
}

bool nest_check_peelers(const struct layers *layers, const struct built_layers *built,
                        const struct identity *server, struct error *error)
{
    for (size_t i = 0; i < built->count; i++) {
        if (!identity_same_key(server, built->items[i].server))
            continue;
        error_set(error, CHECK_LAYERS, SAME_KEY);
        nest_name_layer(&(struct nest){.layers = layers, .next = i}, error);
        return false;
    }
    return true;
}

static bool note_layer(struct nest *nest, bool connecting, struct error *error)
{
    const struct layer *layer = current(nest);
    const struct tls_facts *facts = tls_facts(nest->pipe);
    struct identity *own = layer->credential ? layer->credential->identity : NULL;
    struct identity *server = connecting ? facts->peer : own;
    struct identity *client = connecting ? NULL : facts->peer;
    if (!server || !check_key(nest, server, error))
        return false;
    nest->built->items[nest->built->count++] = (struct layer_facts){
        .outer = layer->name != NULL,
        .library = tls_context_policy(layer->context)->library,
        .params = facts->params,
        .server = identity_hold(server),
        .client = client ? identity_hold(client) : NULL,
    };
    return true;
}

static enum io build_one(struct nest *nest, bool connecting, struct error *error)
{
    if (!nest->started) {
        enum io result = (connecting ? start_connecting : start_accepting)(nest, error);
        if (result != IO_OK)
            return result;
        nest->started = true;
    }
    enum io result = tls_handshake(nest->pipe);
    if (result == IO_FAILED)
        *error = nest->pipe->error;
    if (result != IO_OK)
        return result;
    if (!note_layer(nest, connecting, error))
        return IO_FAILED;
    char label[TLS_LABEL_SIZE];
    tls_set_label(nest->pipe, label_of(nest, label));
    nest->started = false;
    nest->next++;
    return IO_OK;
}

static enum io build(struct nest *nest, bool connecting, struct error *error)
{
    enum io result = IO_OK;
    while (result == IO_OK && nest->next < nest->end)
        result = build_one(nest, connecting, error);
    if (result == IO_FAILED)
        nest_name_layer(nest, error);
    return result;
}

enum io nest_connect(struct nest *nest, struct error *error)
{
    return build(nest, true, error);
}

enum io nest_accept(struct nest *nest, struct error *error)
{
    return build(nest, false, error);
}
