#include "common/http/h1/private.h"

/* Smaller pieces are gathered, so that a head and a short body make one write and one TLS record.
 */
enum {
    GATHER_MAX = 16 * 1024
};

void http1_flush(struct http1 *http1)
{
    if (http1->out.failed) {
        http1->unfinished = true;
        http1_fail_memory(http1);
    } else {
        pipe_write(http1->pipe, buf_span(&http1->out));
    }
    buf_clear(&http1->out);
}

static void put_line(struct buf *out, struct span name, struct span value)
{
    buf_put(out, name);
    buf_put_text(out, ": ");
    buf_put(out, value);
    buf_put_text(out, "\r\n");
}

static void put_fields(struct buf *out, struct span list, bool keep_length)
{
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (!span_starts(field.name, ":") &&
            (keep_length || !span_is(field.name, "content-length")))
            put_line(out, field.name, field.value);
}

static void end_output(struct http1 *http1)
{
    http1->turn.output = PHASE_DONE;
    if (http1->turn.framing != FRAMING_CLOSE)
        return;
    http1_flush(http1);
    if (!http1->over)
        pipe_shutdown(http1->pipe);
}

static void put_payload(struct http1 *http1, struct span payload)
{
    if (buf_len(&http1->out) + payload.len < GATHER_MAX) {
        buf_put(&http1->out, payload);
        return;
    }
    /* What waits fills a record with the start of the payload; the rest is not copied. */
    size_t waiting = buf_len(&http1->out);
    size_t top_up = waiting && waiting < GATHER_MAX ? GATHER_MAX - waiting : 0;
    buf_put(&http1->out, span_first(payload, top_up));
    http1_flush(http1);
    if (!http1->over)
        pipe_write(http1->pipe, span_after(payload, top_up));
}

static void put_chunk(struct http1 *http1, struct span data, const struct part *part)
{
    if (data.len) {
        buf_printf(&http1->out, "%zx\r\n", data.len);
        put_payload(http1, data);
        buf_put_text(&http1->out, "\r\n");
    }
    if (!part->end)
        return;
    buf_put_text(&http1->out, "0\r\n");
    if (part->type == PART_TRAILERS)
        put_fields(&http1->out, part->payload, false);
    buf_put_text(&http1->out, "\r\n");
}

/* Only chunks can carry trailers; under any other framing they are dropped. */
static bool send_body(struct http1 *http1, const struct part *part, struct error *error)
{
    struct turn *turn = &http1->turn;
    struct span data = part->type == PART_DATA ? part->payload : span_of(NULL, 0);
    if (turn->framing == FRAMING_LENGTH) {
        if (data.len > turn->remaining || (part->end && data.len < turn->remaining))
            return fail(error, CHECK_PROTOCOL, "a body to be sent differs from its content-length");
        turn->remaining -= data.len;
    }
    if (turn->framing == FRAMING_CHUNKED)
        put_chunk(http1, data, part);
    else
        put_payload(http1, data);
    if (part->end && !http1->over)
        end_output(http1);
    return true;
}

static void start_body(struct turn *turn, enum framing framing, uint64_t length)
{
    turn->output = PHASE_BODY;
    turn->framing = framing;
    turn->remaining = length;
}

static bool put_upgrade(struct http1 *http1, struct span list, struct span protocol,
                        struct error *error)
{
    struct turn *turn = &http1->turn;
    buf_put(&turn->protocol, protocol);
    put_line(&http1->out, span_text("upgrade"), protocol);
    buf_put_text(&http1->out, "connection: upgrade\r\n");
    if (span_is(protocol, "websocket") && !fields_find(list, "sec-websocket-key", NULL)) {
        char key[WEBSOCKET_KEY_SIZE];
        if (!websocket_make_key(key) || !websocket_accept_for(span_text(key), turn->accept))
            return fail(error, CHECK_INTERNAL, "cannot make a WebSocket key");
        put_line(&http1->out, span_text("sec-websocket-key"), span_text(key));
    }
    return !turn->protocol.failed || fail_memory(error);
}

static bool takes_body(struct span method)
{
    return span_is(method, "POST") || span_is(method, "PUT") || span_is(method, "PATCH");
}

static bool send_request(struct http1 *http1, const struct part *part, struct head *head,
                         struct error *error)
{
    struct turn *turn = &http1->turn;
    struct buf *out = &http1->out;
    if (head->length) /* a body and a tunnel cannot both follow */
        head->protocol.len = 0;
    turn->request = request_kind_of(head);
    turn->idempotent = method_is_idempotent(head->method);
    bool connect = turn->request == REQUEST_CONNECT;

    buf_put(out, head->method);
    buf_put_text(out, " ");
    buf_put(out, connect ? head->authority : head->path);
    buf_put_text(out, " HTTP/1.1\r\n");
    put_line(out, span_text("host"), head->authority);
    put_fields(out, part->payload, !connect);
    if (fields_find(part->payload, "te", NULL))
        buf_put_text(out, "connection: te\r\n");
    if (turn->request == REQUEST_UPGRADE &&
        !put_upgrade(http1, part->payload, head->protocol, error))
        return false;

    if (connect || turn->request == REQUEST_UPGRADE) {
        /* Sent before the answer, a tunnel's bytes could be taken for another request. */
        turn->output = PHASE_UNDECIDED;
    } else if (head->has_length || part->end) {
        if (!head->has_length && takes_body(head->method))
            buf_put_text(out, "content-length: 0\r\n");
        start_body(turn, FRAMING_LENGTH, head->length);
    } else {
        buf_put_text(out, "transfer-encoding: chunked\r\n");
        start_body(turn, FRAMING_CHUNKED, 0);
    }
    buf_put_text(out, "\r\n");
    return true;
}

