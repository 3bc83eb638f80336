#include "common/service/connection/forwarder.h"

#include <openssl/rand.h>
#include <sys/param.h>

#include "common/base/budget.h"
#include "common/base/spares.h"
#include "common/channel/channel.h"
#include "common/connect/pool.h"
#include "common/http/forwarding.h"
#include "common/net/trim.h"
#include "common/service/connection/arrival.h"

enum {
    PATIENCE_SLACK_MS = 1000, /* lets an answer's own deadline pass first */
    INVITE_MS = 500,          /* half of what curl waits for a 100 */
    PATROL_MS = 500,
    PATROL_MAX_MS = 15 * 1000,
    /* Many exchanges can start before the first has anything to buffer, so each is taken to need
     * this much until it has shown what it does need, unless it takes the place of one that ended
     * well. */
    RESERVE = 48 * 1024,
    RESERVE_MS = 2000,
    RESERVE_LEFT = 4 * 1024, /* from then on, for its state */
};

enum inbound_exchange_state {
    AWAITING_HEAD,
    OPENING,
    FORWARDING,
    STRANDED, /* failed, and left for the end of its connection */
};

struct inbound_exchange {
    struct task task;
    struct list link;
    enum inbound_exchange_state state;
    struct request request;
    struct exchange *source; /* what the request is read from, with `arrival` in it */
    struct part first;       /* the request's head, until it is forwarded */
    struct exchange *answer;
    struct forwarding forwarding;
    uint64_t began_at, active_at;
    uint64_t parts_seen, parts_patrolled, progress[2]; /* the last by direction */
    ptrdiff_t reserved;
    bool stalled;
    bool carries_layers;
    bool awaits_invitation;
    struct deadline invitation;
    struct error error;

    /* For the report. */
    struct buf line; /* the method, the user agent, and then the URL */
    size_t method_len, user_agent_len;
    uint64_t number; /* on its forwarder, from 1 */
    struct arrival arrival;
    uint64_t accepted_at, answered_at; /* by uv_hrtime() */
    const char *filter;                /* that answered the request */
};

void url_start(struct buf *url, const char *name)
{
    bool brackets = strchr(name, ':');
    buf_printf(url, "https://%s%s%s", brackets ? "[" : "", name, brackets ? "]" : "");
}

static void note_request(struct inbound_exchange *self)
{
    const struct head *head = &self->request.head;
    struct buf *line = &self->line;
    buf_put(line, span_first(head->method, LOGGED_URL_MAX));
    self->method_len = buf_len(line);
    buf_put(line, report_user_agent(self->request.fields));
    self->user_agent_len = buf_len(line) - self->method_len;
    if (self->request.forwarder->ops->put_url) {
        self->request.forwarder->ops->put_url(self->request.forwarder, head, line);
        return;
    }
    if (!head->authority.len) {
        url_start(line, self->request.forwarder->origin);
    } else {
        buf_put_text(line, self->forwarding.kind == REQUEST_CONNECT ? "" : "https://");
        buf_put(line, span_first(head->authority, LOGGED_URL_MAX));
    }
    buf_put(line, span_first(head->path, LOGGED_URL_MAX));
}

static bool take_head(struct inbound_exchange *self, struct span fields)
{
    struct request *request = &self->request;
    if (!head_parse(fields, DIRECTION_REQUEST, &request->head, &self->error))
        return false;
    request->fields = fields;
    request->kind = self->forwarding.kind = request_kind_of(&request->head);
    self->carries_layers =
        self->forwarding.kind == REQUEST_CONNECT && fields_find(fields, LAYERS_FIELD, NULL);
    note_request(self);
    return true;
}

/* Whether the head has arrived, and a wrapper has yet to give it. */
static bool is_held(const struct inbound_exchange *self)
{
    const struct forwarder_ops *ops = self->request.forwarder->ops;
    return ops->held_head && ops->held_head(self->request.exchange).len;
}

/* So that the report of a request that failed while it was held says which it was. */
static void note_held_request(struct inbound_exchange *self)
{
    if (!buf_len(&self->line) && is_held(self))
        take_head(self, self->request.forwarder->ops->held_head(self->request.exchange));
}

/* A filter has answered the request, and only the report is left to do. */
static enum io note_own_response(struct inbound_exchange *self)
{
    const struct forwarder_ops *ops = self->request.forwarder->ops;
    const struct own_response *own =
        ops->own_response ? ops->own_response(self->request.exchange) : NULL;
    if (!own)
        return IO_END;
    self->filter = own->filter;
    self->forwarding.status = own->status;
    self->forwarding.bytes = own->bytes;
    if (own->error)
        self->error = *own->error;
    if (self->state == AWAITING_HEAD && !take_head(self, own->request))
        return IO_FAILED;
    return own->error ? IO_FAILED : IO_END;
}

