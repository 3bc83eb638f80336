/* What pool.c, which keeps the sessions, and pool_exchange.c share. */
#pragma once

#include "common/http/pool.h"

struct pool {
    struct task task;
    struct task *owner;
    const struct pool_opener *opener;
    void *context;

    /* Members. The last of `ready` is tried first, so that any surplus goes idle and ends. */
    struct list opening, ready, full;
    size_t opening_count;
    size_t count; /* those that count toward POOL_SESSIONS_MAX */
    bool serial;  /* the newest session carries one exchange at a time */

    /* Exchanges. */
    struct list waiting, running;
    size_t waiting_count;
    struct deadline patience; /* of the first that waits */
};

struct pooled {
    struct exchange exchange; /* `lower` is NULL until it has a session */
    struct pool *pool;        /* NULL once it has left */
    struct list link;
    struct path *path;
    const struct findings *own;
    uint64_t waiting_since;
    struct buf written; /* every part so far, while `replayable` */
    bool replayable;
    bool reused; /* its session was open before it was needed */
    bool retried;
};

/* Gives the exchange a session now, or has it wait for one. */
void pool_enter(struct pool *pool, struct pooled *pooled);

/* The same for an exchange whose session has failed it. */
void pool_reenter(struct pooled *pooled);

/* Does nothing to an exchange that has left. */
void pool_leave(struct pooled *pooled);

/* Takes `lower`, and writes to it what has been written so far. `path` may be NULL. */
void pooled_attach(struct pooled *pooled, struct exchange *lower, struct path *path);

/* Ends the wait of an exchange that has no session. `path` may be NULL. */
void pooled_fail(struct pooled *pooled, const struct error *why, struct path *path);
