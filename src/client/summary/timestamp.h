/* Times as reports and people write them, in seconds since 1970. */
#pragma once

#include "common/base/span.h"

/* RFC 3339, from 1970 to 9999. A fraction of a second is dropped. */
MUST_CHECK bool timestamp_parse(struct span text, int64_t *time);

/* The same, or a date, which starts at midnight UTC, or a duration such as 2h before `now`. */
MUST_CHECK bool timestamp_parse_since(struct span text, int64_t now, int64_t *time);

enum {
    TIMESTAMP_SIZE = 32
};

/* As 2026-01-02T03:04:05Z. Returns `text`. */
const char *timestamp_text(int64_t time, char text[TIMESTAMP_SIZE]);

/* From the first to the last, as short as it can be said. Returns `text`. */
enum {
    PERIOD_SIZE = 2 * TIMESTAMP_SIZE + 8
};
const char *period_text(int64_t first, int64_t last, char text[PERIOD_SIZE]);