static enum io await_head(struct inbound_exchange *self)
{
    enum io result =
        io_outcome(exchange_read(self->source, &self->first), &self->source->error, &self->error);
    if (result != IO_OK)
        return result == IO_END ? note_own_response(self) : result;
    if (!take_head(self, self->first.payload))
        return IO_FAILED;
    self->state = OPENING;
    return IO_OK;
}

static enum io open_answer(struct inbound_exchange *self)
{
    struct forwarder *forwarder = self->request.forwarder;
    struct request *request = &self->request;
    if (exchange_room(request->exchange) == IO_FAILED) {
        self->error = request->exchange->error;
        return IO_FAILED;
    }
    enum io result = forwarder->ops->open(forwarder, request, &self->answer, &self->error);
    if (result == IO_END)
        self->forwarding.status = request->status;
    if (result == IO_OK) {
        if (buf_len(&request->rewritten))
            self->first.payload = buf_span(&request->rewritten);
        forwarding_start(&self->forwarding, self->source, self->answer, &self->first);
        self->awaits_invitation = part_awaits_invitation(&self->first);
        self->state = FORWARDING;
    }
    buf_wipe(&request->rewritten);
    return result;
}

/* A middlebox that holds a request for its body may not send the 100 that the body waits for. */
static void invite_body(struct inbound_exchange *self)
{
    if (self->invitation.passed) {
        forwarding_invite(&self->forwarding);
        self->awaits_invitation = false;
    } else if (!self->invitation.task && exchange_room(self->answer) == IO_OK) {
        const struct path *path = pool_exchange_path(self->answer);
        self->awaits_invitation = path && path->count > 2;
        if (self->awaits_invitation)
            deadline_set(&self->invitation, &self->task, INVITE_MS);
    }
}

static enum io forward(struct inbound_exchange *self)
{
    enum io result = forwarding_run(&self->forwarding, &self->error);
    if (result == IO_WAIT && self->awaits_invitation)
        invite_body(self);
    return result == IO_END && !self->forwarding.status ? note_own_response(self) : result;
}

static void note_response(struct inbound_exchange *self)
{
    if (self->forwarding.status && !self->answered_at)
        self->answered_at = uv_hrtime();
}

/* What follows the head of these waits for the response. */
static uint64_t asked_at(const struct inbound_exchange *self)
{
    enum request_kind kind = self->forwarding.kind;
    return kind == REQUEST_CONNECT || kind == REQUEST_UPGRADE ? self->arrival.head_at
                                                              : self->arrival.end_at;
}

struct exchange_id request_id(const struct request *request, const struct path *path)
{
    struct forwarder *forwarder = request->forwarder;
    struct exchange_id id = exchange_id_of(request->exchange, path);
    if (id.number)
        return id;
    if (!forwarder->has_stem)
        forwarder->has_stem = RAND_bytes(forwarder->stem, sizeof forwarder->stem) == 1;
    id = (struct exchange_id){0};
    memcpy(id.stem, forwarder->stem, sizeof id.stem);
    if (forwarder->has_stem)
        id.number = CONTAINER_OF(request, struct inbound_exchange, request)->number;
    return id;
}

struct report request_report(const struct request *request)
{
    const struct inbound_exchange *self = CONTAINER_OF(request, struct inbound_exchange, request);
    struct span line = buf_span(&self->line);
    return (struct report){
        .next = request->next,
        .method = span_first(line, self->method_len),
        .user_agent = span_first(span_after(line, self->method_len), self->user_agent_len),
        .url = span_after(line, self->method_len + self->user_agent_len),
        .duration_ns = report_interval(self->accepted_at, uv_hrtime()),
        .wait_ns = report_interval(asked_at(self), self->answered_at),
        .findings = exchange_findings(request->exchange),
        .status = self->forwarding.status,
        .bytes = self->forwarding.bytes,
        .filter = self->filter,
    };
}

static void report_exchange(struct inbound_exchange *self, const struct error *why)
{
    const struct request *request = &self->request;
    if (!request->exchange)
        return;
    note_held_request(self);
    note_response(self);
    struct report report = request_report(request);
    report.error = why;
    self->request.forwarder->ops->report(self->request.forwarder, request, self->answer, &report);
}

static void reserve(struct inbound_exchange *self, ptrdiff_t bytes)
{
    budget_count(BUDGET_RESERVED, bytes - self->reserved);
    self->reserved = bytes;
}

static void close_exchange(struct inbound_exchange *self, const struct error *why)
{
    exchange_close(self->answer, why);
    exchange_close(self->request.exchange, why);
    list_remove(&self->link);
    deadline_clear(&self->invitation);
    task_cancel(&self->task);
    buf_clear(&self->line);
    findings_clear(&self->request.own);
    reserve(self, 0);
    state_free(self, sizeof *self);
    trim_soon();
}

