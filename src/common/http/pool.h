/* A pool: sessions to one destination, shared by the exchanges of one thread.
 *
 * It runs by itself. It fills a session before it opens another, so HTTP/2 and channels are
 * multiplexed and HTTP/1.1 gets a connection for each exchange under way. Sessions leave the pool
 * when they end, which an idle one does by its own `idle_ms`. */
#pragma once

#include "common/audit/findings.h"
#include "common/http/session.h"

enum {
    POOL_SESSIONS_MAX = 4096,     /* open or opening; further exchanges wait their turn */
    POOL_WAIT_MS = 30 * 1000,     /* for that turn; then they fail with CHECK_TIMEOUT */
    POOL_REPLAY_MAX = 128 * 1024, /* of a request, kept so that it can be sent again */
};

/* Makes sessions. Each function is as its namesake in opening.h, and the deadline is the opener's
 * to keep. `path` may be NULL. */
struct pool_opener {
    void *(*start)(void *context, struct task *owner);
    enum io (*poll)(void *opening, struct session **session, struct error *error);
    struct path *(*path)(void *opening);
    void (*free)(void *opening);
};

/* The opener of opening.h. Its context is a `struct opening_settings`. */
extern const struct pool_opener pool_origin_opener;

struct pool;

/* `opener` and `context` must outlive the pool. `owner` may be NULL; it is woken when the pool
 * becomes empty. NULL for lack of memory. */
struct pool *pool_new(const struct pool_opener *opener, void *context, struct task *owner);

/* Takes a session that is already open. False for lack of memory, and the session is closed. */
MUST_CHECK bool pool_add(struct pool *pool, struct session *session);

/* A new exchange, which the caller owns; NULL for lack of memory. It takes writes at once, but has
 * no room until it has a session. If none can be opened, it fails with the opener's error.
 *
 * A request is sent once more if its session fails it before any of the response, it is within
 * POOL_REPLAY_MAX, and either it is idempotent and a reused connection broke, or it is
 * `unprocessed`. On a channel that word is unauthenticated, and counts only if it is idempotent.
 *
 * Its `findings` are those of the session's exchange, and so may change until a part is read. */
struct exchange *pool_exchange(struct pool *pool);

/* The path of the session that the exchange ran on, or as much of one as a failed opening learned;
 * or NULL. It lasts as long as `exchange`, which is a pool's or runs on one that is. */
struct path *pool_exchange_path(const struct exchange *exchange);
/* As exchange_declare(), on whichever session it comes to run. */
void pool_exchange_declare(struct exchange *exchange, const struct findings *own);

/* Whether it has no session, no opening and no exchange. */
bool pool_is_empty(const struct pool *pool);

/* For a pool whose exchanges are all closed: has each session end once it has sent what they left
 * queued, and gives up the openings. */
void pool_drain(struct pool *pool);

/* Closes every session. Exchanges that are still held fail with `why`, which may be NULL, after
 * giving what had arrived. A NULL pool is allowed. */
void pool_free(struct pool *pool, const struct error *why);
