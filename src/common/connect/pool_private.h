/* What the parts of the pool share.
 *
 *   pool.c           the table of shared entries
 *   pool_entry.c     an entry: who waits, and when another session is opened
 *   pool_member.c    a session in an entry: which exchanges it is given
 *   pool_client.c    an entry's branches, for HTTP/1.1 and for logins
 *   pool_exchange.c  an exchange: where it goes, and when it goes again
 *   pool_copy.c      the copy of a request that makes that possible
 */
#pragma once

#include "common/connect/backoff.h"
#include "common/connect/habits.h"
#include "common/connect/login.h"
#include "common/connect/pool.h"
#include "common/connect/recheck.h"
#include "common/http/upgrade.h"

struct pool_entry {
    struct task task;
    struct pool_settings settings;
    uint64_t habits; /* their id */
    bool retired;

    /* Its sessions. The last of `ready` is tried first, so that any surplus goes idle and ends. */
    struct list opening, ready, full;
    size_t opening_count;
    size_t count; /* those that count toward the next */
    size_t count_max;
    uint64_t wait_ms;
    bool serial;                /* the newest carries one exchange at a time */
    uint32_t streams;           /* or else this many; 0 until one has said */
    bool prepares, wants_spare; /* pool_entry_prepare() was called: ever, and lately */
    bool at_limit;              /* the hop has turned a further session away */
    struct backoff backoff;
    uint64_t not_before; /* for the next opening */
    struct deadline pause;

    /* Its exchanges. Those that have yet to ask for a session are among the running. */
    struct list waiting, running;
    size_t waiting_count;
    struct deadline patience; /* of the first that waits */

    /* A branch is an entry for some of its trunk's exchanges, and frees itself when it is empty. */
    struct list branches;
    struct pool_entry *for_http1; /* the branch that is `http1` and not `bound`, if any */
    struct pool_entry *trunk;
    struct list branch_link, client_link;
    bool http1; /* its sessions do not offer HTTP/2 */
    bool bound; /* they are one client's, and never move to another entry */

    /* Only if it is shared. */
    struct list bucket_link, recency_link;
    struct resident resident;
    uint8_t key[];
};

/* A session, or the opening that will give one. */
struct pool_member {
    struct task task;
    struct list link;
    struct pool_entry *entry;
    struct opening *opening;
    struct session *session;
    struct path *path; /* held; NULL without TLS */
    struct recheck recheck;
    bool counted;
    bool reused;
    bool drained;           /* by us */
    uint64_t round_trip_ms; /* a guess, from how long the opening took */

    struct list exchanges;
    size_t running; /* how many those are */
    uint64_t given; /* exchanges so far */
    bool crowded;   /* it refused one, and none has ended since */
    uint64_t idle_since;
    bool resting; /* it has no exchange, and neither side had chosen to close it by then */
    struct deadline retirement, age;
};

struct pool_tie {
    struct pool_client *client; /* NULL once that is cleared */
    struct list link;
};

/* Every part of a request so far. */
struct pool_copy {
    struct buf parts;
    bool kept;
};

struct pooled {
    struct exchange exchange; /* `lower` is NULL until it has a session */
    struct pool_entry *entry; /* NULL once it has left */
    struct list link;
    struct pool_tie tie;
    bool placed, waiting;
    uint64_t waiting_since;
    const struct findings *own;
    struct pool_copy copy;
    bool buffered;
    bool movable; /* its owner may yet want the copy, for another entry */

    /* From its head. */
    bool unrepeatable; /* it is not idempotent */
    bool fragile;      /* it could not be sent again if its connection broke */
    bool bodiless;     /* nothing follows the head */
    bool large;        /* its body is said to be more than a copy holds */
    bool offers_upgrade;
    bool offer_barred; /* it goes without its offer, whatever the session */
    enum login login;

    /* Of its latest session. */
    struct pool_member *member; /* NULL once that has gone */
    struct list member_link;
    struct path *path;
    const char *protocol;
    uint64_t ordinal; /* 1 for the session's first */
    bool reused;      /* the session was open before it was needed */
    struct withdrawal withdrawal;

    bool answered;
    unsigned tries; /* before this one */
    bool forgiven;  /* one of them failed for no known reason */
    enum {
        HTTP1_ANY,
        HTTP1_WANTED,
        HTTP1_REQUIRED,
        HTTP1_MISSING, /* it was wanted, and the hop has none */
    } http1;
};

