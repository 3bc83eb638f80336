/* Making sockets, and their addresses. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client/socket/library/library.h"

enum {
    FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC
};

/* For a descriptor from the daemon, which blocks and is close-on-exec. */
static int with_flags(int fd, int flags)
{
    if (flags & SOCK_NONBLOCK)
        fcntl(fd, F_SETFL, O_NONBLOCK);
    if (!(flags & SOCK_CLOEXEC))
        fcntl(fd, F_SETFD, 0);
    return fd;
}

int tls_socket(int family, int type, int protocol)
{
    if (protocol != IPPROTO_TLS || (family != AF_INET && family != AF_INET6) ||
        (type & ~FLAGS) != SOCK_STREAM)
        return libc()->socket(family, type, protocol);
    /* Made here, it belongs to the caller's network namespace, user and control group. */
    int fd, tcp = libc()->socket(family, SOCK_STREAM | FLAGS, 0);
    if (tcp < 0 || call_daemon(tcp, &(struct library_call){.type = CALL_OPEN, .given = &fd}) < 0)
        return close_after(tcp, -1);
    /* Under the lowest free number, as socket() promises. */
    return close_after(fd,
                       dup3(fd, tcp, O_CLOEXEC) < 0 ? close_after(tcp, -1) : with_flags(tcp, type));
}

/* Programs pass a socket's protocol to it, and its results to socket(). */
int tls_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                    struct addrinfo **found)
{
    if (!hints || hints->ai_protocol != IPPROTO_TLS ||
        (hints->ai_socktype && hints->ai_socktype != SOCK_STREAM))
        return libc()->getaddrinfo(host, service, hints, found);
    struct addrinfo tcp = *hints;
    tcp.ai_protocol = IPPROTO_TCP;
    int result = libc()->getaddrinfo(host, service, &tcp, found);
    for (struct addrinfo *at = result ? NULL : *found; at; at = at->ai_next)
        at->ai_protocol = IPPROTO_TLS;
    return result;
}

int tls_bind(int fd, const struct sockaddr *address, socklen_t len)
{
    int result = libc()->bind(fd, address, len);
    if (result == 0 || !is_tls_socket(fd))
        return result;
    int tcp = borrow_tcp(fd);
    if (tcp < 0)
        return -1;
    result = close_after(tcp, libc()->bind(tcp, address, len));
    if (result == 0 || errno != EACCES)
        return result;
    return call_daemon(fd, &(struct library_call){.type = CALL_BIND, .value = address, .len = len});
}

int tls_listen(int fd, int backlog)
{
    int result = libc()->listen(fd, backlog);
    if (result == 0 || !is_tls_socket(fd))
        return result;
    return call_daemon(fd,
                       &(struct library_call){.type = CALL_LISTEN, .number = (uint32_t)backlog});
}

static int give_address(const union wire_address *address, struct sockaddr *into, socklen_t *len)
{
    socklen_t size = address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    if (into && len) {
        memcpy(into, address, *len < size ? *len : size);
        *len = size;
    }
    return 0;
}

/* The descriptor itself waits, so O_NONBLOCK, SO_RCVTIMEO and signals work as ever. */
static int accept_tls(int fd, struct sockaddr *address, socklen_t *len, int flags)
{
    struct wire_status status;
    if (ask_status(fd, false, &status) < 0)
        return -1;
    if (status.phase != PHASE_LISTENING || flags & ~FLAGS)
        return fail_with(EINVAL);
    union wire_address peer;
    int accepted = -1;
    ssize_t got = wire_receive(fd, &peer, sizeof peer, &accepted);
    if (got != sizeof peer || accepted < 0)
        return close_after(accepted, got < 0 ? -1 : fail_with(EINVAL));
    give_address(&peer, address, len);
    return with_flags(accepted, flags);
}

int tls_accept(int fd, struct sockaddr *address, socklen_t *len)
{
    int result = libc()->accept(fd, address, len);
    return result < 0 && errno == EINVAL && is_tls_socket(fd) ? accept_tls(fd, address, len, 0)
                                                              : result;
}

int tls_accept4(int fd, struct sockaddr *address, socklen_t *len, int flags)
{
    int result = libc()->accept4(fd, address, len, flags);
    return result < 0 && errno == EINVAL && is_tls_socket(fd) ? accept_tls(fd, address, len, flags)
                                                              : result;
}

static int get_name(int fd, struct sockaddr *address, socklen_t *len, bool of_peer)
{
    socklen_t room = len ? *len : 0;
    int result = (of_peer ? libc()->getpeername : libc()->getsockname)(fd, address, len);
    if (result < 0 || !len ||
        (room >= sizeof address->sa_family && address->sa_family != AF_UNIX) || !is_tls_socket(fd))
        return result;
    struct wire_status status;
    if (ask_status(fd, false, &status) < 0)
        return -1;
    if (of_peer && status.phase != PHASE_CONNECTED)
        return fail_with(ENOTCONN);
    *len = room;
    return give_address(of_peer ? &status.peer : &status.local, address, len);
}

int tls_getsockname(int fd, struct sockaddr *address, socklen_t *len)
{
    return get_name(fd, address, len, false);
}

int tls_getpeername(int fd, struct sockaddr *address, socklen_t *len)
{
    return get_name(fd, address, len, true);
}
