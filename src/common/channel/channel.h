/* A channel as a session: audited records over HTTP/2, once the handshake is done.
 *
 * Each of these takes its pipes, and aborts them on failure. They copy the keys that they need, and
 * `self`, our name in notices. */
#pragma once

#include "common/audit/findings.h"
#include "common/audit/keyring.h"
#include "common/http/session.h"

/* The CONNECT that carries the inner layers has this field, with their number. */
#define LAYERS_FIELD "hopseal-layers"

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
 * last part read, or was kept. `path` is the one that middlebox_path() makes. */
MUST_CHECK bool channel_relay(struct pipe *client_pipe, struct pipe *server_pipe, struct path *path,
                              const struct keyring *keys, const struct session_limits *limits,
                              const char *self, struct session **client, struct session **server,
                              struct error *error);

/* session_open() for a middlebox: opens the exchange that continues `accepted`, under its number.
 * `accepted` is the one that session_accept() gave, or any that runs on it. After IO_WAIT, the
 * owner of one of the two sessions is woken.
 */
MUST_CHECK enum io channel_continue(struct session *server, struct exchange *accepted,
                                    struct exchange **exchange);

/* Has any session hold the path that leads to its peer. Returns `session`, which may be NULL. */
struct session *session_set_path(struct session *session, struct path *path);
/* NULL without TLS, and between a middlebox's segments. */
struct path *session_path(const struct session *session);

/* These three look for a channel's exchange in any exchange, which may be NULL, and below it. */
/* What the checks have found so far; NULL unless it runs at the end of a channel. */
const struct findings *exchange_findings(const struct exchange *exchange);
/* For a middlebox that has just read a request's head, and may answer it after reading more. False
 * for lack of memory. */
MUST_CHECK bool exchange_keep_head(struct exchange *exchange);
/* For a gateway: `own` is where it keeps what it has done to the exchange, and the far end is told
 * of that. It must outlive the exchange. */
void exchange_declare(struct exchange *exchange, const struct findings *own);
