#include "common/service/connection/inbound.h"
#include "common/service/connection_limits.h"
#include "common/service/telemetry/metrics.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/channel/channel.h"
#include "common/channel/handshake_io.h"
#include "common/service/telemetry/log.h"

static _Thread_local struct list visits;

static void drop(struct resident *resident)
{
    struct visit *visit = CONTAINER_OF(resident, struct visit, resident);
    visit->ops->end(visit);
    free(visit);
}

static void run(struct task *task)
{
    struct visit *visit = CONTAINER_OF(task, struct visit, task);
    enum io result;
    do
        result = visit->ops->step(visit);
    while (result == IO_OK);
    if (result == IO_WAIT && !visit->deadline.passed)
        return;
    if (result == IO_WAIT && !visit->error.check) {
        error_set(&visit->error, CHECK_TIMEOUT, "the handshake took too long");
        visit->ops->time_out(visit);
    }
    drop(&visit->resident);
}

struct visit *visit_begin(const struct visit_ops *ops, const struct service_settings *settings,
                          struct pipe *pipe, const struct endpoints *ends)
{
    struct greeting *greeting = calloc(1, sizeof *greeting);
    struct visit *visit = greeting ? calloc(1, ops->size) : NULL;
    if (!visit) {
        free(greeting);
        pipe_abort(pipe);
        return NULL;
    }
    *visit = (struct visit){.ops = ops,
                            .task.run = run,
                            .settings = settings,
                            .peer = ends->peer,
                            .local = ends->local,
                            .began_at = loop_now(),
                            .pipe = pipe,
                            .greeting = greeting};
    config_hold(settings->config);
    list_append(&visits, &visit->link);
    resident_join(&visit->resident, drop);
    deadline_set(&visit->deadline, &visit->task, settings->handshake_ms);
    pipe_watch(pipe, &visit->task);
    return visit;
}

enum io visit_greet(struct visit *visit)
{
    enum io result = greeting_peek(visit->greeting, visit->pipe, &visit->error);
    if (result == IO_END)
        visit->error.check = CHECK_NONE;
    snprintf(visit->name, sizeof visit->name, "%s", greeting_name(visit->greeting));
    return result;
}

void visit_route(struct visit *visit, const struct route_label *route)
{
    visit->route = route;
    visit->tally = metrics_tally(route->name);
}

struct endpoints visit_announced(const struct visit *visit)
{
    bool sends = visit->route && visit->route->sends_proxy_header;
    return sends ? (struct endpoints){visit->peer, visit->local} : (struct endpoints){0};
}

bool visit_answer(struct visit *visit, struct tls_context *context, unsigned protocols,
                  const struct client_policy *clients)
{
    if (visit->greeting->channel && protocols & PROTOCOL_CHANNEL) {
        if (!census_enter_unconfirmed(visit->settings->unconfirmed, &visit->error))
            return false;
        visit->unconfirmed = true;
    }
    visit->stage = STAGE_TLS;
    visit->certificate = tls_context_subject(context);
    visit->pipe =
        greeting_answer(visit->greeting, visit->pipe, context, protocols, clients, &visit->error);
    return visit->pipe;
}

enum io visit_handshake(struct visit *visit)
{
    enum io result = tls_handshake(visit->pipe);
    if (result == IO_FAILED)
        visit->error = visit->pipe->error;
    if (result == IO_OK && tls_facts(visit->pipe)->early)
        visit->early_pipe = visit->pipe;
    if (result == IO_OK && visit->stage == STAGE_TLS &&
        tls_facts(visit->pipe)->protocol == PROTOCOL_CHANNEL)
        visit->stage = STAGE_ATTESTATIONS;
    return result;
}

bool visit_attest(struct visit *visit, const struct credential *credential,
                  const struct audit_policy *policy, const struct hearsay *beyond)
{
    struct ephemeral ephemeral;
    if (!ephemeral_draw(&ephemeral, &visit->error))
        return false;
    struct buf attestations = {0};
    visit->handshake = server_handshake_attest(&ephemeral, credential, &visit->greeting->hello,
                                               policy, &tls_facts(visit->pipe)->params, beyond,
                                               &attestations, &visit->error);
    pipe_write(visit->pipe, buf_span(&attestations));
    buf_clear(&attestations);
    if (visit->handshake)
        visit->stage = STAGE_CONFIRM;
    return visit->handshake;
}

enum io visit_confirm(struct visit *visit, const char *self, const struct forwarder_ops *ops)
{
    enum io result = prelude_read(visit->pipe, MESSAGE_CONFIRM, &visit->confirm, &visit->error);
    if (result != IO_OK)
        return result;
    struct keyring keys;
    bool ok =
        server_handshake_finish(visit->handshake, buf_span(&visit->confirm), &keys, &visit->error);
    struct path *path = server_handshake_path(visit->handshake);
    visit->path = path->count ? path_hold(path) : NULL;
    struct session *channel = ok ? channel_endpoint(visit->pipe, SIDE_SERVER, path, &keys,
                                                    &visit->settings->limits, self, &visit->error)
                                 : NULL;
    keyring_wipe(&keys);
    return ok ? visit_start_serving(visit, channel, ops) : IO_FAILED;
}

void visit_establish(struct visit *visit)
{
    if (visit->unconfirmed)
        census_leave_unconfirmed();
    visit->unconfirmed = false;
    free(visit->greeting);
    visit->greeting = NULL;
    visit->stage = STAGE_TLS;
    server_handshake_free(visit->handshake);
    visit->handshake = NULL;
    buf_clear(&visit->confirm);
    deadline_clear(&visit->deadline);
}

