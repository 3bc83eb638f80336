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

struct outlet {
    struct pipe pipe;
    struct task task;
    struct edge edge;
    struct buf queue; /* only what the kernel would not take */
    size_t read_this_turn;
    bool deaf; /* the program reads no more */
    bool shutdown_wanted, shutdown_done;
};

static struct outlet *outlet_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct outlet, pipe);
}

size_t outlet_waiting(struct pipe *outlet)
{
    int len;
    return ioctl(outlet_of(outlet)->edge.fd, FIONREAD, &len) == 0 && len > 1 ? (size_t)len - 1 : 0;
}

void outlet_skip(struct pipe *outlet, size_t len)
{
    uint8_t discard[16 * 1024];
    for (ssize_t got = 1; len && got > 0; len -= got > 0 ? (size_t)got : 0)
        got = recv(outlet_of(outlet)->edge.fd, discard, len < sizeof discard ? len : sizeof discard,
                   MSG_DONTWAIT);
}

static enum io outlet_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    struct outlet *outlet = outlet_of(pipe);
    if (outlet->read_this_turn >= READ_PER_TURN) {
        task_wake(&outlet->task);
        return IO_WAIT;
    }
    size_t len = outlet->edge.seen & EPOLLIN ? outlet_waiting(pipe) : 0;
    if (!len && outlet->edge.seen & EPOLLRDHUP)
        return IO_END;
    if (!len) {
        outlet->edge.seen &= ~(uint32_t)EPOLLIN;
        return IO_WAIT;
    }
    len = len < size ? len : size;
    uint8_t seen_before;
    struct iovec parts[] = {{&seen_before, 1}, {into, len - 1}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    if (recvmsg(outlet->edge.fd, &message, MSG_DONTWAIT) != (ssize_t)len ||
        recv(outlet->edge.fd, into + len - 1, 1, MSG_PEEK | MSG_DONTWAIT) != 1) {
        error_set(&pipe->error, CHECK_CONNECTION,
                  "the program sent urgent data or descriptors, which TLS cannot carry");
        return IO_FAILED;
    }
    outlet->read_this_turn += len;
    *got = len;
    return IO_OK;
}

/* Returns how much is done with. */
static size_t send_some(struct outlet *outlet, struct span bytes)
{
    ssize_t sent = outlet->deaf
                       ? 0
                       : send(outlet->edge.fd, bytes.data, bytes.len, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        outlet->deaf = true;
    else if (sent < 0 && errno != EAGAIN)
        outlet->queue.failed = true;
    return outlet->deaf ? bytes.len : sent < 0 ? 0 : (size_t)sent;
}

static void flush(struct outlet *outlet)
{
    if (outlet->queue.failed)
        return;
    if (buf_len(&outlet->queue))
        buf_consume(&outlet->queue, send_some(outlet, buf_span(&outlet->queue)));
    if (outlet->shutdown_wanted && !outlet->shutdown_done && !buf_len(&outlet->queue) &&
        !(outlet->edge.seen & EPOLLHUP))
        outlet->shutdown_done = shutdown(outlet->edge.fd, SHUT_WR) == 0;
}

static void run(struct task *task)
{
    struct outlet *outlet = CONTAINER_OF(task, struct outlet, task);
    outlet->read_this_turn = 0;
    flush(outlet);
    task_wake(outlet->pipe.owner);
}

static void outlet_write(struct pipe *pipe, struct span bytes)
{
    struct outlet *outlet = outlet_of(pipe);
    if (!buf_len(&outlet->queue) && !outlet->queue.failed)
        bytes = span_after(bytes, send_some(outlet, bytes));
    if (bytes.len)
        buf_put(&outlet->queue, bytes);
}

static enum io outlet_room(struct pipe *pipe)
{
    struct outlet *outlet = outlet_of(pipe);
    if (!outlet->queue.failed)
        return buf_len(&outlet->queue) ? IO_WAIT : IO_OK;
    fail_memory(&pipe->error);
    return IO_FAILED;
}

static void outlet_shutdown(struct pipe *pipe)
{
    outlet_of(pipe)->shutdown_wanted = true;
    flush(outlet_of(pipe));
}

static void outlet_close(struct pipe *pipe, bool clean)
{
    struct outlet *outlet = outlet_of(pipe);
    if (clean && !buf_len(&outlet->queue) && !outlet->queue.failed) {
        shutdown(outlet->edge.fd, SHUT_RDWR);
        outlet_skip(pipe, SIZE_MAX);
    }
    edge_forget(&outlet->edge);
    close(outlet->edge.fd);
    task_cancel(&outlet->task);
    buf_clear(&outlet->queue);
    free(outlet);
}

static const struct pipe_ops outlet_ops = {.read = outlet_read,
                                           .write = outlet_write,
                                           .room = outlet_room,
                                           .shutdown = outlet_shutdown,
                                           .close = outlet_close};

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

struct pipe *outlet_new(int *program_end)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    struct outlet *outlet = calloc(1, sizeof *outlet);
    if (outlet && prepare(ends[1]) && edge_watch(&outlet->edge, ends[0], &outlet->task)) {
        ioctl(ends[0], FIONBIO, &(int){1});
        outlet->pipe.ops = &outlet_ops;
        outlet->task.run = run;
        *program_end = ends[1];
        return &outlet->pipe;
    }
    free(outlet);
    close(ends[0]);
    close(ends[1]);
    return NULL;
}

enum io outlet_pass(struct pipe *outlet, struct span bytes, int fd)
{
    if (wire_send(outlet_of(outlet)->edge.fd, bytes.data, bytes.len, fd) >= 0)
        return IO_OK;
    if (errno == EAGAIN)
        return IO_WAIT;
    error_set(&outlet->error, CHECK_CONNECTION, "cannot hand the connection to the program: %s",
              strerror(errno));
    return IO_FAILED;
}

bool outlet_refuse_input(struct pipe *outlet)
{
    shutdown(outlet_of(outlet)->edge.fd, SHUT_RD);
    size_t waiting = outlet_waiting(outlet);
    outlet_skip(outlet, waiting);
    return waiting;
}

bool outlet_is_hung_up(struct pipe *outlet)
{
    return outlet_of(outlet)->edge.seen & EPOLLHUP;
}

bool outlet_is_abandoned(struct pipe *outlet)
{
    return outlet_is_hung_up(outlet) && !outlet_of(outlet)->shutdown_done;
}

bool outlet_is_flushed(struct pipe *outlet)
{
    return !buf_len(&outlet_of(outlet)->queue) || outlet_of(outlet)->queue.failed;
}
