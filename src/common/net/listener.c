#include "common/net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/net/socket.h"

enum {
    BACKLOG = 65535, /* the kernel lowers it to net.core.somaxconn */
    PAUSE_MS = 50,
};

struct listener {
    uv_poll_t poll;
    int fd;
    bool ready; /* the owner was woken, and has not yet emptied the backlog */
    struct task *owner;
    struct deadline pause;
};

static bool turn_on(int fd, int level, int option)
{
    return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0;
}

static int bind_socket(const union address *address, struct error *error)
{
    int family = address->any.sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && turn_on(fd, SOL_SOCKET, SO_REUSEADDR) && socket_tune(fd) &&
        (family == AF_INET || turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY)) &&
        bind(fd, &address->any, address_size(address)) == 0 && listen(fd, BACKLOG) == 0)
        return fd;
    int number = errno;
    const char *advice = number == EADDRINUSE ? "; stop what listens there, or choose another port"
                         : number == EACCES   ? "; a low port needs root or CAP_NET_BIND_SERVICE"
                         : number == EADDRNOTAVAIL ? "; this machine does not have that address"
                                                   : "";
    char text[ADDRESS_TEXT_SIZE];
    error_set(error, CHECK_CONFIG, "cannot listen on %s: %s%s", address_text(address, text),
              strerror(number), advice);
    if (fd >= 0)
        close(fd);
    return -1;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    struct listener *listener = poll->data;
    if (listener->ready)
        uv_poll_stop(poll);
    listener->ready = true;
    task_wake(listener->owner);
}

static struct listener *watch_socket(int fd, struct task *owner, struct error *error)
{
    struct listener *listener = calloc(1, sizeof *listener);
    int result = listener ? uv_poll_init(loop_uv(), &listener->poll, fd) : UV_ENOMEM;
    if (result < 0) {
        error_set(error, CHECK_INTERNAL, "cannot watch a socket: %s", uv_strerror(result));
        free(listener);
        close(fd);
        return NULL;
    }
    listener->poll.data = listener;
    listener->fd = fd;
    listener->owner = owner;
    uv_poll_start(&listener->poll, UV_READABLE, on_poll);
    return listener;
}

struct listener *listener_open(const union address *address, struct task *owner,
                               struct error *error)
{
    int fd = bind_socket(address, error);
    return fd < 0 ? NULL : watch_socket(fd, owner, error);
}

struct listener *listener_adopt(int fd, union address *address, struct task *owner,
                                struct error *error)
{
    int listening = 0;
    memset(address, 0, sizeof *address);
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening}) ==
            0 &&
        listening && socket_tune(fd) && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 &&
        getsockname(fd, &address->any, &(socklen_t){sizeof *address}) == 0)
        return watch_socket(fd, owner, error);
    return fail_null(
        error, CHECK_CONFIG,
        "inherited descriptor %d is not a listening TCP socket; use ListenStream= with a "
        "port, and Accept=no",
        fd);
}

union address listener_address(const struct listener *listener)
{
    union address address = {0};
    getsockname(listener->fd, &address.any, &(socklen_t){sizeof address});
    return address;
}

void listener_look_again(struct listener *listener)
{
    listener->ready = true;
    deadline_clear(&listener->pause);
}

/* The kernel reports a shortage of descriptors before it looks at the backlog. */
static bool backlog_is_empty(const struct listener *listener)
{
    return poll(&(struct pollfd){.fd = listener->fd, .events = POLLIN}, 1, 0) == 0;
}

enum io listener_accept(struct listener *listener, int *fd, union address *peer,
                        struct error *error)
{
    if (!listener->ready || (listener->pause.timer && !listener->pause.passed))
        return IO_WAIT;
    deadline_clear(&listener->pause);
    memset(peer, 0, sizeof *peer);
    *fd =
        accept4(listener->fd, &peer->any, &(socklen_t){sizeof *peer}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (*fd >= 0) {
        address_unmap(peer);
        return IO_OK;
    }
    int cause = errno;
    if (cause == EAGAIN || cause == EINTR || cause == ECONNABORTED || backlog_is_empty(listener)) {
        listener->ready = false;
        if (!uv_is_active((uv_handle_t *)&listener->poll))
            uv_poll_start(&listener->poll, UV_READABLE, on_poll);
        return IO_WAIT;
    }
    error_set(error, CHECK_LIMIT, "cannot accept connections: %s%s", strerror(cause),
              cause == EMFILE ? "; raise the limit on descriptors (ulimit -Hn)" : "");
    uv_poll_stop(&listener->poll);
    deadline_set(&listener->pause, listener->owner, PAUSE_MS);
    return IO_FAILED;
}

static void free_listener(uv_handle_t *handle)
{
    free(handle->data);
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    deadline_clear(&listener->pause);
    uv_close((uv_handle_t *)&listener->poll, free_listener);
    close(listener->fd);
}

static bool is_local(const union address *address)
{
    int family = address->any.sa_family;
    if (family == AF_INET && ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET)
        return true;
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return true;
    bool found = false;
    for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != family)
            continue;
        union address own;
        memcpy(&own, each->ifa_addr, address_size(address));
        *(family == AF_INET ? &own.v4.sin_port : &own.v6.sin6_port) = htons(address_port(address));
        found = address_equal(&own, address);
    }
    freeifaddrs(interfaces);
    return found;
}

bool listener_reached_by(const union address *bound, const union address *target)
{
    union address to = *target;
    address_unmap(&to);
    if (to.any.sa_family != bound->any.sa_family || address_port(&to) != address_port(bound))
        return false;
    /* The kernel connects a wildcard to loopback. */
    if (address_is_wildcard(&to) && to.any.sa_family == AF_INET)
        to.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else if (address_is_wildcard(&to))
        to.v6.sin6_addr = in6addr_loopback;
    return address_is_wildcard(bound) ? is_local(&to) : address_equal(bound, &to);
}
