#include "common/base/head.h"
#include "common/base/spares.h"
#include "common/connect/pool_private.h"
#include "common/http/h2/http2.h"

static struct pooled *pooled_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct pooled, exchange);
}

static void set_path(struct pooled *pooled, struct path *path)
{
    path_release(pooled->path);
    pooled->path = path ? path_hold(path) : NULL;
}

static void detach(struct pooled *pooled, const struct error *why)
{
    exchange_close(pooled->exchange.lower, why);
    pooled->exchange.lower = NULL;
    member_release(pooled);
}

/* The entry has no more use for the copy. */
static void release_copy(struct pooled *pooled)
{
    if (!pooled->movable)
        copy_drop(&pooled->copy);
}

void pooled_fail(struct pooled *pooled, const struct error *why, struct path *path)
{
    pool_leave(pooled);
    release_copy(pooled);
    set_path(pooled, path);
    pooled->exchange.error = *why;
    pooled->exchange.unprocessed = !pooled->tries;
    task_wake(pooled->exchange.owner);
}

static void run_out_of_memory(struct pooled *pooled)
{
    struct error error;
    fail_memory(&error);
    bool sent = pooled->exchange.lower;
    detach(pooled, &error);
    copy_drop(&pooled->copy);
    pooled_fail(pooled, &error, NULL);
    pooled->exchange.unprocessed &= !sent;
}

/* ---- Where it goes ---- */

static bool is_h2c(const struct pool_entry *entry)
{
    return entry->settings.opener && entry->settings.opener->h2c;
}

static void describe(struct pooled *pooled, struct span head, bool bodiless)
{
    struct span method, text;
    uint64_t length = 0;
    bool measured = bodiless || fields_find_number(head, "content-length", &length);
    pooled->unrepeatable = fields_find(head, ":method", &method) && !method_is_idempotent(method);
    pooled->bodiless = bodiless;
    pooled->large = length > POOL_REPLAY_MAX;
    pooled->fragile = pooled->unrepeatable || (pooled->buffered && (!measured || pooled->large));
    bool offers = fields_find(head, ":protocol", &text);
    pooled->offer_barred = offers && upgrade_carries_requests(text);
    pooled->offers_upgrade = offers && !bodiless && !pooled->offer_barred;
    if (!pooled->buffered || !pooled->entry)
        return;
    pooled->login = login_of(head);
    /* HTTP_1_1_REQUIRED may come when it is too late for a large request. */
    if (!is_h2c(pooled->entry) && (pooled->login == LOGIN_NTLM ||
                                   (pooled->large && habits_of(pooled->entry->habits)->asks_http1)))
        pooled->http1 = HTTP1_WANTED;
}

/* NULL for lack of memory. */
static struct pool_entry *home_of(const struct pooled *pooled)
{
    struct pool_entry *trunk = pool_trunk(pooled->entry);
    struct pool_client *client = pooled->tie.client;
    bool http1 = pooled->http1 == HTTP1_WANTED || pooled->http1 == HTTP1_REQUIRED;
    struct pool_entry *own =
        pooled->http1 == HTTP1_MISSING ? NULL : pool_branch_find(trunk, client, true);
    if (own)
        return own;
    if (pooled->login || pooled->entry->bound || pool_branch_find(trunk, client, false))
        return pool_branch_bound(trunk, client, http1);
    return http1 ? pool_branch_http1(trunk) : trunk;
}

static void place(struct pooled *pooled)
{
    struct pool_entry *home = home_of(pooled);
    if (pooled->placed && home == pooled->entry)
        return;
    detach(pooled, NULL);
    if (home)
        pool_enter(home, pooled);
    else
        run_out_of_memory(pooled);
}

static void send_part(struct pooled *pooled, struct part part)
{
    struct buf head = {0};
    bool withdraws = pooled->offer_barred || pooled->http1 == HTTP1_MISSING;
    bool wanted = !withdraws || upgrade_withdraw(&pooled->withdrawal, &part, &head);
    if (head.failed)
        run_out_of_memory(pooled);
    else if (wanted)
        exchange_write(pooled->exchange.lower, &part);
    buf_clear(&head);
}

void pooled_attach(struct pooled *pooled, struct exchange *lower, const struct session *session)
{
    set_path(pooled, session_path(session));
    pooled->protocol = session->protocol;
    pooled->exchange.lower = lower;
    exchange_declare(lower, pooled->own);
    exchange_watch(lower, pooled->exchange.owner);
    struct reader parts = reader_of(buf_span(&pooled->copy.parts));
    for (struct part part; pooled->exchange.lower && copy_next(&parts, &part);)
        send_part(pooled, part);
}

/* A challenge on a session that others use begins a login there. */
static void heed_challenge(struct pooled *pooled, struct span head)
{
    struct pool_member *member = pooled->member;
    if (!member || !pooled->buffered || !member->session->serial || member->entry->bound ||
        !login_of(head))
        return;
    struct pool_entry *own = pool_branch_bound(pool_trunk(member->entry), pooled->tie.client, true);
    if (own)
        member_move(pooled, own);
    else
        member_drain(member);
}

