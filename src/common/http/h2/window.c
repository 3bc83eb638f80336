/* The windows that we give. One grows with the rate at which its owner reads, up to two thirds of
 * what the session's other streams have left of HTTP2_ALLOWANCE. So one stream alone gets much,
 * many get little each, and there is always some for the next. */
#include <sys/param.h>

#include "common/base/budget.h"
#include "common/http/h2/private.h"

enum {
    BULK_PROOF = HTTP2_WINDOW / 2,        /* read lately */
    BULK_WINDOW = 256 * 1024,             /* the first step beyond HTTP2_WINDOW */
    SHARE_EXTRA = 16 * 1024,              /* for what the owner of a busy stream holds */
    EARLY_KEEP = HTTP2_ALLOWANCE / 3 * 2, /* for streams that prove their need */
    HALF_LIFE_MS = 1000,
    QUIET_MS = 2 * HALF_LIFE_MS,
    /* For an owner that is behind. Small and frequent credits show its pace to the peer, which
     * would otherwise take the stream for idle. */
    SLOW_PIECE = 32 * 1024,
    SLOW_CREDIT_MS = 250,
    FORGIVEN_MAX = HTTP2_ALLOWANCE / 3 * 2, /* one stream's widest window */
    HELD_WHEN_SPENT = 96 * 1024,            /* more than a record */
};

static size_t less(size_t a, size_t b)
{
    return a > b ? a - b : 0;
}

static void set_share(struct stream *stream, size_t share)
{
    struct stream_window *window = &stream->window;
    size_t offered = less(share, HTTP2_WINDOW + SHARE_EXTRA);
    budget_count(BUDGET_OFFERED, (ptrdiff_t)offered - (ptrdiff_t)window->offered);
    window->offered = offered;
    if (stream->http2) {
        stream->http2->shares += share - window->share;
        stream->http2->forgiven -= window->forgiven;
    }
    window->forgiven = 0;
    if (stream->http2 && share > window->share)
        http2_review_soon(stream->http2);
    window->share = share;
}

void window_count(struct stream *stream)
{
    struct stream_window *window = &stream->window;
    if (carries_connections(stream->http2))
        return;
    window->counted_at = loop_now();
    bool busy = window->size > HTTP2_WINDOW || window->recent >= BULK_PROOF;
    size_t most = stream->input == INPUT_ENDED ? stream->in.weight : window->size + SHARE_EXTRA;
    set_share(stream, busy ? most : MIN(most, HTTP2_WINDOW_LEAST));
}

static void credit(struct stream *stream, size_t size, size_t increment)
{
    stream->window.size = size;
    stream->window.credited_at = loop_now();
    part_queue_expect(&stream->in, size / 2);
    window_count(stream);
    if (nghttp2_submit_window_update(stream->http2->framer, NGHTTP2_FLAG_NONE, stream->id,
                                     (int32_t)increment) != 0)
        stream_fail_memory(stream);
    task_wake(&stream->http2->task);
}

void window_open(struct stream *stream)
{
    size_t size = MIN(less(HTTP2_ALLOWANCE - EARLY_KEEP, stream->http2->shares) / 2,
                      less(budget_spare(), budget_limit() / 8) / 4);
    if (carries_connections(stream->http2))
        size = budget_stage() >= BUDGET_TIGHT ? 0 : HTTP2_CONNECTION_WINDOW;
    if (size >= BULK_WINDOW / 2)
        credit(stream, size, size - HTTP2_WINDOW);
}

/* What the peer may still send. The framer counts from the protocol's default until our SETTINGS
 * are acknowledged. */
static int64_t outstanding(const struct stream *stream)
{
    nghttp2_session *framer = stream->http2->framer;
    return (int64_t)nghttp2_session_get_stream_effective_local_window_size(framer, stream->id) -
           nghttp2_session_get_stream_effective_recv_data_length(framer, stream->id) +
           HTTP2_WINDOW -
           nghttp2_session_get_local_settings(framer, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE);
}

static size_t size_allowed(const struct stream *stream)
{
    const struct stream_window *window = &stream->window;
    /* An owner that reads records holds up to PART_MAX beside the window. */
    size_t least = stream->http2->hooks ? HTTP2_WINDOW_LEAST / 2 : HTTP2_WINDOW_LEAST;
    if (budget_stage() >= BUDGET_TIGHT)
        return least;
    size_t by_session = less(HTTP2_ALLOWANCE, stream->http2->shares - window->share) / 3 * 2;
    size_t by_budget = HTTP2_WINDOW + (window->offered + budget_spare()) / 4;
    return MAX(MIN(by_session, by_budget), least);
}

