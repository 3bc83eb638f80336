#include "common/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/budget.h"

enum {
    BULK = 16 * 1024,               /* a full TLS record */
    QUEUE_HIGH = 128 * 1024 - BULK, /* writers wait above this */
    QUEUE_TIGHT = 16 * 1024,        /* or this, while the budget is tight */
    /* In the kernel, which would otherwise hold megabytes for a slow reader, and show its pace in
     * steps of a minute. */
    UNSENT_MAX = 256 * 1024,
    READ_AHEAD = 128 * 1024,
    READ_AHEAD_LEAST = 16 * 1024, /* a reader that asks for less is saving memory */
    READ_PER_TURN = 512 * 1024,   /* so that one fast peer cannot starve the others */
    FLUSH_STALL_MS = 60 * 1000,   /* after close: how long the peer may take nothing */
    LINGER_MS = 2 * 1000,         /* then: how long to wait for its end */
};

struct socket {
    struct pipe pipe;
    uv_poll_t poll;
    int fd;
    int events; /* what `poll` watches */
    size_t read_allowance;
    bool writable, read_ended, read_failed, write_failed, shutdown_wanted, shutdown_done;
    bool reads_ahead, room_wanted;
    struct buf queue;
    uint64_t written, delivered; /* the second as of the last look */
    struct task flush;
    struct socket_tracker *tracker;

    /* After pipe_close() the socket owns itself until the peer has everything. */
    bool closed;
    struct resident resident;
    struct deadline deadline;
    int in_kernel; /* bytes not yet acknowledged, when last looked at */
    uint64_t moved_at;
};

static void on_poll(uv_poll_t *poll, int status, int events);

static struct socket *socket_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct socket, pipe);
}

static void watch(struct socket *sock, int events)
{
    if (events == sock->events)
        return;
    sock->events = events;
    if (events)
        uv_poll_start(&sock->poll, events, on_poll);
    else
        uv_poll_stop(&sock->poll);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct socket *sock = poll->data;
    if (status < 0) {
        /* libuv has stopped watching. The next system call gives the real error. */
        sock->events = 0;
        events = UV_READABLE | UV_WRITABLE;
    }
    int keep = sock->events & ~(events & UV_WRITABLE);
    if (events & UV_READABLE) {
        /* The last allowance is untouched, so the owner is not reading: stop asking. */
        if (sock->read_allowance == READ_PER_TURN || sock->read_ended || sock->read_failed)
            keep &= ~UV_READABLE;
        sock->read_allowance = READ_PER_TURN;
    }
    watch(sock, keep);
    if (events & UV_WRITABLE) {
        sock->writable = true;
        task_wake(&sock->flush);
    }
    task_wake(sock->pipe.owner);
}

static void note_failure(struct socket *sock, int number)
{
    if (!sock->pipe.error.check)
        error_set(&sock->pipe.error, number == ENOMEM ? CHECK_INTERNAL : CHECK_CONNECTION, "%s",
                  strerror(number));
}

static bool socket_is_dry(struct pipe *pipe)
{
    const struct socket *sock = socket_of(pipe);
    return !sock->read_allowance && !sock->read_ended && !sock->read_failed &&
           sock->events & UV_READABLE;
}

/* Reads to `into`, or if that is NULL, to the kernel pipe `conduit`. */
static enum io receive(struct socket *sock, uint8_t *into, int conduit, size_t size, size_t *got)
{
    if (sock->read_allowance && !sock->read_ended && !sock->read_failed) {
        ssize_t result = into ? recv(sock->fd, into, size, MSG_DONTWAIT)
                              : splice(sock->fd, NULL, conduit, NULL, size, SPLICE_F_NONBLOCK);
        if (result > 0) {
            *got = (size_t)result;
            /* A short read emptied the socket, so asking again would only cost a call. */
            bool more = *got == size && size < sock->read_allowance;
            sock->read_allowance = more ? sock->read_allowance - size : 0;
            return IO_OK;
        }
        sock->read_allowance = 0;
        /* A failed send() may have taken the socket's error, and then a reset reads as an end. */
        sock->read_ended = result == 0 && !sock->write_failed;
        sock->read_failed = result == 0 ? sock->write_failed : errno != EAGAIN && errno != EINTR;
        if (result < 0 && sock->read_failed)
            note_failure(sock, errno);
    }
    if (sock->read_failed || sock->read_ended)
        return sock->read_failed ? IO_FAILED : IO_END;
    watch(sock, sock->events | UV_READABLE);
    return IO_WAIT;
}

