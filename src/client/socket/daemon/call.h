/* One connection from the socket library: a query is read, answered, and the caller hangs up. */
#pragma once

#include "client/socket/daemon/user.h"

enum {
    CALL_MS = 10 * 1000
};

/* Posts `line` to its user, unless the user is at its limit. On failure the caller keeps it. */
MUST_CHECK bool call_begin(int line, struct user *user, struct error *error);

/* For a call that was posted: the first on the user's thread, and the second on any. */
void call_serve(struct list *link, struct user *user);
void call_drop(struct list *link);
