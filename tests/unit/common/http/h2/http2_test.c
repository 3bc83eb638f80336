/* Our HTTP/2 client against our server. */
#include "common/base/budget.h"
#include "common/http/h2/private.h"
#include "support/http2_fixture.h"

static void carries_every_kind_of_part(void **state)
{
    (void)state;
    request(GET, false);
    talk_data(opened, "ping", false);
    assert_heard(accepted, GET_HEARD "ping");
    talk_trailers(opened, "a 1");
    assert_heard(accepted, "{a 1}$");
    talk_head(accepted, ":status 103\nlink </x>", false);
    talk_head(accepted, ":status 200", false);
    talk_data(accepted, "pong", false);
    talk_trailers(accepted, "grpc-status 0");
    talk_close(&accepted, NULL);
    assert_heard(opened, "[:status 103,link </x>][:status 200]pong{grpc-status 0}$");
}

static void a_slow_reader_holds_back_its_own_stream_only(void **state)
{
    (void)state;
    const size_t total = 3 * (size_t)HTTP2_ALLOWANCE;
    size_t sent = 0, received = 0;
    request(GET, true);
    talk_head(accepted, ":status 200", false);
    talk_flood(accepted, &sent, total);
    assert_in_range(sent, 4 * HTTP2_WINDOW, HTTP2_ALLOWANCE / 3);

    struct exchange *slow = opened, *fast = accepted;
    request(GET, true);
    talk_head(accepted, ":status 204", true);
    assert_heard(opened, "[:status 204]$");

    RUN_UNTIL((talk_flood(fast, &sent, total), talk_swallow(slow, &received) == IO_END));
    assert_int_equal(received, total);
    exchange_close(slow, NULL);
    exchange_close(fast, NULL);
}

/* Reads an endless message for a while, and returns how much of it is then taken in unread. */
static size_t widen_and_stall(struct exchange *writer, struct exchange *reader)
{
    size_t sent = 0, received = 0;
    for (int i = 0; i < 8; i++) {
        talk_flood(writer, &sent, SIZE_MAX);
        assert_int_equal(talk_swallow(reader, &received), IO_WAIT);
    }
    talk_flood(writer, &sent, SIZE_MAX);
    return sent - received;
}

/* The same for the response to a new request. */
static size_t open_and_stall(struct exchange **writer, struct exchange **reader)
{
    request(GET, true);
    *reader = opened;
    *writer = accepted;
    talk_head(accepted, ":status 200", false);
    return widen_and_stall(accepted, opened);
}

static void streams_share_the_allowance(void **state)
{
    (void)state;
    struct exchange *readers[12], *writers[COUNT_OF(readers)];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        size_t held = open_and_stall(&writers[i], &readers[i]);
        assert_true(held >= (i == 0 ? HTTP2_ALLOWANCE / 2 : HTTP2_WINDOW_LEAST / 2));
        total += held;
    }
    assert_true(total <= HTTP2_ALLOWANCE + COUNT_OF(readers) * HTTP2_QUEUE);
    for (size_t i = 0; i + 1 < COUNT_OF(readers); i++) {
        exchange_close(readers[i], NULL);
        exchange_close(writers[i], NULL);
    }
}

static void streams_that_wake_up_together_hold_a_bounded_amount(void **state)
{
    (void)state;
    struct exchange *readers[8], *writers[COUNT_OF(readers)];
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        size_t held = open_and_stall(&writers[i], &readers[i]);
        assert_true(i > 1 || held >= HTTP2_ALLOWANCE / 2);
        for (struct part part; exchange_read(opened, &part) == IO_OK;)
            wire_settle();
        struct stream *stream = CONTAINER_OF(opened, struct stream, exchange);
        stream->window.counted_at = 0; /* as if it had long been quiet */
        windows_review(stream->http2);
    }
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        size_t sent = 0;
        talk_flood(writers[i], &sent, SIZE_MAX);
        total += sent;
    }
    assert_in_range(total, HTTP2_ALLOWANCE, 2 * HTTP2_ALLOWANCE);
    for (size_t i = 0; i + 1 < COUNT_OF(readers); i++) {
        exchange_close(readers[i], NULL);
        exchange_close(writers[i], NULL);
    }
}