static enum io socket_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    struct socket *sock = socket_of(pipe);
    size_t ahead = pipe->wanted && pipe->wanted < READ_AHEAD ? pipe->wanted : READ_AHEAD;
    /* One such read brings a small message whole. A second would only fetch bulk data early. */
    size_t least = sock->read_allowance == READ_PER_TURN ? READ_AHEAD_LEAST : 2 * READ_AHEAD_LEAST;
    uint8_t *room = sock->reads_ahead && size < ahead && ahead >= least
                        ? buf_reserve(&pipe->unread, ahead)
                        : NULL;
    if (!room) {
        buf_clear(&pipe->unread);
        return receive(sock, into, -1, size, got);
    }
    size_t taken = 0;
    enum io result = receive(sock, room, -1, ahead, &taken);
    *got = taken < size ? taken : size;
    memcpy(into, room, *got);
    buf_commit(&pipe->unread, taken);
    buf_consume(&pipe->unread, *got);
    return result;
}

static void fail_writing(struct socket *sock, int number)
{
    note_failure(sock, number);
    sock->write_failed = true;
    /* The peer knows of no fault, so it would wait for the lost bytes, and we for its answer. */
    sock->read_failed |= number == ENOMEM;
    buf_clear(&sock->queue);
    task_wake(sock->pipe.owner);
}

static void send_queue(struct socket *sock)
{
    struct span queued = buf_span(&sock->queue);
    if (queued.len && sock->writable) {
        ssize_t sent = send(sock->fd, queued.data, queued.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno != EAGAIN && errno != EINTR) {
            fail_writing(sock, errno);
            return;
        }
        buf_consume(&sock->queue, sent < 0 ? 0 : (size_t)sent);
        sock->writable = buf_len(&sock->queue) == 0;
        buf_shrink(&sock->queue);
        if (sock->writable && sock->room_wanted)
            task_wake(sock->pipe.owner);
        sock->room_wanted &= !sock->writable;
    }
    if (!sock->writable) {
        watch(sock, sock->events | UV_WRITABLE);
    } else if (sock->shutdown_wanted && !sock->shutdown_done && !sock->write_failed) {
        shutdown(sock->fd, SHUT_WR);
        sock->shutdown_done = true;
    }
}

static void socket_write(struct pipe *pipe, struct span bytes)
{
    struct socket *sock = socket_of(pipe);
    if (sock->write_failed || sock->shutdown_wanted)
        return;
    /* More is likely to follow, and growing step by step would copy all of it once again. */
    if (bytes.len >= BULK && sock->queue.capacity < QUEUE_HIGH && sock->writable &&
        budget_stage() < BUDGET_TIGHT)
        buf_reserve(&sock->queue, QUEUE_HIGH + BULK - buf_len(&sock->queue));
    buf_put(&sock->queue, bytes);
    sock->written += bytes.len;
    if (sock->queue.failed)
        fail_writing(sock, ENOMEM);
    else /* Each protocol above may add a little, and one call can send it all. */
        (bytes.len >= BULK ? task_wake : task_wake_last)(&sock->flush);
}

static enum io socket_room(struct pipe *pipe)
{
    struct socket *sock = socket_of(pipe);
    if (sock->write_failed || sock->read_failed)
        return IO_FAILED;
    /* Once the kernel has refused some, what more is taken would only lie here. */
    size_t queued = buf_len(&sock->queue);
    bool full = (queued && !sock->writable) || queued >= QUEUE_HIGH ||
                (queued >= QUEUE_TIGHT && budget_stage() >= BUDGET_TIGHT);
    sock->room_wanted |= full;
    return full ? IO_WAIT : IO_OK;
}

