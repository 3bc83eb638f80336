#include "common/connect/opening.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/audit/handshake/handshake.h"
#include "common/base/fields.h"
#include "common/connect/second_path.h"
#include "common/connect/segment.h"
#include "common/connect/stock.h"
#include "common/http/h1/http1.h"
#include "common/http/h2/http2.h"
#include "common/http/tunnel.h"

struct opening {
    struct opening_settings settings;
    struct task *owner;
    struct deadline deadline;
    struct error error;

    struct client_handshake *handshake;
    struct segment segment;
    struct endpoints ends;
    struct path *path;

    /* From when the attestations have passed until confirm is sent. */
    struct buf confirm;
    struct keyring keys;
    struct second_path *second;

    struct layer_stack stack;        /* the inner layers, once it has a pipe */
    const struct findings *findings; /* on a channel: those of their tunnel */
    struct session *session;
};

static const char *self_of(const struct opening *opening)
{
    const struct opening_settings *settings = &opening->settings;
    return settings->before ? settings->policy->credential->identity->name : "client";
}

static size_t inner_count(const struct opening *opening)
{
    const struct layers *layers = opening->settings.layers;
    return layers ? layers->count - layers->outer : 0;
}

static unsigned http_protocols(const struct opening *opening)
{
    if (opening->settings.pooled)
        return PROTOCOL_POOL;
    if (opening->settings.guest || opening->settings.make_session)
        return PROTOCOL_NONE;
    if (opening->settings.replica)
        return PROTOCOL_REPLICA;
    return PROTOCOL_HTTP1 | (opening->settings.http1_only ? 0 : PROTOCOL_HTTP2);
}

static bool begin(struct opening *opening)
{
    const struct opening_settings *settings = &opening->settings;
    if (settings->cleartext != !settings->tls)
        return fail(&opening->error, CHECK_INTERNAL, "a connection has no TLS settings");
    struct segment_settings segment = {
        .origin = settings->origin,
        .hop = settings->first_hop,
        .proxy = settings->proxy,
        .tls = settings->tls,
        .protocols = inner_count(opening) ? PROTOCOL_NONE : http_protocols(opening),
        .suite = settings->suite,
        .origin_anchors = settings->policy->origin_anchors,
        .middlebox_anchors = settings->policy->middlebox_anchors,
        /* A gateway's certificate is a middlebox's, which is never shown as a client's. And a stock
         * peer that is going to be refused does not learn who we are. */
        .credential = settings->before || settings->policy->require_audit
                          ? NULL
                          : settings->policy->credential,
        .layers = settings->layers,
        .guest = settings->guest,
        .ends = &opening->ends,
    };
    if (!segment.hop.timeout_ms && !settings->proxy)
        segment.hop.timeout_ms = settings->timeout_ms;
    if (!settings->stock_only && !settings->guest) {
        struct ephemeral ephemeral;
        if (ephemeral_draw(&ephemeral, &opening->error))
            opening->handshake = client_handshake_new(
                &ephemeral, settings->origin, settings->policy, settings->before, &opening->error);
        if (!opening->handshake)
            return false;
        segment.protocols |= PROTOCOL_CHANNEL;
        segment.pooling = settings->pooling;
        segment.hello = client_handshake_hello(opening->handshake);
    }
    if (settings->second &&
        !(opening->second = second_path_start(settings->second, opening->owner)))
        return fail_memory(&opening->error);
    return segment_start(&opening->segment, &segment, opening->owner, &opening->error);
}

struct opening *opening_start(const struct opening_settings *settings, struct task *owner)
{
    struct opening *opening = calloc(1, sizeof *opening);
    if (!opening)
        return NULL;
    opening->settings = *settings;
    opening->owner = owner;
    if (settings->trace)
        *settings->trace = (struct opening_trace){0};
    if (!begin(opening))
        task_wake(owner);
    else if (settings->timeout_ms)
        deadline_set(&opening->deadline, owner, settings->timeout_ms);
    return opening;
}

static struct pipe *take(struct pipe **pipe)
{
    struct pipe *taken = *pipe;
    *pipe = NULL;
    return taken;
}

/* The inner layers start on `pipe`, which may be NULL after a failure. */
static bool start_layers(struct opening *opening, struct pipe *pipe)
{
    struct path *path = opening->path;
    const struct layers *layers = opening->settings.layers;
    opening->stack = (struct layer_stack){
        .layers = layers,
        .next = layers->outer,
        .end = layers->count,
        .pipe = pipe,
        .built = &path->layers,
        .origin = path->origin,
        .protocols = http_protocols(opening),
        .segment_suite = path->segments[0].suite,
        .segment_server = path->parties[path->count - 1].identity,
        .anchors = opening->settings.policy->origin_anchors,
    };
    if (pipe)
        pipe_watch(pipe, opening->owner);
    return pipe;
}

