#include <stdlib.h>

#include "common/base/budget.h"
#include "common/http/h2/private.h"
#include "common/net/socket.h"

enum {
    /* Never what holds a peer back: the streams' windows bound memory. */
    CONNECTION_WINDOW = 1 << 30,
    ASSUMED_STREAMS = 100, /* until the peer's SETTINGS arrive */
    /* A server drains at the first, and gives up at the second beside its streams. */
    RESET_BURST = 1000,
    RESET_MAX = 1500,
    RESETS_PER_SECOND = 100,
    /* A client moves to a new connection well before nghttp2's default of 1,000 and 33. */
    OWN_RESET_BURST = 500,
    OWN_RESETS_PER_SECOND = 30,
    GLITCH_BURST = 1000 * 1000,
    GLITCHES_PER_SECOND = 100 * 1000,
    REVIEW_MS = 500,
    OVERDRAWN_MS = 20,
    CONTINUATIONS_MAX = 16, /* after one HEADERS frame */
};

/* From nghttp2 1.67 on, which may be the version at run time whatever the headers were. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
__attribute__((weak)) void nghttp2_option_set_glitch_rate_limit(nghttp2_option *option,
                                                                uint64_t burst, uint64_t rate);

static struct http2 *http2_of(struct session *session)
{
    return CONTAINER_OF(session, struct http2, session);
}

/* The one way to be over. `cause` is what unfinished exchanges report. */
static void stop(struct http2 *http2, const struct error *cause)
{
    nghttp2_session_del(http2->framer);
    http2->framer = NULL;
    pages_close(&http2->pages);
    LIST_EACH (link, &http2->streams) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->state == STREAM_CLOSED)
            continue;
        stream->exchange.unprocessed = stream->state == STREAM_UNSENT;
        stream_cut(stream, cause);
        stream_finish(stream);
    }
    buf_clear(&http2->fields);
    deadline_clear(&http2->idle);
    deadline_clear(&http2->review);
    deadline_clear(&http2->grace);
    task_wake(http2->session.owner);
}

static void stop_failed(struct http2 *http2, const struct error *cause)
{
    http2->session.error = *cause;
    stop(http2, cause);
}

static void stop_for_fault(struct http2 *http2)
{
    struct error fault = http2->fault;
    http2_send_last(http2,
                    fault.reporter[0] || fault.check == CHECK_CONNECTION ? NGHTTP2_NO_ERROR
                    : fault.check == CHECK_LIMIT                         ? NGHTTP2_ENHANCE_YOUR_CALM
                    : fault.check == CHECK_PROTOCOL                      ? NGHTTP2_PROTOCOL_ERROR
                                                                         : NGHTTP2_INTERNAL_ERROR,
                    span_of(NULL, 0));
    stop_failed(http2, &fault);
}

/* Frames say where messages end, so between them a peer may leave as rudely as it likes. */
static void stop_for_pipe(struct http2 *http2, enum io how)
{
    struct error cause = http2->pipe->error;
    if (how == IO_END)
        error_set(&cause, CHECK_CONNECTION, "the peer closed the connection");
    http2->pipe_unusable = how == IO_FAILED;
    bool left =
        !cause.reporter[0] && (cause.check == CHECK_CONNECTION || cause.check == CHECK_TRUNCATED);
    if (left && !http2->live && (http2->settings_seen || http2->side == SIDE_SERVER))
        stop(http2, &cause);
    else
        stop_failed(http2, &cause);
}

static bool idle_too_long(struct http2 *http2)
{
    if (!http2->idle.passed)
        return false;
    uint64_t delivered = socket_delivered(http2->pipe);
    if (delivered != http2->delivered && delivered < socket_written(http2->pipe))
        http2->active_at = loop_now();
    http2->delivered = delivered;
    uint64_t idle_for = http2->held ? 0 : loop_now() - http2->active_at;
    if (idle_for >= http2->limits.idle_ms)
        return true;
    deadline_set(&http2->idle, &http2->task, http2->limits.idle_ms - idle_for);
    return http2->idle.passed;
}

static void stop_quietly(struct http2 *http2)
{
    http2_send_last(http2, NGHTTP2_NO_ERROR, span_of(NULL, 0));
    struct error cause;
    error_set(&cause, CHECK_TIMEOUT, "the peer stalled in the middle of a message");
    if (http2->live)
        stop_failed(http2, &cause);
    else
        stop(http2, &cause);
}

static void take_no_more(struct http2 *http2)
{
    http2->draining = true;
    deadline_clear(&http2->grace);
    /* A client's GOAWAY would stop its own unsent requests, so it waits for the end. */
    if (http2->side == SIDE_SERVER &&
        nghttp2_submit_goaway(http2->framer, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(http2->framer),
                              NGHTTP2_NO_ERROR, NULL, 0) != 0)
        fail_memory(&http2->fault);
    task_wake(http2->session.owner);
}

