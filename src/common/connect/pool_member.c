#include <stdlib.h>

#include "common/connect/pool_private.h"

bool path_is_bare_channel(const struct path *path)
{
    return path && path->verdict != VERDICT_PLAIN &&
           (!path->layers.count || path->layers.items[path->layers.count - 1].outer);
}

bool path_vouches_for_refusals(const struct path *path)
{
    return !path_is_bare_channel(path) || path->count == 2;
}

static struct habits *habits(const struct pool_member *member)
{
    return habits_of(member->entry->habits);
}

static uint64_t idle_for(const struct pool_member *member)
{
    return member->running ? 0 : loop_now() - member->idle_since;
}

/* ---- Life ---- */

static void uncount(struct pool_member *member)
{
    member->entry->count -= member->counted;
    member->counted = false;
    task_wake(&member->entry->task);
}

void member_end_opening(struct pool_member *member)
{
    if (!member->opening)
        return;
    opening_free(member->opening);
    member->opening = NULL;
    member->entry->opening_count--;
}

void member_drop(struct pool_member *member, const struct error *why)
{
    member_end_opening(member);
    for (struct list *link; (link = list_pop(&member->exchanges));)
        CONTAINER_OF(link, struct pooled, member_link)->member = NULL;
    session_close(member->session, why);
    recheck_clear(&member->recheck);
    path_release(member->path);
    uncount(member);
    list_remove(&member->link);
    deadline_clear(&member->retirement);
    deadline_clear(&member->age);
    task_cancel(&member->task);
    free(member);
}

void member_drain(struct pool_member *member)
{
    member->resting = false;
    member->drained = true;
    session_drain(member->session);
}

static bool review_member(void *context, const struct path *path, struct review *review)
{
    const struct pool_member *member = context;
    const struct opening_settings *opener = member->entry->settings.opener;
    return opener->review ? opener->review(opener->review_context, path, review)
                          : opening_review(opener, path, review);
}

static bool is_trusted(struct pool_member *member, struct error *error)
{
    enum standing standing =
        recheck_run(&member->recheck, review_member, member, member->path, error);
    if (standing == STANDING_EXPIRING)
        member_drain(member);
    return standing != STANDING_LOST;
}

bool member_rely(struct pool_member *member, struct path *path, struct error *error)
{
    const struct opening_settings *opener = member->entry->settings.opener;
    if (!path || !opener || !opener->tls || opener->unreviewed)
        return true;
    member->path = path_hold(path);
    recheck_ask(&member->recheck, &member->task);
    return is_trusted(member, error);
}

/* Learns how long the peer leaves a connection unused, and heeds what it has said of that. */
static void watch_idling(struct pool_member *member, bool leaving)
{
    uint64_t allowed = session_bottom(member->session)->peer_idle_ms;
    if (member->resting && leaving) {
        habits(member)->idle_ms = idle_for(member);
        habits(member)->closes_idle = true;
    }
    member->resting = !leaving && !member->drained && !member->running;
    if (!member->resting || !allowed)
        return;
    uint64_t allowance = idle_allowance(allowed, member->round_trip_ms);
    if (idle_for(member) < allowance)
        deadline_set(&member->retirement, &member->task, allowance - idle_for(member));
    else
        member_drain(member);
}

static void run(struct task *task)
{
    struct pool_member *member = CONTAINER_OF(task, struct pool_member, task);
    struct pool_entry *entry = member->entry;
    if (member->opening) {
        pool_await_session(member);
        return;
    }
    struct error why;
    if (!is_trusted(member, &why)) {
        recheck_tell(member->path, &why);
        member_drop(member, &why);
        return;
    }
    if (member->age.passed && !member->drained)
        member_drain(member);
    bool over = session_state(member->session) != IO_WAIT;
    const struct session *bottom = session_bottom(member->session);
    watch_idling(member, over || bottom->peer_leaving);
    if (over) {
        why = member->session->error;
        member_drop(member, why.check ? &why : NULL);
        return;
    }
    if (bottom->peer_streams)
        entry->streams = bottom->peer_streams;
    member->reused = true;
    list_move(&member->link, &entry->ready);
    pool_serve_waiting(entry);
}

struct pool_member *member_new(struct pool_entry *entry)
{
    struct pool_member *member = calloc(1, sizeof *member);
    if (member) {
        member->task.run = run;
        member->entry = entry;
        member->counted = true;
        member->idle_since = loop_now();
        entry->count++;
    }
    return member;
}

