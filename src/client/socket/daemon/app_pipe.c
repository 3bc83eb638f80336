#include "client/socket/daemon/app_pipe.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/socket/daemon/edge.h"
#include "client/socket/wire.h"

enum {
    READ_PER_TURN = 512 * 1024
};

struct app_pipe {
    struct pipe pipe;
    struct task task;
    struct edge edge;
    struct buf queue; /* only what the kernel would not take */
    size_t read_this_turn;
    bool deaf; /* the program reads no more */
    bool shutdown_wanted, shutdown_done;
};

static struct app_pipe *app_pipe_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct app_pipe, pipe);
}

size_t app_pipe_waiting(struct pipe *app)
{
    int len;
    return ioctl(app_pipe_of(app)->edge.fd, FIONREAD, &len) == 0 && len > 1 ? (size_t)len - 1 : 0;
}

void app_pipe_skip(struct pipe *app, size_t len)
{
    uint8_t discard[16 * 1024];
    for (ssize_t got = 1; len && got > 0; len -= got > 0 ? (size_t)got : 0)
        got = recv(app_pipe_of(app)->edge.fd, discard, len < sizeof discard ? len : sizeof discard,
                   MSG_DONTWAIT);
}

static enum io app_pipe_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    struct app_pipe *app = app_pipe_of(pipe);
    if (app->read_this_turn >= READ_PER_TURN) {
        task_wake(&app->task);
        return IO_WAIT;
    }
    size_t len = app->edge.seen & EPOLLIN ? app_pipe_waiting(pipe) : 0;
    if (!len && app->edge.seen & EPOLLRDHUP)
        return IO_END;
    if (!len) {
        app->edge.seen &= ~(uint32_t)EPOLLIN;
        return IO_WAIT;
    }
    len = len < size ? len : size;
    uint8_t seen_before;
    struct iovec parts[] = {{&seen_before, 1}, {into, len - 1}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    if (recvmsg(app->edge.fd, &message, MSG_DONTWAIT) != (ssize_t)len ||
        recv(app->edge.fd, into + len - 1, 1, MSG_PEEK | MSG_DONTWAIT) != 1)
        return fail_io(&pipe->error, CHECK_CONNECTION,
                       "the program sent urgent data or descriptors, which TLS cannot carry");
    app->read_this_turn += len;
    *got = len;
    return IO_OK;
}

/* Returns how much is done with. */
static size_t send_some(struct app_pipe *app, struct span bytes)
{
    ssize_t sent =
        app->deaf ? 0 : send(app->edge.fd, bytes.data, bytes.len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        app->deaf = true;
    else if (sent < 0 && errno != EAGAIN)
        app->queue.failed = true;
    return app->deaf ? bytes.len : sent < 0 ? 0 : (size_t)sent;
}

static void flush(struct app_pipe *app)
{
    if (app->queue.failed)
        return;
    if (buf_len(&app->queue))
        buf_consume(&app->queue, send_some(app, buf_span(&app->queue)));
    if (app->shutdown_wanted && !app->shutdown_done && !buf_len(&app->queue) &&
        !(app->edge.seen & EPOLLHUP))
        app->shutdown_done = shutdown(app->edge.fd, SHUT_WR) == 0;
}

static void run(struct task *task)
{
    struct app_pipe *app = CONTAINER_OF(task, struct app_pipe, task);
    app->read_this_turn = 0;
    flush(app);
    task_wake(app->pipe.owner);
}

static void app_pipe_write(struct pipe *pipe, struct span bytes)
{
    struct app_pipe *app = app_pipe_of(pipe);
    if (!buf_len(&app->queue) && !app->queue.failed)
        bytes = span_after(bytes, send_some(app, bytes));
    if (bytes.len)
        buf_put(&app->queue, bytes);
}

static enum io app_pipe_room(struct pipe *pipe)
{
    struct app_pipe *app = app_pipe_of(pipe);
    if (!app->queue.failed)
        return buf_len(&app->queue) ? IO_WAIT : IO_OK;
    return fail_io_memory(&pipe->error);
}

static void app_pipe_shutdown(struct pipe *pipe)
{
    app_pipe_of(pipe)->shutdown_wanted = true;
    flush(app_pipe_of(pipe));
}

static void app_pipe_close(struct pipe *pipe, bool clean)
{
    struct app_pipe *app = app_pipe_of(pipe);
    if (clean && !buf_len(&app->queue) && !app->queue.failed) {
        shutdown(app->edge.fd, SHUT_RDWR);
        app_pipe_skip(pipe, SIZE_MAX);
    }
    edge_forget(&app->edge);
    close(app->edge.fd);
    task_cancel(&app->task);
    buf_clear(&app->queue);
    free(app);
}

static const struct pipe_ops app_pipe_ops = {.read = app_pipe_read,
                                             .write = app_pipe_write,
                                             .room = app_pipe_room,
                                             .shutdown = app_pipe_shutdown,
                                             .close = app_pipe_close};

/* The name only tells the library that the descriptor is ours. It is random so that nobody can take
 * it first. */
static bool prepare(int program_end)
{
    uint64_t random;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    if (RAND_bytes((uint8_t *)&random, sizeof random) != 1)
        return errno = ENOMEM, false;
    int len = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "%s%016" PRIx64,
                       SOCKET_NAME_PREFIX, random);
    int half = WIRE_SEND_BUFFER / 2; /* the kernel doubles it */
    return bind(program_end, (struct sockaddr *)&name,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)len)) == 0 &&
           setsockopt(program_end, SOL_SOCKET, SO_SNDBUF, &half, sizeof half) == 0 &&
           send(program_end, "", 1, MSG_DONTWAIT) == 1;
}

struct pipe *app_pipe_new(int *program_end)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    struct app_pipe *app = calloc(1, sizeof *app);
    if (app && prepare(ends[1]) && edge_watch(&app->edge, ends[0], &app->task)) {
        ioctl(ends[0], FIONBIO, &(int){1});
        app->pipe.ops = &app_pipe_ops;
        app->task.run = run;
        *program_end = ends[1];
        return &app->pipe;
    }
    free(app);
    close(ends[0]);
    close(ends[1]);
    return NULL;
}

enum io app_pipe_pass(struct pipe *app, struct span bytes, int fd)
{
    if (wire_send(app_pipe_of(app)->edge.fd, bytes.data, bytes.len, fd) >= 0)
        return IO_OK;
    if (errno == EAGAIN)
        return IO_WAIT;
    return fail_io(&app->error, CHECK_CONNECTION, "cannot hand the connection to the program: %s",
                   strerror(errno));
}

bool app_pipe_refuse_input(struct pipe *app)
{
    shutdown(app_pipe_of(app)->edge.fd, SHUT_RD);
    size_t waiting = app_pipe_waiting(app);
    app_pipe_skip(app, waiting);
    return waiting;
}

bool app_pipe_is_hung_up(struct pipe *app)
{
    return app_pipe_of(app)->edge.seen & EPOLLHUP;
}

bool app_pipe_is_abandoned(struct pipe *app)
{
    return app_pipe_is_hung_up(app) && !app_pipe_of(app)->shutdown_done;
}

bool app_pipe_is_flushed(struct pipe *app)
{
    return !buf_len(&app_pipe_of(app)->queue) || app_pipe_of(app)->queue.failed;
}
