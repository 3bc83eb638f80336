/* Doors: the sockets that a daemon listens on, which a reload may change. Main thread only. */
#pragma once

#include "common/net/listener.h"
#include "common/service/process/setup.h"

struct door {
    struct listener *listener;
    union address address;
    bool admin, inherited;
};

struct doors {
    struct door items[LISTEN_MAX + 1];
    size_t count;
};

/* Adopts the sockets that the service manager passed, if any. They take the place of `listen`. */
MUST_CHECK bool doors_inherit(struct doors *doors, struct task *owner, struct error *error);

/* Fills `next` with the doors that `setup` needs, sharing those that `present` has already. On
 * failure it has opened none. */
MUST_CHECK bool doors_prepare(const struct doors *present, const struct setup *setup,
                              struct task *owner, struct doors *next, struct error *error);

const struct door *doors_find(const struct doors *doors, const union address *address);

/* Closes the doors that `kept` does not share. */
void doors_close_except(const struct doors *doors, const struct doors *kept);

/* Makes them the ones that service_listens_on() knows. */
void doors_publish(const struct doors *doors);
