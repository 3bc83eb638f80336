#include "common/connect/segment.h"

#include <openssl/ssl.h>

#include "common/audit/handshake/endorsement.h"
#include "common/base/reader.h"
#include "common/channel/handshake_io.h"
#include "common/connect/pooled_stream.h"
#include "common/connect/segment_pool.h"
#include "common/http/h2/http2.h"
#include "common/http/tunnel.h"
#include "common/net/hedge.h"
#include "common/net/socket.h"

void suite_order_for(const struct tls_context *context, const struct trail *trail,
                     struct suite_order *order)
{
    const struct tls_policy *policy = tls_context_policy(context);
    order->count = trail->hops ? policy->suite_count : 0;
    memcpy(order->suites, policy->suites, order->count * sizeof order->suites[0]);
    trail_sort_suites(trail, order->suites, order->count);
}

static void order_offer(const struct segment_settings *settings, struct suite_order *order)
{
    if (!settings->suite) {
        suite_order_for(settings->tls, &settings->trail, order);
        return;
    }
    const struct tls_policy *policy = tls_context_policy(settings->tls);
    for (size_t i = 0; i < policy->suite_count; i++) {
        size_t at = policy->suites[i] == settings->suite ? 0 : i;
        memmove(order->suites + at + 1, order->suites + at, (i - at) * sizeof order->suites[0]);
        order->suites[at] = policy->suites[i];
    }
    order->count = settings->protocols == PROTOCOL_POOL ? 1 : policy->suite_count;
}

/* Takes `exchange`. Whatever becomes of it, the hello is not sent again. */
static bool start_pooled(struct segment *segment, struct exchange *exchange, struct task *owner,
                         struct error *error)
{
    const struct segment_settings *settings = &segment->settings;
    segment->state = SEGMENT_POOLED;
    segment->pipe = pooled_stream_open(exchange, settings->hello, &settings->trail, error);
    if (!segment->pipe)
        return false;
    pipe_watch(segment->pipe, owner);
    deadline_set(&segment->patience, owner, HOP_PATIENCE_MS);
    return true;
}

static enum io await_pooled(struct segment *segment, struct error *error)
{
    struct pipe *stream = segment->pipe;
    enum io result = io_outcome(tunnel_opened(stream, NULL), &stream->error, error);
    if (result == IO_WAIT && (segment->patience.passed || segment->deadline.passed)) {
        http2_shun(tunnel_exchange(stream));
        if (segment->hop)
            hop_mark(segment->hop, false);
    }
    if (result != IO_WAIT || segment->patience.passed)
        deadline_clear(&segment->patience);
    if (result != IO_OK)
        return result;
    segment->state = SEGMENT_ATTESTING;
    segment->pipe = pooled_stream_bind(stream, segment->settings.hello, error);
    return segment->pipe ? IO_OK : IO_FAILED;
}

bool segment_start(struct segment *segment, const struct segment_settings *settings,
                   struct task *owner, struct error *error)
{
    const struct dial_target *first = settings->proxy ? &settings->proxy->hop : &settings->hop;
    *segment = (struct segment){.settings = *settings};
    struct exchange *pooled =
        settings->pooling ? segment_pool_take(&segment->settings, &segment->hop) : NULL;
    bool ok = pooled ? start_pooled(segment, pooled, owner, error)
                     : (segment->dial = dial_start(first, owner)) || fail_memory(error);
    if (ok && settings->hop.timeout_ms)
        deadline_set(&segment->deadline, owner, settings->hop.timeout_ms);
    return ok;
}

static enum io handshake(struct pipe *pipe, struct error *error)
{
    return io_outcome(tls_handshake(pipe), &pipe->error, error);
}

/* Takes the dial. Without TLS the first bytes would be a request, which is not sent twice. */
static struct pipe *hedge(struct segment *segment, struct pipe *socket, struct error *error)
{
    struct segment_settings *settings = &segment->settings;
    struct dial *dial = segment->dial;
    segment->dial = NULL;
    if (!settings->tls) {
        dial_free(dial);
        return socket;
    }
    struct hedge_settings hedging = {
        .welcome = settings->proxy ? forward_proxy_welcome(settings->proxy) : SSL3_RT_HANDSHAKE,
        .where = settings->proxy ? NULL : &settings->hop.where,
        .ends = settings->ends};
    return hedge_pipe(dial, socket, &hedging, error);
}

