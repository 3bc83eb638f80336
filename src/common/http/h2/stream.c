#include <sys/param.h>

#include "common/base/spares.h"
#include "common/http/h2/private.h"
#include "common/net/socket.h"

static struct stream *stream_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct stream, exchange);
}

static bool has_failed(const struct stream *stream)
{
    return stream->exchange.error.check != CHECK_NONE;
}

struct stream *stream_find(const struct http2 *http2, int32_t id)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(http2->framer, id);
    return stream && !has_failed(stream) ? stream : NULL;
}

static void stream_free(struct stream *stream)
{
    if (stream->http2)
        stream->http2->abandoned -= stream->abandoned;
    list_remove(&stream->link);
    window_close(stream);
    state_free(stream, sizeof *stream);
}

void stream_finish(struct stream *stream)
{
    struct http2 *http2 = stream->http2;
    stream->state = STREAM_CLOSED;
    http2->live--;
    list_remove(&stream->write_link);
    list_remove(&stream->reset_link);
    list_remove(&stream->turn_link);
    part_queue_clear(&stream->out);
    if (http2->open_waits)
        task_wake(http2->session.owner);
    if (!stream->held) {
        stream_free(stream);
        return;
    }
    stream->abandoned = has_failed(stream);
    http2->abandoned += stream->abandoned;
    task_wake(stream->exchange.owner);
}

/* Resets the stream after the next round of output. */
static void stream_reset_soon(struct stream *stream, uint32_t code)
{
    if (list_linked(&stream->reset_link))
        return;
    stream->reset_code = code;
    list_append(&stream->http2->resetting, &stream->reset_link);
    task_wake(&stream->http2->task);
}

/* curl 7 throws a whole response away if a reset follows it during an upload. Left alone, it stops
 * by itself once it has read the response. A POST without a length may be a stream of calls, as in
 * gRPC, so it counts as an upload only if it was refused. */
void stream_decline_rest(struct stream *stream)
{
    const struct stream_message *message = &stream->message;
    bool uploading = !stream->http2->hooks && stream->input == INPUT_BODY &&
                     (message->measured ||
                      (message->sends_content && (message->refused || !message->may_be_calls)));
    if (!uploading || stream->discarded > HTTP2_DISCARD_MAX)
        stream_reset_soon(stream, NGHTTP2_NO_ERROR);
}

void stream_fail(struct stream *stream, uint32_t code, const struct error *error)
{
    if (has_failed(stream))
        return;
    stream->exchange.error = *error;
    task_wake(stream->exchange.owner);
    list_remove(&stream->write_link);
    if (stream->state == STREAM_UNSENT ||
        nghttp2_submit_rst_stream(stream->http2->framer, NGHTTP2_FLAG_NONE, stream->id, code) != 0)
        stream_reset_soon(stream, code);
    task_wake(&stream->http2->task);
}

static uint32_t reset_code_for(const struct stream *stream, const struct error *why)
{
    const struct http2 *http2 = stream->http2;
    if (http2->side == SIDE_SERVER && stream->exchange.unprocessed)
        return NGHTTP2_REFUSED_STREAM;
    if (!why || !why->check)
        return NGHTTP2_CANCEL;
    if (http2->hooks)
        return http2->hooks->write_reset(why);
    return http2->side == SIDE_SERVER ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL;
}

void stream_fail_memory(struct stream *stream)
{
    struct error error;
    fail_memory(&error);
    stream_fail(stream, reset_code_for(stream, &error), &error);
}

void stream_cut(struct stream *stream, const struct error *cause)
{
    if (has_failed(stream))
        return;
    struct error *error = &stream->exchange.error;
    *error = *cause;
    if (stream->input == INPUT_BODY && cause->check == CHECK_CONNECTION && !cause->reporter[0])
        error_set(error, CHECK_TRUNCATED, "the %s was cut short: %s",
                  stream->http2->side == SIDE_CLIENT ? "response" : "request", cause->message);
}

static enum io stream_read(struct exchange *exchange, struct part *part)
{
    struct stream *stream = stream_of(exchange);
    if (window_lend(stream, part)) {
        stream->moved_at = loop_now();
        return IO_OK;
    }
    if (stream->input == INPUT_ENDED)
        return IO_END;
    return has_failed(stream) ? IO_FAILED : IO_WAIT;
}

static void stream_write(struct exchange *exchange, const struct part *part)
{
    struct stream *stream = stream_of(exchange);
    if (stream->state == STREAM_CLOSED || has_failed(stream) || stream->end_written)
        return;
    stream->end_written = part->end;
    if (stream->message.bodiless)
        return;
    if (!backlog_put(stream, part)) {
        stream_fail_memory(stream);
        return;
    }
    if (!list_linked(&stream->write_link))
        list_append(&stream->http2->writing, &stream->write_link);
    task_wake(&stream->http2->task);
}