enum io visit_start_serving(struct visit *visit, struct session *session,
                            const struct forwarder_ops *ops)
{
    visit->pipe = NULL;
    if (!session)
        return IO_FAILED;
    visit_establish(visit);
    visit->session = session;
    visit->forwarder = (struct forwarder){.ops = ops,
                                          .owner = &visit->task,
                                          .origin = visit->name,
                                          .idle_ms = visit->settings->limits.idle_ms,
                                          .tunnel_idle_ms = visit->settings->tunnel_idle_ms};
    session_watch(session, &visit->task);
    if (visit->early_pipe)
        early_begin(&visit->early, visit->early_pipe, visit->settings->handshake_ms, &visit->task,
                    &visit->error);
    visit->early_pipe = NULL;
    return IO_OK;
}

static void count_and_log(const struct visit *visit, struct report report)
{
    char peer[ADDRESS_TEXT_SIZE];
    if (report.error || visit->settings->access_log)
        report.peer = address_text(&visit->peer, peer);
    if (!report.path)
        report.path = visit->path;
    metrics_count(visit->tally, &report);
    log_report(&report, visit->settings->access_log);
}

void visit_report(struct forwarder *forwarder, const struct request *request,
                  const struct exchange *answer, struct report *report)
{
    (void)request, (void)answer;
    count_and_log(visit_of(forwarder), *report);
}

bool visit_has_failed(struct forwarder *forwarder)
{
    struct visit *visit = visit_of(forwarder);
    return visit->error.check || session_state(visit->session) == IO_FAILED;
}

static void report(const struct visit *visit, const struct path *path, uint64_t bytes,
                   const struct error *error)
{
    struct buf url = {0};
    if (visit->name[0])
        url_start(&url, visit->name);
    struct report line = {

        .sni = visit->greeting && visit->greeting->tls.sni[0] ? visit->greeting->tls.sni : NULL,
        .certificate = visit->greeting ? visit->certificate : NULL,
        .url = buf_span(&url),

        .path = path,
        .bytes = bytes,
        .error = error};
    count_and_log(visit, line);
    buf_clear(&url);
}

static void report_refusals(const struct visit *visit, unsigned *count, const char *what)
{
    for (; *count; --*count) {
        struct error error;
        error_set(&error, CHECK_LIMIT, "%s", what);
        report(visit, NULL, 0, &error);
    }
}

enum io visit_serve(struct visit *visit)
{
    if (visit->error.check)
        return IO_FAILED;
    struct session *bottom = session_bottom(visit->session);
    report_refusals(visit, &bottom->refused.streams,
                    "too many exchanges at once (limits: streams)");
    report_refusals(visit, &bottom->refused.header_bytes,
                    "a request's head is too large (limits: header-bytes)");
    forwarder_retry(&visit->forwarder);
    struct exchange *exchange;
    enum io result;
    while ((result = session_accept(visit->session, &exchange)) == IO_OK)
        forwarder_start(&visit->forwarder,
                        visit->early.pipe ? early_exchange(&visit->early, exchange) : exchange);
    /* A client that was answered early is still owed its next ticket. */
    if (result != IO_FAILED)
        return visit->early.pipe ? IO_WAIT : result;
    /* Many clients hang up between exchanges without a word, and that is no fault. */
    const struct error *error = &visit->session->error;
    bool hung_up = error->check == CHECK_CONNECTION || error->check == CHECK_TRUNCATED;
    if (hung_up && forwarder_is_idle(&visit->forwarder))
        return IO_END;
    /* The exchanges get a turn first, for what arrived before the end. */
    if (hung_up && !visit->hung_up) {
        visit->hung_up = true;
        task_wake(&visit->task);
        return IO_WAIT;
    }
    visit->error = *error;
    return IO_FAILED;
}

static void close_session(struct visit *visit, const struct error *why)
{
    forwarder_report_all(&visit->forwarder, why);
    early_cancel(&visit->early);
    /* The session goes first, so that the peer hears the whole notice and not a bare reset. */
    session_close(visit->session, why);
    forwarder_close_all(&visit->forwarder, why);
    visit->session = NULL;
}

void visit_hang_up(struct visit *visit)
{
    close_session(visit, NULL);
    path_release(visit->path);
    visit->path = NULL;
}

void visit_log(const struct visit *visit, const struct path *path, uint64_t bytes)
{
    report(visit, path, bytes, visit->error.check ? &visit->error : NULL);
}

static void close_pipe(struct visit *visit, const struct error *why, const char *self)
{
    if (!why || !visit->pipe || visit->stage == STAGE_TLS)
        pipe_close(visit->pipe);
    else if (visit->stage == STAGE_GREETING)
        greeting_refuse(visit->greeting, visit->pipe, why, self);
    else if (visit->stage == STAGE_ATTESTATIONS)
        prelude_refuse(visit->pipe, why, self);
    else
        prelude_refuse_confirm(visit->pipe, why, self);
}

void visit_end(struct visit *visit, const char *self)
{
    const struct error *why = visit->error.check ? &visit->error : NULL;
    if (why && forwarder_is_idle(&visit->forwarder))
        visit_log(visit, NULL, 0);
    close_session(visit, why);
    close_pipe(visit, why, self);
    visit_establish(visit);
    path_release(visit->path);
    list_remove(&visit->link);
    resident_leave(&visit->resident);
    task_cancel(&visit->task);
    config_release(visit->settings->config);
}

void visits_drain(void)
{
    LIST_EACH (link, &visits) {
        struct visit *visit = CONTAINER_OF(link, struct visit, link);
        if (visit->session && !visit->draining) {
            visit->draining = true;
            session_drain(visit->session);
        } else if (!visit->route && loop_now() - visit->began_at >= DRAIN_GRACE_MS) {
            visit->resident.drop(&visit->resident);
        }
    }
}