static void note_segment(struct opening *opening)
{
    char hop[HOST_PORT_TEXT_SIZE];
    snprintf(opening->path->dialled, sizeof opening->path->dialled, "%s",
             dial_target_text(&opening->segment.settings.hop, hop));
    opening->path->layers = opening->segment.layers;
    opening->segment.layers.count = 0;
}

static bool check_peelers(struct opening *opening)
{
    const struct path *path = opening->path;
    return layer_stack_check_peelers(opening->settings.layers, &path->layers, path_server(path),
                                     &opening->error);
}

static struct session *innermost_session(struct opening *opening, struct pipe *pipe)
{
    const struct opening_settings *settings = &opening->settings;
    struct session_limits limits = SESSION_LIMITS_DEFAULT;
    if (settings->idle_ms)
        limits.idle_ms = settings->idle_ms;
    if (settings->make_session)
        return settings->make_session(pipe, &limits, &opening->error);
    if (!settings->tls)
        return settings->h2c ? http2_session(pipe, SIDE_CLIENT, &limits, &opening->error)
                             : http1_session(pipe, SIDE_CLIENT, "http", &limits, &opening->error);
    if (settings->guest || (settings->raw && tls_facts(pipe)->protocol == PROTOCOL_NONE))
        return stock_raw_session(pipe, SIDE_CLIENT, opening->path, &opening->error);
    return stock_session(pipe, SIDE_CLIENT, opening->path, &limits, &opening->error);
}

static bool approve(struct opening *opening)
{
    const struct opening_settings *settings = &opening->settings;
    return !settings->approves ||
           settings->approves(settings->context, opening->path, &opening->error);
}

static bool open_plain(struct opening *opening)
{
    const struct opening_settings *settings = &opening->settings;
    opening->path = stock_path(opening->segment.pipe, settings->origin, NULL, &opening->error);
    if (!opening->path)
        return false;
    note_segment(opening);
    if (settings->policy->require_audit || settings->second)
        return fail(&opening->error, CHECK_VERDICT,
                    "an audit is required, but the peer that answered for %s speaks ordinary TLS",
                    settings->origin);
    if (settings->replica && tls_facts(opening->segment.pipe)->protocol != PROTOCOL_REPLICA)
        return fail(&opening->error, CHECK_PROTOCOL, "the peer does not answer as a replica");
    if (!check_peelers(opening) || !approve(opening))
        return false;
    struct pipe *pipe = take(&opening->segment.pipe);
    if (inner_count(opening))
        return start_layers(opening, pipe);
    opening->session = innermost_session(opening, pipe);
    return opening->session;
}

static const char *refuser(const struct session *session, const struct exchange *exchange)
{
    const struct findings *findings = exchange_findings(exchange);
    return findings && findings->has_source
               ? path_party_name(session_path(session), findings->source)
               : NULL;
}

struct pipe *opening_tunnel(struct session *session, const char *target, struct span fields,
                            struct error *error)
{
    struct tunnel_carrier carrier = {session, .lingers = true, .refuser = refuser};
    return tunnel_open(carrier, target, fields, error);
}

/* Takes `channel`. */
static bool open_tunnel(struct opening *opening, struct session *channel)
{
    struct host_port target = {.port = 443};
    char text[HOST_PORT_TEXT_SIZE];
    struct buf fields = {0};
    struct pipe *pipe = NULL;
    memcpy(target.host, opening->path->origin, sizeof target.host);
    fields_add_number(&fields, LAYERS_FIELD, inner_count(opening));
    if (!fields.failed) {
        pipe = opening_tunnel(channel, host_port_text(&target, text), buf_span(&fields),
                              &opening->error);
    } else {
        fail_memory(&opening->error);
        session_close(channel, &opening->error);
    }
    buf_clear(&fields);
    opening->findings = pipe ? exchange_findings(tunnel_exchange(pipe)) : NULL;
    return start_layers(opening, pipe);
}

static bool check_attestations(struct opening *opening)
{
    const struct tls_facts *facts = tls_facts(opening->segment.pipe);

    bool ok = client_handshake_finish(opening->handshake, buf_span(&opening->segment.attestations),
                                      &facts->params, facts->peer, &opening->confirm,
                                      &opening->keys, time(NULL), &opening->error);
    struct path *path = client_handshake_path(opening->handshake);
    if (path->count) {
        opening->path = path_hold(path);
        note_segment(opening);
    }
    return ok;
}

