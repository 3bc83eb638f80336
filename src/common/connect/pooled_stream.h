/* The framing of a pooled segment: HTTP/2 under PROTOCOL_POOL, with a tunnel for each channel. */
#pragma once

#include "common/audit/handshake/hello.h"
#include "common/http/session.h"

enum {
    POOLED_CHANNELS_MAX = 256 /* at once, on one connection */
};

/* Takes `pipe`, whose TLS handshake is done, and aborts it on failure, which is NULL. */
struct session *pooled_session(struct pipe *pipe, enum side side, uint64_t idle_ms,
                               struct error *error);

/* Both take an exchange of such a session, and close it on failure, which is NULL. The first sends
 * the hello, and the second answers an accepted one. */
struct pipe *pooled_stream_open(struct exchange *exchange, const struct hello *hello,
                                const struct trail *trail, struct error *error);
struct pipe *pooled_stream_accept(struct exchange *exchange, struct error *error);

/* A whole hello message. It is read on a connection that was made for `origin`. */
void pooled_hello_write(struct buf *out, const struct hello *hello, const struct trail *trail);
MUST_CHECK bool pooled_hello_read(struct span message, const char *origin, struct hello *hello,
                                  struct trail *trail, struct error *error);

/* As tls_pooled(), for one of those pipes once its tunnel is open. */
struct pipe *pooled_stream_bind(struct pipe *stream, const struct hello *hello,
                                struct error *error);
