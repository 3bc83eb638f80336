/* Who is connected, across all workers, held against `limits`. Any thread may call these. */
#pragma once

#include "common/service/service.h"

/* Each `enter` fails with CHECK_LIMIT if there is no room, and is otherwise undone by `leave`. */

MUST_CHECK bool connection_limits_enter(uint64_t limit, struct error *error);
void connection_limits_leave(void);
uint64_t connection_limits_connections(void);

MUST_CHECK bool connection_limits_enter_unconfirmed(uint64_t limit, struct error *error);
void connection_limits_leave_unconfirmed(void);
uint64_t connection_limits_unconfirmed(void);

/* The connections from one IPv4 address, or one IPv6 /64. NULL on failure. */
struct household *connection_limits_enter_from(const union address *peer, uint64_t limit,
                                               struct error *error);
void connection_limits_leave_from(struct household *household); /* NULL is allowed */
