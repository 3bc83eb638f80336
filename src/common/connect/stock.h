/* A session on TLS, in whichever version of HTTP was negotiated. */
#pragma once

#include "common/channel/channel.h"

/* Takes `pipe`, whose TLS handshake is done, and aborts it on failure, which is NULL. The session
 * holds `path`. */
struct session *stock_session(struct pipe *pipe, enum side side, struct path *path,
                              const struct session_limits *limits, struct error *error);
/* The same for a peer that speaks no HTTP, as raw_session() does. */
struct session *stock_raw_session(struct pipe *pipe, enum side side, struct path *path,
                                  struct error *error);

/* The path of a TLS pipe that is no channel, or NULL for lack of memory. `own` is the server's
 * certificate, and NULL at the client. */
struct path *stock_path(struct pipe *pipe, const char *origin, struct identity *own,
                        struct error *error);