static void socket_shutdown(struct pipe *pipe)
{
    struct socket *sock = socket_of(pipe);
    sock->shutdown_wanted = true;
    task_wake(&sock->flush);
}

static void free_socket(uv_handle_t *handle)
{
    free(handle->data);
}

static void destroy(struct socket *sock, bool reset)
{
    if (reset)
        setsockopt(sock->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (sock->tracker) {
        sock->tracker->pipe = NULL;
        task_wake(sock->tracker->task);
    }
    resident_leave(&sock->resident);
    deadline_clear(&sock->deadline);
    task_cancel(&sock->flush);
    buf_clear(&sock->queue);
    uv_close((uv_handle_t *)&sock->poll, free_socket);
    close(sock->fd);
}

static bool undelivered(const struct socket *sock)
{
    return buf_len(&sock->queue) || sock->write_failed;
}

static void drop(struct resident *resident)
{
    struct socket *sock = CONTAINER_OF(resident, struct socket, resident);
    send_queue(sock);
    destroy(sock, undelivered(sock));
}

static int unacknowledged(const struct socket *sock)
{
    int bytes;
    return ioctl(sock->fd, SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

/* The kernel may hold megabytes for a slow reader, which the same reset would destroy. */
static bool is_still_delivering(struct socket *sock)
{
    int left = unacknowledged(sock);
    if (left != sock->in_kernel)
        sock->moved_at = loop_now();
    sock->in_kernel = left;
    return left && loop_now() - sock->moved_at < FLUSH_STALL_MS;
}

/* Closing with unread input sends a reset, which can destroy what we sent last, such as the reason
 * for a refusal. So read on, and discard, until the peer closes too. */
static void linger(struct socket *sock)
{
    size_t before = buf_len(&sock->queue);
    bool was_done = sock->shutdown_done;
    send_queue(sock);
    uint8_t discard[16 * 1024];
    size_t got;
    enum io input;
    do
        input = socket_read(&sock->pipe, discard, sizeof discard, &got);
    while (input == IO_OK);

    if (sock->deadline.passed && is_still_delivering(sock))
        deadline_set(&sock->deadline, &sock->flush, LINGER_MS);
    if (input == IO_FAILED || sock->write_failed || sock->deadline.passed ||
        (input == IO_END && sock->shutdown_done))
        destroy(sock, undelivered(sock));
    else if (!sock->deadline.timer || buf_len(&sock->queue) < before ||
             sock->shutdown_done != was_done)
        deadline_set(&sock->deadline, &sock->flush,
                     sock->shutdown_done ? LINGER_MS : FLUSH_STALL_MS);
}

static void run_flush(struct task *task)
{
    struct socket *sock = CONTAINER_OF(task, struct socket, flush);
    if (sock->closed)
        linger(sock);
    else
        send_queue(sock);
}

static void socket_close(struct pipe *pipe, bool clean)
{
    struct socket *sock = socket_of(pipe);
    if (!clean) {
        destroy(sock, true);
        return;
    }
    sock->closed = true;
    sock->reads_ahead = false;
    pipe->owner = &sock->flush;
    resident_join(&sock->resident, drop);
    socket_shutdown(pipe);
}

static const struct pipe_ops socket_ops = {socket_read,     socket_write, socket_room,
                                           socket_shutdown, socket_close, socket_is_dry};

static bool set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

bool socket_tune(int fd)
{
    return set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
           set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S) &&
           set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S) &&
           set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES) &&
           set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX) &&
           set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

struct pipe *socket_pipe(int fd, struct error *error)
{
    struct socket *sock = calloc(1, sizeof *sock);
    int result = sock ? uv_poll_init(loop_uv(), &sock->poll, fd) : UV_ENOMEM;
    if (result < 0) {
        error_set(error, CHECK_INTERNAL, "cannot watch a socket: %s", uv_strerror(result));
        free(sock);
        close(fd);
        return NULL;
    }
    sock->pipe.ops = &socket_ops;
    sock->poll.data = sock;
    sock->fd = fd;
    sock->writable = true;
    sock->flush.run = run_flush;
    return &sock->pipe;
}

