/* The HTTP/2 session that carries a channel. It differs from an ordinary one only in how failures
 * travel: session_close() sends `why` as a notice in GOAWAY, and a notice that arrives becomes the
 * error of the session and its exchanges; exchange_close() sends the check of `why` in the reset's
 * code, and such a code that arrives becomes a hint in the exchange's error. */
#pragma once

#include "common/http/h2/http2.h"

/* As http2_session(). `self` is our name in notices, and must outlive the session. */
struct session *carrier_session(struct pipe *pipe, enum side side,
                                const struct session_limits *limits, const char *self,
                                struct error *error);
/* A middlebox's toward the server, which outstays a drain: what the client sent before it heard of
 * one must still get through. */
struct session *carrier_onward(struct pipe *pipe, const struct session_limits *limits,
                               const char *self, struct error *error);
/* That of a pooled segment, whose streams each carry one of those. */
struct session *carrier_pooled(struct pipe *pipe, enum side side,
                               const struct session_limits *limits, struct error *error);
