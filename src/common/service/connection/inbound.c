#include "common/service/connection/inbound.h"
#include "common/service/connection/pooled_inbound.h"
#include "common/service/connection_limits.h"
#include "common/service/telemetry/metrics.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/channel/channel.h"
#include "common/channel/handshake_io.h"

static _Thread_local struct list inbounds;

static void drop(struct resident *resident)
{
    struct inbound *inbound = CONTAINER_OF(resident, struct inbound, resident);
    inbound->ops->end(inbound);
    free(inbound);
}

void inbound_drain(struct inbound *inbound)
{
    inbound->draining = true;
    session_drain(inbound->session);
}

/* Between requests, HTTP/1.1 could only wait for the certificate's end, and so is closed now. */
static void leave_before_expiry(struct inbound *inbound)
{
    if (inbound->session->serial && forwarder_is_idle(&inbound->forwarder))
        inbound_drain(inbound);
    else
        inbound_retire(inbound);
}

static bool is_trusted(struct inbound *inbound)
{
    enum standing standing = recheck_run(&inbound->recheck, inbound->ops->review, inbound,
                                         inbound->session ? inbound->path : NULL, &inbound->error);
    if (standing == STANDING_EXPIRING && inbound->session)
        leave_before_expiry(inbound);
    return standing != STANDING_LOST;
}

static void run(struct task *task)
{
    struct inbound *inbound = CONTAINER_OF(task, struct inbound, task);
    enum io result;
    do
        result = is_trusted(inbound) ? inbound->ops->step(inbound) : IO_FAILED;
    while (result == IO_OK);
    if (result == IO_WAIT && !inbound->deadline.passed)
        return;
    if (result == IO_WAIT && !inbound->error.check) {
        error_set(&inbound->error, CHECK_TIMEOUT, "the handshake took too long");
        inbound->ops->time_out(inbound);
    }
    drop(&inbound->resident);
}

struct inbound *inbound_begin(const struct inbound_ops *ops,
                              const struct service_settings *settings, struct pipe *pipe,
                              const struct endpoints *ends)
{
    struct greeting *greeting = calloc(1, sizeof *greeting);
    struct inbound *inbound = greeting ? calloc(1, ops->size) : NULL;
    if (!inbound) {
        free(greeting);
        pipe_abort(pipe);
        return NULL;
    }
    *inbound = (struct inbound){.ops = ops,
                                .task.run = run,
                                .settings = settings,
                                .peer = ends->peer,
                                .local = ends->local,
                                .began_at = loop_now(),
                                .pipe = pipe,
                                .greeting = greeting};
    inbound->config = config_hold(settings->config);
    list_append(&inbounds, &inbound->link);
    resident_join(&inbound->resident, drop);
    deadline_set(&inbound->deadline, &inbound->task, settings->handshake_ms);
    pipe_watch(pipe, &inbound->task);
    return inbound;
}

enum io inbound_greet(struct inbound *inbound)
{
    if (inbound->is_pooled_channel)
        return pooled_inbound_greet(inbound);
    enum io result = greeting_peek(inbound->greeting, inbound->pipe, &inbound->error);
    if (result == IO_END)
        inbound->error.check = CHECK_NONE;
    snprintf(inbound->name, sizeof inbound->name, "%s", greeting_name(inbound->greeting));
    return result;
}

void inbound_route(struct inbound *inbound, const struct route_label *route)
{
    inbound->route = route;
    inbound->tally = metrics_tally(route->in_metrics);
}

struct endpoints inbound_announced(const struct inbound *inbound)
{
    bool sends = inbound->route && inbound->route->sends_proxy_header;
    return sends ? (struct endpoints){inbound->peer, inbound->local} : (struct endpoints){0};
}

bool inbound_answer(struct inbound *inbound, struct tls_context *context, unsigned protocols,
                    const struct client_policy *clients)
{
    if (inbound->greeting->channel && protocols & PROTOCOL_CHANNEL) {
        if (!connection_limits_enter_unconfirmed(inbound->settings->unconfirmed, &inbound->error))
            return false;
        inbound->unconfirmed = true;
    }
    inbound->phase = ACCEPT_TLS;
    inbound->certificate = tls_context_subject(context);
    if (inbound->is_pooled_channel)
        return pooled_inbound_answer(inbound, context);
    inbound->pipe = greeting_answer(inbound->greeting, inbound->pipe, context, protocols, clients,
                                    &inbound->error);
    return inbound->pipe;
}

