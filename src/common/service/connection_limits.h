/* Who is connected, across all workers, held against `limits`. Any thread may call these. */
#pragma once

#include "common/service/service.h"

/* Each `enter` fails with CHECK_LIMIT if there is no room, and is otherwise undone by `leave`. */

MUST_CHECK bool census_enter(uint64_t limit, struct error *error);
void census_leave(void);
uint64_t census_connections(void);

MUST_CHECK bool census_enter_unconfirmed(uint64_t limit, struct error *error);
void census_leave_unconfirmed(void);
uint64_t census_unconfirmed(void);

/* The connections from one IPv4 address, or one IPv6 /64. NULL on failure. */
struct household *census_enter_from(const union address *peer, uint64_t limit, struct error *error);
void census_leave_from(struct household *household); /* NULL is allowed */