static inline struct pool_entry *pool_trunk(struct pool_entry *entry)
{
    return entry->trunk ? entry->trunk : entry;
}

/* pool.c */

/* Puts a shared entry in the table, and takes it out. */
void pool_list(struct pool_entry *entry);
void pool_unlist(struct pool_entry *entry);

/* pool_entry.c */

/* Has the entry hold the exchange, which asks for nothing yet. */
void pool_join(struct pool_entry *entry, struct pooled *pooled);
/* The same, and gives it a session now, or has it wait for one. */
void pool_enter(struct pool_entry *entry, struct pooled *pooled);
/* Does nothing to an exchange that has left. */
void pool_leave(struct pooled *pooled);
void pool_serve_waiting(struct pool_entry *entry);
/* Takes what has come of a member's opening. */
void pool_await_session(struct pool_member *member);
/* Whether it, or a branch of it, has any. */
bool pool_has_exchanges(const struct pool_entry *entry);
/* As much as its oldest opening has learned, or NULL. */
struct path *pool_opening_path(const struct pool_entry *entry);

/* pool_member.c */

static inline struct pool_member *member_of(struct list *link)
{
    return CONTAINER_OF(link, struct pool_member, link);
}

/* NULL for lack of memory. It is on no list. */
struct pool_member *member_new(struct pool_entry *entry);
void member_end_opening(struct pool_member *member);
void member_admit(struct pool_member *member, struct session *session);
/* Holds it to the certificates of `path`, which may be NULL. Fails if they no longer pass. */
MUST_CHECK bool member_rely(struct pool_member *member, struct path *path, struct error *error);
void member_drain(struct pool_member *member);
void member_drop(struct pool_member *member, const struct error *why);

/* Whether it has exchanges, and has yet to hear how many more it may have. */
bool member_awaits_settings(const struct pool_member *member);
bool member_suits(const struct pool_member *member, const struct pooled *pooled);
/* Opens an exchange on it for one that waits. One that cannot is set aside until it is woken. */
enum io member_offer(struct pool_member *member, struct pooled *pooled);
/* The same for nobody in the pool. */
MUST_CHECK bool member_open_now(struct pool_member *member, struct exchange **exchange);
/* These three are for an exchange whose `member` may be NULL. Its response has begun; it was
 * refused, which is true if others were let in before it; it has done with its session. */
void member_note_answer(const struct pooled *pooled);
bool member_note_refusal(const struct pooled *pooled);
void member_release(struct pooled *pooled);
/* Moves a serial session, with its exchange, to a branch. */
void member_move(struct pooled *pooled, struct pool_entry *branch);

/* Whether HTTP runs straight on a channel, with no inner layer. `path` may be NULL. */
bool path_is_bare_channel(const struct path *path);
/* Whether "I did not act on it" is the far end's own word there. A middlebox could pass a request
 * on, and then say so. */
bool path_vouches_for_refusals(const struct path *path);

/* pool_client.c. The branches are NULL for lack of memory, and `client` may be NULL. */

void pool_tie(struct pool_tie *tie, struct pool_client *client);
struct pool_entry *pool_branch_http1(struct pool_entry *trunk);
struct pool_entry *pool_branch_bound(struct pool_entry *trunk, struct pool_client *client,
                                     bool http1);
/* The same if it is there already, or else NULL. */
struct pool_entry *pool_branch_find(const struct pool_entry *trunk,
                                    const struct pool_client *client, bool http1);

/* pool_exchange.c */

/* Takes `lower`, which runs on `session`, and writes to it what has been written so far. */
void pooled_attach(struct pooled *pooled, struct exchange *lower, const struct session *session);
/* Ends the wait of an exchange that has no session. `path` may be NULL. */
void pooled_fail(struct pooled *pooled, const struct error *why, struct path *path);
/* The same after a failed opening, unless it can do without the HTTP/1.1 that it waited for. */
void pooled_turn_away(struct pooled *pooled, const struct error *why, struct path *path);

/* pool_copy.c */

/* False for lack of memory, and the copy is dropped. */
MUST_CHECK bool copy_add(struct pool_copy *copy, const struct part *part);
bool copy_next(struct reader *parts, struct part *part);
/* Whether it should grow no further. */
bool copy_is_full(const struct pool_copy *copy);
void copy_drop(struct pool_copy *copy);
