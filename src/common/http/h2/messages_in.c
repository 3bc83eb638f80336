#include "common/http/h2/private.h"
#include "common/http/intermediary.h"

static void deliver(struct stream *stream, enum part_type type, struct span payload, bool end)
{
    struct part part = {.type = type,
                        .end = end,
                        .payload = payload,
                        .never_indexed = stream->message.never_indexed};
    stream->message.never_indexed = 0;
    if (stream->held && !part_queue_put(&stream->in, &part)) {
        stream_fail_memory(stream);
        return;
    }
    if (end)
        stream->input = INPUT_ENDED;
    task_wake(stream->exchange.owner);
}

static bool check_complete(const struct stream *stream, struct error *error)
{
    if (stream->message.measured && stream->message.expected)
        return fail(error, CHECK_TRUNCATED, "the body is shorter than its content-length");
    return true;
}

/* What runs on HTTP/2 with hooks is our own protocol, whose peers have no excuse. */
static bool may_tidy(const struct stream *stream, const struct error *fault)
{
    return !stream->http2->hooks && fault->check == CHECK_PROTOCOL;
}

static bool parse_request(const struct stream *stream, struct buf *list, struct head *head,
                          struct error *error)
{
    return head_parse(buf_span(list), DIRECTION_REQUEST, head, error) ||
           (may_tidy(stream, error) && http2_tidy_request(list, error) &&
            head_parse(buf_span(list), DIRECTION_REQUEST, head, error));
}

static bool parse_response(const struct stream *stream, struct buf *list, struct head *head,
                           struct error *error)
{
    enum request_kind request = stream->message.request;
    if (!head_parse(buf_span(list), DIRECTION_RESPONSE, head, error))
        return may_tidy(stream, error) && http2_tidy_response(list, request, error) &&
               head_parse(buf_span(list), DIRECTION_RESPONSE, head, error);
    if (head->has_length &&
        !response_states_length(response_kind_of(request, head->status), head->status))
        fields_remove(list, "content-length");
    return !list->failed || fail_memory(error);
}

/* By RFC 8441 any 2xx accepts an extended CONNECT. But a proxy such as HAProxy passes on the 200 of
 * a server that ignored the upgrade, and that shows in its having content. */
static bool is_switch(struct span list, const struct head *head, bool end)
{
    return head->status / 100 == 2 && (fields_find(list, "sec-websocket-accept", NULL) ||
                                       !(end || head->status == 204 || head->length ||
                                         fields_find(list, "content-type", NULL)));
}

/* Any sec-websocket-accept answers a key that the peer made up. */
static bool make_switch(struct buf *list, struct head *head, struct error *error)
{
    struct buf wire = buf_take(list);
    fields_copy_setting(list, buf_span(&wire), ":status", span_text("101"));
    buf_clear(&wire);
    fields_remove(list, "sec-websocket-accept");
    head->status = 101;
    return !list->failed || fail_memory(error);
}

/* Each take_ function is false if the peer broke a rule. */

static bool take_request(struct stream *stream, struct buf *list, bool end, struct error *error)
{
    struct http2 *http2 = stream->http2;
    struct head head;
    if (!http2_request_from_wire(list, error) || !parse_request(stream, list, &head, error))
        return false;
    stream->message.request = request_kind_of(&head);
    stream->message.measured = head.has_length && stream->message.request != REQUEST_CONNECT &&
                               stream->message.request != REQUEST_UPGRADE;
    stream->message.expected = head.length;
    stream->message.sends_content = method_takes_body(head.method);
    stream->message.may_be_calls = span_is(head.method, "POST");
    if (end && !check_complete(stream, error))
        return false;
    stream->input = INPUT_BODY;
    stream_hold(stream);
    list_append(&http2->unaccepted, &stream->accept_link);
    task_wake(http2->session.owner);
    deliver(stream, PART_HEAD, buf_span(list), end);
    return true;
}

static bool take_interim(struct stream *stream, struct span list, bool end, struct error *error)
{
    if (end)
        return fail(error, CHECK_PROTOCOL, "the response ends without a final head");
    /* Flow control does not cover heads. */
    if (stream->in.weight > HTTP2_WINDOW)
        return fail(error, CHECK_LIMIT, "more than %d bytes of 1xx responses wait", HTTP2_WINDOW);
    deliver(stream, PART_HEAD, list, false);
    return true;
}

