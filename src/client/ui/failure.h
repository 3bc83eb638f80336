/* How a failure reaches the user: an exit status, and a message. */
#pragma once

#include "client/cli/options.h"
#include "common/audit/path.h"

/* 0 for CHECK_NONE. */
int exit_status(enum check check);

/* Prints "hopseal-client: (STATUS) message", the suspects, and what to do where that is clear.
 * `path` and `options` may be NULL. */
void failure_print(const struct error *error, const struct path *path,
                   const struct options *options);
