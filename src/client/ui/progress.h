/* The progress bar: one line on stderr, redrawn in place. */
#pragma once

#include "client/ui/terminal.h"

enum {
    PROGRESS_INTERVAL_MS = 100
};

struct progress {
    uint64_t bytes, total; /* `total` is 0 if not known */
    uint64_t started, now; /* milliseconds */
    double rate;           /* bytes a second, over the last few seconds */
    bool finished;
};

struct progress progress_start(uint64_t total, uint64_t now);

/* Notes that `bytes` have arrived in all. Once finished, the rate is that of the whole transfer. */
void progress_advance(struct progress *progress, uint64_t bytes, uint64_t now, bool finished);

/* Appends the line, which is one column narrower than the terminal, so that it never wraps. */
void progress_put_line(struct buf *out, const struct progress *progress,
                       const struct terminal *terminal);

/* Replaces the line on stderr, and ends it once finished. */
void progress_show(const struct progress *progress);
