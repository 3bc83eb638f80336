/* The pool: the sessions that one thread keeps open, in an entry for each destination.
 *
 * An entry runs by itself. It fills a session before it opens another, so HTTP/2 and channels are
 * multiplexed and HTTP/1.1 gets a connection for each exchange under way. Sessions leave it when
 * they end, which an idle one does by its own `idle_ms`. A request that HTTP/2 cannot carry gets a
 * session that does not offer it, and a login gets one of its own; see pool_client.h. */
#pragma once

#include "common/connect/opening.h"
#include "common/connect/pool_client.h"

enum {
    POOL_SESSIONS_MAX = 4096, /* of an entry, open or opening; further exchanges wait their turn */
    POOL_WAIT_MS = 30 * 1000, /* for that turn; then they fail with CHECK_TIMEOUT */
    POOL_OPENINGS_MAX = 8,    /* at once, of sessions that are multiplexed */
    POOL_FIRST_FLIGHT = 10,   /* exchanges on a session whose peer has yet to name its limit */
    POOL_TRIES_MAX = 16,      /* of one request */
    POOL_TRIES_SHARED = 8,    /* of those; for the rest it is the first on its session */

    /* Of a request, kept so that it can be sent again: the first, or the second while the thread
     * keeps more than the third in all. */
    POOL_REPLAY_MAX = 128 * 1024,
    POOL_REPLAY_MIN = 16 * 1024,
    POOL_REPLAY_TOTAL = 2 * 1024 * 1024,
};

/* Only `opener` is required. What these point to must outlive the entry, but `key` is copied. */
struct pool_settings {
    /* Every session is opened alike, so a failed check never leads to a weaker connection. */
    const struct opening_settings *opener;
    /* An entry with a key is shared: pool_find() gives it, and it frees itself when it is empty or
     * the loop closes. One without is its maker's to free, and wakes `owner` when it is empty. */
    struct span key;
    struct task *owner;
    bool backs_off;      /* after a failed opening, the next one waits as backoff.h says */
    uint64_t max_age_ms; /* if set, a session is drained when it has been open for that long */
    /* Hears how each opening ended. Either of the last two may be NULL. */
    void (*opened)(void *context, const struct path *path, const struct error *error);
    void (*release)(void *context); /* when the entry is freed, or cannot be made */
    void *context;
};

struct pool_entry;

/* NULL if there is none. Keep the result no longer than the present task runs. */
struct pool_entry *pool_find(struct span key);
/* Frees the shared entries that were found longest ago, and have no exchange, until `most` stay. */
void pool_trim(size_t most);

/* NULL for lack of memory. */
struct pool_entry *pool_entry_new(const struct pool_settings *settings);
/* Sets the entry's own POOL_SESSIONS_MAX and POOL_WAIT_MS. Sessions that are open stay. */
void pool_entry_limit(struct pool_entry *entry, size_t sessions, uint64_t wait_ms);
/* Takes a session that is already open. False for lack of memory, and the session is closed. */
MUST_CHECK bool pool_entry_add(struct pool_entry *entry, struct session *session);
void *pool_entry_context(const struct pool_entry *entry);
/* Has it open a session that no exchange waits for, unless it has one with room. */
void pool_entry_prepare(struct pool_entry *entry);
/* An exchange straight on a multiplexed session that has room, or NULL. The caller owns it, and the
 * pool does nothing more for it. */
struct exchange *pool_entry_open_now(struct pool_entry *entry);
/* Whether it has no session, no opening and no exchange. */
bool pool_entry_is_empty(const struct pool_entry *entry);
/* For an entry whose exchanges are all closed: has each session end once it has sent what they left
 * queued, and gives up the openings. */
void pool_entry_drain(struct pool_entry *entry);
/* For an entry that is given no more exchanges. Those that it has go on, and then it drains. */
void pool_entry_retire(struct pool_entry *entry);
/* Closes every session. Exchanges that are still held fail, after giving what had arrived. A NULL
 * entry is allowed. */
void pool_entry_free(struct pool_entry *entry);

/* A new exchange, which the caller owns; NULL for lack of memory. It takes writes at once, but has
 * no room until it has a session. If none can be opened, it fails with the opener's error.
 *
 * A request is sent again if its session fails it before any of the response, no security check
 * refused, and either it is idempotent and a reused connection broke, or it is `unprocessed`. On a
 * channel with middleboxes that word is unauthenticated, and counts only for an idempotent request.
 * That happens once, or more often while the peer takes other requests and has no room for this
 * one. The pool does so by itself, from a copy; on HTTP/2 a request that outgrows its copy waits
 * until the peer has taken it. */
struct exchange *pool_exchange(struct pool_entry *entry);
/* The same for an owner who can write a request of any size again, and writes only when there is
 * room. After a failure, pool_exchange_retry() is true if the rule allows that, and the exchange
 * then starts over. The entry has to be one user's, since logins are not kept apart. */
struct exchange *pool_exchange_unbuffered(struct pool_entry *entry);
/* Shows it the head that will be written, before it is asked for room. */
void pool_exchange_expect(struct exchange *exchange, struct span head, bool bodiless);
MUST_CHECK bool pool_exchange_retry(struct exchange *exchange);
/* As exchange_declare(), on whichever session it comes to run. */
void pool_exchange_declare(struct exchange *exchange, const struct findings *own);

/* For an owner who has other entries that could answer a request of pool_exchange(). From the first
 * of these to the second, the copy outlasts a failure and the start of the response, unless it
 * grows too large. */
void pool_exchange_keep(struct exchange *exchange);
void pool_exchange_settle(struct exchange *exchange);
/* Whether the copy is whole, and either the request is idempotent or nobody can have acted on it.
 */
bool pool_exchange_may_move(struct exchange *exchange);
/* Then this gives up its session, if it has one, and has it start over in `entry`. */
void pool_exchange_move(struct exchange *exchange, struct pool_entry *entry);
/* Whether the client has sessions of its own there, which carry a login. */
bool pool_entry_has_login(const struct pool_entry *entry, const struct pool_client *client);

/* These two look for a pool's exchange in any exchange, which may be NULL, and below it. */
/* The path of the session that it ran on, or as much of one as its opening has learned; or NULL.
 * It lasts as long as the exchange. */
struct path *pool_exchange_path(const struct exchange *exchange);
/* That session's `protocol`, or NULL if it has had none. */
const char *pool_exchange_protocol(const struct exchange *exchange);
