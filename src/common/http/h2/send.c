#include "common/http/h2/private.h"
#include "common/net/socket.h"

enum {
    FRAME_HEADER = 9,
    FRAME_MAX = FRAME_HEADER + 16 * 1024,
    DATA_MAX = 16 * 1024 - FRAME_HEADER, /* so that a full frame fills one TLS record */
    BATCH_SIZE = 128 * 1024,
    BATCH_FULL = BATCH_SIZE - FRAME_MAX,
    /* DATA frames of one stream in a round. Left alone, newer versions of the framer serve the
     * oldest stream for as long as it has anything to send. */
    ROUND_FRAMES = 8,
};

static bool is_full(const struct http2 *http2)
{
    return buf_len(&http2->batch) >= BATCH_FULL || http2->pipe_full;
}

static void add_to_batch(struct http2 *http2, const uint8_t *bytes, size_t len)
{
    if (http2->batch.data || buf_reserve(&http2->batch, BATCH_SIZE))
        buf_put(&http2->batch, span_of(bytes, len));
}

static void flush_batch(struct http2 *http2)
{
    if (!http2->pipe_unusable)
        pipe_write(http2->pipe, buf_span(&http2->batch));
    buf_clear(&http2->batch);
}

static int submit_trailers(struct stream *stream, const struct part *part)
{
    struct wire_fields wire;
    http2_fields_to_wire(part->payload, &wire);
    http2_protect_fields(&wire, part->never_indexed);
    return nghttp2_submit_trailer(stream->http2->framer, stream->id, wire.fields, wire.count);
}

static bool resume(struct stream *stream)
{
    stream->deferred = false;
    return nghttp2_session_resume_data(stream->http2->framer, stream->id) != NGHTTP2_ERR_NOMEM;
}

static bool has_had_its_turn(struct stream *stream)
{
    struct http2 *http2 = stream->http2;
    if (stream->round_frames >= ROUND_FRAMES) {
        http2->round_awaited = true;
        return true;
    }
    stream->round_frames++;
    http2->round_frames++;
    return false;
}

static void begin_round(struct http2 *http2)
{
    LIST_EACH (link, &http2->streams) {
        struct stream *stream = CONTAINER_OF(link, struct stream, link);
        if (stream->round_frames >= ROUND_FRAMES && stream->deferred &&
            stream->state == STREAM_OPEN && !resume(stream))
            fail_memory(&http2->fault);
        stream->round_frames = 0;
    }
    http2->round_frames = 0;
    http2->round_awaited = false;
}

/* Says how much DATA the next frame has; on_send_data() then takes it from the queue. */
ssize_t http2_on_want_data(nghttp2_session *framer, int32_t id, uint8_t *into, size_t size,
                           uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)framer, (void)id, (void)into, (void)context;
    struct stream *stream = source->ptr;
    struct part part;
    if (!part_queue_peek(&stream->out, &part) || has_had_its_turn(stream)) {
        stream->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    if (part.type == PART_TRAILERS) {
        if (submit_trailers(stream, &part) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        stream_sent(stream, part.payload.len);
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        return 0;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    size = size < DATA_MAX ? size : DATA_MAX;
    if (part.end && part.payload.len <= size)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)span_first(part.payload, size).len;
}

static int on_send_data(nghttp2_session *framer, nghttp2_frame *frame, const uint8_t *header,
                        size_t len, nghttp2_data_source *source, void *context)
{
    (void)framer, (void)frame;
    struct http2 *http2 = context;
    struct stream *stream = source->ptr;
    struct part part;
    if (!part_queue_peek(&stream->out, &part))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    /* A full frame goes from where it lies, with its header on top of the frame before. */
    uint8_t *front = len == DATA_MAX && !http2->batch.failed
                         ? part_queue_headroom(&stream->out, FRAME_HEADER)
                         : NULL;
    if (front) {
        flush_batch(http2);
        memcpy(front, header, FRAME_HEADER);
        pipe_write(http2->pipe, span_of(front, FRAME_HEADER + len));
        http2->pipe_full = pipe_room(http2->pipe) != IO_OK;
    } else {
        add_to_batch(http2, header, FRAME_HEADER);
        add_to_batch(http2, part.payload.data, len);
    }
    stream_sent(stream, len);
    stream->moves++;
    stream->sent_to = http2->sent_to = socket_written(http2->pipe) + buf_len(&http2->batch);
    stream->moved_at = http2->active_at = loop_now();
    return is_full(http2) ? NGHTTP2_ERR_PAUSE : 0;
}

/* The framer answers a broken rule with GOAWAY by itself, and this is how we learn of it. */
static void note_goaway(struct http2 *http2, const nghttp2_goaway *goaway)
{
    if (goaway->error_code == NGHTTP2_NO_ERROR || http2->fault.check)
        return;
    error_set(&http2->fault, CHECK_PROTOCOL, "the peer broke the rules of HTTP/2 (%s%s%.*s)",
              nghttp2_http2_strerror(goaway->error_code), goaway->opaque_data_len ? ": " : "",
              SPAN_ARGS(span_of(goaway->opaque_data, goaway->opaque_data_len)));
}

static void note_reset(struct http2 *http2, const nghttp2_rst_stream *reset)
{
    if (http2->side == SIDE_CLIENT)
        http2_count_reset(http2);
    if (reset->error_code != NGHTTP2_REFUSED_STREAM || http2->draining ||
        nghttp2_session_get_stream_user_data(http2->framer, reset->hd.stream_id))
        return;
    if (http2->streams_allowed < http2->limits.streams)
        http2->session.refused.memory++;
    else
        http2->session.refused.streams++;
    task_wake(http2->session.owner);
}

static int on_sent(nghttp2_session *framer, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    pages_stir(&http2->pages);
    /* RFC 9113 section 6.9.2, where some versions of the framer reset only the stream. */
    if (frame->hd.type == NGHTTP2_RST_STREAM &&
        frame->rst_stream.error_code == NGHTTP2_FLOW_CONTROL_ERROR)
        return nghttp2_session_terminate_session(framer, NGHTTP2_FLOW_CONTROL_ERROR);
    if (frame->hd.type == NGHTTP2_GOAWAY)
        note_goaway(http2, &frame->goaway);
    /* Submitted any earlier, the PING would overtake the GOAWAY that it is to follow. */
    if (frame->hd.type == NGHTTP2_GOAWAY && http2->warned && !http2->draining &&
        nghttp2_submit_ping(framer, NGHTTP2_FLAG_NONE, HTTP2_DRAIN_PING) != 0)
        fail_memory(&http2->fault);
    if (frame->hd.type == NGHTTP2_RST_STREAM)
        note_reset(http2, &frame->rst_stream);
    if (frame->hd.type == NGHTTP2_SETTINGS && !(frame->hd.flags & NGHTTP2_FLAG_ACK)) {
        http2->settings_sent++;
        http2->probe_queued = false;
    }
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    struct stream *stream = stream_find(http2, frame->hd.stream_id);
    if (!stream)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        window_open(stream);
        backlog_wake(stream);
        stream->settings_before = http2->settings_sent;
        stream_probe(stream);
    }
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) {
        stream->end_sent = true;
        if (!stream->held && stream->input != INPUT_ENDED)
            stream_decline_rest(stream);
    }
    return 0;
}