/* ---- When it goes again ---- */

static bool can_do_without_http1(const struct pooled *pooled)
{
    return pooled->entry->http1 && pooled->http1 == HTTP1_WANTED;
}

void pooled_turn_away(struct pooled *pooled, const struct error *why, struct path *path)
{
    /* That is how a hop says that it has no HTTP/1.1; one that is down says something else. */
    if (why->check != CHECK_TLS || !can_do_without_http1(pooled)) {
        pooled_fail(pooled, why, path);
        return;
    }
    pooled->http1 = HTTP1_MISSING;
    place(pooled);
}

static bool turn_to_http1(struct pooled *pooled)
{
    if (pooled->entry->http1 || pooled->http1 == HTTP1_MISSING)
        return false;
    if (pooled->offers_upgrade) {
        /* Only by sending it could we learn whether a cleartext port has HTTP/1.1 too. */
        pooled->http1 =
            is_h2c(pooled->entry) && pooled->unrepeatable ? HTTP1_MISSING : HTTP1_WANTED;
        return true;
    }
    pooled->http1 = HTTP1_REQUIRED;
    habits_of(pooled->entry->habits)->asks_http1 = true;
    return true;
}

static bool was_refused(const struct pooled *pooled)
{
    const struct exchange *lower = pooled->exchange.lower;
    if (!path_vouches_for_refusals(pooled->path))
        return lower->unprocessed && !pooled->unrepeatable;
    /* A channel's exchange keeps its stream's word to itself, whoever is on the path. */
    return lower->unprocessed || (lower->lower && lower->lower->unprocessed);
}

/* Connections that have been idle for longer than the one that failed are no better bet. */
static bool forgive(struct pooled *pooled)
{
    if (pooled->forgiven)
        return false;
    pooled->forgiven = true;
    LIST_EACH (link, &pooled->entry->ready)
        if (member_of(link)->session->serial)
            member_drain(member_of(link));
    return true;
}

/* Whether it may go again, and if so notes how. */
static bool plan_retry(struct pooled *pooled)
{
    const struct exchange *lower = pooled->exchange.lower;
    if (!pooled->entry || !lower || pooled->answered || pooled->tries + 1 == POOL_TRIES_MAX ||
        check_is_refusal(lower->error.check))
        return false;
    if (lower->needs_http1 && (lower->unprocessed || !pooled->unrepeatable) &&
        !path_is_bare_channel(pooled->path))
        return turn_to_http1(pooled);
    bool serial = pooled->member ? pooled->member->session->serial : pooled->entry->serial;
    if (was_refused(pooled))
        return (!serial && member_note_refusal(pooled)) || forgive(pooled);
    enum check check = lower->error.check;
    bool broke = check == CHECK_CONNECTION || check == CHECK_TRUNCATED;
    if (pooled->unrepeatable)
        return false;
    if (can_do_without_http1(pooled) && !pooled->reused && (broke || check == CHECK_PROTOCOL)) {
        pooled->http1 = HTTP1_MISSING;
        return true;
    }
    return broke && pooled->reused && forgive(pooled);
}

bool pool_exchange_retry(struct exchange *exchange)
{
    struct pooled *pooled = pooled_of(exchange);
    if (!plan_retry(pooled))
        return false;
    exchange->error.check = CHECK_NONE;
    pooled->tries++;
    pooled->placed = false;
    place(pooled);
    return true;
}

/* Drops a copy that is full, unless HTTP/2 may yet refuse the request. Then it is true, and the
 * rest of the request waits. */
static bool holds_back(struct pooled *pooled)
{
    bool full = copy_is_full(&pooled->copy);
    if (!pooled->copy.kept || !(full || pooled->large))
        return false;
    /* For a large one this is asked early, so that the answer is there when it is needed. */
    bool in_doubt = (!pooled->unrepeatable || path_vouches_for_refusals(pooled->path)) &&
                    http2_may_refuse(pooled->exchange.lower);
    if (full && !in_doubt)
        copy_drop(&pooled->copy);
    return full && in_doubt;
}

/* ---- When it goes elsewhere ---- */

void pool_exchange_keep(struct exchange *exchange)
{
    pooled_of(exchange)->movable = true;
}

void pool_exchange_settle(struct exchange *exchange)
{
    struct pooled *pooled = pooled_of(exchange);
    pooled->movable = false;
    if (pooled->answered || exchange->error.check)
        copy_drop(&pooled->copy);
}

/* One that is not idempotent and has no session was either never sent, or refused each time. */
bool pool_exchange_may_move(struct exchange *exchange)
{
    const struct pooled *pooled = pooled_of(exchange);
    return pooled->movable && pooled->copy.kept &&
           (!pooled->unrepeatable || !exchange->lower ||
            (!pooled->answered && was_refused(pooled)));
}