unsigned reply_with_status(struct request *request, const struct exchange *answer,
                           const struct error *error)
{
    unsigned status = request->status ? request->status : error->check == CHECK_TIMEOUT ? 504 : 502;
    request->own.answered = true;
    request->own.forwarded = answer && !answer->unprocessed;
    exchange_reply(request->exchange, status, request->reply_fields, request->kind == REQUEST_HEAD);
    return status;
}

/* Once the response has begun, only closing it unfinished can tell the peer. */
static void reply_instead(struct inbound_exchange *self)
{
    const struct forwarder_ops *ops = self->request.forwarder->ops;
    if (ops->reply && !self->forwarding.status && self->state != AWAITING_HEAD &&
        exchange_room(self->request.exchange) != IO_FAILED)
        self->forwarding.status = ops->reply(&self->request, self->answer, &self->error);
}

static bool is_tunnel(const struct forwarding *forwarding)
{
    return forwarding->status &&
           response_kind_of(forwarding->kind, forwarding->status) == RESPONSE_TUNNEL;
}

/* A tunnel for inner layers is the client's connection. It ends one as it would end TLS: it says
 * so, and does not wait for the server to say the same. */
static bool client_is_done(const struct inbound_exchange *self)
{
    return self->carries_layers && is_tunnel(&self->forwarding) && self->forwarding.request_done &&
           self->error.check == CHECK_CONNECTION &&
           exchange_room(self->request.exchange) == IO_FAILED;
}

/* How long it may go without progress. */
static uint64_t allowance(const struct inbound_exchange *self)
{
    const struct forwarder *forwarder = self->request.forwarder;
    const struct forwarding *forwarding = &self->forwarding;
    if (is_tunnel(forwarding))
        return forwarder->tunnel_idle_ms;
    bool asked = forwarding->request_done || forwarding->kind == REQUEST_UPGRADE;
    if (forwarder->idle_ms && asked && !forwarding->status &&
        self->request.patience_ms >= forwarder->idle_ms)
        return self->request.patience_ms + PATIENCE_SLACK_MS;
    return forwarder->idle_ms;
}

static void patrol_within(struct forwarder *forwarder, uint64_t milliseconds)
{
    if (forwarder->idle_ms)
        milliseconds = MIN(milliseconds, forwarder->idle_ms);
    if (forwarder->next_patrol.task && !forwarder->next_patrol.passed &&
        forwarder->patrol_at <= loop_now() + milliseconds)
        return;
    forwarder->patrol_at = loop_now() + milliseconds;
    deadline_set(&forwarder->next_patrol, &forwarder->patrol, milliseconds);
}

static enum io check_progress(struct inbound_exchange *self)
{
    if (self->parts_seen != self->forwarding.parts) {
        self->parts_seen = self->forwarding.parts;
        self->active_at = loop_now();
        self->stalled = false;
        patrol_within(self->request.forwarder, PATROL_MS);
    }
    if (!self->stalled || self->state == STRANDED)
        return IO_WAIT;
    bool tunnel = is_tunnel(&self->forwarding);
    error_set(&self->error, CHECK_TIMEOUT, "%s for %g s (timeouts: %s)",
              self->state == AWAITING_HEAD && !is_held(self) ? "a request's head did not arrive"
              : tunnel                                       ? "the tunnel was idle"
                                                             : "the exchange made no progress",
              (double)allowance(self) / 1000, tunnel ? "tunnel-idle" : "idle");
    if (self->state == FORWARDING && !self->forwarding.request_done &&
        exchange_room(self->answer) == IO_OK)
        self->request.status = 408;
    return IO_FAILED;
}

/* A slow peer may take far longer over a part than the exchange may be idle, here or at the hop on
 * the other side, which can see nothing of it unless it is told. */
static void watch_peers(struct inbound_exchange *self)
{
    struct exchange *sides[] = {self->request.exchange, self->answer};
    bool parts_moved = self->parts_patrolled != self->forwarding.parts;
    self->parts_patrolled = self->forwarding.parts;
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        uint64_t before = self->progress[i];
        self->progress[i] = exchange_progress(sides[i]);
        if (parts_moved || self->progress[i] == before)
            continue;
        self->active_at = loop_now();
        exchange_encourage(sides[!i]);
    }
}

/* An upload first fills the kernel's buffers all along its path, which a busy machine draws out. */
static bool has_shown_its_need(const struct inbound_exchange *self)
{
    bool uploading = !self->forwarding.request_done && !is_tunnel(&self->forwarding);
    return loop_now() - (uploading ? self->active_at : self->began_at) >= RESERVE_MS;
}

