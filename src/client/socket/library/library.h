/* What the files of the socket library share. It keeps no state about any descriptor, so dup(),
 * fork() and threads need no care. Functions return -1 and set errno, as those they stand in for.
 *
 * Most calls go to libc first, where they fail on a TLS socket's descriptor. So other sockets pay
 * nothing, except one getsockname() for each option. */
#pragma once

#include <errno.h>
#include <hopseal/socket.h>
#include <netdb.h>
#include <stdbool.h>

#include "client/socket/wire.h"

/* Declares `tls_NAME`, exported as NAME. libc's own prototypes vary with its feature macros. */
#define STANDS_IN(name, ...)                                                                       \
    __attribute__((visibility("default"))) int tls_##name(__VA_ARGS__) __asm__(#name)

STANDS_IN(socket, int family, int type, int protocol);
STANDS_IN(connect, int fd, const struct sockaddr *address, socklen_t len);
STANDS_IN(bind, int fd, const struct sockaddr *address, socklen_t len);
STANDS_IN(listen, int fd, int backlog);
STANDS_IN(accept, int fd, struct sockaddr *address, socklen_t *len);
STANDS_IN(accept4, int fd, struct sockaddr *address, socklen_t *len, int flags);
STANDS_IN(getsockname, int fd, struct sockaddr *address, socklen_t *len);
STANDS_IN(getpeername, int fd, struct sockaddr *address, socklen_t *len);
STANDS_IN(setsockopt, int fd, int level, int option, const void *value, socklen_t len);
STANDS_IN(getsockopt, int fd, int level, int option, void *value, socklen_t *len);
STANDS_IN(getaddrinfo, const char *host, const char *service, const struct addrinfo *hints,
          struct addrinfo **found);

struct libc {
    __typeof__(tls_socket) *socket;
    __typeof__(tls_connect) *connect, *bind;
    __typeof__(tls_listen) *listen;
    __typeof__(tls_accept) *accept, *getsockname, *getpeername;
    __typeof__(tls_accept4) *accept4;
    __typeof__(tls_setsockopt) *setsockopt;
    __typeof__(tls_getsockopt) *getsockopt;
    __typeof__(tls_getaddrinfo) *getaddrinfo;
};

/* The functions that we stand in for. */
const struct libc *libc(void);

static inline int fail_with(int number)
{
    errno = number;
    return -1;
}

/* These two leave errno alone. The second returns `result`. */
bool is_tls_socket(int fd);
int close_after(int fd, int result);

struct library_call {
    enum call_type type;
    uint32_t number;
    const void *value;
    size_t len;

    void *answer; /* ERANGE if it is longer than `answer_len`, which then says how long it is */
    size_t answer_len;
    int *given; /* gets the descriptor, which is close-on-exec */
};

int call_daemon(int fd, struct library_call *call);
int ask_status(int fd, bool take_error, struct wire_status *status);

/* The TCP socket under `fd`, for the caller to close. */
int borrow_tcp(int fd);

/* Starts the handshake of an upgraded socket if it has what it needs, and waits as connect(). */
int continue_upgrade(int fd);

/* TCP_UPGRADE_TLS. */
int upgrade(int fd, const char *name, socklen_t len);
