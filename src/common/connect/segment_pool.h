/* Pooled segments, on the side that dials: which connection a channel may share, and when one is
 * opened. Each thread has its own, in entries of pool.h. */
#pragma once

#include "common/config/config.h"
#include "common/connect/segment.h"

enum {
    SEGMENT_POOLS_MAX = 1024, /* for a thread: one for each route, origin, hop and trail */
    SEGMENT_POOL_AGE_MS = 60 * 60 * 1000, /* from then on a connection is given no channel */
};

struct segment_pooling {
    /* The edition of a route, which owns what the segment's settings point to. Its connections are
     * given no channel once it has been replaced. */
    struct config *edition;
    uint64_t open_ms, idle_ms;
    uint64_t max_age_ms; /* counts if it is set, and shorter than SEGMENT_POOL_AGE_MS */

    /* Hears why a connection could not be opened. */
    void (*failed)(const char *origin, const char *hop, const struct error *error);
};

/* A new exchange on a connection that is open, fits, has room and whose peer still verifies; else
 * NULL. It sets `hop.where` in the settings, and `*hop` to that member of their list, if any. */
struct exchange *segment_pool_take(struct segment_settings *settings, struct hop **hop);

/* For a segment that has its attestations on a connection of its own. If they announce pooling, has
 * a connection be opened for those that follow, unless there is one with room. */
void segment_pool_learn(const struct segment *segment);
