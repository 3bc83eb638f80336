/* A channel as a session: audited records over HTTP/2, once the handshake is done.
 *
 * Each of these takes its pipes, and aborts them on failure. They copy the keys that they need, and
 * `self`, our name in notices. */
#pragma once

#include "common/audit/keyring.h"
#include "common/http/session.h"

/* Either end. It holds `path`. Reading gives only verified parts, and never a receipt; writing
 * makes us the source. A failed check fails the session and all its exchanges, and tells the peer.
 */
struct session *channel_endpoint(struct pipe *pipe, enum side side, struct path *path,
                                 const struct keyring *keys, const struct session_limits *limits,
                                 const char *self, struct error *error);

/* A middlebox's two segments. Exchanges accepted from `*client` and opened on `*server` give parts
 * with their `record`, receipts among them, and writing a part logs what we did to it. Nothing can
 * be verified here, but heads are valid and parts are in order, and no number is accepted twice. A
 * part without a record is our own: inserted DATA, or an answer to a request whose head was the
 * last part read. `path` is the one that middlebox_path() makes, and is not held. */
MUST_CHECK bool channel_relay(struct pipe *client_pipe, struct pipe *server_pipe, struct path *path,
                              const struct keyring *keys, const struct session_limits *limits,
                              const char *self, struct session **client, struct session **server,
                              struct error *error);

/* session_open() for a middlebox: opens the exchange that continues `accepted`, under its number.
 * `accepted` is the one that session_accept() gave, or any that runs on it. */
MUST_CHECK enum io channel_continue(struct session *server, struct exchange *accepted,
                                    struct exchange **exchange);
