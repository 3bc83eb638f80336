/* A tunnel exchange as a pipe. It takes the exchange, and closes it on failure, which is NULL. */
#pragma once

#include "common/http/session.h"

/* A session that serves one tunnel, whose pipe takes it and closes it last. */
struct tunnel_carrier {
    struct session *session;
    /* Closing it would drop what waits behind flow control, here or further on. So a clean close
     * waits for the peer's own end, which shows that it has everything. */
    bool lingers;
    /* If set, it names whoever refused the tunnel, or gives NULL. */
    const char *(*refuser)(const struct session *session, const struct exchange *exchange);
};

/* Writes a CONNECT for `target`, with `fields`, as the first exchange of a new session. The pipe
 * can be written at once; any answer but 2xx fails it with CHECK_STATUS. */
struct pipe *tunnel_open(struct tunnel_carrier carrier, const char *target, struct span fields,
                         struct error *error);

/* The same on an exchange of a session that has other uses. It lingers. */
struct pipe *tunnel_ask(struct exchange *exchange, const char *target, struct error *error);

/* For a pipe from either: IO_OK once the answer is 2xx. `status` may be NULL; it gets the
 * answer's status, or 0 if none has come. */
MUST_CHECK enum io tunnel_opened(struct pipe *pipe, unsigned *status);

/* Answers 200 on an accepted exchange whose CONNECT has been read. */
struct pipe *tunnel_accept(struct exchange *exchange, struct error *error);

/* The exchange under any of these pipes. */
const struct exchange *tunnel_exchange(struct pipe *pipe);

/* Without a pipe: reads the final head of the answer to a CONNECT, and sets `status`. Any but 2xx
 * fails with CHECK_STATUS. */
MUST_CHECK enum io tunnel_read_answer(struct exchange *exchange, struct part *part,
                                      unsigned *status, struct error *error);
