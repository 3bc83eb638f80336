/* Several places to dial in turn. All threads share whose turn it is and which are dead. */
#pragma once

#include <stdatomic.h>

#include "common/net/address.h"

enum {
    HOPS_MAX = 64,
    HOP_DEAD_MS = 5000,     /* after a failure, a hop is tried last for this long */
    HOP_PATIENCE_MS = 1500, /* before the next one is tried instead */
    DEAD_ADDRESSES_MAX = 16,
};

/* Zeroed, it is up. */
struct hop_health {
    _Atomic uint64_t dead_until; /* 0 unless it has failed, and has not answered since */
    atomic_uint failing_checks;  /* kept by whoever checks it */
};

struct hop {
    struct host_port where;
    struct hop_health own;
    struct hop_health *shared; /* if set, in place of `own`: for a hop that several lists have */
};

struct hops {
    struct hop *items;
    size_t count;
    atomic_size_t turn;
};

/* Fills `order` with every index: the living, the dead, and then those that fail a check, each from
 * the next in turn onward. */
void hops_order(struct hops *hops, uint8_t order[HOPS_MAX]);

/* The first in that order, which stays so until someone passes the turn on, as hops_order() does.
 */
struct hop *hops_peek(struct hops *hops);
size_t hops_pass_turn(struct hops *hops);

/* The first in that order whose bit is not set in `tried`, or `count` if there is none. A dead hop
 * whose time is over is given to one caller, and is dead to the others for HOP_DEAD_MS more. */
size_t hops_choose(struct hops *hops, uint64_t tried);

/* Whether it has answered since it last failed, and fails no check. */
bool hop_health_is_up(const struct hop_health *health);

void hop_mark(struct hop *hop, bool alive);
void hop_health_mark(struct hop_health *health, bool alive);

/* The same for the addresses of one name. Each thread remembers its latest DEAD_ADDRESSES_MAX. */
void address_mark(const union address *address, bool alive);
bool address_is_dead(const union address *address);