static enum io ask_second_path(struct opening *opening)
{
    if (!opening->second)
        return IO_OK;
    if (opening->path->verdict != VERDICT_AUDITED)
        return fail_io(&opening->error, CHECK_SECOND_PATH,
                       "a second path cannot confirm a gateway's word");
    enum io result =
        second_path_ask(opening->second, client_handshake_hello(opening->handshake)->nonce,
                        client_handshake_transcript(opening->handshake), &opening->error);
    opening->path->confirmed = result == IO_OK;
    opening->path->routes_differ =
        result == IO_OK && second_path_differs(opening->second, &opening->ends);
    return result;
}

static bool open_channel(struct opening *opening)
{
    struct session *channel = NULL;
    if (check_peelers(opening) && approve(opening)) {
        pipe_write(opening->segment.pipe, buf_span(&opening->confirm));
        channel = channel_endpoint(take(&opening->segment.pipe), SIDE_CLIENT, opening->path,
                                   &opening->keys, &SESSION_LIMITS_DEFAULT, self_of(opening),
                                   &opening->error);
    }

    if (channel && inner_count(opening))
        return open_tunnel(opening, channel);
    opening->session = channel;
    return channel;
}

static enum io build_segment(struct opening *opening)
{
    if (opening->second)
        second_path_advance(opening->second);
    enum io result = segment_poll(&opening->segment, &opening->error);
    if (result != IO_OK)
        return result;
    if (!opening->settings.tls) {
        opening->session = innermost_session(opening, take(&opening->segment.pipe));
        return opening->session ? IO_OK : IO_FAILED;
    }
    if (tls_facts(opening->segment.pipe)->protocol != PROTOCOL_CHANNEL)
        return open_plain(opening) ? IO_OK : IO_FAILED;
    if (!buf_len(&opening->confirm) && !check_attestations(opening))
        return IO_FAILED;
    result = ask_second_path(opening);
    return result != IO_OK || open_channel(opening) ? result : IO_FAILED;
}

static enum io build_inner_layers(struct opening *opening)
{
    enum io result = layer_stack_connect(&opening->stack, &opening->error);
    /* They last as long as the pipe, and also tell of a middlebox that refused the tunnel. */
    if (result != IO_WAIT && opening->findings && opening->stack.pipe &&
        !findings_keep_for_layers(opening->findings, opening->path, &opening->error))
        return IO_FAILED;
    if (result != IO_OK)
        return result;
    if (!approve(opening))
        return IO_FAILED;
    opening->session = innermost_session(opening, take(&opening->stack.pipe));
    return opening->session ? IO_OK : IO_FAILED;
}

static void time_out(struct opening *opening)
{
    if (opening->second && opening->path && !opening->path->confirmed) {
        error_set(&opening->error, CHECK_SECOND_PATH, "second path: timed out");
        return;
    }
    if (!opening->stack.pipe) {
        segment_time_out(&opening->segment, &opening->error);
        return;
    }
    error_set(&opening->error, CHECK_TIMEOUT, "timed out during the TLS handshake");
    layer_stack_name_layer(&opening->stack, &opening->error);
}

static void let_go(struct opening *opening)
{
    segment_clear(&opening->segment, opening->error.check ? &opening->error : NULL,
                  self_of(opening));
    pipe_close(take(&opening->stack.pipe));
    deadline_clear(&opening->deadline);
    second_path_free(opening->second);
    opening->second = NULL;
    keyring_wipe(&opening->keys);
    buf_clear(&opening->confirm);
}

static void update_trace(const struct opening *opening)
{
    struct opening_trace *trace = opening->settings.trace;
    trace->resolved_at = opening->segment.resolved_at;
    trace->connected_at = opening->segment.connected_at;
    trace->opened_at = opening->session ? uv_hrtime() : 0;
    trace->ends = opening->ends;
}

enum io opening_poll(struct opening *opening, struct session **session, struct error *error)
{
    *session = NULL;
    enum io result = opening->error.check ? IO_FAILED : IO_OK;
    while (result == IO_OK && !opening->session)
        result = opening->stack.pipe ? build_inner_layers(opening) : build_segment(opening);
    if (opening->settings.trace)
        update_trace(opening);
    if (result == IO_WAIT && !opening->deadline.passed)
        return IO_WAIT;
    if (result == IO_WAIT)
        time_out(opening);
    let_go(opening);
    *session = opening->session;
    opening->session = NULL;
    if (*session)
        return IO_OK;
    *error = opening->error;
    return IO_FAILED;
}

struct path *opening_path(const struct opening *opening)
{
    return opening->path;
}

const struct endpoints *opening_ends(const struct opening *opening)
{
    return &opening->ends;
}

void opening_free(struct opening *opening)
{
    if (!opening)
        return;
    let_go(opening);
    client_handshake_free(opening->handshake);
    path_release(opening->path);
    free(opening);
}
