/* What the socket library and the daemon say to each other. Both run on one machine, so the
 * structures travel as they are.
 *
 * A program's descriptor is one end of a Unix socket pair, and the daemon holds the other end, the
 * TCP socket and all state. Each call is a connection to the daemon: a header and a value each way,
 * and at most one descriptor. Every call but CALL_OPEN shows the program's descriptor, as proof
 * that it holds the socket. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>
#include <sys/types.h>

#define DAEMON_DEFAULT_PATH "/run/hopseal/socket"

/* The abstract name of a program's end starts with this, after the NUL. */
#define SOCKET_NAME_PREFIX "hopseal-tls/"

enum {
    WIRE_VERSION = 1,
    WIRE_VALUE_MAX = 512 * 1024,
    WIRE_ADDRESSES_MAX = 16,

    /* The send buffer of a program's end, as the kernel counts it. It polls as writable while at
     * most a quarter is in use, so this much unread ballast holds POLLOUT back. */
    WIRE_SEND_BUFFER = 256 * 1024,
    WIRE_BALLAST = WIRE_SEND_BUFFER / 4,
};

enum call_type {
    CALL_OPEN =
        1,       /* takes a TCP socket, and `number` is an enum upgrade; gives the program's end */
    CALL_STATUS, /* gives a wire_status; a `number` of 1 takes the pending error */
    CALL_BORROW, /* gives the TCP socket, or ESHUTDOWN once that is closed */
    CALL_SET,    /* `number` is the option */
    CALL_GET,
    CALL_ROUTE,  /* takes the address from connect(); gives a wire_route and the TCP socket */
    CALL_START,  /* the TCP socket is connecting or connected, and the ballast is written */
    CALL_BIND,   /* takes an address that the caller was not allowed to bind */
    CALL_LISTEN, /* `number` is the backlog */
};

enum upgrade {
    UPGRADE_NONE,
    UPGRADE_CLIENT,
    UPGRADE_SERVER,
};

struct wire_header {
    uint16_t version, type;
    uint32_t number; /* in an answer: errno, or 0 */
    uint32_t length; /* of the value that follows */
};

union wire_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum socket_phase {
    PHASE_FRESH,
    PHASE_UPGRADABLE, /* upgraded, and with the options that the handshake needs */
    PHASE_CONNECTING,
    PHASE_CONNECTED, /* now or earlier */
    PHASE_FAILED,    /* it never connected */
    PHASE_LISTENING,
};

struct wire_status {
    uint32_t phase, error;
    union wire_address local, peer;
};

/* Where to connect: these addresses, or without any, those of `host`. */
struct wire_route {
    char host[256];
    uint32_t port, count;
    union wire_address addresses[WIRE_ADDRESSES_MAX];
};

/* A listener's descriptor carries, for each finished handshake, the peer's wire_address with the
 * new socket attached. */

/* sendmsg() and recvmsg() with one descriptor, where -1 is none. One that arrives is close-on-exec,
 * and any more are closed. Receiving fails with EMFILE if there was no room for it. */
ssize_t wire_send(int socket, const void *bytes, size_t len, int fd);
ssize_t wire_receive(int socket, void *into, size_t size, int *fd);
