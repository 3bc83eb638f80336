#include <stdlib.h>

#include "common/base/head.h"
#include "common/http/channel.h"
#include "common/http/pool_internal.h"

static struct pooled *pooled_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct pooled, exchange);
}

static void keep_part(struct buf *written, const struct part *part)
{
    buf_put_uint(written, 1, part->type);
    buf_put_uint(written, 1, part->end);
    buf_put_block(written, 4, part->payload);
}

static bool next_kept(struct reader *written, struct part *part)
{
    if (!reader_more(written))
        return false;
    *part = (struct part){.type = (enum part_type)read_uint(written, 1)};
    part->end = read_uint(written, 1);
    part->payload = read_block(written, 4);
    return true;
}

static void forget_written(struct pooled *pooled)
{
    pooled->replayable = false;
    buf_clear(&pooled->written);
}

static void set_path(struct pooled *pooled, struct path *path)
{
    path_release(pooled->path);
    pooled->path = path ? path_hold(path) : NULL;
}

void pooled_attach(struct pooled *pooled, struct exchange *lower, struct path *path)
{
    set_path(pooled, path);
    pooled->exchange.lower = lower;
    exchange_declare(lower, pooled->own);
    exchange_watch(lower, pooled->exchange.owner);
    struct reader written = reader_of(buf_span(&pooled->written));
    for (struct part part; next_kept(&written, &part);)
        exchange_write(lower, &part);
    if (pooled->retried || buf_len(&pooled->written) > POOL_REPLAY_MAX)
        forget_written(pooled);
}

void pooled_fail(struct pooled *pooled, const struct error *why, struct path *path)
{
    pool_leave(pooled);
    forget_written(pooled);
    set_path(pooled, path);
    pooled->exchange.error = *why;
    pooled->exchange.unprocessed = !pooled->retried;
    task_wake(pooled->exchange.owner);
}

/* True as well if nothing has been written. */
static bool is_idempotent(const struct pooled *pooled)
{
    struct reader written = reader_of(buf_span(&pooled->written));
    struct part head;
    struct span method;
    return !next_kept(&written, &head) ||
           (fields_find(head.payload, ":method", &method) && method_is_idempotent(method));
}

static bool may_retry(const struct pooled *pooled)
{
    const struct exchange *lower = pooled->exchange.lower;
    if (!pooled->pool || !pooled->replayable || check_is_refusal(lower->error.check))
        return false;
    bool on_channel = pooled->path && pooled->path->verdict != VERDICT_PLAIN;
    if (lower->unprocessed)
        return !on_channel || is_idempotent(pooled);
    return pooled->reused && lower->error.check == CHECK_CONNECTION && !lower->error.reporter[0] &&
           is_idempotent(pooled);
}

/* Passes on an answer of the session's exchange, unless it is a failure that a retry may mend. */
static enum io carried(struct pooled *pooled, enum io io)
{
    struct exchange *exchange = &pooled->exchange;
    if (io != IO_FAILED)
        return io;
    if (!may_retry(pooled)) {
        exchange->error = exchange->lower->error;
        exchange->unprocessed = exchange->lower->unprocessed && !pooled->retried;
        forget_written(pooled);
        return IO_FAILED;
    }
    exchange_close(exchange->lower, NULL);
    exchange->lower = NULL;
    pooled->retried = true;
    pool_reenter(pooled);
    return IO_WAIT;
}

static enum io without_session(const struct exchange *exchange)
{
    return exchange->error.check ? IO_FAILED : IO_WAIT;
}

static enum io pooled_read(struct exchange *exchange, struct part *part)
{
    struct pooled *pooled = pooled_of(exchange);
    if (!exchange->lower)
        return without_session(exchange);
    enum io io = exchange_read(exchange->lower, part);
    if (io == IO_OK && pooled->replayable)
        forget_written(pooled);
    return carried(pooled, io);
}

static void pooled_write(struct exchange *exchange, const struct part *part)
{
    struct pooled *pooled = pooled_of(exchange);
    if (exchange->lower) {
        exchange_write(exchange->lower, part);
        if (buf_len(&pooled->written) + part->payload.len > POOL_REPLAY_MAX)
            forget_written(pooled);
    }
    if (!pooled->replayable)
        return;
    keep_part(&pooled->written, part);
    if (!pooled->written.failed)
        return;
    forget_written(pooled);
    if (!exchange->lower) {
        struct error error;
        fail_memory(&error);
        pooled_fail(pooled, &error, NULL);
    }
}

static enum io pooled_room(struct exchange *exchange)
{
    if (!exchange->lower)
        return without_session(exchange);
    return carried(pooled_of(exchange), exchange_room(exchange->lower));
}

static void pooled_close(struct exchange *exchange, const struct error *why)
{
    struct pooled *pooled = pooled_of(exchange);
    pool_leave(pooled);
    exchange_close(exchange->lower, why);
    path_release(pooled->path);
    buf_clear(&pooled->written);
    free(pooled);
}

static const struct exchange_ops ops = {pooled_read, pooled_write, pooled_room, pooled_close};

struct exchange *pool_exchange(struct pool *pool)
{
    struct pooled *pooled = calloc(1, sizeof *pooled);
    if (!pooled)
        return NULL;
    pooled->exchange.ops = &ops;
    pooled->replayable = true;
    pool_enter(pool, pooled);
    return &pooled->exchange;
}

struct path *pool_exchange_path(const struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &ops);
    return found ? pooled_of(found)->path : NULL;
}

void pool_exchange_declare(struct exchange *exchange, const struct findings *own)
{
    pooled_of(exchange)->own = own;
    exchange_declare(exchange, own);
}
