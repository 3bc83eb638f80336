/* The time for which an inbound connection is served before its client has finished the TLS
 * handshake. What the client sent meanwhile may be a replay, so it is handled by the rules of RFC
 * 8470. */
#pragma once

#include "common/http/exchange.h"
#include "common/net/pipe.h"

/* Zeroed, it is over. */
struct early {
    struct pipe *pipe; /* borrowed from the session; NULL once it is over */
    struct task task;
    struct task *reader; /* the session's, which gets the pipe's wake-ups back at the end */
    struct task *owner;
    struct deadline deadline;
    struct list waiting; /* exchanges */
    struct error *error;
};

/* Drives the handshake of `pipe`, which a session has taken, whether or not that session reads.
 * Wakes `owner` when it is finished, or has failed and set `error`. */
void early_begin(struct early *early, struct pipe *pipe, uint64_t timeout_ms, struct task *owner,
                 struct error *error);

/* Takes an accepted exchange. A safe request comes out marked with `early-data: 1`, and any other
 * only once the handshake is finished. NULL for lack of memory. */
struct exchange *early_exchange(struct early *early, struct exchange *exchange);

/* Call it before closing the session. Requests that still wait are never released. */
void early_cancel(struct early *early);
