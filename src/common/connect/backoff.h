/* Pauses that grow with each failure in a row. */
#pragma once

#include "common/net/loop.h"

enum {
    BACKOFF_FIRST_MS = 100,
    BACKOFF_MAX_MS = 5 * 1000,
};

/* Zeroed, it has seen no failure. */
struct backoff {
    uint64_t ceiling_ms;
};

/* The pause after one more failure: from half of the ceiling to all of it, so that clients which
 * lost one server together do not all come back together. */
static inline uint64_t backoff_next(struct backoff *backoff)
{
    uint64_t ceiling = backoff->ceiling_ms ? 2 * backoff->ceiling_ms : BACKOFF_FIRST_MS;
    backoff->ceiling_ms = ceiling < BACKOFF_MAX_MS ? ceiling : BACKOFF_MAX_MS;
    uint64_t half = backoff->ceiling_ms / 2;
    return half + uv_hrtime() / 1000 % (half + 1);
}
