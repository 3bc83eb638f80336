#include "common/service/connection/forwarder.h"

#include <stdlib.h>

#include "common/channel/channel.h"
#include "common/http/forwarding.h"

enum {
    LOGGED_URL_MAX = 2048,
    PATIENCE_SLACK_MS = 1000, /* lets an answer's own deadline pass first */
};

enum passage_state {
    AWAITING_HEAD,
    OPENING,
    FORWARDING,
    STRANDED, /* failed, and left for the end of its connection */
};

struct passage {
    struct task task;
    struct list link;
    struct forwarder *forwarder;
    enum passage_state state;
    struct request request;
    struct part first; /* the request's head, until it is forwarded */
    struct exchange *answer;
    struct forwarding forwarding;
    uint64_t parts_seen, active_at;
    bool stalled;
    bool carries_layers;
    struct error error;

    /* For the report. */
    struct buf line; /* the method, and then the URL */
    size_t method_len;
    const char *filter; /* that answered the request */
};

void url_start(struct buf *url, const char *name)
{
    bool brackets = strchr(name, ':');
    buf_printf(url, "https://%s%s%s", brackets ? "[" : "", name, brackets ? "]" : "");
}

static void note_request(struct passage *passage)
{
    const struct head *head = &passage->request.head;
    struct buf *line = &passage->line;
    buf_put(line, span_first(head->method, LOGGED_URL_MAX));
    passage->method_len = buf_len(line);
    if (passage->forwarder->ops->put_url) {
        passage->forwarder->ops->put_url(passage->forwarder, head, line);
        return;
    }
    if (!head->authority.len) {
        url_start(line, passage->forwarder->origin);
    } else {
        buf_put_text(line, passage->forwarding.kind == REQUEST_CONNECT ? "" : "https://");
        buf_put(line, span_first(head->authority, LOGGED_URL_MAX));
    }
    buf_put(line, span_first(head->path, LOGGED_URL_MAX));
}

static bool take_head(struct passage *passage, struct span fields)
{
    struct request *request = &passage->request;
    if (!head_parse(fields, DIRECTION_REQUEST, &request->head, &passage->error))
        return false;
    request->fields = fields;
    request->kind = passage->forwarding.kind = request_kind_of(&request->head);
    passage->carries_layers =
        passage->forwarding.kind == REQUEST_CONNECT && fields_find(fields, LAYERS_FIELD, NULL);
    note_request(passage);
    return true;
}

/* A filter has answered the request, and only the report is left to do. */
static enum io note_own_response(struct passage *passage)
{
    const struct forwarder_ops *ops = passage->forwarder->ops;
    const struct own_response *own =
        ops->own_response ? ops->own_response(passage->request.exchange) : NULL;
    if (!own)
        return IO_END;
    passage->filter = own->filter;
    passage->forwarding.status = own->status;
    passage->forwarding.bytes = own->bytes;
    if (own->error)
        passage->error = *own->error;
    return take_head(passage, own->request) && !own->error ? IO_END : IO_FAILED;
}

static enum io await_head(struct passage *passage)
{
    struct request *request = &passage->request;
    enum io result = exchange_read(request->exchange, &passage->first);
    if (result == IO_FAILED)
        passage->error = request->exchange->error;
    if (result != IO_OK)
        return result == IO_END ? note_own_response(passage) : result;
    if (!take_head(passage, passage->first.payload))
        return IO_FAILED;
    passage->state = OPENING;
    return IO_OK;
}

static enum io open_answer(struct passage *passage)
{
    struct forwarder *forwarder = passage->forwarder;
    struct request *request = &passage->request;
    if (exchange_room(request->exchange) == IO_FAILED) {
        passage->error = request->exchange->error;
        return IO_FAILED;
    }
    enum io result = forwarder->ops->open(forwarder, request, &passage->answer, &passage->error);
    if (result == IO_END)
        passage->forwarding.status = request->status;
    if (result == IO_OK) {
        if (buf_len(&request->rewritten))
            passage->first.payload = buf_span(&request->rewritten);
        forwarding_start(&passage->forwarding, request->exchange, passage->answer, &passage->first);
        passage->state = FORWARDING;
    }
    buf_wipe(&request->rewritten);
    return result;
}