/* Returns how soon it needs another look: the longer it has been still, the later. */
static uint64_t look_at(struct inbound_exchange *self)
{
    if (has_shown_its_need(self))
        reserve(self, RESERVE_LEFT);
    if (self->state == FORWARDING || (self->state == AWAITING_HEAD && is_held(self)))
        watch_peers(self);
    uint64_t still = loop_now() - self->active_at, most = allowance(self);
    uint64_t next = MAX(still / 8, PATROL_MS);
    self->stalled = most && still >= most;
    if (self->stalled)
        task_wake(&self->task);
    return still < most ? MIN(next, most - still) : next;
}

/* One timer serves all the exchanges, which only note the time when they move. */
static void patrol(struct task *task)
{
    struct forwarder *forwarder = CONTAINER_OF(task, struct forwarder, patrol);
    uint64_t soonest = PATROL_MAX_MS;
    LIST_EACH (link, &forwarder->exchanges) {
        uint64_t next = look_at(CONTAINER_OF(link, struct inbound_exchange, link));
        soonest = MIN(soonest, next);
    }
    if (!forwarder_is_idle(forwarder))
        patrol_within(forwarder, soonest);
    trim_soon();
}

static bool take_error(struct inbound_exchange *self)
{
    if (!self->answer)
        return false;
    const struct exchange *side = self->answer->error.check ? self->answer : self->request.exchange;
    if (side->error.check)
        self->error = side->error;
    return side->error.check;
}

static void run(struct task *task)
{
    struct inbound_exchange *self = CONTAINER_OF(task, struct inbound_exchange, task);
    struct forwarder *forwarder = self->request.forwarder;
    enum io result = self->state == STRANDED ? IO_WAIT : IO_OK;
    while (result == IO_OK)
        result = self->state == AWAITING_HEAD ? await_head(self)
                 : self->state == OPENING     ? open_answer(self)
                                              : forward(self);
    note_response(self);
    if (result != IO_FAILED && forwarder->ops->fails_at_once && take_error(self))
        result = IO_FAILED;
    if (result == IO_WAIT && (result = check_progress(self)) == IO_WAIT)
        return;
    const struct error *why = result == IO_FAILED && !client_is_done(self) ? &self->error : NULL;
    if (why && forwarder->ops->is_fatal && forwarder->ops->is_fatal(forwarder)) {
        self->state = STRANDED;
        task_wake(forwarder->owner);
        return;
    }
    if (why)
        reply_instead(self);
    if (why && !self->forwarding.status && self->answer && self->answer->unprocessed)
        exchange_decline(self->request.exchange);
    forwarder->proven += !why;
    report_exchange(self, why);
    close_exchange(self, why);
    if (forwarder_is_idle(forwarder))
        task_wake(forwarder->owner);
}

void forwarder_start(struct forwarder *forwarder, struct exchange *exchange)
{
    struct inbound_exchange *self = exchange ? state_new(sizeof *self) : NULL;
    if (self)
        self->source = arrival_watch(&self->arrival, exchange);
    if (self && forwarder->ops->wrap) {
        self->request.exchange = self->source;
        self->source = exchange = forwarder->ops->wrap(forwarder, &self->request);
    }
    if (!self || !exchange) {
        exchange_close(exchange, NULL);
        state_free(self, sizeof *self);
        return;
    }
    self->task.run = run;
    self->request.forwarder = forwarder;
    self->began_at = self->active_at = loop_now();
    self->accepted_at = uv_hrtime();
    self->number = ++forwarder->started;
    reserve(self, forwarder->proven ? RESERVE_LEFT : RESERVE);
    forwarder->proven -= forwarder->proven > 0;
    forwarder->patrol.run = patrol;
    patrol_within(forwarder, PATROL_MS);
    self->request.exchange = exchange;
    list_append(&forwarder->exchanges, &self->link);
    exchange_watch(self->source, &self->task);
}

void forwarder_retry(struct forwarder *forwarder)
{
    LIST_EACH (link, &forwarder->exchanges) {
        struct inbound_exchange *self = CONTAINER_OF(link, struct inbound_exchange, link);
        if (self->state == OPENING)
            task_wake(&self->task);
    }
}

void forwarder_report_all(struct forwarder *forwarder, const struct error *why)
{
    struct error cut;
    error_set(&cut, CHECK_CONNECTION, "the connection ended during the exchange");
    LIST_EACH (link, &forwarder->exchanges)
        report_exchange(CONTAINER_OF(link, struct inbound_exchange, link), why ? why : &cut);
}

void forwarder_close_all(struct forwarder *forwarder, const struct error *why)
{
    for (struct list *link; (link = list_pop(&forwarder->exchanges));)
        close_exchange(CONTAINER_OF(link, struct inbound_exchange, link), why);
    deadline_clear(&forwarder->next_patrol);
    task_cancel(&forwarder->patrol);
}