enum io inbound_handshake(struct inbound *inbound)
{
    enum io result =
        io_outcome(tls_handshake(inbound->pipe), &inbound->pipe->error, &inbound->error);
    if (result == IO_OK && tls_facts(inbound->pipe)->early)
        inbound->early_pipe = inbound->pipe;
    if (result == IO_OK && inbound->phase == ACCEPT_TLS &&
        tls_facts(inbound->pipe)->protocol == PROTOCOL_CHANNEL)
        inbound->phase = ACCEPT_ATTESTATIONS;
    return result;
}

bool inbound_attest(struct inbound *inbound, const struct credential *credential,
                    const struct audit_policy *policy, const struct hearsay *beyond)
{
    struct ephemeral ephemeral;
    if (!ephemeral_draw(&ephemeral, &inbound->error))
        return false;
    struct buf attestations = {0};
    inbound->handshake = server_handshake_attest(&ephemeral, credential, &inbound->greeting->hello,
                                                 policy, &tls_facts(inbound->pipe)->params, beyond,
                                                 &attestations, &inbound->error);
    pipe_write(inbound->pipe, buf_span(&attestations));
    buf_clear(&attestations);
    if (inbound->handshake)
        inbound->phase = ACCEPT_CONFIRM;
    return inbound->handshake;
}

enum io inbound_confirm(struct inbound *inbound, const char *self, const struct forwarder_ops *ops)
{
    enum io result =
        handshake_io_read(inbound->pipe, MESSAGE_CONFIRM, &inbound->confirm, &inbound->error);
    if (result != IO_OK)
        return result;
    struct keyring keys;
    bool ok = server_handshake_finish(inbound->handshake, buf_span(&inbound->confirm), &keys,
                                      time(NULL), &inbound->error);
    struct path *path = server_handshake_path(inbound->handshake);
    inbound->path = path->count ? path_hold(path) : NULL;
    struct session *channel =
        ok ? channel_endpoint(inbound->pipe, SIDE_SERVER, path, &keys, &inbound->settings->limits,
                              self, &inbound->error)
           : NULL;
    keyring_wipe(&keys);
    return ok ? inbound_start_serving(inbound, channel, ops) : IO_FAILED;
}

void inbound_establish(struct inbound *inbound)
{
    if (inbound->unconfirmed)
        connection_limits_leave_unconfirmed();
    inbound->unconfirmed = false;
    free(inbound->greeting);
    inbound->greeting = NULL;
    inbound->phase = ACCEPT_TLS;
    server_handshake_free(inbound->handshake);
    inbound->handshake = NULL;
    buf_clear(&inbound->confirm);
    deadline_clear(&inbound->deadline);
}

/* Somewhere in its last tenth, so that connections which came together do not leave together. */
static void limit_age(struct inbound *inbound)
{
    uint64_t most = inbound->settings->max_age_ms;
    if (most)
        deadline_set(&inbound->age, &inbound->task, most - uv_hrtime() % (most / 10 + 1));
}

enum io inbound_start_serving(struct inbound *inbound, struct session *session,
                              const struct forwarder_ops *ops)
{
    inbound->pipe = NULL;
    if (!session)
        return IO_FAILED;
    inbound_establish(inbound);
    inbound->session = session;
    inbound->forwarder = (struct forwarder){.ops = ops,
                                            .owner = &inbound->task,
                                            .origin = inbound->name,
                                            .idle_ms = inbound->settings->limits.idle_ms,
                                            .tunnel_idle_ms = inbound->settings->tunnel_idle_ms};
    session_watch(session, &inbound->task);
    limit_age(inbound);
    if (inbound->ops->review && ops)
        recheck_ask(&inbound->recheck, &inbound->task);
    if (inbound->early_pipe)
        early_begin(&inbound->early, inbound->early_pipe, inbound->settings->handshake_ms,
                    &inbound->task, &inbound->error);
    inbound->early_pipe = NULL;
    return IO_OK;
}