static void report_passage(const struct passage *passage, const struct error *why)
{
    const struct request *request = &passage->request;
    if (!request->exchange)
        return;
    struct span line = buf_span(&passage->line);
    struct report report = {
        .method = span_first(line, passage->method_len),
        .url = span_after(line, passage->method_len),
        .findings = exchange_findings(request->exchange),
        .status = passage->forwarding.status,
        .bytes = passage->forwarding.bytes,
        .filter = passage->filter,
        .error = why,
    };
    passage->forwarder->ops->report(passage->forwarder, request, passage->answer, &report);
}

static void close_passage(struct passage *passage, const struct error *why)
{
    exchange_close(passage->answer, why);
    exchange_close(passage->request.exchange, why);
    list_remove(&passage->link);
    task_cancel(&passage->task);
    buf_clear(&passage->line);
    findings_clear(&passage->request.own);
    free(passage);
}

unsigned reply_with_status(struct request *request, const struct exchange *answer,
                           const struct error *error)
{
    (void)answer;
    unsigned status = request->status ? request->status : error->check == CHECK_TIMEOUT ? 504 : 502;
    request->own.answered = true;
    exchange_reply(request->exchange, status, span_of(NULL, 0), request->kind == REQUEST_HEAD);
    return status;
}

/* Once the response has begun, only closing it unfinished can tell the peer. */
static void reply_instead(struct passage *passage)
{
    const struct forwarder_ops *ops = passage->forwarder->ops;
    if (ops->reply && !passage->forwarding.status && passage->state != AWAITING_HEAD &&
        exchange_room(passage->request.exchange) != IO_FAILED)
        passage->forwarding.status =
            ops->reply(&passage->request, passage->answer, &passage->error);
}

static bool is_tunnel(const struct forwarding *forwarding)
{
    return forwarding->status &&
           response_kind_of(forwarding->kind, forwarding->status) == RESPONSE_TUNNEL;
}

/* A tunnel for inner layers is the client's connection. It ends one as it would end TLS: it says
 * so, and does not wait for the server to say the same. */
static bool client_is_done(const struct passage *passage)
{
    return passage->carries_layers && is_tunnel(&passage->forwarding) &&
           passage->forwarding.request_done && passage->error.check == CHECK_CONNECTION &&
           exchange_room(passage->request.exchange) == IO_FAILED;
}

/* How long it may go without progress. */
static uint64_t allowance(const struct passage *passage)
{
    const struct forwarder *forwarder = passage->forwarder;
    const struct forwarding *forwarding = &passage->forwarding;
    if (is_tunnel(forwarding))
        return forwarder->tunnel_idle_ms;
    bool asked = forwarding->request_done || forwarding->kind == REQUEST_UPGRADE;
    if (asked && !forwarding->status && passage->request.patience_ms >= forwarder->idle_ms)
        return passage->request.patience_ms + PATIENCE_SLACK_MS;
    return forwarder->idle_ms;
}

static enum io check_progress(struct passage *passage)
{
    if (passage->parts_seen != passage->forwarding.parts) {
        passage->parts_seen = passage->forwarding.parts;
        passage->active_at = loop_now();
        passage->stalled = false;
    }
    if (!passage->stalled || passage->state == STRANDED)
        return IO_WAIT;
    bool tunnel = is_tunnel(&passage->forwarding);
    error_set(&passage->error, CHECK_TIMEOUT, "%s for %g s (timeouts: %s)",
              passage->state == AWAITING_HEAD ? "a request's head did not arrive"
              : tunnel                        ? "the tunnel was idle"
                                              : "the exchange made no progress",
              (double)allowance(passage) / 1000, tunnel ? "tunnel-idle" : "idle");
    if (passage->state == FORWARDING && !passage->forwarding.request_done &&
        exchange_room(passage->answer) == IO_OK)
        passage->request.status = 408;
    return IO_FAILED;
}