static void put_status(struct buf *out, unsigned status)
{
    char line[] = "HTTP/1.1 000 ";
    line[9] = (char)('0' + status / 100);
    line[10] = (char)('0' + status / 10 % 10);
    line[11] = (char)('0' + status % 10);
    buf_put_text(out, line);
    buf_put_text(out, status_reason(status));
    buf_put_text(out, "\r\n");
}

static void start_tunnel(struct http1 *http1, struct span list)
{
    struct turn *turn = &http1->turn;
    turn->tunnel = true;
    start_body(turn, FRAMING_CLOSE, 0);
    if (turn->request != REQUEST_UPGRADE)
        return;
    put_line(&http1->out, span_text("upgrade"), buf_span(&turn->protocol));
    buf_put_text(&http1->out, "connection: upgrade\r\n");
    if (turn->accept[0] && !fields_find(list, "sec-websocket-accept", NULL))
        put_line(&http1->out, span_text("sec-websocket-accept"), span_text(turn->accept));
}

static void start_response_body(struct http1 *http1, const struct head *head, bool end)
{
    struct turn *turn = &http1->turn;
    if (head->has_length || end) {
        if (!head->has_length)
            buf_put_text(&http1->out, "content-length: 0\r\n");
        start_body(turn, FRAMING_LENGTH, head->length);
    } else if (turn->old_peer) {
        start_body(turn, FRAMING_CLOSE, 0);
    } else {
        buf_put_text(&http1->out, "transfer-encoding: chunked\r\n");
        start_body(turn, FRAMING_CHUNKED, 0);
    }
}

static void put_connection(struct http1 *http1)
{
    struct turn *turn = &http1->turn;
    /* After a refused tunnel, or a body that was never invited, nobody knows what comes next. */
    http1->last_turn |= turn->framing == FRAMING_CLOSE || turn->input == PHASE_UNDECIDED ||
                        (turn->awaits_continue && turn->input != PHASE_DONE);
    if (http1->last_turn && !turn->tunnel)
        buf_put_text(&http1->out, "connection: close\r\n");
    else if (turn->old_peer && !turn->tunnel)
        buf_put_text(&http1->out, "connection: keep-alive\r\n");
}

static bool send_response(struct http1 *http1, const struct part *part, const struct head *head,
                          struct error *error)
{
    struct turn *turn = &http1->turn;
    enum response_kind kind = response_kind_of(turn->request, head->status);
    if (kind == RESPONSE_INVALID)
        return fail(error, CHECK_PROTOCOL, "status 101 answers a request that is no upgrade");
    if (kind == RESPONSE_INTERIM && turn->old_peer)
        return true;
    put_status(&http1->out, head->status);
    put_fields(&http1->out, part->payload,
               kind == RESPONSE_BODY || (kind == RESPONSE_BODILESS && head->status != 204));
    if (kind == RESPONSE_TUNNEL)
        start_tunnel(http1, part->payload);
    else if (kind == RESPONSE_BODY)
        start_response_body(http1, head, part->end);
    else if (kind == RESPONSE_BODILESS)
        turn->output = PHASE_DONE;
    else if (head->status == 100)
        turn->awaits_continue = false;
    if (kind != RESPONSE_INTERIM)
        put_connection(http1);
    buf_put_text(&http1->out, "\r\n");
    if (kind != RESPONSE_INTERIM && turn->input == PHASE_UNDECIDED)
        http1_decide_input(http1);
    return true;
}

/* Heads are checked once more here, because in this protocol a stray line break is an injection. */
static bool send_head(struct http1 *http1, const struct part *part, struct error *error)
{
    struct head head;
    if (http1->side == SIDE_CLIENT)
        return head_parse(part->payload, DIRECTION_REQUEST, &head, error) &&
               send_request(http1, part, &head, error);
    return head_parse(part->payload, DIRECTION_RESPONSE, &head, error) &&
           send_response(http1, part, &head, error);
}

static bool send_part(struct http1 *http1, const struct part *part, struct error *error)
{
    struct turn *turn = &http1->turn;
    if (turn->output == PHASE_HEAD && !send_head(http1, part, error))
        return false;
    if (part->type == PART_TRAILERS && !trailers_check(part->payload, error))
        return false;
    if (turn->output == PHASE_BODY)
        return send_body(http1, part, error);
    if (turn->output == PHASE_UNDECIDED) {
        if (part->type == PART_DATA)
            buf_put(&turn->early, part->payload);
        turn->early_end = part->end;
    }
    return !turn->early.failed || fail_memory(error);
}

void http1_send(struct http1 *http1, const struct part *part)
{
    struct error error;
    if (!send_part(http1, part, &error))
        http1_fail(http1, &error);
    else if (buf_len(&http1->out) >= GATHER_MAX || http1->out.failed)
        http1_flush(http1);
    task_wake(&http1->task);
}

void http1_decide_output(struct http1 *http1)
{
    struct turn *turn = &http1->turn;
    struct buf early = buf_take(&turn->early);
    if (turn->tunnel) {
        start_body(turn, FRAMING_CLOSE, 0);
        http1_send(
            http1,
            &(struct part){.type = PART_DATA, .end = turn->early_end, .payload = buf_span(&early)});
    } else {
        turn->output = PHASE_DONE;
    }
    buf_clear(&early);
}

void http1_send_refusal(struct http1 *http1, unsigned status)
{
    put_status(&http1->out, status);
    buf_put_text(&http1->out, "content-length: 0\r\nconnection: close\r\n\r\n");
    http1->turn.output = PHASE_DONE;
}