bool inbound_has_failed(struct forwarder *forwarder)
{
    struct inbound *inbound = inbound_of(forwarder);
    return inbound->error.check || session_state(inbound->session) == IO_FAILED;
}

void inbound_retire(struct inbound *inbound)
{
    deadline_clear(&inbound->age);
    if (!inbound->draining)
        session_retire(inbound->session);
}

enum io inbound_serve(struct inbound *inbound)
{
    if (inbound->error.check)
        return IO_FAILED;
    if (inbound->age.passed)
        inbound_retire(inbound);
    inbound_log_refusals(inbound);
    forwarder_retry(&inbound->forwarder);
    struct exchange *exchange;
    enum io result;
    while ((result = session_accept(inbound->session, &exchange)) == IO_OK)
        forwarder_start(&inbound->forwarder,
                        inbound->early.pipe ? early_exchange(&inbound->early, exchange) : exchange);
    /* A client that was answered early is still owed its next ticket. */
    if (result != IO_FAILED)
        return inbound->early.pipe ? IO_WAIT : result;
    /* Many clients hang up between exchanges without a word, and that is no fault. */
    const struct error *error = &inbound->session->error;
    bool hung_up = error->check == CHECK_CONNECTION || error->check == CHECK_TRUNCATED;
    if (hung_up && forwarder_is_idle(&inbound->forwarder))
        return IO_END;
    /* The exchanges get a turn first, for what arrived before the end. */
    if (hung_up && !inbound->hung_up) {
        inbound->hung_up = true;
        task_wake(&inbound->task);
        return IO_WAIT;
    }
    inbound->error = *error;
    return IO_FAILED;
}

static void close_session(struct inbound *inbound, const struct error *why)
{
    forwarder_report_all(&inbound->forwarder, why);
    early_cancel(&inbound->early);
    deadline_clear(&inbound->age);
    /* The session goes first, so that the peer hears the whole notice and not a bare reset. */
    session_close(inbound->session, why);
    forwarder_close_all(&inbound->forwarder, why);
    pool_client_clear(&inbound->client);
    inbound->session = NULL;
}

void inbound_hang_up(struct inbound *inbound)
{
    close_session(inbound, NULL);
    path_release(inbound->path);
    inbound->path = NULL;
}

static void close_pipe(struct inbound *inbound, const struct error *why, const char *self)
{
    if (!why || !inbound->pipe || inbound->phase == ACCEPT_TLS)
        pipe_close(inbound->pipe);
    else if (inbound->phase == ACCEPT_GREETING && !inbound->is_pooled_channel)
        greeting_refuse(inbound->greeting, inbound->pipe, why, self);
    else if (inbound->phase != ACCEPT_CONFIRM)
        handshake_io_refuse(inbound->pipe, why, self);
    else
        handshake_io_refuse_confirm(inbound->pipe, why, self);
}

void inbound_end(struct inbound *inbound, const char *self)
{
    const struct error *why = inbound->error.check ? &inbound->error : NULL;
    if (why && forwarder_is_idle(&inbound->forwarder))
        inbound_log(inbound, NULL, 0);
    close_session(inbound, why);
    close_pipe(inbound, why, self);
    inbound_establish(inbound);
    path_release(inbound->path);
    free(inbound->user);
    recheck_clear(&inbound->recheck);
    pooled_inbound_end(inbound);
    list_remove(&inbound->link);
    resident_leave(&inbound->resident);
    task_cancel(&inbound->task);
    config_release(inbound->config);
}

void inbound_drain_all(void)
{
    LIST_EACH (link, &inbounds) {
        struct inbound *inbound = CONTAINER_OF(link, struct inbound, link);
        if (inbound->session && !inbound->draining) {
            inbound_drain(inbound);
        } else if (!inbound->route && loop_now() - inbound->began_at >= DRAIN_GRACE_MS) {
            inbound->resident.drop(&inbound->resident);
        }
    }
}
