#include "client/socket/daemon/edge.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    EVENTS_PER_TURN = 256
};

static _Thread_local int epoll = -1;
static _Thread_local uv_poll_t watcher;

static void on_events(uv_poll_t *handle, int status, int ready)
{
    (void)handle, (void)status, (void)ready;
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(epoll, events, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        struct edge *edge = events[i].data.ptr;
        edge->seen |= events[i].events;
        task_wake(edge->task);
    }
}

bool edges_open(struct error *error)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    int result = fd < 0 ? -errno : uv_poll_init(loop_uv(), &watcher, fd);
    if (result < 0) {
        if (fd >= 0)
            close(fd);
        return fail(error, CHECK_INTERNAL, "cannot watch sockets: %s", uv_strerror(result));
    }
    epoll = fd;
    uv_poll_start(&watcher, UV_READABLE, on_events);
    return true;
}

void edges_close(void)
{
    if (epoll < 0)
        return;
    uv_close((uv_handle_t *)&watcher, NULL);
    close(epoll);
    epoll = -1;
}

bool edge_watch(struct edge *edge, int fd, struct task *task)
{
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = edge}};
    bool ok = epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
    *edge = (struct edge){.task = ok ? task : NULL, .fd = fd};
    return ok;
}

void edge_forget(struct edge *edge)
{
    if (edge->task)
        epoll_ctl(epoll, EPOLL_CTL_DEL, edge->fd, NULL);
    edge->task = NULL;
}