static enum io stream_room(struct exchange *exchange)
{
    struct stream *stream = stream_of(exchange);
    if (has_failed(stream))
        return IO_FAILED;
    if (stream->unwanted)
        return IO_END;
    return backlog_has_room(stream) ? IO_OK : IO_WAIT;
}

static void stream_pause(struct exchange *exchange)
{
    part_queue_take_back(&stream_of(exchange)->in);
}

/* The socket's progress is a stream's only while bytes of that stream wait behind it. */
static uint64_t stream_progress(struct exchange *exchange)
{
    struct stream *stream = stream_of(exchange);
    if (stream->state == STREAM_OPEN) {
        struct http2 *http2 = stream->http2;
        bool waits = list_linked(&stream->turn_link) ||
                     (stream->out.weight &&
                      nghttp2_session_get_stream_remote_window_size(http2->framer, stream->id) > 0);
        uint64_t delivered = socket_delivered(http2->pipe);
        stream->delivered = MIN(delivered, waits ? http2->sent_to : stream->sent_to);
    }
    return stream->moves + stream->delivered;
}

static void stream_encourage(struct exchange *exchange)
{
    window_refill(stream_of(exchange), true);
}

static void stream_close(struct exchange *exchange, const struct error *why)
{
    struct stream *stream = stream_of(exchange);
    struct http2 *http2 = stream->http2;
    stream->held = false;
    if (http2) {
        http2->held--;
        http2->active_at = loop_now();
        if (!http2->held && (http2->draining || !http2->framer))
            task_wake(&http2->task);
    }
    if (!http2 || stream->state == STREAM_CLOSED) {
        stream_free(stream);
        return;
    }
    bool answered = http2->side == SIDE_SERVER && (stream->end_written || stream->message.bodiless);
    /* A peer may finish its request before it reads, and what is unread may be its whole window. */
    bool unread = stream->in.weight || stream->window.lent;
    window_close(stream);
    if (answered && unread)
        window_refill(stream, false);
    if (stream->state == STREAM_UNSENT) {
        stream_finish(stream);
    } else if (has_failed(stream)) {
        return; /* its reset is on the way */
    } else if (!(stream->end_written || stream->message.bodiless) ||
               (http2->side == SIDE_CLIENT && stream->input != INPUT_ENDED)) {
        stream_reset_soon(stream, reset_code_for(stream, why));
    } else if (stream->end_sent) {
        stream_decline_rest(stream);
    }
}

static const struct exchange_ops stream_ops = {stream_read,     stream_write, stream_room,
                                               stream_close,    stream_pause, stream_progress,
                                               stream_encourage};

/* A peer acknowledges SETTINGS in order, as it would a PING, but gRPC hangs up on a client that
 * pings. */
void stream_probe(struct stream *stream)
{
    struct http2 *http2 = stream->http2;
    if (!stream->probed || !stream->settings_before || http2->probe_queued ||
        stream->settings_before != http2->settings_sent)
        return;
    http2->probe_queued = true;
    if (nghttp2_submit_settings(http2->framer, NGHTTP2_FLAG_NONE, NULL, 0) != 0)
        fail_memory(&http2->fault);
    task_wake(&http2->task);
}

bool http2_may_refuse(struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &stream_ops);
    struct stream *stream = found ? stream_of(found) : NULL;
    if (!stream || stream->state == STREAM_CLOSED || has_failed(stream))
        return false;
    stream->probed =
        !stream->settings_before || stream->http2->settings_acked <= stream->settings_before;
    stream_probe(stream);
    return stream->probed;
}

uint32_t http2_stream_id(const struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &stream_ops);
    return found && stream_of(found)->id > 0 ? (uint32_t)stream_of(found)->id : 0;
}

struct pipe *http2_connection(const struct exchange *exchange)
{
    const struct http2 *http2 = stream_of(exchange_find(exchange, &stream_ops))->http2;
    return http2 ? http2->pipe : NULL;
}

void http2_shun(const struct exchange *exchange)
{
    struct http2 *http2 = stream_of(exchange_find(exchange, &stream_ops))->http2;
    if (http2)
        session_drain(&http2->session);
}

struct stream *stream_new(struct http2 *http2, enum stream_state state)
{
    struct stream *stream = state_new(sizeof *stream);
    if (!stream)
        return NULL;
    stream->exchange.ops = &stream_ops;
    stream->http2 = http2;
    stream->state = state;
    stream->moved_at = loop_now();
    stream->window.size = HTTP2_WINDOW;
    part_queue_expect(&stream->in, HTTP2_WINDOW / 2);
    part_queue_expect(&stream->out, HTTP2_WINDOW / 2);
    list_append(&http2->streams, &stream->link);
    http2->live++;
    window_count(stream);
    return stream;
}

void stream_hold(struct stream *stream)
{
    stream->held = true;
    stream->http2->held++;
}
