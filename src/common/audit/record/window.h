/* The exchange numbers that a server has seen on a channel. Middleboxes may reorder exchanges, so
 * it remembers a window below the highest. Starts zeroed. */
#pragma once

#include "common/base/span.h"

enum {
    WINDOW_SIZE = 4096,
};

struct window {
    uint64_t highest;
    uint8_t seen[WINDOW_SIZE / 8]; /* by number, modulo the size */
};

enum window_result {
    WINDOW_NEW,
    WINDOW_SEEN,
    WINDOW_TOO_OLD, /* WINDOW_SIZE or more below the highest, so nothing is known */
};

MUST_CHECK enum window_result window_admit(struct window *window, uint64_t number);