/* A window shrinks by keeping back some of the `due` credit, but never most of it. */
static size_t next_size(const struct stream *stream, size_t due)
{
    const struct stream_window *window = &stream->window;
    if (carries_connections(stream->http2))
        return budget_stage() >= BUDGET_TIGHT ? window->size : HTTP2_CONNECTION_WINDOW;
    size_t allowed = size_allowed(stream);
    size_t needed =
        window->recent < BULK_PROOF ? HTTP2_WINDOW : MAX(2 * window->recent, BULK_WINDOW);
    size_t size = MIN(needed, allowed);
    if (size >= window->size)
        return stream->in.weight <= window->size / 4 * 3 ? size : window->size;
    return MAX(size, less(window->size, due / (window->size > allowed ? 2 : 8)));
}

void window_refill(struct stream *stream, bool encourage)
{
    struct stream_window *window = &stream->window;
    if (stream->state != STREAM_OPEN || stream->exchange.error.check)
        return;
    if (stream->input == INPUT_ENDED) {
        if (encourage && stream->http2->hooks)
            credit(stream, window->size, 1);
        return;
    }
    int64_t open = outstanding(stream);
    size_t held = stream->in.weight + window->lent;
    int64_t owed = (int64_t)window->size - (int64_t)held - open;
    size_t due = owed > 0 ? (size_t)owed : 0;
    bool pressing =
        held ? loop_now() - window->credited_at >= SLOW_CREDIT_MS : open < HTTP2_WINDOW_LEAST;
    if (due && (due >= window->size / 4 || pressing || encourage)) {
        size_t size = next_size(stream, due);
        credit(stream, size, due + size - window->size);
    } else if (encourage) {
        credit(stream, window->size, 1);
    }
}

static void note_reading(struct stream_window *window)
{
    uint64_t age = loop_now() - window->halved_at;
    if (age >= HALF_LIFE_MS) {
        window->recent = age < QUIET_MS ? window->recent / 2 : 0;
        window->halved_at = loop_now();
    }
    window->recent += window->lent;
    window->lent = 0;
}

bool window_lend(struct stream *stream, struct part *part)
{
    struct stream_window *window = &stream->window;
    if (window->lent) {
        note_reading(window);
        window_refill(stream, false);
    }
    bool behind = stream->in.weight > MAX(window->size / 2, PART_QUEUE_BLOCK);
    bool lent = part_queue_lend_some(&stream->in, part, behind ? SLOW_PIECE : SIZE_MAX);
    window->lent = lent && part->type == PART_DATA ? part->payload.len : 0;
    if (lent)
        window_count(stream);
    return lent;
}

void window_close(struct stream *stream)
{
    part_queue_clear(&stream->in);
    stream->window.lent = 0;
    window_count(stream);
    set_share(stream, 0);
}

/* Credit cannot be taken back, so what is forgiven overdraws the allowance if those streams wake up
 * and then stall. */
void windows_review(struct http2 *http2)
{
    LIST_EACH (link, &http2->streams) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        struct stream_window *window = &stream->window;
        size_t offered = window->offered;
        if (!window->share || stream->in.weight || window->lent ||
            loop_now() - window->counted_at < QUIET_MS || http2->forgiven + offered > FORGIVEN_MAX)
            continue;
        set_share(stream, 0);
        window->forgiven = offered;
        http2->forgiven += offered;
    }
}

static void cut_off(struct stream *stream)
{
    struct error error;
    error_set(&error, CHECK_LIMIT, "too much data is buffered for this channel (limits: memory)");
    stream_fail(stream, stream->http2->hooks->write_reset(&error), &error);
}

bool windows_are_overdrawn(struct http2 *http2)
{
    size_t held = 0;
    if (budget_stage() == BUDGET_SPENT)
        LIST_EACH (link, &http2->streams) {
            struct stream *stream = CONTAINER_OF(link, struct stream, link);
            if (!carries_connections(http2))
                held += stream->in.weight + stream->exchange.gathered;
            else if (stream->in.weight > HELD_WHEN_SPENT && stream->state == STREAM_OPEN)
                cut_off(stream);
        }
    return held > HELD_WHEN_SPENT;
}