static void a_tight_budget_narrows_windows_and_then_streams(void **state)
{
    (void)state;
    const ptrdiff_t others = BUDGET_DEFAULT / 2;
    request(GET, false);
    budget_count(BUDGET_RESERVED, others);
    assert_true(widen_and_stall(opened, accepted) <= HTTP2_QUEUE);
    struct exchange *second;
    assert_int_equal(session_open(client, &second), IO_WAIT);
    budget_count(BUDGET_RESERVED, -others);
    RUN_UNTIL(session_open(client, &second) == IO_OK);
    exchange_close(second, NULL);
}

static void an_upload_is_narrow_until_it_is_read(void **state)
{
    (void)state;
    size_t sent = 0, received = 0;
    request(GET, false);
    talk_flood(opened, &sent, SIZE_MAX);
    assert_in_range(sent, HTTP2_WINDOW, HTTP2_WINDOW + 2 * HTTP2_QUEUE);
    assert_int_equal(talk_swallow(accepted, &received), IO_WAIT);
    assert_true(widen_and_stall(opened, accepted) > HTTP2_ALLOWANCE / 2);
}

static void a_whole_response_survives_the_reset_of_its_request(void **state)
{
    (void)state;
    request(GET, false);
    talk_head(accepted, ":status 413", false);
    talk_data(accepted, "no", true);
    talk_close(&accepted, NULL);
    RUN_UNTIL(exchange_room(opened) != IO_OK);
    assert_int_equal(exchange_room(opened), IO_END);
    assert_heard(opened, "[:status 413]no$");
}

static void an_upload_that_was_answered_is_reset_only_after_a_while(void **state)
{
    (void)state;
    request(GET "\ncontent-length 1000000000", false);
    talk_head(accepted, ":status 403", true);
    talk_close(&accepted, NULL);
    assert_heard(opened, "[:status 403]$");
    assert_int_equal(exchange_room(opened), IO_OK);
    size_t sent = 0;
    RUN_UNTIL((talk_flood(opened, &sent, 2 * (size_t)HTTP2_DISCARD_MAX),
               exchange_room(opened) == IO_END));
    assert_true(sent > HTTP2_DISCARD_MAX);
}

static void assert_not_reset_at_once(const char *head, const char *answer, const char *heard)
{
    request(head, false);
    talk_head(accepted, answer, true);
    talk_close(&accepted, NULL);
    assert_heard(opened, heard);
    size_t sent = 0;
    RUN_UNTIL((talk_flood(opened, &sent, 2 * (size_t)HTTP2_DISCARD_MAX),
               exchange_room(opened) == IO_END));
    assert_true(sent > HTTP2_DISCARD_MAX);
}

static void an_upload_without_a_length_is_not_reset_at_once(void **state)
{
    (void)state;
    assert_not_reset_at_once(":method POST\n:scheme https\n:path /", ":status 413",
                             "[:status 413]$");
    talk_close(&opened, NULL);
    assert_not_reset_at_once(":method PUT\n:scheme https\n:path /", ":status 200",
                             "[:status 200]$");
}

static void an_unfinished_message_is_reset(void **state)
{
    (void)state;
    request(GET, true);
    talk_head(accepted, ":status 200", false);
    talk_data(accepted, "some", false);
    talk_close(&accepted, NULL);
    assert_heard(opened, "[:status 200]some!truncated");
    talk_close(&opened, NULL);

    request(GET, true);
    talk_close(&opened, NULL);
    RUN_UNTIL(exchange_room(accepted) == IO_FAILED);
    assert_error(&accepted->error, CHECK_CONNECTION, "was reset (CANCEL)");
    assert_heard(accepted, GET_HEARD "$");
    assert_int_equal(session_state(server), IO_WAIT);
}

static void a_response_to_head_has_no_body(void **state)
{
    (void)state;
    request(":method HEAD\n:scheme https\n:path /", true);
    talk_head(accepted, ":status 200\ncontent-length 2", false);
    talk_data(accepted, "hi", true);
    assert_heard(opened, "[:status 200,content-length 2]$");
}