static enum io dial(struct segment *segment, struct error *error)
{
    const struct segment_settings *settings = &segment->settings;
    struct pipe *pipe;
    enum io result = dial_poll(segment->dial, &pipe, error);
    segment->resolved_at = dial_resolved_at(segment->dial);
    if (!settings->proxy)
        segment->settings.hop.where = *dial_where(segment->dial);
    else if (result == IO_FAILED)
        error_prefix(error, "the proxy");
    if (result != IO_OK)
        return result;
    segment->connected_at = uv_hrtime();
    if (settings->ends)
        *settings->ends = socket_endpoints(pipe);
    if (!(pipe = hedge(segment, pipe, error)))
        return IO_FAILED;
    if (settings->proxy &&
        !(pipe = forward_proxy_ask(settings->proxy, pipe, &settings->hop.where, error)))
        return IO_FAILED;
    if (!settings->tls) {
        segment->pipe = pipe;
        segment->state = SEGMENT_READY;
        return IO_OK;
    }
    segment->stack = (struct layer_stack){
        .layers = settings->layers,
        .end = settings->layers ? settings->layers->outer : 0,
        .pipe = pipe,
        .built = &segment->layers,
        .origin = settings->origin,
        .anchors = settings->middlebox_anchors,
    };
    segment->state = settings->proxy ? SEGMENT_PROXYING : SEGMENT_OUTER_LAYERS;
    return IO_OK;
}

static enum io greet(struct segment *segment, struct error *error)
{
    const struct segment_settings *settings = &segment->settings;
    struct pipe *lower = segment->stack.pipe;
    segment->stack.pipe = NULL;
    struct buf extension = {0};
    if (settings->protocols & PROTOCOL_CHANNEL)
        hello_extension_write(&extension, settings->hello, &settings->trail);
    struct tls_request request = {
        .name = settings->origin,
        .protocols = settings->protocols,
        .resume_suite = settings->suite,
        .credential = settings->credential,
        .extension = buf_span(&extension),
        .origin_anchors = settings->origin_anchors,
        .middlebox_anchors = settings->middlebox_anchors,
        .guest = settings->guest,
        .defers = settings->protocols & PROTOCOL_CHANNEL,
    };
    order_offer(settings, &request.order);
    if (extension.failed) {
        pipe_abort(lower);
        fail_memory(error);
    } else {
        segment->pipe = tls_connect(lower, settings->tls, &request, error);
    }
    buf_clear(&extension);
    segment->state = SEGMENT_GREETED;
    return segment->pipe && handshake(segment->pipe, error) != IO_FAILED ? IO_OK : IO_FAILED;
}

/* A party that refuses the hello outright answers with a notice in the clear. */
static enum io await_answer(struct segment *segment)
{
    struct buf first = {0};
    enum io result = pipe_fill(segment->pipe->lower, &first, 16 * 1024);
    if (result == IO_WAIT)
        return IO_WAIT;
    struct reader answer = reader_of(buf_span(&first));
    bool notice =
        read_uint(&answer, 1) == MESSAGE_NOTICE && segment->settings.protocols & PROTOCOL_CHANNEL;
    segment->state = notice ? SEGMENT_REFUSED : SEGMENT_HANDSHAKING;
    pipe_unread(segment->pipe->lower, &first);
    return IO_OK;
}

/* Unless the server endorses the peer, it is refused for what the anchors have against it. If the
 * attestations have not `arrived`, `error` says why. */
static bool settle_peer(const struct segment *segment, bool arrived, struct error *error)
{
    const struct segment_settings *settings = &segment->settings;
    const struct identity *peer = tls_facts(segment->pipe)->peer;
    struct error cause = arrived ? (struct error){0} : *error;
    if (arrived && endorsement_settle(buf_span(&segment->attestations), settings->hello, peer,
                                      settings->origin_anchors, time(NULL), &cause))
        return true;
    if (arrived && cause.check) {
        *error = cause;
        return false;
    }
    error_set(error, CHECK_MIDDLEBOX_CERTIFICATE, "the certificate of %s is not trusted",
              peer->name);
    identity_release(anchors_verify(settings->middlebox_anchors, peer->chain, USAGE_MIDDLEBOX,
                                    settings->origin, time(NULL), error));
    char text[ERROR_TEXT_SIZE];
    if (!arrived)
        error_set(error, error->check, "%s; no endorsement came: %s", error->message,
                  error_text(&cause, text));
    return false;
}

