/* Tunnels without HTTP: the bytes of a pipe as one tunnel exchange. */
#pragma once

#include "common/base/name.h"
#include "common/http/session.h"

enum {
    RAW_UNUSED_MS =
        1000 /* then a client's session ends, for its peer already holds a target open */
};

/* The opening side of a tunnel whose far end is `pipe`: any CONNECT is answered with 200. Takes
 * `pipe`, and aborts it for lack of memory, which is NULL. */
struct exchange *raw_exchange(struct pipe *pipe);

/* The accepting side of one whose near end is `pipe`: its request is a CONNECT for `target`, and
 * any answer but 2xx aborts the pipe. Otherwise the same. */
struct exchange *raw_request(struct pipe *pipe, const struct host_port *target);

/* A session for a peer that speaks no HTTP inside TLS, such as stunnel. It carries one tunnel: a
 * client may open it once, and a server accepts it as a CONNECT for `origin`, port 443. Any
 * answer but 2xx aborts the pipe. Takes `pipe`, and aborts it on failure, which is NULL. */
struct session *raw_session(struct pipe *pipe, enum side side, const char *origin,
                            struct error *error);
