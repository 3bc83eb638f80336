#include "common/http/h1/parser.h"

static int on_name(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http1_parser *parser = llhttp->data;
    parser->field = (struct field){.name = span_of(at, len)};
    return 0;
}

static int on_value(llhttp_t *llhttp, const char *at, size_t len)
{
    struct http1_parser *parser = llhttp->data;
    parser->field.value = span_trim(span_of(at, len));
    return 0;
}

static int on_field_complete(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    struct span name = parser->field.name;
    buf_put_uint(&parser->fields, 2, name.len);
    uint8_t *lower = buf_reserve(&parser->fields, name.len);
    if (lower) {
        for (size_t i = 0; i < name.len; i++)
            lower[i] =
                name.data[i] >= 'A' && name.data[i] <= 'Z' ? name.data[i] | 0x20 : name.data[i];
        buf_commit(&parser->fields, name.len);
    }
    buf_put_block(&parser->fields, 2, parser->field.value);
    return 0;
}

static int on_head_complete(llhttp_t *llhttp)
{
    struct http1_parser *parser = llhttp->data;
    parser->head_complete = true;
    return 0;
}

static const llhttp_settings_t settings = {
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_header_value_complete = on_field_complete,
    .on_headers_complete = on_head_complete,
};

static enum io refuse(struct http1_parser *parser, unsigned status, const char *reason,
                      struct error *error)
{
    parser->refusal = status;
    return fail_io(error, CHECK_PROTOCOL, "malformed HTTP/1.1 %s: %s",
                   direction_name(parser->direction), reason);
}

static enum io refuse_size(struct http1_parser *parser, unsigned status, const char *what,
                           size_t limit, struct error *error)
{
    parser->refusal = status;
    return fail_io(error, CHECK_LIMIT, "%s of a %s is longer than %zu bytes", what,
                   direction_name(parser->direction), limit);
}

static enum io feed(struct http1_parser *parser, struct span bytes, struct error *error)
{
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, (const char *)bytes.data, bytes.len);
    if (result != HPE_OK && result != HPE_PAUSED_UPGRADE)
        return refuse(parser, 400, llhttp_get_error_reason(&parser->llhttp), error);
    if (!parser->fields.failed)
        return IO_OK;
    parser->refusal = 503;
    return fail_io_memory(error);
}

/* Takes one line, or lines up to an empty one, from `input`. IO_END if they would pass `limit`. */
static enum io take_lines(struct http1_parser *parser, struct span *input, bool one, size_t limit,
                          struct span *lines, struct error *error)
{
    struct span window = span_first(*input, limit);
    for (;;) {
        struct span rest = span_after(window, parser->scanned);
        struct span after = rest;
        struct span line = span_split(&after, '\n');
        if (line.len == rest.len)
            return window.len == limit ? IO_END : IO_WAIT;
        if (!line.len || memchr(line.data, '\r', line.len) != line.data + line.len - 1)
            return refuse(parser, 400, "a line has a bare CR or LF", error);
        if (line.data[0] == ' ' || line.data[0] == '\t')
            return refuse(parser, 400, "a line is folded", error);
        parser->scanned += line.len + 1;
        if (one || line.len == 1)
            break;
    }
    *lines = span_first(*input, parser->scanned);
    *input = span_after(*input, parser->scanned);
    parser->scanned = 0;
    return IO_OK;
}

/* llhttp knows a fixed set of methods, and its rules for targets differ between versions. It gets
 * a stand-in for both, and head_parse() checks the real ones. */
static enum io feed_request(struct http1_parser *parser, struct span lines, struct http1_head *head,
                            struct error *error)
{
    struct span rest = lines;
    struct span line = span_split(&rest, '\r');
    head->method = span_split(&line, ' ');
    head->target = span_split(&line, ' ');
    if (!head->method.len || !head->target.len || !span_starts(line, "HTTP/"))
        return refuse(parser, 400, "the first line is not METHOD TARGET HTTP/1.1", error);
    if (!span_starts(line, "HTTP/1."))
        return refuse(parser, 505, "the version is not HTTP/1", error);
    if (feed(parser, span_text("GET / "), error) != IO_OK)
        return IO_FAILED;
    return feed(parser, span_after(lines, head->method.len + 1 + head->target.len + 1), error);
}

enum io http1_parse_head(struct http1_parser *parser, struct span *input, struct http1_head *head,
                         struct error *error)
{
    bool request = parser->direction == DIRECTION_REQUEST;
    while (span_starts(*input, "\r\n")) /* RFC 9112 section 2.2 */
        *input = span_after(*input, 2);
    if (span_starts(*input, "\x16\x03"))
        return refuse(parser, 400, "it is a TLS handshake, so the peer has more layers", error);
    /* A quick answer for what is not text at all. */
    if (input->len && input->data[0] < ' ' && input->data[0] != '\r')
        return refuse(parser, 400, "it does not start with text", error);
    struct span lines;
    enum io result = take_lines(parser, input, false, parser->header_bytes, &lines, error);
    if (result == IO_END)
        return refuse_size(parser, parser->scanned ? 431 : 414, "the head", parser->header_bytes,
                           error);
    if (result != IO_OK)
        return result;

