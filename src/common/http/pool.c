#include <stdlib.h>

#include "common/http/channel.h"
#include "common/http/opening.h"
#include "common/http/pool_internal.h"

/* A session, or the opening that will give one. */
struct member {
    struct task task;
    struct list link;
    struct pool *pool;
    void *opening;
    struct session *session;
    bool counted;
    bool reused;
};

static struct member *member_of(struct list *link)
{
    return CONTAINER_OF(link, struct member, link);
}

static struct pooled *first_waiting(const struct pool *pool)
{
    struct list *link = list_first(&pool->waiting);
    return link ? CONTAINER_OF(link, struct pooled, link) : NULL;
}

static void move(struct list *link, struct list *to)
{
    list_remove(link);
    list_append(to, link);
}

static void uncount(struct member *member)
{
    member->pool->count -= member->counted;
    member->counted = false;
    task_wake(&member->pool->task);
}

static void end_opening(struct member *member)
{
    if (!member->opening)
        return;
    member->pool->opener->free(member->opening);
    member->opening = NULL;
    member->pool->opening_count--;
}

static void drop(struct member *member, const struct error *why)
{
    end_opening(member);
    session_close(member->session, why);
    uncount(member);
    list_remove(&member->link);
    task_cancel(&member->task);
    free(member);
}

/* A member that cannot take the exchange is set aside until its session wakes it. */
static enum io offer(struct member *member, struct pooled *pooled)
{
    struct pool *pool = member->pool;
    struct exchange *lower;
    enum io result = session_open(member->session, &lower);
    if (result != IO_OK || member->session->serial)
        move(&member->link, &pool->full);
    /* The exchanges of a draining session may go on for hours, and must not keep others out. */
    if (result == IO_END && !member->session->serial && member->counted)
        uncount(member);
    if (result != IO_OK)
        return result;
    pool->waiting_count--;
    move(&pooled->link, &pool->running);
    pooled->reused = member->reused;
    pooled_attach(pooled, lower, session_path(member->session));
    return IO_OK;
}

static void serve_waiting(struct pool *pool)
{
    while (pool->waiting_count && list_first(&pool->ready))
        offer(member_of(pool->ready.prev), first_waiting(pool));
}

/* Those for whom another opening is under way still have hope. */
static void fail_waiting(struct pool *pool, const struct error *why, struct path *path)
{
    while (pool->waiting_count > pool->opening_count)
        pooled_fail(first_waiting(pool), why, path);
}

static void admit(struct member *member, struct session *session)
{
    member->session = session;
    member->pool->serial = session->serial;
    move(&member->link, &member->pool->ready);
    session_watch(session, &member->task);
}

static void await_session(struct member *member)
{
    struct pool *pool = member->pool;
    struct session *session = NULL;
    struct error error = {0};
    enum io result = pool->opener->poll(member->opening, &session, &error);
    if (result == IO_WAIT)
        return;
    struct path *path =
        result != IO_OK && pool->opener->path ? pool->opener->path(member->opening) : NULL;
    if (path)
        path_hold(path);
    end_opening(member);
    if (result == IO_OK) {
        admit(member, session);
        /* Opening one useless session after another would never end. */
        if (!pool->waiting_count || offer(member, first_waiting(pool)) == IO_OK) {
            serve_waiting(pool);
            task_wake(&pool->task);
            return;
        }
        error = session->error;
        if (!error.check)
            error_set(&error, CHECK_CONNECTION, "a new connection would take no request");
    }
    fail_waiting(pool, &error, path);
    path_release(path);
    drop(member, NULL);
}

static void run_member(struct task *task)
{
    struct member *member = CONTAINER_OF(task, struct member, task);
    if (member->opening) {
        await_session(member);
    } else if (session_state(member->session) == IO_WAIT) {
        member->reused = true;
        move(&member->link, &member->pool->ready);
        serve_waiting(member->pool);
    } else {
        struct error why = member->session->error;
        drop(member, why.check ? &why : NULL);
    }
}

static struct member *member_new(struct pool *pool)
{
    struct member *member = calloc(1, sizeof *member);
    if (member) {
        member->task.run = run_member;
        member->pool = pool;
        member->counted = true;
        pool->count++;
    }
    return member;
}

static bool start_opening(struct pool *pool)
{
    struct member *member = member_new(pool);
    if (!member)
        return false;
    member->opening = pool->opener->start(pool->context, &member->task);
    if (!member->opening) {
        drop(member, NULL);
        return false;
    }
    pool->opening_count++;
    list_append(&pool->opening, &member->link);
    task_wake(&member->task);
    return true;
}