enum io socket_connected(struct pipe *pipe)
{
    struct socket *sock = socket_of(pipe);
    struct sockaddr_storage peer;
    if (getpeername(sock->fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0)
        return IO_OK;
    int number = 0;
    getsockopt(sock->fd, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof number});
    if (number)
        note_failure(sock, number);
    if (pipe->error.check)
        return IO_FAILED;
    watch(sock, sock->events | UV_WRITABLE);
    return IO_WAIT;
}

struct endpoints socket_endpoints(struct pipe *pipe)
{
    struct endpoints ends = {0};
    int fd = socket_of(pipe)->fd;
    if (getpeername(fd, &ends.peer.any, &(socklen_t){sizeof ends.peer}) < 0 ||
        getsockname(fd, &ends.local.any, &(socklen_t){sizeof ends.local}) < 0)
        return (struct endpoints){0};
    address_unmap(&ends.peer);
    address_unmap(&ends.local);
    return ends;
}

bool socket_original_destination(struct pipe *pipe, union address *address)
{
    enum {
        ORIGINAL_DESTINATION = 80 /* SO_ORIGINAL_DST, whose header clashes with the C library's */
    };
    return getsockopt(socket_of(pipe)->fd, IPPROTO_IP, ORIGINAL_DESTINATION, &address->v4,
                      &(socklen_t){sizeof address->v4}) == 0;
}

void socket_track(struct pipe *pipe, struct socket_tracker *tracker, struct task *task)
{
    *tracker = (struct socket_tracker){pipe, task};
    socket_of(pipe)->tracker = tracker;
}

bool socket_is_spent(struct pipe *pipe)
{
    const struct socket *sock = socket_of(pipe);
    return sock->closed && sock->shutdown_done && !unacknowledged(sock);
}

static struct socket *socket_below(struct pipe *pipe)
{
    while (pipe && pipe->lower)
        pipe = pipe->lower;
    return pipe && pipe->ops == &socket_ops ? socket_of(pipe) : NULL;
}

uint64_t socket_written(struct pipe *pipe)
{
    const struct socket *sock = socket_below(pipe);
    return sock ? sock->written : 0;
}

uint64_t socket_delivered(struct pipe *pipe)
{
    struct socket *sock = socket_below(pipe);
    if (!sock)
        return 0;
    if (sock->delivered != sock->written)
        sock->delivered = sock->written - buf_len(&sock->queue) - (uint64_t)unacknowledged(sock);
    return sock->delivered;
}

bool socket_can_splice(struct pipe *from, struct pipe *to)
{
    return from->ops == &socket_ops && to->ops == &socket_ops && !from->unread.data &&
           !from->unread.failed && !buf_len(&socket_of(to)->queue) && socket_of(to)->writable &&
           loop_conduit();
}

enum io socket_splice(struct pipe *from, struct pipe *to, size_t *moved)
{
    struct socket *sink = socket_of(to);
    const int *conduit = loop_conduit();
    *moved = 0;
    enum io result = receive(socket_of(from), NULL, conduit[1],
                             budget_stage() >= BUDGET_TIGHT ? QUEUE_TIGHT : CONDUIT_SIZE, moved);
    if (result != IO_OK)
        return result;
    ssize_t sent = splice(conduit[0], NULL, sink->fd, NULL, *moved, SPLICE_F_NONBLOCK);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        fail_writing(sink, errno);
    sink->written += sent < 0 ? 0 : (size_t)sent;
    /* The whole thread shares the conduit, so what the sink did not take moves to its queue. */
    for (size_t left = *moved - (sent < 0 ? 0 : (size_t)sent); left;) {
        uint8_t piece[64 * 1024];
        ssize_t got = read(conduit[0], piece, sizeof piece);
        if (got <= 0) {
            fail_writing(sink, EIO);
            loop_drop_conduit();
            break;
        }
        socket_write(to, span_of(piece, (size_t)got));
        left -= (size_t)got;
    }
    return IO_OK;
}

void socket_read_ahead(struct pipe *pipe)
{
    if (pipe->ops == &socket_ops)
        socket_of(pipe)->reads_ahead = true;
}
