#include "common/connect/pool.h"

#include "common/channel/channel.h"
#include "support/allocator.h"
#include "support/talk.h"

#define GET ":method GET\n:scheme https\n:authority a\n:path /"
#define POST ":method POST\n:scheme https\n:authority a\n:path /"

enum {
    SERVERS_MAX = 8
};

/* The far end of every session that the pool opens. */
static struct {
    int version;
    enum io outcome; /* of an opening */
    struct path *path;
    struct session_limits limits;
    size_t started, count;
    struct session *servers[SERVERS_MAX];
} far;

static struct pool_entry *pool;

static struct session *connect_far(struct error *error)
{
    size_t paused = countdown;
    countdown = 0;
    struct pipe *a, *b;
    wire_pair(&a, &b);
    assert_true(far.count < SERVERS_MAX);
    far.servers[far.count++] = talk_session(far.version, b, SIDE_SERVER, &far.limits, error);
    countdown = paused;
    struct session *session = talk_session(far.version, a, SIDE_CLIENT, &far.limits, error);
    if (session && far.path)
        session_set_path(session, far.path);
    return session;
}

/* These four take the place of the real opener when the test is linked. */
struct opening *opening_start(const struct opening_settings *settings, struct task *owner)
{
    (void)settings, (void)owner;
    far.started++;
    return (struct opening *)&far;
}

enum io opening_poll(struct opening *opening, struct session **session, struct error *error)
{
    (void)opening;
    if (far.outcome == IO_FAILED)
        error_set(error, CHECK_ATTESTATION, "a bad signature");
    if (far.outcome != IO_OK)
        return far.outcome;
    return (*session = connect_far(error)) ? IO_OK : IO_FAILED;
}

struct path *opening_path(const struct opening *opening)
{
    (void)opening;
    return far.path;
}

void opening_free(struct opening *opening)
{
    (void)opening;
}

static void close_far(size_t index)
{
    talk_hang_up(&far.servers[index]);
}

static void stop(void)
{
    pool_entry_free(pool);
    pool = NULL;
    while (far.count)
        close_far(--far.count);
    path_release(far.path);
    memset(&far, 0, sizeof far);
    wire_settle();
}

static void start(int version, bool audited)
{
    stop();
    far.version = version;
    far.limits = SESSION_LIMITS_DEFAULT;
    if (audited) {
        far.path = path_new("a");
        far.path->verdict = VERDICT_AUDITED;
    }
    pool = pool_entry_new(&(struct pool_settings){0});
}

static int teardown(void **state)
{
    stop();
    return wire_teardown(state);
}

static struct exchange *ask(const char *head)
{
    struct exchange *exchange = pool_exchange(pool);
    talk_head(exchange, head, true);
    return exchange;
}

/* Answers one request on that session, which has to be the one of `exchange`. */
static void complete(size_t server, struct exchange *exchange)
{
    wire_settle();
    assert_true(server < far.count);
    struct exchange *accepted = talk_accept(far.servers[server]);
    talk_head(accepted, ":status 204", true);
    exchange_close(accepted, NULL);
    assert_heard(exchange, "[:status 204]$");
    exchange_close(exchange, NULL);
    wire_settle();
}

static void http2_opens_another_session_only_when_full(void **state)
{
    (void)state;
    start(2, true);
    far.limits.streams = 2;
    struct exchange *first = ask(GET), *second = ask(GET);
    assert_int_equal(exchange_room(first), IO_WAIT);
    wire_settle();
    assert_int_equal(far.started, 1);
    assert_ptr_equal(pool_exchange_path(second), far.path);
    complete(1, ask(GET));
    complete(0, first);
    complete(0, second);
    assert_int_equal(far.started, 2);
}

static void a_donated_session_is_used_and_dropped_when_it_ends(void **state)
{
    (void)state;
    start(1, false);
    struct error error;
    assert_true(pool_entry_add(pool, connect_far(&error)));
    complete(0, ask(GET));
    complete(0, ask(POST));
    assert_int_equal(far.started, 0);
    assert_false(pool_entry_is_empty(pool));
    close_far(0);
    RUN_UNTIL(pool_entry_is_empty(pool));
}