/* Until a session shows otherwise, one is expected to serve all who wait. */
static void open_enough(struct pool *pool)
{
    while (pool->count < POOL_SESSIONS_MAX && pool->opening_count < pool->waiting_count &&
           (pool->serial || !pool->opening_count)) {
        if (!start_opening(pool)) {
            struct error error;
            fail_memory(&error);
            fail_waiting(pool, &error, NULL);
        }
    }
}

/* Only a wait at the limit is timed here. An opening has a deadline of its own. */
static void expire_waiting(struct pool *pool)
{
    while (pool->count >= POOL_SESSIONS_MAX && pool->waiting_count > pool->opening_count) {
        struct pooled *first = first_waiting(pool);
        uint64_t waited = loop_now() - first->waiting_since;
        if (waited < POOL_WAIT_MS) {
            deadline_set(&pool->patience, &pool->task, POOL_WAIT_MS - waited);
            if (!pool->patience.passed)
                return;
        }
        struct error error;
        error_set(&error, CHECK_TIMEOUT, "all %d connections stayed busy for %d s",
                  POOL_SESSIONS_MAX, POOL_WAIT_MS / 1000);
        pooled_fail(first, &error, NULL);
    }
    deadline_clear(&pool->patience);
}

static void run(struct task *task)
{
    struct pool *pool = CONTAINER_OF(task, struct pool, task);
    serve_waiting(pool);
    open_enough(pool);
    expire_waiting(pool);
    if (pool_is_empty(pool))
        task_wake(pool->owner);
}

void pool_enter(struct pool *pool, struct pooled *pooled)
{
    pooled->pool = pool;
    pooled->waiting_since = loop_now();
    move(&pooled->link, &pool->waiting);
    pool->waiting_count++;
    serve_waiting(pool);
    if (pool->waiting_count)
        task_wake(&pool->task);
}

void pool_reenter(struct pooled *pooled)
{
    /* Connections that have been idle for longer than the one that failed are no better bet. */
    struct pool *pool = pooled->pool;
    LIST_EACH (link, &pool->ready)
        if (member_of(link)->session->serial)
            session_drain(member_of(link)->session);
    pool_enter(pool, pooled);
}

void pool_leave(struct pooled *pooled)
{
    struct pool *pool = pooled->pool;
    if (!pool)
        return;
    pooled->pool = NULL;
    list_remove(&pooled->link);
    pool->waiting_count -= !pooled->exchange.lower;
    if (pool_is_empty(pool))
        task_wake(pool->owner);
}

struct pool *pool_new(const struct pool_opener *opener, void *context, struct task *owner)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (pool)
        *pool =
            (struct pool){.task.run = run, .owner = owner, .opener = opener, .context = context};
    return pool;
}

bool pool_add(struct pool *pool, struct session *session)
{
    struct member *member = member_new(pool);
    if (!member) {
        session_close(session, NULL);
        return false;
    }
    admit(member, session);
    return true;
}

bool pool_is_empty(const struct pool *pool)
{
    return !list_first(&pool->opening) && !list_first(&pool->ready) && !list_first(&pool->full) &&
           !list_first(&pool->waiting) && !list_first(&pool->running);
}

void pool_drain(struct pool *pool)
{
    for (struct list *link; (link = list_pop(&pool->opening));)
        drop(member_of(link), NULL);
    LIST_EACH (link, &pool->ready)
        session_drain(member_of(link)->session);
    LIST_EACH (link, &pool->full)
        session_drain(member_of(link)->session);
}

void pool_free(struct pool *pool, const struct error *why)
{
    if (!pool)
        return;
    pool->owner = NULL;
    struct list *members[] = {&pool->opening, &pool->ready, &pool->full};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        for (struct list *link; (link = list_pop(members[i]));)
            drop(member_of(link), why);
    struct error closed;
    error_set(&closed, CHECK_CONNECTION, "the connection was closed before the request was sent");
    fail_waiting(pool, why && why->check ? why : &closed, NULL);
    LIST_EACH (link, &pool->running)
        pool_leave(CONTAINER_OF(link, struct pooled, link));
    deadline_clear(&pool->patience);
    task_cancel(&pool->task);
    free(pool);
}

static void *origin_start(void *settings, struct task *owner)
{
    return opening_start(settings, owner);
}

static enum io origin_poll(void *opening, struct session **session, struct error *error)
{
    return opening_poll(opening, session, error);
}

static struct path *origin_path(void *opening)
{
    return opening_path(opening);
}

static void origin_free(void *opening)
{
    opening_free(opening);
}

const struct pool_opener pool_origin_opener = {origin_start, origin_poll, origin_path, origin_free};
