#include "support/unit.h"

#include <unistd.h>

#include "common/net/dial.h"

struct run {
    struct task task;
    struct dial *dial;
    enum io result;
    struct error error;
};

static void poll_dial(struct task *task)
{
    struct run *run = CONTAINER_OF(task, struct run, task);
    struct pipe *pipe = NULL;
    if (run->result == IO_WAIT)
        run->result = dial_poll(run->dial, &pipe, &run->error);
    pipe_abort(pipe);
    if (run->result != IO_WAIT)
        loop_stop();
}

static enum io dial(struct dial_target target, struct error *error)
{
    struct run run = {.task.run = poll_dial, .result = IO_WAIT};
    assert_true(loop_open(error));
    run.dial = dial_start(&target, &run.task);
    loop_run();
    dial_free(run.dial);
    task_cancel(&run.task);
    loop_close();
    *error = run.error;
    return run.result;
}

/* A socket bound to a free loopback port. With a negative `backlog` it refuses connections. */
static int bound(union address *address, int backlog)
{
    assert_true(address_of("127.0.0.1", 0, address));
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(fd, &address->any, address_size(address)), 0);
    assert_int_equal(getsockname(fd, &address->any, &(socklen_t){sizeof *address}), 0);
    assert_true(backlog < 0 || listen(fd, backlog) == 0);
    return fd;
}

static void silent_and_refusing_addresses_are_passed_over(void **state)
{
    (void)state;
    union address addresses[3];
    int fds[] = {bound(&addresses[0], 0), bound(&addresses[1], -1), bound(&addresses[2], 1),
                 socket(AF_INET, SOCK_STREAM, 0)};
    /* With its backlog full, the first ignores connections for as long as the kernel retries. */
    assert_int_equal(connect(fds[3], &addresses[0].any, address_size(&addresses[0])), 0);
    struct error error;
    struct dial_target target = {
        .where = {"next.test", 443}, .addresses = addresses, .address_count = 3};
    assert_int_equal(dial(target, &error), IO_OK);
    int accepted = accept(fds[2], NULL, NULL);
    assert_true(accepted >= 0);
    close(accepted);

    target = (struct dial_target){
        .where = {"next.test", 443}, .addresses = &addresses[1], .address_count = 1};
    assert_int_equal(dial(target, &error), IO_FAILED);
    assert_error(&error, CHECK_CONNECT, "next.test:443 (127.0.0.1:");
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
}

static bool allows_nothing(const void *context, const union address *address, struct error *error)
{
    (void)context, (void)address;
    return fail(error, CHECK_ROUTE, "not allowed");
}

static void addresses_are_judged_after_the_look_up(void **state)
{
    (void)state;
    union address address;
    int fd = bound(&address, 1);
    struct error error;
    struct dial_target target = {.where = {"localhost", address_port(&address)}};
    assert_int_equal(dial(target, &error), IO_OK);
    target.allows = allows_nothing;
    assert_int_equal(dial(target, &error), IO_FAILED);
    assert_error(&error, CHECK_ROUTE, "not allowed");
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(silent_and_refusing_addresses_are_passed_over),
        cmocka_unit_test(addresses_are_judged_after_the_look_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