void pool_exchange_move(struct exchange *exchange, struct pool_entry *entry)
{
    struct pooled *pooled = pooled_of(exchange);
    pooled->tries = pooled->tries || exchange->lower;
    detach(pooled, NULL);
    pool_join(entry, pooled);
    exchange->error.check = CHECK_NONE;
    exchange->unprocessed = exchange->needs_http1 = false;
    pooled->placed = pooled->answered = pooled->forgiven = false;
    pooled->http1 = HTTP1_ANY;
    struct reader parts = reader_of(buf_span(&pooled->copy.parts));
    struct part head;
    if (copy_next(&parts, &head))
        describe(pooled, head.payload, head.end);
    place(pooled);
}

bool pool_entry_has_login(const struct pool_entry *entry, const struct pool_client *client)
{
    return pool_branch_find(entry, client, true) || pool_branch_find(entry, client, false);
}

/* ---- The exchange ---- */

/* Passes on an answer of the session's exchange, unless it is a failure that a replay may mend. */
static enum io carried(struct pooled *pooled, enum io io)
{
    if (io != IO_FAILED)
        return holds_back(pooled) && io == IO_OK ? IO_WAIT : io;
    if (pooled->copy.kept && !pooled->exchange.error.check &&
        pool_exchange_retry(&pooled->exchange))
        return IO_WAIT;
    exchange_pass_up(&pooled->exchange, io);
    pooled->exchange.unprocessed &= !pooled->tries;
    release_copy(pooled);
    return IO_FAILED;
}

static bool has_session(struct pooled *pooled)
{
    if (!pooled->placed && pooled->entry)
        place(pooled);
    return pooled->exchange.lower;
}

static enum io without_session(const struct exchange *exchange)
{
    return exchange->error.check ? IO_FAILED : IO_WAIT;
}

static enum io pooled_read(struct exchange *exchange, struct part *part)
{
    struct pooled *pooled = pooled_of(exchange);
    if (!has_session(pooled))
        return without_session(exchange);
    enum io io = exchange_read(exchange->lower, part);
    if (io != IO_OK)
        return carried(pooled, io);
    if (!pooled->answered) {
        pooled->answered = true;
        release_copy(pooled);
        member_note_answer(pooled);
    }
    if (part->type == PART_HEAD)
        heed_challenge(pooled, part->payload);
    return IO_OK;
}

static void pooled_write(struct exchange *exchange, const struct part *part)
{
    struct pooled *pooled = pooled_of(exchange);
    if (part->type == PART_HEAD) {
        describe(pooled, part->payload, part->end);
        if (pooled->buffered && pooled->entry)
            place(pooled);
    }
    if (exchange->lower)
        send_part(pooled, *part);
    if (pooled->copy.kept && !copy_add(&pooled->copy, part) && !exchange->lower)
        run_out_of_memory(pooled);
}

static enum io pooled_room(struct exchange *exchange)
{
    struct pooled *pooled = pooled_of(exchange);
    if (!has_session(pooled))
        return without_session(exchange);
    return carried(pooled, exchange_room(exchange->lower));
}

static void pooled_close(struct exchange *exchange, const struct error *why)
{
    struct pooled *pooled = pooled_of(exchange);
    detach(pooled, why);
    pool_leave(pooled);
    pool_tie(&pooled->tie, NULL);
    path_release(pooled->path);
    copy_drop(&pooled->copy);
    state_free(pooled, sizeof *pooled);
}

static const struct exchange_ops ops = {pooled_read, pooled_write, pooled_room, pooled_close,
                                        .pause = exchange_pause_lower};

static struct exchange *start(struct pool_entry *entry, bool buffered)
{
    struct pooled *pooled = state_new(sizeof *pooled);
    if (!pooled)
        return NULL;
    pooled->exchange.ops = &ops;
    pooled->buffered = pooled->copy.kept = buffered;
    pool_join(entry, pooled);
    return &pooled->exchange;
}

struct exchange *pool_exchange(struct pool_entry *entry)
{
    return start(entry, true);
}

struct exchange *pool_exchange_unbuffered(struct pool_entry *entry)
{
    return start(entry, false);
}

void pool_exchange_expect(struct exchange *exchange, struct span head, bool bodiless)
{
    describe(pooled_of(exchange), head, bodiless);
}

void pool_exchange_set_client(struct exchange *exchange, struct pool_client *client)
{
    struct exchange *found = exchange_find(exchange, &ops);
    if (found)
        pool_tie(&pooled_of(found)->tie, client);
}

const char *pool_exchange_protocol(const struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &ops);
    return found ? pooled_of(found)->protocol : NULL;
}

struct path *pool_exchange_path(const struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &ops);
    if (!found)
        return NULL;
    struct pooled *pooled = pooled_of(found);
    struct path *learned = pooled->entry && !found->lower ? pool_opening_path(pooled->entry) : NULL;
    if (learned)
        set_path(pooled, learned);
    return pooled->path;
}

void pool_exchange_declare(struct exchange *exchange, const struct findings *own)
{
    pooled_of(exchange)->own = own;
    exchange_declare(exchange, own);
}
