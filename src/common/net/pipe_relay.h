/* Two pipes joined: what is read from each is written to the other. */
#pragma once

#include "common/net/pipe.h"

/* Start with the pipes set and the rest zero. Whoever holds it owns and watches both pipes. */
struct pipe_relay {
    struct pipe *pipes[2];
    bool ended[2];     /* reading from that pipe has ended, and the end was passed on */
    uint64_t bytes[2]; /* read from that pipe */
};

/* Moves what it can. IO_END when both directions have ended, IO_WAIT, or IO_FAILED. */
MUST_CHECK enum io pipe_relay_run(struct pipe_relay *relay, struct error *error);

/* Closes both pipes, cleanly only where the other's direction ended cleanly. */
void pipe_relay_close(struct pipe_relay *relay);
