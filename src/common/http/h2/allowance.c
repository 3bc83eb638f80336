/* The streams that a client may have at once. A tight budget allows every connection fewer, and
 * one whose streams all move then earns them back. */
#include <sys/param.h>

#include "common/base/budget.h"
#include "common/http/h2/private.h"

enum {
    STALL_MS = 250
};

uint32_t allowance_now(const struct http2 *http2)
{
    if (carries_connections(http2))
        return http2->limits.streams;
    uint32_t budgeted = budget_streams(http2->limits.streams);
    bool keeps_earned = budgeted >= http2->streams_budgeted && budget_has_spare_streams();
    return keeps_earned ? MAX(budgeted, http2->streams_allowed) : budgeted;
}

static bool needs_more(struct http2 *http2)
{
    LIST_EACH (link, &http2->streams) {
        const struct stream *stream = CONTAINER_OF(link, struct stream, link);
        bool holds = (stream->in.weight && stream->input != INPUT_ENDED) || stream->out.weight ||
                     stream->room_wanted || list_linked(&stream->turn_link);
        if (holds && loop_now() - stream->moved_at >= STALL_MS)
            return false;
    }
    return http2->live >= http2->streams_allowed;
}

void allowance_review(struct http2 *http2, bool due)
{
    uint32_t most = http2->limits.streams, allowed = allowance_now(http2);
    if (!due && allowed >= http2->streams_allowed)
        return;
    http2->streams_budgeted = budget_streams(most);
    if (allowed == http2->streams_allowed && budget_has_spare_streams() && needs_more(http2))
        allowed = MIN(2 * allowed, most);
    if (allowed == http2->streams_allowed)
        return;
    http2->streams_allowed = allowed;
    nghttp2_settings_entry entry = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, allowed};
    if (nghttp2_submit_settings(http2->framer, NGHTTP2_FLAG_NONE, &entry, 1) != 0)
        fail_memory(&http2->fault);
}
