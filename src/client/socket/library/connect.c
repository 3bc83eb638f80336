/* connect() and TCP_UPGRADE_TLS. The look-up and the TCP connection are made here, with the
 * caller's own rights. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "client/socket/library/library.h"

enum {
    ADDRESS_PATIENCE_MS = 2000 /* before a blocking connect() tries the name's next address */
};

static bool blocks(int fd)
{
    return !(fcntl(fd, F_GETFL) & O_NONBLOCK);
}

static int await_handshake(int fd)
{
    struct timeval limit = {0};
    libc()->getsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, &(socklen_t){sizeof limit});
    struct timespec span = {limit.tv_sec, limit.tv_usec * 1000};
    int ready = ppoll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1,
                      timerisset(&limit) ? &span : NULL, NULL);
    if (ready <= 0)
        return ready < 0 ? -1 : fail_with(EINPROGRESS);
    struct wire_status status;
    if (ask_status(fd, false, &status) < 0)
        return -1;
    return status.phase == PHASE_CONNECTED
               ? 0
               : fail_with(status.error ? (int)status.error : ECONNABORTED);
}

static int start_handshake(int fd)
{
    static char ballast[WIRE_BALLAST];
    /* If that does not fit, the descriptor is not writable as it is. */
    if (send(fd, ballast, sizeof ballast, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EAGAIN)
        return -1;
    if (call_daemon(fd, &(struct library_call){.type = CALL_START}) < 0)
        return -1;
    return blocks(fd) ? await_handshake(fd) : fail_with(EINPROGRESS);
}

static int look_up(struct wire_route *route, int family)
{
    struct addrinfo *found,
        hints = {.ai_family = family == AF_INET ? AF_INET : AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    if (libc()->getaddrinfo(route->host, NULL, &hints, &found) != 0)
        return fail_with(EHOSTUNREACH);
    for (struct addrinfo *at = found; at && route->count < WIRE_ADDRESSES_MAX; at = at->ai_next) {
        union wire_address *address = &route->addresses[route->count++];
        memcpy(address, at->ai_addr, at->ai_addrlen);
        *(at->ai_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port) =
            htons((uint16_t)route->port);
    }
    freeaddrinfo(found);
    return 0;
}

static int dial_one(int tcp, int family, union wire_address to, bool wait)
{
    if (family == AF_INET6 && to.any.sa_family == AF_INET) {
        struct sockaddr_in v4 = to.v4;
        to.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = v4.sin_port};
        memset(&to.v6.sin6_addr.s6_addr[10], 0xff, 2);
        memcpy(&to.v6.sin6_addr.s6_addr[12], &v4.sin_addr, sizeof v4.sin_addr);
    }
    if (libc()->connect(tcp, &to.any, sizeof to) < 0 && errno != EINPROGRESS)
        return -1;
    if (!wait)
        return 0;
    int number = ETIMEDOUT;
    if (poll(&(struct pollfd){.fd = tcp, .events = POLLOUT}, 1, ADDRESS_PATIENCE_MS) != 0)
        libc()->getsockopt(tcp, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof number});
    if (!number)
        return 0;
    libc()->connect(tcp, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
    return fail_with(number);
}

/* Leaves `tcp` connected or connecting. */
static int dial(int tcp, struct wire_route *route, bool may_wait)
{
    int family = AF_INET;
    libc()->getsockopt(tcp, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    if (!route->count && look_up(route, family) < 0)
        return -1;
    for (uint32_t i = 0; i < route->count; i++)
        if (dial_one(tcp, family, route->addresses[i], may_wait && i + 1 < route->count) == 0)
            return 0;
    return -1;
}

int tls_connect(int fd, const struct sockaddr *address, socklen_t len)
{
    int result = libc()->connect(fd, address, len);
    if (result == 0 || errno != EINVAL || !is_tls_socket(fd))
        return result;
    /* The kernel takes no address as long as a sockaddr_host, and so has not looked at it. */
    if (!address)
        return fail_with(EFAULT);
    int tcp;
    struct wire_route route;
    if (call_daemon(fd, &(struct library_call){.type = CALL_ROUTE,
                                               .value = address,
                                               .len = len,
                                               .answer = &route,
                                               .answer_len = sizeof route,
                                               .given = &tcp}) < 0 ||
        close_after(tcp, dial(tcp, &route, blocks(fd))) < 0)
        return -1;
    return start_handshake(fd);
}

int continue_upgrade(int fd)
{
    struct wire_status status;
    if (ask_status(fd, false, &status) < 0)
        return -1;
    if (status.phase != PHASE_UPGRADABLE)
        return 0;
    return start_handshake(fd) == 0 || errno == EINPROGRESS ? 0 : -1;
}

static void copy_timeout(int from, int to, int option)
{
    struct timeval limit;
    if (libc()->getsockopt(from, SOL_SOCKET, option, &limit, &(socklen_t){sizeof limit}) == 0)
        libc()->setsockopt(to, SOL_SOCKET, option, &limit, sizeof limit);
}

int upgrade(int fd, const char *name, socklen_t len)
{
    int own, status_flags = fcntl(fd, F_GETFL);
    if (is_tls_socket(fd))
        return fail_with(EISCONN);
    if (call_daemon(fd, &(struct library_call){.type = CALL_OPEN,
                                               .number = len ? UPGRADE_CLIENT : UPGRADE_SERVER,
                                               .given = &own}) < 0)
        return -1;
    fcntl(own, F_SETFL, status_flags);
    copy_timeout(fd, own, SO_RCVTIMEO);
    copy_timeout(fd, own, SO_SNDTIMEO);
    if (close_after(own, dup3(own, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0)) < 0)
        return -1;
    return len && name[0] ? tls_setsockopt(fd, IPPROTO_TLS, TLS_REMOTE_HOSTNAME, name, len)
                          : continue_upgrade(fd);
}