static void tunnels_and_upgrades_half_close(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {":method CONNECT\n:authority a:1", "[:method CONNECT,:authority a:1]late$", ":status 200",
         "[:status 200]hi$"},
        {GET "\n:protocol websocket\nsec-websocket-key k",
         "[:method GET,:scheme https,:authority a.test,:path /,:protocol websocket]late$",
         ":status 101\nsec-websocket-accept a", "[:status 101]hi$"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        request(cases[i][0], false);
        talk_head(accepted, cases[i][2], false);
        talk_data(accepted, "hi", true);
        assert_heard(opened, cases[i][3]);
        talk_data(opened, "late", true);
        talk_close(&opened, NULL);
        assert_heard(accepted, cases[i][1]);
        talk_close(&accepted, NULL);
    }
    request(GET "\n:protocol websocket", false);
    talk_head(accepted, ":status 200", true);
    assert_heard(opened, "!connection");
    assert_error(&opened->error, CHECK_CONNECTION, "answered 502");
    assert_true(opened->needs_http1);
}

static void opening_waits_while_the_session_is_full(void **state)
{
    (void)state;
    connect_with((struct session_limits){1, PART_MAX, 0}, false);
    request(GET, true);
    wire_settle();
    struct exchange *second;
    assert_int_equal(session_open(client, &second), IO_WAIT);
    struct exchange *first = accepted;
    talk_head(first, ":status 204", true);
    talk_close(&opened, NULL);
    request(GET, true);
    exchange_close(first, NULL);
}

static void draining_finishes_what_is_open_or_on_its_way(void **state)
{
    (void)state;
    request(GET, true);
    struct exchange *late = talk_open(client);
    talk_head(late, GET, true);
    session_drain(server);
    struct exchange *crossed = talk_accept(server);
    talk_head(crossed, ":status 200", true);
    exchange_close(crossed, NULL);
    assert_heard(late, "[:status 200]$");
    exchange_close(late, NULL);
    assert_int_equal(session_open(client, &late), IO_END);

    assert_int_equal(session_state(server), IO_WAIT);
    talk_head(accepted, ":status 204", true);
    talk_close(&accepted, NULL);
    RUN_UNTIL(session_state(server) == IO_END);
    assert_heard(opened, "[:status 204]$");
    talk_close(&opened, NULL);
    RUN_UNTIL(session_state(client) == IO_END);
}

static void only_a_session_without_exchanges_is_idle(void **state)
{
    (void)state;
    struct pipe *a, *b;
    struct error error;
    wire_pair(&a, &b);
    client = http2_session(a, SIDE_CLIENT, &SESSION_LIMITS_DEFAULT, &error);
    opened = talk_open(client);
    talk_head(opened, GET, true);
    wire_settle();
    server = http2_session(b, SIDE_SERVER, &(struct session_limits){8, PART_MAX, 10}, &error);
    accepted = talk_accept(server);
    uint64_t began = loop_now();
    RUN_UNTIL(loop_now() > began + 40);
    talk_head(accepted, ":status 204", true);
    assert_heard(opened, "[:status 204]$");
    talk_close(&accepted, NULL);
    RUN_UNTIL(session_state(server) == IO_END);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        http2_test(carries_every_kind_of_part),
        http2_test(a_slow_reader_holds_back_its_own_stream_only),
        http2_test(streams_share_the_allowance),
        http2_test(streams_that_wake_up_together_hold_a_bounded_amount),
        http2_test(a_tight_budget_narrows_windows_and_then_streams),
        http2_test(an_upload_is_narrow_until_it_is_read),
        http2_test(a_whole_response_survives_the_reset_of_its_request),
        http2_test(an_upload_that_was_answered_is_reset_only_after_a_while),
        http2_test(an_upload_without_a_length_is_not_reset_at_once),
        http2_test(an_unfinished_message_is_reset),
        http2_test(a_response_to_head_has_no_body),
        http2_test(tunnels_and_upgrades_half_close),
        http2_test(opening_waits_while_the_session_is_full),
        http2_test(draining_finishes_what_is_open_or_on_its_way),
        http2_test(only_a_session_without_exchanges_is_idle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
