/* HTTP/2 as a session. */
#pragma once

#include "common/http/session.h"

/* These bound a session's memory. A stream holds at most its window of unread DATA. It starts at
 * HTTP2_WINDOW, and streams that move much share HTTP2_ALLOWANCE. A stream takes output only while
 * its peer's window is open, and the session has less than HTTP2_BACKLOG waiting for the pipe. */
enum {
    HTTP2_WINDOW = 32 * 1024,
    HTTP2_WINDOW_LEAST = 16 * 1024,    /* a whole frame, since some peers wait for room for one */
    HTTP2_ALLOWANCE = 3 * 1024 * 1024, /* two thirds fill 100 Mbit/s at a round trip of 100 ms */
    HTTP2_QUEUE = 128 * 1024,          /* of a stream's output, beside the last part written */
    HTTP2_BACKLOG = 512 * 1024,
    HTTP2_CONNECTION_WINDOW = 4 * 1024 * 1024,
    HTTP2_DISCARD_MAX = 4 * 1024 * 1024, /* of an upload that was answered early */
};

/* Takes `pipe`, and aborts it on failure, which is NULL. A WebSocket upgrade travels as an extended
 * CONNECT; one that cannot fails with `needs_http1`. */
struct session *http2_session(struct pipe *pipe, enum side side,
                              const struct session_limits *limits, struct error *error);

/* For an exchange that we opened: true until the peer is known to have read past its head without
 * refusing it. Asking has the session find out, in one round trip, and wake the exchange's owner.
 * False for an exchange that does not run on HTTP/2. */
bool http2_may_refuse(struct exchange *exchange);

/* The id of the stream that `exchange` is or runs on; 0 if there is none, or it has none yet. */
uint32_t http2_stream_id(const struct exchange *exchange);

/* For a stream: the pipe under its session, or NULL once that is closed. */
struct pipe *http2_connection(const struct exchange *exchange);

/* For a stream that we opened: its session opens no more, and ends when it has none. */
void http2_shun(const struct exchange *exchange);

/* For a protocol that runs on HTTP/2, and has its own ways to tell of failures and of draining. */
struct http2_hooks {
    /* GOAWAY's debug data, for the `why` of session_close(); and back, or false if it is none. */
    void (*write_goaway)(struct buf *debug, const struct error *why, const void *context);
    bool (*read_goaway)(struct span debug, struct error *error);
    /* The same between the `why` of exchange_close() and the code of RST_STREAM. */
    uint32_t (*write_reset)(const struct error *why);
    bool (*read_reset)(uint32_t code, struct error *error);
    /* A server announces a drain with a PING alone, since a first GOAWAY would forbid its client to
     * pass on the requests that are still coming to it. A client then stops opening exchanges,
     * unless it `outstays` and goes on until they are refused. */
    bool outstays;
    /* Each stream carries a whole connection, which bounds its own memory and reads all that comes.
     * So streams share no allowance, and once read, each has a window of HTTP2_CONNECTION_WINDOW.
     */
    bool carries_connections;
};

/* The same with `hooks`. They and `context` must outlive the session. */
struct session *http2_session_with(struct pipe *pipe, enum side side,
                                   const struct session_limits *limits,
                                   const struct http2_hooks *hooks, const void *context,
                                   struct error *error);
