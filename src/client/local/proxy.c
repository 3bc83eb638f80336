/* `proxy`: plain HTTP/1.1 and HTTP/2 from local programs, verified to one origin. */
#include <stdlib.h>

#include "client/local/commands.h"
#include "client/local/local.h"
#include "client/local/proxy_admission.h"
#include "client/local/proxy_names.h"
#include "client/local/proxy_refusal.h"
#include "common/connect/pool_client.h"
#include "common/http/h1/http1.h"
#include "common/http/h2/http2.h"
#include "common/http/intermediary.h"
#include "common/service/connection/proxy_answer.h"

/* No HTTP/1.1 request starts so (RFC 9113 section 3.4). */
static const char http2_preface[] = "PRI * HTTP/2.0\r\n";

/* ---- Exchanges ---- */

static void put_url(struct forwarder *forwarder, const struct head *head, struct buf *url)
{
    buf_printf(url, "https://%.*s%.*s", SPAN_ARGS(local_of(forwarder)->url.authority),
               SPAN_ARGS(head->path));
}

/* IO_END if it has answered the request itself. */
static enum io rewrite_request(const struct local *local, struct request *request,
                               const struct proxy_names *names, struct error *error)
{
    struct buf counted = {0}, renamed = {0};
    enum max_forwards count = max_forwards_count(request->fields, &counted);
    if (count == MAX_FORWARDS_SPENT) {
        request->status = max_forwards_reply(request->exchange, request->fields);
        return IO_END;
    }
    proxy_names_outward(
        &renamed, count == MAX_FORWARDS_LOWERED ? buf_span(&counted) : request->fields, names);
    bool ok = counted.failed || renamed.failed
                  ? fail_memory(error)
                  : request_head_from(&request->rewritten, buf_span(&renamed), &request->head,
                                      &local->url, &local->options->headers, error);
    buf_wipe(&counted);
    buf_wipe(&renamed);
    return ok ? IO_OK : IO_FAILED;
}

static enum io open_origin(struct forwarder *forwarder, struct request *request,
                           struct exchange **answer, struct error *error)
{
    struct local *local = local_of(forwarder);
    request->wants_page = request_wants_page(request->fields);
    request->status = admission_refusal(&local->options->listen, local->url.origin.host,
                                        &request->head, request->fields, error);
    if (request->status)
        return IO_FAILED;
    struct proxy_names names = {request->head.authority,
                                request_authority(&local->url, &local->options->headers),
                                &local->options->listen};
    enum io result = rewrite_request(local, request, &names, error);
    if (result != IO_OK)
        return result;
    struct answer_rules rules = {.leaves_origin = local->options->follow_middlebox,
                                 .one_origin = true};
    *answer =
        proxy_names_inward(proxy_answer(pool_exchange(local->pool), rules), request->kind, &names);
    pool_exchange_set_client(*answer, pool_client_of(request->exchange));
    return *answer ? IO_OK : fail_io_memory(error);
}

static unsigned refuse(struct request *request, const struct exchange *answer,
                       const struct error *error)
{
    const struct local *local = local_of(request->forwarder);
    return proxy_refuse(local, &(struct destination){.origin = local->url.origin}, request, answer,
                        error);
}

static void report_exchange(struct forwarder *forwarder, const struct request *request,
                            const struct exchange *answer, struct report *report)
{
    (void)request;
    report_describe(report, answer);
    local_report(local_of(forwarder), report);
}

/* ---- Connections ---- */

/* A local program's connection. */
struct proxy_client {
    struct task task;
    struct resident resident;
    struct local *local;
    struct session *session;
    struct pool_client client;

    /* Until its first bytes tell the protocol. */
    struct pipe *pipe;
    struct buf first;
    struct deadline silence;
};

static void drop(struct resident *resident)
{
    struct proxy_client *caller = CONTAINER_OF(resident, struct proxy_client, resident);
    resident_leave(resident);
    session_close(caller->session, NULL);
    pool_client_clear(&caller->client);
    pipe_close(caller->pipe);
    buf_clear(&caller->first);
    deadline_clear(&caller->silence);
    task_cancel(&caller->task);
    free(caller);
}

static enum io start_session(struct proxy_client *caller)
{
    struct span preface = span_text(http2_preface);
    struct buf *first = &caller->first;
    while (buf_len(first) < preface.len &&
           span_equal(buf_span(first), span_first(preface, buf_len(first)))) {
        enum io result = pipe_fill(caller->pipe, first, preface.len - buf_len(first));
        if (result != IO_OK)
            return caller->silence.passed ? IO_END : result;
    }
    bool http2 = span_equal(buf_span(first), preface);
    struct pipe *pipe = caller->pipe;
    struct error error;
    caller->pipe = NULL;
    deadline_clear(&caller->silence);
    pipe_unread(pipe, first);
    caller->session =
        http2 ? http2_session(pipe, SIDE_SERVER, &SESSION_LIMITS_DEFAULT, &error)
              : http1_session(pipe, SIDE_SERVER, "http", &SESSION_LIMITS_DEFAULT, &error);
    if (!caller->session)
        return IO_FAILED;
    session_watch(caller->session, &caller->task);
    return IO_OK;
}

static void run(struct task *task)
{
    struct proxy_client *caller = CONTAINER_OF(task, struct proxy_client, task);
    enum io result = caller->session ? IO_OK : start_session(caller);
    struct exchange *exchange;
    while (result == IO_OK && (result = session_accept(caller->session, &exchange)) == IO_OK)
        forwarder_start(&caller->local->forwarder, pool_client_mark(&caller->client, exchange));
    if (result != IO_WAIT)
        drop(&caller->resident);
}

static void accept_caller(struct local *local, struct pipe *pipe)
{
    struct proxy_client *caller = malloc(sizeof *caller);
    if (!caller) {
        pipe_abort(pipe);
        return;
    }
    *caller = (struct proxy_client){.task.run = run, .local = local, .pipe = pipe};
    local_join(local, &caller->resident, drop);
    deadline_set(&caller->silence, &caller->task, SESSION_LIMITS_DEFAULT.idle_ms);
    pipe_watch(pipe, &caller->task);
}

static bool check_url(struct local *local, struct error *error)
{
    return span_is(local->url.target, "/") ||
           fail(error, CHECK_CONFIG, "proxy serves a whole origin; leave %.*s out of the URL",
                SPAN_ARGS(local->url.target));
}

int proxy_run(const struct options *options)
{
    static const struct forwarder_ops ops = {
        .put_url = put_url, .open = open_origin, .reply = refuse, .report = report_exchange};
    static const struct local_command command = {
        .ops = &ops,
        .stopped = "the proxy was stopped during the exchange",
        .start = check_url,
        .accept = accept_caller,
        .draws_exchanges = true,
    };
    return local_run(options, &command);
}