static void a_failed_opening_fails_those_who_wait_and_no_later_one(void **state)
{
    (void)state;
    start(2, true);
    far.outcome = IO_FAILED;
    struct exchange *waiting[] = {ask(GET), ask(POST)};
    for (size_t i = 0; i < COUNT_OF(waiting); i++) {
        assert_heard(waiting[i], "!attestation");
        assert_ptr_equal(pool_exchange_path(waiting[i]), far.path);
        exchange_close(waiting[i], NULL);
    }
    assert_int_equal(far.started, 1);
    far.outcome = IO_OK;
    complete(0, ask(GET));
}

/* The server says GOAWAY while the request is on its way. */
static struct exchange *ask_too_late(const char *head, bool audited)
{
    start(2, audited);
    complete(0, ask(GET));
    close_far(0);
    struct exchange *exchange = ask(head);
    wire_settle();
    return exchange;
}

static void a_channel_is_not_believed_that_a_request_was_unprocessed(void **state)
{
    (void)state;
    struct exchange *exchange = ask_too_late(POST, false);
    assert_heard(exchange, "");
    complete(1, exchange);

    exchange = ask_too_late(GET, true);
    assert_heard(exchange, "");
    complete(1, exchange);

    exchange = ask_too_late(POST, true);
    assert_heard(exchange, "!connection");
    assert_int_equal(far.started, 1);
    exchange_close(exchange, NULL);
}

static void nothing_is_sent_again_once_a_response_has_begun(void **state)
{
    (void)state;
    start(2, false);
    complete(0, ask(GET));
    struct exchange *exchange = ask(GET), *accepted = talk_accept(far.servers[0]);
    talk_head(accepted, ":status 103", false);
    assert_heard(exchange, "[:status 103]");
    close_far(0);
    assert_heard(exchange, "!connection");
    exchange_close(accepted, NULL);
    exchange_close(exchange, NULL);
}

static void sessions_are_limited_and_exchanges_outlive_the_pool(void **state)
{
    (void)state;
    static struct exchange *exchanges[POOL_SESSIONS_MAX + 2];
    start(1, false);
    exchanges[0] = ask(GET);
    wire_settle();
    far.outcome = IO_WAIT;
    for (size_t i = 1; i < COUNT_OF(exchanges); i++)
        exchanges[i] = ask(GET);
    wire_settle();
    assert_int_equal(far.started, POOL_SESSIONS_MAX);
    complete(0, exchanges[0]);
    assert_int_equal(exchange_room(exchanges[1]), IO_OK);
    assert_int_equal(exchange_room(exchanges[2]), IO_WAIT);

    pool_entry_free(pool);
    pool = NULL;
    for (size_t i = 1; i < COUNT_OF(exchanges); i++) {
        assert_int_equal(exchange_room(exchanges[i]), IO_FAILED);
        assert_error(&exchanges[i]->error, CHECK_CONNECTION,
                     i == 1 ? "the session was closed" : "before the request was sent");
        exchange_close(exchanges[i], NULL);
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    struct buf head = talk_fields(GET);
    start(1, false);
    complete(0, ask(GET)); /* lets libuv, which aborts, grow its tables */
    size_t spoiled = 0;
    for (size_t failing = 1; !countdown; failing++) {
        start(1, false);
        buf_release_pool();
        countdown = failing;
        struct exchange *exchange = pool_exchange(pool);
        if (exchange)
            exchange_write(
                exchange,
                &(struct part){.type = PART_HEAD, .end = true, .payload = buf_span(&head)});
        wire_settle();
        enum io room = exchange ? exchange_room(exchange) : IO_FAILED;
        assert_int_not_equal(room, IO_WAIT);
        spoiled += room == IO_FAILED;
        if (exchange && room == IO_FAILED)
            assert_error(&exchange->error, CHECK_INTERNAL, "memory");
        exchange_close(exchange, NULL);
    }
    countdown = 0;
    assert_true(spoiled >= 4);
    buf_clear(&head);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, wire_setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(http2_opens_another_session_only_when_full),
        TEST(a_donated_session_is_used_and_dropped_when_it_ends),
        TEST(a_failed_opening_fails_those_who_wait_and_no_later_one),
        TEST(a_channel_is_not_believed_that_a_request_was_unprocessed),
        TEST(nothing_is_sent_again_once_a_response_has_begun),
        TEST(sessions_are_limited_and_exchanges_outlive_the_pool),
        TEST(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
