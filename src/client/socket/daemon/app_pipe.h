/* An outlet: the daemon's end of a program's descriptor, as a pipe.
 *
 * A Unix socket that closes with unread input gives its peer ECONNRESET, and otherwise a clean end.
 * So an outlet always leaves the last byte that it has seen in the kernel, and takes it only for a
 * clean close. A cut stream is then an error to the program even if the daemon is killed. */
#pragma once

#include "common/net/pipe.h"

/* Also gives the program's end, which the caller owns. NULL, with errno, on failure. */
struct pipe *outlet_new(int *program_end);

/* Drops what the program has written so far, which makes its end writable. */
void outlet_skip(struct pipe *outlet, size_t len);
size_t outlet_waiting(struct pipe *outlet);

/* For a listener: sends `bytes` with `fd` attached, or gives IO_WAIT. */
MUST_CHECK enum io outlet_pass(struct pipe *outlet, struct span bytes, int fd);

/* Makes the program's writes fail, and drops what it has written. True if there was some: a write
 * may then be waking, which would swallow the error of a close that came now. */
bool outlet_refuse_input(struct pipe *outlet);

/* Nothing more can move either way: the program has closed its end, or both have shut down. */
bool outlet_is_hung_up(struct pipe *outlet);

/* The program is known to have closed its end. */
bool outlet_is_abandoned(struct pipe *outlet);

/* Closing loses what is still queued, so wait for this. */
bool outlet_is_flushed(struct pipe *outlet);
