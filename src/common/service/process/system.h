/* A daemon's dealings with the system: its service manager, and the user that it runs as. */
#pragma once

#include <sys/types.h>

#include "common/config/config.h"

enum {
    FIRST_INHERITED_FD = 3
};

/* How many listening sockets the service manager passed, as LISTEN_FDS says. */
size_t system_inherited_count(void);

/* Tells the service manager a state, such as "READY=1", if NOTIFY_SOCKET is set. */
void system_notify(const char *state);
void system_notify_reloading(void);

struct account {
    const char *name; /* NULL for whoever started the daemon */
    uid_t uid;
    gid_t gid;
};

struct account node_account(struct node node);

/* Gives up root for good. Does nothing if the daemon is that user already. */
MUST_CHECK bool system_become(const struct account *account, struct error *error);
