/* --resolve: addresses that stand in for a name look-up. */
#pragma once

#include "common/net/dial.h"

/* A list, latest entry first. NULL is the empty one. */
struct resolve;

/* Adds HOST:PORT:ADDRESS[,ADDRESS]..., where HOST may be "*". Fails with CHECK_CONFIG. */
MUST_CHECK bool resolve_add(struct resolve **list, const char *entry, struct error *error);

/* The target for `where`: the latest entry that names it, else the latest "*" for its port, else a
 * look-up. It points into the list. */
struct dial_target resolve_target(const struct resolve *list, const struct host_port *where);

void resolve_free(struct resolve *list);
