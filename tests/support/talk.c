#include "support/talk.h"

#include "common/base/fields.h"
#include "common/http/h1/http1.h"
#include "common/http/h2/http2.h"

enum {
    PERIOD = 251, /* of the pattern; a prime, so that no lost or repeated frame goes unseen */
    PIECE = 60000,
};

struct buf talk_fields(const char *lines)
{
    struct buf list = {0};
    for (struct span rest = span_text(lines); rest.len;) {
        struct span value = span_split(&rest, '\n');
        struct span name = span_split(&value, ' ');
        fields_add(&list, name, value);
    }
    assert_false(list.failed);
    return list;
}

static void write_fields(struct exchange *exchange, enum part_type type, const char *lines,
                         bool end)
{
    struct buf list = talk_fields(lines);
    exchange_write(exchange, &(struct part){.type = type, .end = end, .payload = buf_span(&list)});
    buf_clear(&list);
}

void talk_head(struct exchange *exchange, const char *lines, bool end)
{
    write_fields(exchange, PART_HEAD, lines, end);
}

void talk_trailers(struct exchange *exchange, const char *lines)
{
    write_fields(exchange, PART_TRAILERS, lines, true);
}

void talk_data(struct exchange *exchange, const char *text, bool end)
{
    exchange_write(exchange,
                   &(struct part){.type = PART_DATA, .end = end, .payload = span_text(text)});
}

struct exchange *talk_open(struct session *session)
{
    struct exchange *exchange;
    RUN_UNTIL(session_open(session, &exchange) != IO_WAIT);
    assert_non_null(exchange);
    return exchange;
}

struct exchange *talk_accept(struct session *session)
{
    struct exchange *exchange;
    RUN_UNTIL(session_accept(session, &exchange) != IO_WAIT);
    assert_non_null(exchange);
    return exchange;
}

struct session *talk_session(int version, struct pipe *pipe, enum side side,
                             const struct session_limits *limits, struct error *error)
{
    return version == 1 ? http1_session(pipe, side, "https", limits, error)
                        : http2_session(pipe, side, limits, error);
}

void talk_close(struct exchange **exchange, const struct error *why)
{
    exchange_close(*exchange, why);
    *exchange = NULL;
}

void talk_hang_up(struct session **session)
{
    session_close(*session, NULL);
    *session = NULL;
}

enum io talk_offer(struct session *from, struct session *to, const char *head,
                   struct exchange **stream)
{
    struct exchange *accepted = NULL;
    talk_close(stream, NULL);
    *stream = talk_open(from);
    talk_head(*stream, head, false);
    wire_settle();
    enum io io = session_accept(to, &accepted);
    exchange_close(accepted, NULL);
    return io;
}

/* As exchange_read(), but IO_WAIT only if there is still nothing once the loop has settled. */
static enum io read_settled(struct exchange *exchange, struct part *part)
{
    enum io result = exchange_read(exchange, part);
    if (result != IO_WAIT)
        return result;
    wire_settle();
    return exchange_read(exchange, part);
}

static void show_fields(struct buf *heard, struct span list, const char brackets[2])
{
    buf_printf(heard, "%c", brackets[0]);
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        buf_printf(heard, "%.*s %.*s%s", SPAN_ARGS(field.name), SPAN_ARGS(field.value),
                   reader_more(&reader) ? "," : "");
    buf_printf(heard, "%c", brackets[1]);
}

void talk_show(struct buf *heard, const struct part *part)
{
    if (part->type == PART_DATA)
        buf_put(heard, part->payload);
    else
        show_fields(heard, part->payload, part->type == PART_HEAD ? "[]" : "{}");
    buf_put_text(heard, part->end ? "$" : "");
}

enum io talk_listen(struct exchange *exchange, struct buf *heard)
{
    struct part part;
    enum io result;
    while ((result = read_settled(exchange, &part)) == IO_OK)
        talk_show(heard, &part);
    if (result == IO_FAILED)
        buf_printf(heard, "!%s", check_name(exchange->error.check));
    return result;
}

void assert_heard_at(struct exchange *exchange, const char *text, const char *file, int line)
{
    struct buf heard = {0};
    talk_listen(exchange, &heard);
    assert_span_at(buf_span(&heard), text, file, line);
    buf_clear(&heard);
}

/* Up to PIECE bytes of the pattern, from `offset` on. */
static struct span pattern(size_t offset, size_t len)
{
    static uint8_t bytes[PIECE + PERIOD];
    if (!bytes[1])
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)(i % PERIOD);
    return span_first(span_of(bytes + offset % PERIOD, PIECE), len);
}

void talk_flood(struct exchange *exchange, size_t *sent, size_t limit)
{
    while (*sent < limit) {
        if (exchange_room(exchange) != IO_OK)
            wire_settle();
        if (exchange_room(exchange) != IO_OK)
            return;
        struct span piece = pattern(*sent, limit - *sent);
        *sent += piece.len;
        exchange_write(exchange,
                       &(struct part){.type = PART_DATA, .end = *sent == limit, .payload = piece});
    }
}

enum io talk_swallow(struct exchange *exchange, size_t *received)
{
    struct part part;
    enum io result;
    while ((result = read_settled(exchange, &part)) == IO_OK) {
        for (struct span rest = part.payload; part.type == PART_DATA && rest.len;) {
            struct span expected = pattern(*received, rest.len);
            assert_true(span_equal(span_first(rest, expected.len), expected));
            *received += expected.len;
            rest = span_after(rest, expected.len);
        }
    }
    return result;
}
