#include "common/service/connection/pooled_inbound.h"

#include <stdlib.h>

#include "common/channel/handshake_io.h"
#include "common/connect/pooled_stream.h"
#include "common/service/connection/admission.h"
#include "common/service/connection_limits.h"
#include "common/tls/pooled.h"

/* It lasts until the connection and all of its channels have ended. The connection's place in the
 * limits serves for one channel, and each further channel takes another. */
struct pooled_inbound {
    struct recheck recheck; /* tells of a reload or a renewal */
    bool open;
    size_t channels;
    size_t homes; /* how many of the further places count in `household` */
    struct household *household;
};

/* ---- Places ---- */

static bool take_place(struct pooled_inbound *pooled, const struct inbound *channel,
                       struct error *error)
{
    const struct service_settings *settings = channel->settings;
    if (!admission_has_memory(error))
        return false;
    if (!pooled->channels)
        return true;
    if (!connection_limits_enter(settings->connections, error))
        return false;
    if (!settings->per_ip)
        return true;
    struct household *household =
        connection_limits_enter_from(&channel->peer, settings->per_ip, error);
    if (!household) {
        connection_limits_leave();
        return false;
    }
    pooled->household = household;
    pooled->homes++;
    return true;
}

static void leave_place(struct pooled_inbound *pooled)
{
    if (!--pooled->channels)
        return;
    connection_limits_leave();
    if (pooled->homes == pooled->channels) {
        connection_limits_leave_from(pooled->household);
        pooled->homes--;
    }
}

void pooled_inbound_end(struct inbound *inbound)
{
    struct pooled_inbound *pooled = inbound->pooled;
    if (!pooled)
        return;
    inbound->pooled = NULL;
    if (inbound->is_pooled_channel) {
        leave_place(pooled);
    } else {
        recheck_clear(&pooled->recheck);
        pooled->open = false;
    }
    if (!pooled->open && !pooled->channels)
        free(pooled);
}

/* ---- A channel ---- */

enum io pooled_inbound_greet(struct inbound *inbound)
{
    struct greeting *greeting = inbound->greeting;
    struct buf *message = &inbound->confirm;
    if (!buf_len(message) && !task_take_turn(&inbound->task, TURN_NEW))
        return IO_WAIT;
    enum io result = handshake_io_read(inbound->pipe, MESSAGE_HELLO, message, &inbound->error);
    if (result != IO_OK)
        return result;
    greeting->channel = pooled_hello_read(buf_span(message), inbound->name, &greeting->hello,
                                          &greeting->trail, &inbound->error);
    buf_clear(message);
    if (!greeting->channel)
        return IO_FAILED;
    inbound->pipe = pooled_stream_bind(inbound->pipe, &greeting->hello, &inbound->error);
    return inbound->pipe ? IO_OK : IO_FAILED;
}

/* `context` may be newer than the connection. The attestation has to carry the key that TLS showed,
 * and does so in the newest certificate that has it. */
bool pooled_inbound_answer(struct inbound *inbound, const struct tls_context *context)
{
    struct tls_facts *facts = tls_pooled_facts(inbound->pipe);
    const struct credential *own = tls_context_credentials(context);
    while (own && !identity_same_key(own->identity, facts->own->identity))
        own = own->next;
    if (own)
        facts->own = own;
    inbound->phase = ACCEPT_ATTESTATIONS;
    return tls_policy_allows(tls_context_policy(context), &facts->params, &inbound->error);
}

static void admit(struct reliance *outer, struct reliance *reliance)
{
    struct pooled_inbound *pooled = outer->inbound->pooled;
    struct inbound *channel = reliance->inbound;
    channel->is_pooled_channel = true;
    memcpy(channel->name, outer->inbound->name, sizeof channel->name);
    if (!take_place(pooled, channel, &channel->error)) {
        reliance->failed = true;
        return;
    }
    channel->pooled = pooled;
    pooled->channels++;
    reliance_share(reliance, outer); /* for the credential that TLS showed */
}

static void start_channel(struct reliance *outer, struct exchange *stream, channel_acceptor *accept)
{
    const struct inbound *inbound = outer->inbound;
    struct error ignored; /* the peer is told, by the stream's reset */
    struct pipe *pipe = pooled_stream_accept(stream, &ignored);
    const struct service_settings *settings = pipe ? reliance_in_force() : NULL;
    if (!settings) {
        pipe_abort(pipe);
        return;
    }
    struct reliance *reliance =
        accept(outer, settings, pipe, &(struct endpoints){inbound->peer, inbound->local});
    if (reliance)
        admit(outer, reliance);
    config_release(settings->config);
}

/* ---- The connection ---- */

static enum io open_session(struct inbound *inbound, struct tls_context *context)
{
    if (inbound->phase == ACCEPT_GREETING && !inbound_answer(inbound, context, PROTOCOL_POOL, NULL))
        return IO_FAILED;
    enum io result = inbound_handshake(inbound);
    if (result != IO_OK)
        return result;
    struct pooled_inbound *pooled = inbound->pooled = calloc(1, sizeof *pooled);
    if (!pooled)
        return fail_io_memory(&inbound->error);
    pooled->open = true;
    recheck_ask(&pooled->recheck, &inbound->task);
    return inbound_start_serving(inbound,
                                 pooled_session(inbound->pipe, SIDE_SERVER,
                                                inbound->settings->limits.idle_ms, &inbound->error),
                                 NULL);
}

static bool stay_watched(void *context, const struct path *path, struct review *review)
{
    (void)context, (void)path;
    review->has_peers = true;
    return true;
}

enum io pooled_inbound_step(struct reliance *reliance, struct tls_context *context,
                            channel_acceptor *accept)
{
    struct inbound *inbound = reliance->inbound;
    if (!inbound->session)
        return open_session(inbound, context);
    (void)!recheck_run(&inbound->pooled->recheck, stay_watched, NULL, NULL, &inbound->error);
    if (!inbound->draining && reliance_is_outdated(reliance))
        inbound_drain(inbound);
    if (inbound->age.passed)
        inbound_retire(inbound);
    inbound_log_refusals(inbound);
    struct exchange *stream;
    enum io result;
    while ((result = session_accept(inbound->session, &stream)) == IO_OK)
        start_channel(reliance, stream, accept);
    /* If it broke under channels, each of those says so. */
    const struct error *error = &inbound->session->error;
    if (result == IO_FAILED &&
        (error->check == CHECK_CONNECTION || error->check == CHECK_TRUNCATED))
        return IO_END;
    return io_outcome(result, error, &inbound->error);
}