static enum io step(struct segment *segment, struct error *error)
{
    enum io result;
    switch (segment->state) {
    case SEGMENT_DIALLING:
        return dial(segment, error);
    case SEGMENT_POOLED:
        return await_pooled(segment, error);
    case SEGMENT_PROXYING:
        result = forward_proxy_poll(segment->settings.proxy, segment->stack.pipe, error);
        if (result == IO_OK)
            segment->state = SEGMENT_OUTER_LAYERS;
        return result;
    case SEGMENT_OUTER_LAYERS:
        result = layer_stack_connect(&segment->stack, error);
        if (result == IO_OK && !task_take_turn(segment->stack.pipe->owner, TURN_UNDER_WAY))
            return IO_WAIT;
        return result == IO_OK ? greet(segment, error) : result;
    case SEGMENT_GREETED:
        return await_answer(segment);
    case SEGMENT_REFUSED:
        result = handshake_io_read(segment->pipe->lower, MESSAGE_ATTESTATIONS,
                                   &segment->attestations, error);
        return result == IO_WAIT ? IO_WAIT : IO_FAILED;
    case SEGMENT_HANDSHAKING:
        if ((result = handshake(segment->pipe, error)) == IO_OK)
            segment->state = tls_facts(segment->pipe)->protocol == PROTOCOL_CHANNEL
                                 ? SEGMENT_ATTESTING
                                 : SEGMENT_READY;
        return result;
    default:
        result =
            handshake_io_read(segment->pipe, MESSAGE_ATTESTATIONS, &segment->attestations, error);
        if (result != IO_WAIT && tls_facts(segment->pipe)->unanchored)
            result = settle_peer(segment, result == IO_OK, error) ? IO_OK : IO_FAILED;
        if (result != IO_OK)
            return result;
        segment->state = SEGMENT_READY;
        if (segment->settings.pooling && !tls_facts(segment->pipe)->params.shared)
            segment_pool_learn(segment);
        return IO_OK;
    }
}

static void name_hop(const struct segment *segment, struct error *error)
{
    char hop[HOST_PORT_TEXT_SIZE];
    error_prefix(error, "%s", dial_target_text(&segment->settings.hop, hop));
}

enum io segment_poll(struct segment *segment, struct error *error)
{
    enum io result = IO_OK;
    while (result == IO_OK && segment->state != SEGMENT_READY)
        result = step(segment, error);
    if (result == IO_FAILED && segment->state != SEGMENT_DIALLING)
        name_hop(segment, error);
    /* The attestations wait for the whole path, which is not this hop's fault. */
    if (segment->state >= SEGMENT_ATTESTING)
        deadline_clear(&segment->deadline);
    if (result != IO_WAIT || !segment->deadline.passed)
        return result;
    segment_time_out(segment, error);
    return IO_FAILED;
}

void segment_time_out(const struct segment *segment, struct error *error)
{
    error_set(error, CHECK_TIMEOUT, "timed out %s",
              segment->state == SEGMENT_DIALLING    ? "while connecting"
              : segment->state == SEGMENT_POOLED    ? "on a pooled connection"
              : segment->state == SEGMENT_PROXYING  ? "waiting for the proxy to connect"
              : segment->state == SEGMENT_ATTESTING ? "waiting for the attestations"
                                                    : "during the TLS handshake");
    if (segment->state == SEGMENT_OUTER_LAYERS)
        layer_stack_name_layer(&segment->stack, error);
    name_hop(segment, error);
}

void segment_clear(struct segment *segment, const struct error *why, const char *self)
{
    dial_free(segment->dial);
    deadline_clear(&segment->deadline);
    deadline_clear(&segment->patience);
    pipe_close(segment->stack.pipe);
    built_layers_clear(&segment->layers);
    if (why && buf_len(&segment->attestations) && segment->state == SEGMENT_READY)
        handshake_io_refuse(segment->pipe, why, self);
    else
        pipe_close(segment->pipe);
    buf_clear(&segment->attestations);
    *segment = (struct segment){0};
}
