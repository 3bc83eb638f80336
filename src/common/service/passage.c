#include "common/service/passage.h"
#include "common/service/metrics.h"

#include <stdlib.h>

#include "common/http/channel.h"
#include "common/http/forwarding.h"
#include "common/service/log.h"

enum {
    LOGGED_URL_MAX = 2048,
    PATIENCE_SLACK_MS = 1000, /* lets an answer's own deadline pass first */
};

enum passage_state {
    AWAITING_HEAD,
    OPENING,
    FORWARDING,
    STRANDED, /* failed, and left for the end of the visit */
};

struct passage {
    struct task task;
    struct list link;
    struct visit *visit;
    enum passage_state state;
    struct request request;
    struct part first; /* the request's head, until it is forwarded */
    struct exchange *answer;
    struct forwarding forwarding;
    uint64_t parts_seen, active_at;
    bool stalled;
    bool carries_layers;
    struct error error;

    /* For the log. */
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
    if (!head->authority.len) {
        url_start(line, passage->visit->name);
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
    passage->forwarding.kind = request_kind_of(&request->head);
    passage->carries_layers =
        passage->forwarding.kind == REQUEST_CONNECT && fields_find(fields, LAYERS_FIELD, NULL);
    note_request(passage);
    return true;
}

/* A filter has answered the request, and only the log is left to do. */
static enum io note_own_response(struct passage *passage)
{
    const struct visit_ops *ops = passage->visit->ops;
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
    struct visit *visit = passage->visit;
    if (exchange_room(passage->request.exchange) == IO_FAILED) {
        passage->error = passage->request.exchange->error;
        return IO_FAILED;
    }
    enum io result = visit->ops->open(visit, &passage->request, &passage->answer, &passage->error);
    if (result == IO_END)
        passage->forwarding.status = passage->request.status;
    if (result != IO_OK)
        return result;
    forwarding_start(&passage->forwarding, passage->request.exchange, passage->answer,
                     &passage->first);
    passage->state = FORWARDING;
    return IO_OK;
}

static void log_passage(const struct passage *passage, const struct error *why)
{
    struct visit *visit = passage->visit;
    const struct exchange *exchange = passage->request.exchange;
    if (!exchange)
        return;
    char peer[ADDRESS_TEXT_SIZE];
    struct span line = buf_span(&passage->line);
    struct report report = {
        .peer = why || visit->settings->access_log ? address_text(&visit->peer, peer) : NULL,
        .method = span_first(line, passage->method_len),
        .url = span_after(line, passage->method_len),
        .path = visit->path,
        .findings = exchange_findings(exchange),
        .own = visit->ops->describe ? &passage->request.own : NULL,
        .status = passage->forwarding.status,
        .bytes = passage->forwarding.bytes,
        .filter = passage->filter,
        .error = why,
    };
    if (visit->ops->describe)
        visit->ops->describe(visit, passage->answer, &report);
    metrics_count(visit->tally, &report);
    log_report(&report, visit->settings->access_log);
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

static void reply_instead(struct passage *passage)
{
    if (passage->visit->ops->never_replies || passage->forwarding.status ||
        passage->state == AWAITING_HEAD || exchange_room(passage->request.exchange) == IO_FAILED)
        return;
    unsigned gateway_status = passage->error.check == CHECK_TIMEOUT ? 504 : 502;
    passage->forwarding.status = passage->request.status ? passage->request.status : gateway_status;
    passage->request.own.answered = true;
    exchange_reply(passage->request.exchange, passage->forwarding.status, span_of(NULL, 0),
                   passage->forwarding.kind == REQUEST_HEAD);
}

/* A failure of the whole connection is told to the peer once, in full, and not by each exchange. */
static bool ends_visit(struct visit *visit)
{
    return visit->error.check || session_state(visit->session) == IO_FAILED ||
           (visit->ops->is_fatal && visit->ops->is_fatal(visit));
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
    const struct service_settings *settings = passage->visit->settings;
    const struct forwarding *forwarding = &passage->forwarding;
    if (is_tunnel(forwarding))
        return settings->tunnel_idle_ms;
    bool asked = forwarding->request_done || forwarding->kind == REQUEST_UPGRADE;
    if (asked && !forwarding->status && passage->request.patience_ms >= settings->limits.idle_ms)
        return passage->request.patience_ms + PATIENCE_SLACK_MS;
    return settings->limits.idle_ms;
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

/* One timer serves all of a visit's passages, which only note the time when they move. */
static void patrol(struct task *task)
{
    struct visit *visit = CONTAINER_OF(task, struct visit, patrol);
    const struct service_settings *settings = visit->settings;
    uint64_t soonest = settings->limits.idle_ms < settings->tunnel_idle_ms
                           ? settings->limits.idle_ms
                           : settings->tunnel_idle_ms;
    LIST_EACH (link, &visit->passages) {
        struct passage *passage = CONTAINER_OF(link, struct passage, link);
        uint64_t due = passage->active_at + allowance(passage);
        passage->stalled = due <= loop_now();
        if (passage->stalled)
            task_wake(&passage->task);
        else if (due - loop_now() < soonest)
            soonest = due - loop_now();
    }
    deadline_set(&visit->next_patrol, task, soonest);
}

static void run(struct task *task)
{
    struct passage *passage = CONTAINER_OF(task, struct passage, task);
    struct visit *visit = passage->visit;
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
    if (why && ends_visit(visit)) {
        passage->state = STRANDED;
        task_wake(&visit->task);
        return;
    }
    if (why)
        reply_instead(passage);
    log_passage(passage, why);
    close_passage(passage, why);
    if (!list_first(&visit->passages))
        task_wake(&visit->task);
}

void passage_start(struct visit *visit, struct exchange *exchange)
{
    if (visit->early.pipe)
        exchange = early_exchange(&visit->early, exchange);
    struct passage *passage = exchange ? calloc(1, sizeof *passage) : NULL;
    if (passage && visit->ops->wrap) {
        passage->request.exchange = exchange;
        exchange = visit->ops->wrap(visit, &passage->request);
    }
    if (!passage || !exchange) {
        exchange_close(exchange, NULL);
        free(passage);
        return;
    }
    passage->task.run = run;
    passage->visit = visit;
    passage->active_at = loop_now();
    if (!visit->patrol.run) {
        visit->patrol.run = patrol;
        task_wake(&visit->patrol);
    }
    passage->request.exchange = exchange;
    list_append(&visit->passages, &passage->link);
    exchange_watch(exchange, &passage->task);
}

void passages_retry(struct visit *visit)
{
    LIST_EACH (link, &visit->passages) {
        struct passage *passage = CONTAINER_OF(link, struct passage, link);
        if (passage->state == OPENING)
            task_wake(&passage->task);
    }
}

void passages_log(struct visit *visit, const struct error *why)
{
    struct error cut;
    error_set(&cut, CHECK_CONNECTION, "the connection ended during the exchange");
    LIST_EACH (link, &visit->passages)
        log_passage(CONTAINER_OF(link, struct passage, link), why ? why : &cut);
}

void passages_close(struct visit *visit, const struct error *why)
{
    for (struct list *link; (link = list_pop(&visit->passages));)
        close_passage(CONTAINER_OF(link, struct passage, link), why);
    deadline_clear(&visit->next_patrol);
    task_cancel(&visit->patrol);
}
