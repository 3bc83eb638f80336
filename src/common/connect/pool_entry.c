#include <stdlib.h>

#include "common/connect/pool_private.h"

static struct pooled *pooled_at(struct list *link)
{
    return link ? CONTAINER_OF(link, struct pooled, link) : NULL;
}

static struct pooled *first_waiting(const struct pool_entry *entry)
{
    return pooled_at(list_first(&entry->waiting));
}

static struct pool_entry *branch_at(struct list *link)
{
    return CONTAINER_OF(link, struct pool_entry, branch_link);
}

/* ---- Giving sessions out ---- */

static struct pool_member *choose_member(struct pool_entry *entry, const struct pooled *pooled)
{
    /* The first has been idle longest, so asking it shows most about the peer. */
    struct list *ready = &entry->ready, *first = list_first(ready);
    if (!first)
        return NULL;
    bool first_suits = member_suits(member_of(first), pooled);
    for (struct list *link = ready->prev; link != first; link = link->prev)
        if (member_suits(member_of(link), pooled))
            return member_of(link);
    return first_suits ? member_of(first) : NULL;
}

static void serve_waiting(struct pool_entry *entry)
{
    struct pool_member *member;
    while (entry->waiting_count && (member = choose_member(entry, first_waiting(entry))))
        member_offer(member, first_waiting(entry));
}

void pool_serve_waiting(struct pool_entry *entry)
{
    serve_waiting(entry);
    if (entry->waiting_count)
        task_wake(&entry->task);
}

void pool_leave(struct pooled *pooled)
{
    struct pool_entry *entry = pooled->entry;
    if (!entry)
        return;
    pooled->entry = NULL;
    list_remove(&pooled->link);
    entry->waiting_count -= pooled->waiting;
    pooled->waiting = false;
    if (entry->retired || pool_entry_is_empty(entry))
        task_wake(&entry->task);
}

void pool_join(struct pool_entry *entry, struct pooled *pooled)
{
    pool_leave(pooled);
    pooled->entry = entry;
    list_append(&entry->running, &pooled->link);
}

void pool_enter(struct pool_entry *entry, struct pooled *pooled)
{
    pool_join(entry, pooled);
    /* One that has been turned back goes first. To append to a link is to put before it. */
    struct list *first = pooled->tries ? list_first(&entry->waiting) : NULL;
    list_move(&pooled->link, first ? first : &entry->waiting);
    pooled->placed = pooled->waiting = true;
    pooled->waiting_since = loop_now();
    entry->waiting_count++;
    pool_serve_waiting(entry);
}

struct exchange *pool_entry_open_now(struct pool_entry *entry)
{
    struct exchange *exchange = NULL;
    LIST_EACH (link, &entry->ready)
        if (member_open_now(member_of(link), &exchange))
            break;
    return exchange;
}

/* ---- Opening them ---- */

/* How many exchanges so many new sessions should take. Until one shows otherwise, it takes all. */
static size_t expected_of(const struct pool_entry *entry, size_t sessions)
{
    uint64_t each = entry->serial ? 1 : entry->streams;
    uint64_t requests = habits_of(entry->habits)->requests;
    if (requests && (!each || requests < each))
        each = requests;
    return each || !sessions ? sessions * each : SIZE_MAX;
}

/* Fails all but those whom the openings that are still under way should take. */
static void fail_waiting(struct pool_entry *entry, const struct error *why, struct path *path)
{
    while (entry->waiting_count > expected_of(entry, entry->opening_count))
        pooled_turn_away(first_waiting(entry), why, path);
}

static bool will_free_streams(const struct pool_entry *entry)
{
    const struct list *members[] = {&entry->ready, &entry->full};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        LIST_EACH (link, members[i]) {
            struct pool_member *member = member_of(link);
            if (member->counted && member->running && !member->session->serial &&
                !session_bottom(member->session)->peer_leaving)
                return true;
        }
    return false;
}

static void note_opening(struct pool_entry *entry, const struct path *path,
                         const struct error *error)
{
    entry->at_limit = error && !check_is_refusal(error->check) && will_free_streams(entry);
    if (!error) {
        entry->backoff = (struct backoff){0};
        entry->not_before = 0;
    } else if ((entry->settings.backs_off || entry->at_limit) && entry->not_before <= loop_now()) {
        /* Openings that fail together count once. */
        entry->not_before = loop_now() + backoff_next(&entry->backoff);
    }
    if (entry->settings.opened)
        entry->settings.opened(entry->settings.context, path, error);
}

/* A session that has been idle for long is a better bet than none. */
static void lower_standards(struct pool_entry *entry)
{
    if (!list_first(&entry->ready))
        return;
    LIST_EACH (link, &entry->waiting)
        pooled_at(link)->fragile = false;
    serve_waiting(entry);
}