static bool take_response(struct stream *stream, struct buf *list, bool end, struct error *error)
{
    struct head head;
    if (!parse_response(stream, list, &head, error))
        return false;
    if (head.status == 101)
        return fail(error, CHECK_PROTOCOL, "HTTP/2 has no status 101");
    if (stream->message.request == REQUEST_UPGRADE) {
        /* That is all we ourselves can say of an ordinary 2xx. The request is a GET, and so may be
         * sent again. */
        if (head.status == 502) {
            stream_ask_for_http1(stream, "the server answered 502 over HTTP/2");
            return true;
        }
        if (is_switch(buf_span(list), &head, end) && !make_switch(list, &head, error))
            return false;
    }
    enum response_kind kind = response_kind_of(stream->message.request, head.status);
    if (kind == RESPONSE_INTERIM)
        return take_interim(stream, buf_span(list), end, error);
    stream->message.measured =
        kind == RESPONSE_BODILESS || (kind == RESPONSE_BODY && head.has_length);
    stream->message.expected = kind == RESPONSE_BODY ? head.length : 0;
    if (end && !check_complete(stream, error))
        return false;
    stream->input = INPUT_BODY;
    deliver(stream, PART_HEAD, buf_span(list), end);
    return true;
}

static bool take_trailers(struct stream *stream, struct buf *list, bool end, struct error *error)
{
    if (!end)
        return fail(error, CHECK_PROTOCOL, "trailers do not end the message");
    if (stream->message.request == REQUEST_CONNECT && !stream->message.measured)
        return fail(error, CHECK_PROTOCOL, "a tunnel has no trailers");
    bool valid = trailers_check(buf_span(list), error) ||
                 (stream->http2->side == SIDE_CLIENT && may_tidy(stream, error) &&
                  http2_tidy_trailers(list, error) && trailers_check(buf_span(list), error));
    if (!valid || !check_complete(stream, error))
        return false;
    deliver(stream, PART_TRAILERS, buf_span(list), true);
    return true;
}

static bool take_fields(struct stream *stream, bool end, struct error *error)
{
    struct http2 *http2 = stream->http2;
    if (http2->fields_overflowed)
        return fail(error, CHECK_LIMIT, "more than %u bytes of fields", http2->limits.header_bytes);
    if (http2->fields.failed)
        return fail_memory(error);
    if (stream->input != INPUT_HEAD)
        return take_trailers(stream, &http2->fields, end, error);
    return (http2->side == SIDE_SERVER ? take_request : take_response)(stream, &http2->fields, end,
                                                                       error);
}

static void refuse(struct stream *stream, const struct error *error)
{
    stream_fail(stream,
                error->check == CHECK_INTERNAL ? NGHTTP2_INTERNAL_ERROR
                : error->check == CHECK_LIMIT  ? NGHTTP2_ENHANCE_YOUR_CALM
                                               : NGHTTP2_PROTOCOL_ERROR,
                error);
}

void stream_take_fields(struct stream *stream, bool end)
{
    struct error error;
    if (take_fields(stream, end, &error))
        return;
    if (error.check != CHECK_LIMIT || stream->http2->side == SIDE_CLIENT ||
        stream->input != INPUT_HEAD) {
        refuse(stream, &error);
        return;
    }
    stream->http2->session.refused.header_bytes++;
    task_wake(stream->http2->session.owner);
    stream->input = end ? INPUT_ENDED : INPUT_BODY;
    stream_hold(stream);
    /* Without a body, because the method may be HEAD and is not known. */
    struct buf head = {0};
    fields_add_number(&head, ":status", 431);
    fields_add_owed(&head, 431, span_of(NULL, 0));
    if (!head.failed)
        exchange_write(&stream->exchange,
                       &(struct part){.type = PART_HEAD, .end = true, .payload = buf_span(&head)});
    buf_clear(&head);
    exchange_close(&stream->exchange, &error);
}

static bool take_data(struct stream *stream, struct span bytes, bool end, struct error *error)
{
    if (stream->input == INPUT_HEAD)
        return fail(error, CHECK_PROTOCOL, "DATA comes before the final head");
    if (stream->message.measured) {
        if (bytes.len > stream->message.expected)
            return fail(error, CHECK_PROTOCOL, "the body is longer than its head allows");
        stream->message.expected -= bytes.len;
    }
    if (end && !check_complete(stream, error))
        return false;
    deliver(stream, PART_DATA, bytes, end);
    return true;
}

void stream_take_data(struct stream *stream, struct span bytes, bool end)
{
    struct error error;
    if (!take_data(stream, bytes, end, &error))
        refuse(stream, &error);
}

int http2_on_field(nghttp2_session *framer, const nghttp2_frame *frame, const uint8_t *name,
                   size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                   void *context)
{
    (void)framer;
    struct http2 *http2 = context;
    struct stream *stream =
        flags & NGHTTP2_NV_FLAG_NO_INDEX ? stream_find(http2, frame->hd.stream_id) : NULL;
    if (stream)
        stream->message.never_indexed |= field_mark(span_of(name, name_len));
    http2->fields_overflowed |=
        buf_len(&http2->fields) + 2 + name_len + 2 + value_len > http2->limits.header_bytes;
    if (!http2->fields_overflowed)
        fields_add(&http2->fields, span_of(name, name_len), span_of(value, value_len));
    return 0;
}
