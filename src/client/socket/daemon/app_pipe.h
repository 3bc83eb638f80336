/* The daemon's end of a program's descriptor, as a pipe.
 *
 * A Unix socket that closes with unread input gives its peer ECONNRESET, and otherwise a clean end.
 * So an application's pipe always leaves the last byte that it has seen in the kernel, and takes it
 * only for a clean close. A cut stream is then an error to the program even if the daemon is
 * killed. */
#pragma once

#include "common/net/pipe.h"

/* Also gives the program's end, which the caller owns. NULL, with errno, on failure. */
struct pipe *app_pipe_new(int *program_end);

/* Drops what the program has written so far, which makes its end writable. */
void app_pipe_skip(struct pipe *app, size_t len);
size_t app_pipe_waiting(struct pipe *app);

/* For a listener: sends `bytes` with `fd` attached, or gives IO_WAIT. */
MUST_CHECK enum io app_pipe_pass(struct pipe *app, struct span bytes, int fd);

/* Makes the program's writes fail, and drops what it has written. True if there was some: a write
 * may then be waking, which would swallow the error of a close that came now. */
bool app_pipe_refuse_input(struct pipe *app);

/* Nothing more can move either way: the program has closed its end, or both have shut down. */
bool app_pipe_is_hung_up(struct pipe *app);

/* The program is known to have closed its end. */
bool app_pipe_is_abandoned(struct pipe *app);

/* Closing loses what is still queued, so wait for this. */
bool app_pipe_is_flushed(struct pipe *app);