/* The first of the two steps of RFC 9113 section 6.8.  */
static void warn(struct http2 *http2)
{
    http2->warned = true;
    http2->lenient = http2->hooks && http2->session.unhurried;
    deadline_set(&http2->grace, &http2->task, http2->lenient ? RETIRE_GRACE_MS : DRAIN_GRACE_MS);
    if (http2->hooks ? nghttp2_submit_ping(http2->framer, NGHTTP2_FLAG_NONE, HTTP2_DRAIN_PING)
                     : nghttp2_submit_shutdown_notice(http2->framer))
        fail_memory(&http2->fault);
}

/* A request may be on its way just now, so a server that has been idle drains. */
static bool ends_for_idleness(struct http2 *http2)
{
    if (!idle_too_long(http2))
        return false;
    if (http2->side == SIDE_CLIENT || http2->live || !http2->settings_seen)
        return true;
    session_drain(&http2->session);
    return false;
}

void http2_count_reset(struct http2 *http2)
{
    bool own = http2->side == SIDE_CLIENT;
    struct leaky_count *count = &http2->resets;
    uint64_t leaked = (loop_now() - count->at) * (own ? OWN_RESETS_PER_SECOND : RESETS_PER_SECOND);
    count->thousandths += 1000 - (leaked < count->thousandths ? leaked : count->thousandths);
    count->at = loop_now();
    if (count->thousandths / 1000 < (own ? OWN_RESET_BURST : RESET_BURST))
        return;
    if (own)
        http2_retire(http2);
    else if (count->thousandths / 1000 < RESET_MAX + (uint64_t)http2->limits.streams)
        session_drain(&http2->session);
    else if (!http2->fault.check)
        error_set(&http2->fault, CHECK_LIMIT, "the peer resets streams too fast");
}

void http2_retire(struct http2 *http2)
{
    http2->session.peer_leaving = true;
    http2->draining |= !http2->hooks || !http2->hooks->outstays;
    task_wake(http2->session.owner);
}

void http2_review_soon(struct http2 *http2)
{
    if (http2->framer && (!http2->review.task || http2->review.passed))
        deadline_set(&http2->review, &http2->task, REVIEW_MS);
}

static void review(struct http2 *http2)
{
    bool due = http2->review.passed;
    if (due) {
        deadline_clear(&http2->review);
        windows_review(http2);
    }
    if (http2->side == SIDE_SERVER)
        allowance_review(http2, due);
    if (http2->shares || http2->streams_allowed < http2->limits.streams)
        http2_review_soon(http2);
}

static void run(struct task *task)
{
    struct http2 *http2 = CONTAINER_OF(task, struct http2, task);
    if (!http2->framer) {
        task_wake(http2->session.owner);
        return;
    }
    bool overdrawn = windows_are_overdrawn(http2);
    enum io input = overdrawn ? IO_WAIT : http2_receive(http2);
    review(http2);
    if (overdrawn)
        deadline_set(&http2->review, task, OVERDRAWN_MS);
    if (http2->grace.passed ||
        (http2->side == SIDE_CLIENT && !http2->draining && pipe_is_leaving(http2->pipe)))
        take_no_more(http2);
    if (!http2->fault.check)
        http2_send(http2);
    pages_review(&http2->pages, http2->framer, task);

    /* When writing meets a broken connection, reading will too, and the peer's reason comes first.
     */
    if (input == IO_WAIT && pipe_room(http2->pipe) == IO_FAILED &&
        http2->pipe->error.check != CHECK_CONNECTION)
        input = IO_FAILED;

    if (http2->fault.check)
        stop_for_fault(http2);
    else if (input == IO_END || input == IO_FAILED)
        stop_for_pipe(http2, input);
    else if ((http2->draining && !http2->live && !http2->held) || ends_for_idleness(http2))
        stop_quietly(http2);
    else if (input == IO_OK)
        task_wake(task);
}

static enum io http2_state(struct session *session)
{
    struct http2 *http2 = http2_of(session);
    if (session->error.check)
        return IO_FAILED;
    return http2->framer || http2->held ? IO_WAIT : IO_END;
}

static enum io http2_accept(struct session *session, struct exchange **exchange)
{
    struct list *link = list_pop(&http2_of(session)->unaccepted);
    if (!link)
        return http2_state(session);
    *exchange = &CONTAINER_OF(link, struct stream, accept_link)->exchange;
    return IO_OK;
}