    http1_parser_release(parser);
    llhttp_init(&parser->llhttp, request ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    parser->llhttp.data = parser;
    parser->head_complete = false;
    *head = (struct http1_head){0};
    if (!request && !span_starts(lines, "HTTP/1."))
        return refuse(parser, 400, "it does not start with HTTP/1", error);
    if ((request ? feed_request(parser, lines, head, error) : feed(parser, lines, error)) != IO_OK)
        return IO_FAILED;
    if (!parser->head_complete)
        return refuse(parser, 400, "the head does not end at its empty line", error);
    head->status = parser->llhttp.status_code;
    head->old = parser->llhttp.http_minor == 0;
    head->chunked = parser->llhttp.flags & F_CHUNKED;
    head->fields = buf_span(&parser->fields);
    return IO_OK;
}

void http1_expect_body(struct http1_parser *parser, enum framing framing, uint64_t length)
{
    parser->framing = framing;
    parser->chunk = CHUNK_SIZE;
    parser->remaining = length;
}

static struct span take_bytes(struct http1_parser *parser, struct span *input)
{
    struct span bytes = *input;
    if (parser->framing != FRAMING_CLOSE) {
        bytes.len = bytes.len < parser->remaining ? bytes.len : (size_t)parser->remaining;
        parser->remaining -= bytes.len;
    }
    *input = span_after(*input, bytes.len);
    return bytes;
}

static enum io parse_chunk_size(struct http1_parser *parser, struct span *input,
                                struct error *error)
{
    struct span line;
    enum io result = take_lines(parser, input, true, HTTP1_CHUNK_LINE_MAX, &line, error);
    if (result == IO_END)
        return refuse_size(parser, 400, "a chunk's first line", HTTP1_CHUNK_LINE_MAX, error);
    if (result == IO_OK)
        result = feed(parser, line, error);
    if (result == IO_OK) {
        parser->remaining = parser->llhttp.content_length;
        parser->chunk = parser->remaining ? CHUNK_DATA : CHUNK_TRAILERS;
    }
    return result;
}

static enum io parse_chunk_data(struct http1_parser *parser, struct span *input, struct part *part,
                                struct error *error)
{
    part->payload = take_bytes(parser, input);
    if (!parser->remaining)
        parser->chunk = CHUNK_END;
    return feed(parser, part->payload, error);
}

static enum io parse_chunk_end(struct http1_parser *parser, struct span *input, struct error *error)
{
    if (input->len < 2)
        return IO_WAIT;
    if (!span_starts(*input, "\r\n"))
        return refuse(parser, 400, "a chunk is longer than its size says", error);
    *input = span_after(*input, 2);
    parser->chunk = CHUNK_SIZE;
    return feed(parser, span_text("\r\n"), error);
}

static enum io parse_trailers(struct http1_parser *parser, struct span *input, struct part *part,
                              struct error *error)
{
    struct span lines;
    enum io result = take_lines(parser, input, false, parser->header_bytes, &lines, error);
    if (result == IO_END)
        return refuse_size(parser, 431, "the trailer section", parser->header_bytes, error);
    if (result != IO_OK)
        return result;
    http1_parser_release(parser);
    if (feed(parser, lines, error) != IO_OK)
        return IO_FAILED;
    *part = (struct part){.type = PART_TRAILERS, .end = true, .payload = buf_span(&parser->fields)};
    parser->refusal = 400;
    return trailers_check(part->payload, error) ? IO_OK : IO_FAILED;
}

enum io http1_parse_body(struct http1_parser *parser, struct span *input, struct part *part,
                         struct error *error)
{
    *part = (struct part){.type = PART_DATA};
    enum io result = IO_OK;
    while (result == IO_OK && input->len) {
        if (parser->framing != FRAMING_CHUNKED) {
            part->payload = take_bytes(parser, input);
            part->end = parser->framing == FRAMING_LENGTH && !parser->remaining;
            return IO_OK;
        }
        switch (parser->chunk) {
        case CHUNK_SIZE:
            result = parse_chunk_size(parser, input, error);
            break;
        case CHUNK_DATA:
            return parse_chunk_data(parser, input, part, error);
        case CHUNK_END:
            result = parse_chunk_end(parser, input, error);
            break;
        case CHUNK_TRAILERS:
            return parse_trailers(parser, input, part, error);
        }
    }
    return result == IO_OK ? IO_WAIT : result;
}

void http1_parser_release(struct http1_parser *parser)
{
    buf_clear(&parser->fields);
}