void member_admit(struct pool_member *member, struct session *session)
{
    member->session = session;
    member->round_trip_ms = idle_for(member) / 2;
    member->idle_since = loop_now();
    member->entry->serial = session->serial;
    list_move(&member->link, &member->entry->ready);
    session_watch(session, &member->task);
    if (member->entry->settings.max_age_ms)
        deadline_set(&member->age, &member->task, member->entry->settings.max_age_ms);
}

/* ---- Exchanges ---- */

bool member_awaits_settings(const struct pool_member *member)
{
    return member->running && !member->session->serial &&
           !session_bottom(member->session)->peer_streams;
}

/* Whether a request could meet the peer's idle close on its way, and be lost. */
static bool may_cross_close(const struct pool_member *member)
{
    struct habits *seen = habits(member);
    struct session *session = member->session;
    /* Keep-Alive has retired it in time; and a login would not follow to another connection. */
    if (member->running || session_bottom(session)->peer_idle_ms || member->entry->bound)
        return false;
    /* There a GOAWAY says which requests came too late. */
    if (!seen->closes_idle && !session->serial && path_vouches_for_refusals(session_path(session)))
        return false;
    return idle_for(member) >= idle_allowance(seen->idle_ms, member->round_trip_ms);
}

bool member_suits(const struct pool_member *member, const struct pooled *pooled)
{
    struct habits *seen = habits(member);
    if (member->resting && idle_for(member) > seen->idle_ms)
        seen->idle_ms = idle_for(member);
    if (member->crowded || (member->running && seen->requests && member->given >= seen->requests))
        return false;
    /* A peer that retires connections by age may turn away any request but the first. */
    if (member->running && pooled->tries >= POOL_TRIES_SHARED)
        return false;
    if (member_awaits_settings(member))
        return pooled->bodiless && !pooled->fragile && member->running < POOL_FIRST_FLIGHT;
    return !pooled->fragile || !may_cross_close(member);
}

/* One that has lost its trust is left for its own task to close. */
static enum io open_on(struct pool_member *member, struct exchange **lower)
{
    struct error ignored;
    if (is_trusted(member, &ignored))
        return session_open(member->session, lower);
    task_wake(&member->task);
    return IO_FAILED;
}

bool member_open_now(struct pool_member *member, struct exchange **exchange)
{
    if (!session_bottom(member->session)->peer_streams)
        return false;
    if (open_on(member, exchange) == IO_OK)
        return true;
    list_move(&member->link, &member->entry->full);
    return false;
}

enum io member_offer(struct pool_member *member, struct pooled *pooled)
{
    struct pool_entry *entry = member->entry;
    struct exchange *lower;
    enum io result = open_on(member, &lower);
    if (result != IO_OK || member->session->serial)
        list_move(&member->link, &entry->full);
    /* The exchanges of a draining session may go on for hours, and must not keep others out. */
    if (result == IO_END && !member->session->serial && member->counted)
        uncount(member);
    if (result != IO_OK)
        return result;
    pool_join(entry, pooled);
    list_append(&member->exchanges, &pooled->member_link);
    member->running++;
    member->resting = false;
    pooled->member = member;
    pooled->ordinal = ++member->given;
    pooled->reused = member->reused;
    pooled_attach(pooled, lower, member->session);
    return IO_OK;
}

void member_note_answer(const struct pooled *pooled)
{
    struct pool_member *member = pooled->member;
    uint64_t requests = member ? habits(member)->requests : 0;
    if (!requests || pooled->ordinal < requests || session_bottom(member->session)->peer_leaving)
        return;
    habits(member)->requests = 0;
    task_wake(&member->task);
}

bool member_note_refusal(const struct pooled *pooled)
{
    struct pool_member *member = pooled->member;
    uint64_t before = pooled->ordinal - 1;
    if (!member)
        return before;
    if (!session_bottom(member->session)->peer_leaving) {
        member->crowded = true;
        return member->running > 1;
    }
    struct habits *seen = habits(member);
    if (before && (!seen->requests || before < seen->requests))
        seen->requests = before;
    return before;
}

void member_release(struct pooled *pooled)
{
    struct pool_member *member = pooled->member;
    if (!member)
        return;
    pooled->member = NULL;
    list_remove(&pooled->member_link);
    member->idle_since = loop_now();
    bool freed = !--member->running || (member->crowded && pooled->answered);
    if (!freed)
        return;
    member->crowded = false;
    task_wake(&member->task);
}

void member_move(struct pooled *pooled, struct pool_entry *branch)
{
    struct pool_member *member = pooled->member;
    uncount(member);
    member->entry = branch;
    member->counted = true;
    branch->count++;
    branch->serial = true;
    list_move(&member->link, &branch->full);
    pool_join(branch, pooled);
}
