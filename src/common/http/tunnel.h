/* A tunnel exchange as a pipe. It takes the exchange, and closes it on failure, which is NULL. */
#pragma once

#include "common/http/session.h"

/* Writes a CONNECT for `target`, with `fields`, to an exchange that we opened. The pipe can be
 * written at once; any answer but 2xx fails it with CHECK_STATUS. */
struct pipe *tunnel_open(struct exchange *exchange, const char *target, struct span fields,
                         struct error *error);

/* A session that serves one tunnel, whose pipe takes it and closes it last. */
struct tunnel_carrier {
    struct session *session;
    /* Closing it would drop what waits behind flow control, here or further on. So a clean close
     * waits for the peer's own end, which shows that it has everything. */
    bool lingers;
    /* If set, it names whoever refused the tunnel, or gives NULL. */
    const char *(*refuser)(const struct session *session, const struct exchange *exchange);
};

/* As tunnel_open(), on the first exchange of a new session. */
struct pipe *tunnel_open_on(struct tunnel_carrier carrier, const char *target, struct span fields,
                            struct error *error);

/* For a pipe from tunnel_open(): IO_OK once the answer is 2xx. `status` may be NULL; it gets the
 * answer's status, or 0 if none has come. */
MUST_CHECK enum io tunnel_opened(struct pipe *pipe, unsigned *status);

/* Answers 200 on an accepted exchange whose CONNECT has been read. */
struct pipe *tunnel_accept(struct exchange *exchange, struct error *error);

/* The exchange under any of these pipes. */
const struct exchange *tunnel_exchange(struct pipe *pipe);