static enum io http2_open(struct session *session, struct exchange **exchange)
{
    struct http2 *http2 = http2_of(session);
    if (session->error.check)
        return IO_FAILED;
    if (!http2->framer || http2->draining)
        return IO_END;
    /* Every stream that has no number yet must still find one. */
    if (nghttp2_session_get_next_stream_id(http2->framer) + 2ULL * http2->live > INT32_MAX) {
        session_drain(session);
        return IO_END;
    }
    http2->open_waits = http2->live >= nghttp2_session_get_remote_settings(
                                           http2->framer, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    if (http2->open_waits)
        return IO_WAIT;
    struct stream *stream = stream_new(http2, STREAM_UNSENT);
    if (!stream) {
        fail_memory(&http2->fault);
        stop_for_fault(http2);
        return IO_FAILED;
    }
    stream_hold(stream);
    *exchange = &stream->exchange;
    return IO_OK;
}

static void http2_drain(struct session *session)
{
    struct http2 *http2 = http2_of(session);
    bool hastens = http2->lenient && !session->unhurried;
    if (!http2->framer || http2->draining || (http2->warned && !hastens))
        return;
    (http2->side == SIDE_SERVER ? warn : take_no_more)(http2);
    task_wake(&http2->task);
}

static void stop_for_owner(struct http2 *http2, const struct error *why)
{
    struct error closed;
    struct buf debug = {0};
    bool failed = why && why->check;
    if (!failed)
        error_set(&closed, CHECK_CONNECTION, "the session was closed");
    else if (http2->hooks)
        http2->hooks->write_goaway(&debug, why, http2->context);
    http2_send_last(http2, failed ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_NO_ERROR,
                    debug.failed ? span_of(NULL, 0) : buf_span(&debug));
    buf_clear(&debug);
    stop(http2, failed ? why : &closed);
}

static void http2_close(struct session *session, const struct error *why)
{
    struct http2 *http2 = http2_of(session);
    if (http2->framer)
        stop_for_owner(http2, why);
    for (struct list *link; (link = list_pop(&http2->unaccepted));)
        exchange_close(&CONTAINER_OF(link, struct stream, accept_link)->exchange, NULL);
    for (struct list *link; (link = list_pop(&http2->streams));)
        CONTAINER_OF(link, struct stream, link)->http2 = NULL;
    (http2->pipe_unusable ? pipe_abort : pipe_close)(http2->pipe);
    task_cancel(&http2->task);
    free(http2);
}

static const struct session_ops http2_ops = {http2_accept, http2_open, http2_state, http2_drain,
                                             http2_close};

static bool make_framer(struct http2 *http2)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    nghttp2_session *framer = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0) {
        http2_receive_callbacks(callbacks);
        http2_send_callbacks(callbacks);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_no_http_messaging(option, 1);
        nghttp2_option_set_no_closed_streams(option, 1);
        nghttp2_option_set_peer_max_concurrent_streams(option, ASSUMED_STREAMS);
        nghttp2_option_set_max_send_header_block_length(option, 2 * (size_t)PART_MAX);
        /* Its own count of resets stops at the first GOAWAY, so ours takes its place. */
        nghttp2_option_set_stream_reset_rate_limit(option, UINT32_MAX, UINT32_MAX);
        /* It counts each DATA frame that was on its way when we reset a stream. */
        if (nghttp2_option_set_glitch_rate_limit)
            nghttp2_option_set_glitch_rate_limit(option, GLITCH_BURST, GLITCHES_PER_SECOND);
        nghttp2_option_set_max_continuations(option, CONTINUATIONS_MAX);
        if ((http2->side == SIDE_CLIENT ? nghttp2_session_client_new3
                                        : nghttp2_session_server_new3)(
                &framer, callbacks, http2, option, pages_allocator(&http2->pages)) == 0)
            http2->framer = framer;
        pages_settle(&http2->pages);
    }
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    return http2->framer != NULL;
}

static bool submit_settings(struct http2 *http2)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, http2->streams_allowed},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, HTTP2_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, http2->limits.header_bytes},
        http2->side == SIDE_CLIENT
            ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0}
            : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL, 1},
    };
    nghttp2_session *framer = http2->framer;
    return nghttp2_submit_settings(framer, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(framer, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) ==
               0;
}

struct session *http2_session_with(struct pipe *pipe, enum side side,
                                   const struct session_limits *limits,
                                   const struct http2_hooks *hooks, const void *context,
                                   struct error *error)
{
    struct http2 *http2 = calloc(1, sizeof *http2);
    if (http2) {
        http2->session = (struct session){.ops = &http2_ops, .protocol = "HTTP/2"};
        http2->task.run = run;
        http2->pipe = pipe;
        http2->side = side;
        http2->limits = *limits;
        http2->hooks = hooks;
        http2->streams_allowed = http2->streams_budgeted =
            side == SIDE_SERVER ? allowance_now(http2) : limits->streams;
        http2->context = context;
        http2->active_at = loop_now();
        if (make_framer(http2) && submit_settings(http2)) {
            if (limits->idle_ms)
                deadline_set(&http2->idle, &http2->task, limits->idle_ms);
            pipe_watch(pipe, &http2->task);
            return &http2->session;
        }
        nghttp2_session_del(http2->framer);
        free(http2);
    }
    pipe_abort(pipe);
    return fail_memory_null(error);
}

struct session *http2_session(struct pipe *pipe, enum side side,
                              const struct session_limits *limits, struct error *error)
{
    return http2_session_with(pipe, side, limits, NULL, NULL, error);
}