void pool_await_session(struct pool_member *member)
{
    struct pool_entry *entry = member->entry;
    struct session *session = NULL;
    struct error error = {0};
    enum io result = opening_poll(member->opening, &session, &error);
    if (result == IO_WAIT)
        return;
    if (result == IO_OK && !member_rely(member, opening_path(member->opening), &error)) {
        session_close(session, &error);
        result = IO_FAILED;
    }
    note_opening(entry, opening_path(member->opening), result == IO_OK ? NULL : &error);
    struct path *path = result == IO_OK ? NULL : opening_path(member->opening);
    if (path)
        path_hold(path);
    member_end_opening(member);
    if (result == IO_OK) {
        member_admit(member, session);
        /* Opening one useless session after another would never end. */
        if (!entry->waiting_count || member_offer(member, first_waiting(entry)) == IO_OK) {
            pool_serve_waiting(entry);
            return;
        }
        error = session->error;
        if (!error.check)
            error_set(&error, CHECK_CONNECTION, "a new connection would take no request");
    }
    member_drop(member, NULL);
    if (!entry->at_limit && !check_is_refusal(error.check))
        lower_standards(entry);
    if (!entry->at_limit)
        fail_waiting(entry, &error, path);
    path_release(path);
}

static struct opening *open_for(const struct pool_entry *entry, struct task *owner)
{
    if (!entry->trunk || !entry->settings.opener)
        return opening_start(entry->settings.opener, owner);
    struct opening_settings opener = *entry->settings.opener;
    opener.http1_only |= entry->http1;
    opener.h2c &= !entry->http1;
    if (entry->bound)
        opener.idle_ms = 0; /* it closes with its client, and so needs no short limit */
    return opening_start(&opener, owner);
}

static bool start_opening(struct pool_entry *entry)
{
    /* Some servers see to one connection at a time, so the one that was passed over makes way. */
    struct list *stale = list_first(&entry->ready);
    if (stale && member_of(stale)->session->serial) {
        member_drain(member_of(stale));
        list_move(stale, &entry->full);
    }
    struct pool_member *member = member_new(entry);
    if (!member)
        return false;
    member->opening = open_for(entry, &member->task);
    if (!member->opening) {
        member_drop(member, NULL);
        return false;
    }
    entry->opening_count++;
    list_append(&entry->opening, &member->link);
    task_wake(&member->task);
    return true;
}

static bool needs_session(const struct pool_entry *entry)
{
    if (!entry->waiting_count || entry->count >= entry->count_max)
        return false;
    size_t coming = entry->opening_count;
    if (!entry->serial)
        LIST_EACH (link, &entry->ready)
            coming += member_awaits_settings(member_of(link));
    size_t most = entry->serial ? POOL_SESSIONS_MAX : entry->at_limit ? 1 : POOL_OPENINGS_MAX;
    return coming < most && expected_of(entry, coming) < entry->waiting_count;
}

static void open_enough(struct pool_entry *entry)
{
    while (needs_session(entry)) {
        if (entry->not_before > loop_now()) {
            deadline_set(&entry->pause, &entry->task, entry->not_before - loop_now());
            return;
        }
        if (!start_opening(entry)) {
            struct error error;
            fail_memory(&error);
            pooled_fail(first_waiting(entry), &error, NULL);
        }
    }
}

void pool_entry_prepare(struct pool_entry *entry)
{
    entry->prepares = entry->wants_spare = true;
    task_wake(&entry->task);
}

static bool has_room(const struct pool_entry *entry)
{
    LIST_EACH (link, &entry->ready) {
        const struct pool_member *member = member_of(link);
        if (!member->drained && !session_bottom(member->session)->peer_leaving)
            return true;
    }
    return false;
}

/* True during a pause after a failure, which the entry has to remember even if it is empty. */
static bool open_spare(struct pool_entry *entry)
{
    if (entry->not_before > loop_now() && entry->prepares) {
        deadline_set(&entry->pause, &entry->task, entry->not_before - loop_now());
        return true;
    }
    if (entry->wants_spare && !entry->retired && !entry->opening_count && !has_room(entry))
        start_opening(entry);
    entry->wants_spare = false;
    return false;
}

/* Only a wait at a limit is timed here. An opening has a deadline of its own. */
static void expire_waiting(struct pool_entry *entry)
{
    while (entry->at_limit
               ? entry->waiting_count
               : entry->count >= entry->count_max && entry->waiting_count > entry->opening_count) {
        struct pooled *first = first_waiting(entry);
        uint64_t waited = loop_now() - first->waiting_since;
        if (waited < entry->wait_ms) {
            deadline_set(&entry->patience, &entry->task, entry->wait_ms - waited);
            if (!entry->patience.passed)
                return;
        }
        struct error error;
        error_set(&error, CHECK_TIMEOUT, "all %zu connections stayed busy for %g s%s", entry->count,
                  (double)entry->wait_ms / 1000,
                  entry->at_limit ? ", and no other could be opened" : "");
        pooled_fail(first, &error, NULL);
    }
    deadline_clear(&entry->patience);
}

