/* Fails each allocation of a conversation in turn, nghttp2's among them. Nothing may crash, hang or
 * leak, and a response that ends must be the whole one. */
#include "support/allocator.h"
#include "support/talk.h"

static struct buf request, response, trailers;

static void say(struct exchange *exchange, const struct buf *head)
{
    exchange_write(exchange, &(struct part){.type = PART_HEAD, .payload = buf_span(head)});
    exchange_write(exchange, &(struct part){.type = PART_DATA, .payload = span_text("body")});
    exchange_write(
        exchange,
        &(struct part){.type = PART_TRAILERS, .end = true, .payload = buf_span(&trailers)});
    wire_settle();
}

/* An owner closes a session that has failed, and that is how its peer finds out. */
static void close_if_over(struct session **session)
{
    if (*session && session_state(*session) != IO_WAIT)
        talk_hang_up(session);
    wire_settle();
}

/* True if the response was 200 and whole. */
static bool hear(struct exchange *exchange)
{
    struct part part;
    size_t len = 0;
    bool ok = false;
    enum io result;
    while ((result = exchange_read(exchange, &part)) == IO_OK) {
        ok |= part.type == PART_HEAD && part.payload.len == buf_len(&response);
        len += part.payload.len;
    }
    assert_int_not_equal(result, IO_WAIT);
    if (result != IO_END || !ok)
        return false;
    assert_int_equal(len, buf_len(&response) + strlen("body") + buf_len(&trailers));
    return true;
}

static struct session *start(int version, struct pipe *pipe, enum side side)
{
    struct error error;
    struct session *session = talk_session(version, pipe, side, &SESSION_LIMITS_DEFAULT, &error);
    if (!session)
        assert_error(&error, CHECK_INTERNAL, "out of memory");
    return session;
}

static bool converse(int version, size_t failing)
{
    struct pipe *a, *b;
    wire_pair(&a, &b);
    buf_release_pool();
    countdown = failing;
    struct session *client = start(version, a, SIDE_CLIENT),
                   *server = start(version, b, SIDE_SERVER);
    struct exchange *opened = NULL, *accepted = NULL;
    if (client && session_open(client, &opened) == IO_OK)
        say(opened, &request);
    if (server && session_accept(server, &accepted) == IO_OK)
        say(accepted, &response);
    exchange_close(accepted, NULL);
    wire_settle();
    close_if_over(&server);
    bool whole = opened && hear(opened);
    exchange_close(opened, NULL);
    session_close(client, NULL);
    session_close(server, NULL);
    wire_settle();
    return whole;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    request = talk_fields(":method POST\n:scheme https\n:authority a\n:path /\ncookie a\ncookie b");
    response = talk_fields(":status 200");
    trailers = talk_fields("sum 1");
    for (int version = 1; version <= 2; version++) {
        assert_true(
            converse(version, 0)); /* which also lets libuv, which aborts, grow its tables */
        size_t spoiled = 0;
        for (size_t failing = 1; !countdown; failing++)
            spoiled += !converse(version, failing);
        countdown = 0;
        assert_true(spoiled > 0);
    }
    buf_clear(&request);
    buf_clear(&response);
    buf_clear(&trailers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {wire_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
