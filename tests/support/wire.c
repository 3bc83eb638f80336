#include "support/wire.h"

#include <poll.h>
#include <sys/socket.h>

#include "common/net/socket.h"

static const uint64_t PATIENCE_NS = 10ULL * 1000 * 1000 * 1000;

int wire_setup(void **state)
{
    (void)state;
    struct error error;
    return loop_open(&error) ? 0 : -1;
}

int wire_teardown(void **state)
{
    (void)state;
    loop_close();
    return 0;
}

static void note_idle(uv_handle_t *handle, void *tasks_wait)
{
    if (handle->type == UV_IDLE && uv_is_active(handle))
        *(bool *)tasks_wait = true;
}

/* Runs one turn. True if there is more to do, or if that comes about within `wait_ms`. */
static bool turn(int wait_ms)
{
    uv_run(loop_uv(), UV_RUN_NOWAIT);
    bool tasks_wait = false;
    uv_walk(loop_uv(), note_idle, &tasks_wait);
    return tasks_wait ||
           poll(&(struct pollfd){.fd = uv_backend_fd(loop_uv()), .events = POLLIN}, 1, wait_ms) > 0;
}

void wire_turn(uint64_t began, const char *condition, const char *file, int line)
{
    if (uv_hrtime() - began > PATIENCE_NS) {
        print_error("gave up waiting for %s\n", condition);
        _fail(file, line);
    }
    /* Only a turn that follows a quiet one sleeps, so that the caller sees each change at once. */
    static bool quiet;
    quiet = !turn(quiet ? 1 : 0);
}

void wire_settle(void)
{
    uint64_t began = uv_hrtime();
    while (turn(0))
        if (uv_hrtime() - began > PATIENCE_NS)
            FAIL("the loop does not settle\n");
}

void wire_pair(struct pipe **a, struct pipe **b)
{
    int fds[2];
    struct error error;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds), 0);
    *a = socket_pipe(fds[0], &error);
    *b = socket_pipe(fds[1], &error);
    assert_true(*a && *b);
}

void wire_dribble(struct pipe *pipe, struct span bytes, size_t most, uint64_t *seed)
{
    while (bytes.len) {
        struct span piece = span_first(bytes, 1 + random_below(seed, most));
        pipe_write(pipe, piece);
        bytes = span_after(bytes, piece.len);
        wire_settle();
    }
}

enum io wire_collect(struct pipe *pipe, struct buf *into)
{
    /* One IO_WAIT may only mean that the pipe has had its share of this turn. */
    for (int waits = 0; waits < 2;) {
        wire_settle();
        enum io result = pipe_fill(pipe, into, 256 * 1024);
        if (result == IO_END || result == IO_FAILED)
            return result;
        waits = result == IO_WAIT ? waits + 1 : 0;
    }
    return IO_WAIT;
}