struct path *pool_opening_path(const struct pool_entry *entry)
{
    struct list *first = list_first(&entry->opening);
    return first ? opening_path(member_of(first)->opening) : NULL;
}

/* ---- Life ---- */

static void run(struct task *task)
{
    struct pool_entry *entry = CONTAINER_OF(task, struct pool_entry, task);
    serve_waiting(entry);
    open_enough(entry);
    expire_waiting(entry);
    bool pauses = open_spare(entry);
    if (entry->retired && !pool_has_exchanges(entry))
        pool_entry_drain(entry);
    if (pauses || !pool_entry_is_empty(entry))
        return;
    if (entry->settings.key.len || entry->trunk)
        pool_entry_free(entry);
    else
        task_wake(entry->settings.owner);
}

void pool_entry_limit(struct pool_entry *entry, size_t sessions, uint64_t wait_ms)
{
    entry->count_max = sessions;
    entry->wait_ms = wait_ms;
}

void *pool_entry_context(const struct pool_entry *entry)
{
    return entry->settings.context;
}

struct pool_entry *pool_entry_new(const struct pool_settings *settings)
{
    struct pool_entry *entry = calloc(1, sizeof *entry + settings->key.len);
    if (!entry) {
        if (settings->release)
            settings->release(settings->context);
        return NULL;
    }
    entry->task.run = run;
    entry->settings = *settings;
    entry->habits = habits_id(settings->opener);
    pool_entry_limit(entry, POOL_SESSIONS_MAX, POOL_WAIT_MS);
    if (settings->key.len) {
        entry->settings.key.data = memcpy(entry->key, settings->key.data, settings->key.len);
        pool_list(entry);
        task_wake(&entry->task);
    }
    return entry;
}

bool pool_entry_add(struct pool_entry *entry, struct session *session)
{
    struct pool_member *member = member_new(entry);
    if (!member) {
        session_close(session, NULL);
        return false;
    }
    member_admit(member, session);
    struct error ignored; /* its task meets the same failure, and closes it */
    (void)!member_rely(member, session_path(session), &ignored);
    return true;
}

bool pool_has_exchanges(const struct pool_entry *entry)
{
    if (entry->waiting_count || list_first(&entry->running))
        return true;
    LIST_EACH (link, &entry->branches)
        if (branch_at(link)->waiting_count || list_first(&branch_at(link)->running))
            return true;
    return false;
}

bool pool_entry_is_empty(const struct pool_entry *entry)
{
    return !list_first(&entry->opening) && !list_first(&entry->ready) &&
           !list_first(&entry->full) && !list_first(&entry->waiting) &&
           !list_first(&entry->running) && !list_first(&entry->branches);
}

static void drain_members(struct pool_entry *entry)
{
    for (struct list *link; (link = list_pop(&entry->opening));)
        member_drop(member_of(link), NULL);
    LIST_EACH (link, &entry->ready)
        member_drain(member_of(link));
    LIST_EACH (link, &entry->full)
        member_drain(member_of(link));
}

void pool_entry_drain(struct pool_entry *entry)
{
    drain_members(entry);
    LIST_EACH (link, &entry->branches)
        drain_members(branch_at(link));
}

void pool_entry_retire(struct pool_entry *entry)
{
    entry->retired = true;
    task_wake(&entry->task);
    LIST_EACH (link, &entry->branches) {
        branch_at(link)->retired = true;
        task_wake(&branch_at(link)->task);
    }
}

static void free_alone(struct pool_entry *entry)
{
    if (entry->settings.key.len)
        pool_unlist(entry);
    struct list *members[] = {&entry->opening, &entry->ready, &entry->full};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        for (struct list *link; (link = list_pop(members[i]));)
            member_drop(member_of(link), NULL);
    struct error closed;
    error_set(&closed, CHECK_CONNECTION, "the connection was closed before the request was sent");
    LIST_EACH (link, &entry->waiting)
        pooled_fail(pooled_at(link), &closed, NULL);
    LIST_EACH (link, &entry->running) {
        if (pooled_at(link)->exchange.lower)
            pool_leave(pooled_at(link));
        else
            pooled_fail(pooled_at(link), &closed, NULL);
    }
    list_remove(&entry->branch_link);
    list_remove(&entry->client_link);
    if (entry->trunk && entry->trunk->for_http1 == entry)
        entry->trunk->for_http1 = NULL;
    if (entry->trunk)
        task_wake(&entry->trunk->task);
    deadline_clear(&entry->patience);
    deadline_clear(&entry->pause);
    task_cancel(&entry->task);
    if (entry->settings.release)
        entry->settings.release(entry->settings.context);
    free(entry);
}

void pool_entry_free(struct pool_entry *entry)
{
    if (!entry)
        return;
    for (struct list *link; (link = list_pop(&entry->branches));)
        free_alone(branch_at(link));
    free_alone(entry);
}