/* One timer serves all the exchanges, which only note the time when they move. */
static void patrol(struct task *task)
{
    struct forwarder *forwarder = CONTAINER_OF(task, struct forwarder, patrol);
    uint64_t soonest = forwarder->idle_ms < forwarder->tunnel_idle_ms ? forwarder->idle_ms
                                                                      : forwarder->tunnel_idle_ms;
    LIST_EACH (link, &forwarder->exchanges) {
        struct passage *passage = CONTAINER_OF(link, struct passage, link);
        uint64_t due = passage->active_at + allowance(passage);
        passage->stalled = due <= loop_now();
        if (passage->stalled)
            task_wake(&passage->task);
        else if (due - loop_now() < soonest)
            soonest = due - loop_now();
    }
    deadline_set(&forwarder->next_patrol, task, soonest);
}

static void run(struct task *task)
{
    struct passage *passage = CONTAINER_OF(task, struct passage, task);
    struct forwarder *forwarder = passage->forwarder;
    enum io result = passage->state == STRANDED ? IO_WAIT : IO_OK;
    while (result == IO_OK)
        result = passage->state == AWAITING_HEAD ? await_head(passage)
                 : passage->state == OPENING
                     ? open_answer(passage)
                     : forwarding_run(&passage->forwarding, &passage->error);
    if (result == IO_WAIT && (result = check_progress(passage)) == IO_WAIT)
        return;
    const struct error *why =
        result == IO_FAILED && !client_is_done(passage) ? &passage->error : NULL;
    if (why && forwarder->ops->is_fatal && forwarder->ops->is_fatal(forwarder)) {
        passage->state = STRANDED;
        task_wake(forwarder->owner);
        return;
    }
    if (why)
        reply_instead(passage);
    report_passage(passage, why);
    close_passage(passage, why);
    if (forwarder_is_idle(forwarder))
        task_wake(forwarder->owner);
}

void forwarder_start(struct forwarder *forwarder, struct exchange *exchange)
{
    struct passage *passage = exchange ? calloc(1, sizeof *passage) : NULL;
    if (passage && forwarder->ops->wrap) {
        passage->request.exchange = exchange;
        exchange = forwarder->ops->wrap(forwarder, &passage->request);
    }
    if (!passage || !exchange) {
        exchange_close(exchange, NULL);
        free(passage);
        return;
    }
    passage->task.run = run;
    passage->forwarder = forwarder;
    passage->active_at = loop_now();
    if (forwarder->idle_ms && !forwarder->patrol.run) {
        forwarder->patrol.run = patrol;
        task_wake(&forwarder->patrol);
    }
    passage->request.exchange = exchange;
    list_append(&forwarder->exchanges, &passage->link);
    exchange_watch(exchange, &passage->task);
}

void forwarder_retry(struct forwarder *forwarder)
{
    LIST_EACH (link, &forwarder->exchanges) {
        struct passage *passage = CONTAINER_OF(link, struct passage, link);
        if (passage->state == OPENING)
            task_wake(&passage->task);
    }
}

void forwarder_report_all(struct forwarder *forwarder, const struct error *why)
{
    struct error cut;
    error_set(&cut, CHECK_CONNECTION, "the connection ended during the exchange");
    LIST_EACH (link, &forwarder->exchanges)
        report_passage(CONTAINER_OF(link, struct passage, link), why ? why : &cut);
}

void forwarder_close_all(struct forwarder *forwarder, const struct error *why)
{
    for (struct list *link; (link = list_pop(&forwarder->exchanges));)
        close_passage(CONTAINER_OF(link, struct passage, link), why);
    deadline_clear(&forwarder->next_patrol);
    task_cancel(&forwarder->patrol);
}
