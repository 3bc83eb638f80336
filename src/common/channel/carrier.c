#include "common/channel/carrier.h"

#include <stdio.h>

#include "common/audit/handshake/notice.h"

enum {
    RESET_CHECK = 0x48530000 /* a reset's code is this plus a check */
};

static void write_notice(struct buf *debug, const struct error *why, const void *self)
{
    notice_write(debug, why, self);
}

static uint32_t write_reset(const struct error *why)
{
    return RESET_CHECK + (uint32_t)why->check;
}

static bool read_reset(uint32_t code, struct error *error)
{
    const char *check = check_name(code - RESET_CHECK);
    if (!check)
        return false;
    error_set(error, check_of_hint(code - RESET_CHECK), "the exchange was reset (%s)", check);
    snprintf(error->reporter, sizeof error->reporter, "the peer");
    return true;
}

struct session *carrier_session(struct pipe *pipe, enum side side,
                                const struct session_limits *limits, const char *self,
                                struct error *error)
{
    static const struct http2_hooks hooks = {write_notice, notice_read, write_reset, read_reset,
                                             .outstays = false};
    return http2_session_with(pipe, side, limits, &hooks, self, error);
}

struct session *carrier_onward(struct pipe *pipe, const struct session_limits *limits,
                               const char *self, struct error *error)
{
    static const struct http2_hooks hooks = {write_notice, notice_read, write_reset, read_reset,
                                             .outstays = true};
    return http2_session_with(pipe, SIDE_CLIENT, limits, &hooks, self, error);
}

struct session *carrier_pooled(struct pipe *pipe, enum side side,
                               const struct session_limits *limits, struct error *error)
{
    static const struct http2_hooks hooks = {write_notice, notice_read, write_reset, read_reset,
                                             .carries_connections = true};
    return http2_session_with(pipe, side, limits, &hooks, "a pooled connection's end", error);
}