void http2_send_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_sent);
}

/* Tells the framer of what was written to the stream. */
static enum io submit(struct stream *stream)
{
    struct http2 *http2 = stream->http2;
    for (struct part part; part_queue_peek(&stream->out, &part) && part.type == PART_HEAD;) {
        enum io result = (http2->side == SIDE_CLIENT ? stream_submit_request
                                                     : stream_submit_response)(stream, &part);
        if (result != IO_OK)
            return result;
        stream_sent(stream, part.payload.len);
    }
    if (stream->message.bodiless)
        part_queue_clear(&stream->out);
    return !stream->deferred || resume(stream) ? IO_OK : IO_FAILED;
}

static void submit_writes(struct http2 *http2)
{
    LIST_EACH (link, &http2->writing) {
        struct stream *stream = CONTAINER_OF(link, struct stream, write_link);
        enum io result = submit(stream);
        if (result != IO_WAIT)
            list_remove(link);
        if (result == IO_FAILED) {
            struct error error;
            error_set(&error, CHECK_INTERNAL, "cannot send a head: out of memory, or invalid");
            stream_fail(stream, NGHTTP2_INTERNAL_ERROR, &error);
        }
    }
}

static void submit_resets(struct http2 *http2)
{
    for (struct list *link; (link = list_pop(&http2->resetting));) {
        struct stream *stream = CONTAINER_OF(link, struct stream, reset_link);
        if (stream->state == STREAM_UNSENT)
            stream_finish(stream);
        else if (nghttp2_submit_rst_stream(http2->framer, NGHTTP2_FLAG_NONE, stream->id,
                                           stream->reset_code) != 0)
            fail_memory(&http2->fault);
    }
}

/* `dry` says that the framer gave nothing. New streams could keep it busy for ever, so a round
 * also ends once it is long enough for each to have had a turn. */
static bool round_is_over(struct http2 *http2, bool dry)
{
    return http2->round_awaited &&
           (http2->round_frames >= ROUND_FRAMES * http2->live ||
            (dry && !is_full(http2) && nghttp2_session_get_remote_window_size(http2->framer) > 0));
}

/* Adds frames to the batch. True if it stopped because the batch or the pipe is full. */
static bool fill_batch(struct http2 *http2)
{
    http2->pipe_full = false;
    while (!is_full(http2) && !http2->pipe_unusable) {
        const uint8_t *bytes;
        ssize_t len = nghttp2_session_mem_send(http2->framer, &bytes);
        if (len > 0)
            add_to_batch(http2, bytes, (size_t)len);
        if (len < 0 || http2->batch.failed) {
            fail_memory(&http2->fault);
            http2->pipe_unusable = true; /* frames were lost */
        }
        if (round_is_over(http2, len == 0))
            begin_round(http2);
        else if (len <= 0)
            break;
    }
    return is_full(http2) && !http2->pipe_unusable;
}

void http2_send(struct http2 *http2)
{
    for (bool more = true; more && pipe_room(http2->pipe) == IO_OK;) {
        submit_writes(http2);
        more = fill_batch(http2);
        if (list_first(&http2->resetting)) {
            submit_resets(http2);
            more = fill_batch(http2);
        }
        flush_batch(http2);
    }
    backlog_review(http2);
}

static void send_all(struct http2 *http2)
{
    while (fill_batch(http2))
        flush_batch(http2);
}

void http2_send_last(struct http2 *http2, uint32_t code, struct span debug)
{
    submit_writes(http2);
    send_all(http2);
    /* If this fails the peer still sees the connection end. */
    (void)nghttp2_submit_goaway(http2->framer, NGHTTP2_FLAG_NONE,
                                nghttp2_session_get_last_proc_stream_id(http2->framer), code,
                                debug.data, debug.len);
    send_all(http2);
    flush_batch(http2);
}
