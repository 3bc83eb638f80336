#include "support/unit.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "common/net/listener.h"
#include "common/net/socket.h"

enum {
    PATIENCE_MS = 20 * 1000
};

static void resume(struct task *task)
{
    (void)task;
    loop_stop();
}

static struct task owner = {.run = resume};
static struct pipe *near, *far;

/* Runs the loop until something wakes the owner, as every IO_WAIT promises. */
static void await(void)
{
    struct deadline patience = {0};
    deadline_set(&patience, &owner, PATIENCE_MS);
    loop_run();
    bool passed = patience.passed;
    deadline_clear(&patience);
    assert_false(passed);
}

static union address address(const char *host, uint16_t port)
{
    union address result;
    assert_true(address_of(host, port, &result));
    return result;
}

static struct listener *listen_somewhere(union address *where)
{
    struct error error;
    struct listener *listener = NULL;
    for (uint16_t port = 9100; !listener && port < 9200; port++) {
        *where = address("127.0.0.1", port);
        listener = listener_open(where, &owner, &error);
    }
    assert_non_null(listener);
    return listener;
}

static void connect_pair(void)
{
    struct error error;
    assert_true(loop_open(&error));
    union address where, peer, own;
    struct listener *listener = listen_somewhere(&where);
    assert_null(listener_open(&where, &owner, &error));
    assert_error(&error, CHECK_CONFIG, "already in use");

    int dialled = socket(AF_INET, SOCK_STREAM, 0), accepted, no_delay;
    assert_int_equal(connect(dialled, &where.any, address_size(&where)), 0);
    while (listener_accept(listener, &accepted, &peer, &error) != IO_OK)
        await();
    listener_close(listener);
    assert_int_equal(getsockname(dialled, &own.any, &(socklen_t){sizeof own}), 0);
    assert_true(address_equal(&own, &peer));
    assert_int_equal(
        getsockopt(accepted, IPPROTO_TCP, TCP_NODELAY, &no_delay, &(socklen_t){sizeof no_delay}),
        0);
    assert_true(no_delay);

    near = socket_pipe(dialled, &error);
    far = socket_pipe(accepted, &error);
    pipe_watch(near, &owner);
    pipe_watch(far, &owner);
}

static void close_pair(void)
{
    pipe_abort(near);
    pipe_abort(far);
    task_cancel(&owner);
    loop_close();
}

static enum io read_all(struct pipe *pipe, struct buf *into)
{
    for (;;) {
        enum io result = pipe_fill(pipe, into, 64 * 1024);
        if (result == IO_WAIT)
            await();
        else if (result != IO_OK)
            return result;
    }
}

static void assert_ends_with(struct pipe *pipe, const char *text, enum io end)
{
    struct buf got = {0};
    assert_int_equal(read_all(pipe, &got), end);
    assert_span(buf_span(&got), text);
    buf_clear(&got);
}

static void answers_after_a_half_close(void **state)
{
    (void)state;
    connect_pair();
    pipe_write(near, span_text("question"));
    pipe_shutdown(near);
    struct buf early = {0};
    buf_put_text(&early, "a ");
    pipe_unread(far, &early);
    assert_ends_with(far, "a question", IO_END);
    pipe_write(far, span_text("answer"));
    pipe_shutdown(far);
    assert_ends_with(near, "answer", IO_END);
    close_pair();
}

static void shows_an_abort_as_a_failure(void **state)
{
    (void)state;
    connect_pair();
    pipe_abort(near);
    near = NULL;
    assert_ends_with(far, "", IO_FAILED);
    assert_error(&far->error, CHECK_CONNECTION, "reset");
    assert_int_equal(pipe_room(far), IO_FAILED);
    close_pair();
}

static void delivers_a_full_queue_after_closing_with_unread_input(void **state)
{
    (void)state;
    static const uint8_t bulk[8 * 1024 * 1024];
    connect_pair();
    pipe_write(far, span_text("never read"));
    pipe_write(near, span_of(bulk, sizeof bulk));
    assert_int_equal(pipe_room(near), IO_WAIT);
    pipe_close(near);
    near = NULL;
    struct buf got = {0};
    assert_int_equal(read_all(far, &got), IO_END);
    assert_int_equal(buf_len(&got), sizeof bulk);
    buf_clear(&got);
    close_pair();
}

static bool reaches(const char *bound, const char *target, uint16_t port)
{
    union address listening = address(bound, 443), dialled = address(target, port);
    return listener_reached_by(&listening, &dialled);
}

static void knows_which_addresses_reach_a_listener(void **state)
{
    (void)state;
    assert_true(reaches("127.0.0.1", "127.0.0.1", 443));
    assert_true(reaches("127.0.0.1", "::ffff:127.0.0.1", 443));
    assert_true(reaches("127.0.0.1", "0.0.0.0", 443));
    assert_true(reaches("::1", "::", 443));
    assert_true(reaches("0.0.0.0", "127.9.9.9", 443));
    assert_false(reaches("127.0.0.1", "127.0.0.2", 443));
    assert_false(reaches("0.0.0.0", "127.0.0.1", 444));
    assert_false(reaches("0.0.0.0", "203.0.113.77", 443));
    assert_false(reaches("::", "127.0.0.1", 443));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_after_a_half_close),
        cmocka_unit_test(shows_an_abort_as_a_failure),
        cmocka_unit_test(delivers_a_full_queue_after_closing_with_unread_input),
        cmocka_unit_test(knows_which_addresses_reach_a_listener),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
