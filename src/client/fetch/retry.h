/* --retry: which failures may pass, and how long to wait for that. */
#pragma once

#include <time.h>

#include "client/cli/options.h"

enum {
    RETRY_FIRST_MS = 1000,
    RETRY_BACKOFF_MAX_MS = 10 * 60 * 1000,
    RETRY_AFTER_MAX_MS = 60 * 60 * 1000, /* a server that asks for more gets no retry */
};

/* As in curl. A failed security check is never one. */
bool retry_error_is_transient(const struct options *options, enum check check);
bool retry_status_is_transient(unsigned status);

/* The wait after `done` retries. `fields` are those of the response, if there was one. */
uint64_t retry_delay_ms(const struct options *options, uint64_t done, struct span fields,
                        time_t now);
