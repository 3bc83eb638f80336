#include "common/base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/budget.h"
#include "common/base/spares.h"

static uint8_t *storage_get(size_t capacity)
{
    uint8_t *data = storage_take(capacity);
    if (data)
        budget_count(BUDGET_BUFFERED, (ptrdiff_t)capacity);
    return data;
}

static void storage_return(struct buf *buf)
{
    if (!buf->data)
        return;
    budget_count(BUDGET_BUFFERED, -(ptrdiff_t)buf->capacity);
    storage_give(buf->data, buf->capacity);
    *buf = (struct buf){.failed = buf->failed};
}

void buf_release_pool(void)
{
    spares_release();
    budget_flush();
}

void buf_clear(struct buf *buf)
{
    storage_return(buf);
    buf->failed = false;
}

void buf_wipe(struct buf *buf)
{
    if (buf->data)
        explicit_bzero(buf->data, buf->capacity);
    buf_clear(buf);
}

struct buf buf_take(struct buf *buf)
{
    struct buf taken = *buf;
    *buf = (struct buf){0};
    return taken;
}

void buf_consume(struct buf *buf, size_t len)
{
    if (len < buf_len(buf))
        buf->start += len;
    else
        storage_return(buf);
}

static bool start(struct buf *buf, size_t len)
{
    size_t capacity = storage_size_for(len);
    uint8_t *data = storage_get(capacity);
    *buf = (struct buf){.data = data, .capacity = data ? capacity : 0};
    return data;
}

static bool make_room(struct buf *buf, size_t len)
{
    size_t held = buf_len(buf);
    /* Sliding only when that frees as much as it moves keeps the cost per byte constant. */
    if (held + len <= buf->capacity && held <= buf->start) {
        memmove(buf->data, buf->data + buf->start, held);
        buf->start = 0;
        buf->end = held;
        return true;
    }
    size_t needed = held + len + (buf->start ? held : 0);
    size_t capacity = storage_size_for(needed);
    uint8_t *data = storage_get(capacity);
    if (!data)
        return false;
    memcpy(data, buf->data + buf->start, held);
    storage_return(buf);
    *buf = (struct buf){.data = data, .end = held, .capacity = capacity};
    return true;
}

void buf_shrink(struct buf *buf)
{
    if (buf->failed || buf->capacity <= storage_size_for(buf_len(buf)))
        return;
    struct buf smaller = {0};
    buf_put(&smaller, buf_span(buf));
    if (smaller.failed)
        return;
    storage_return(buf);
    *buf = smaller;
}

uint8_t *buf_grow(struct buf *buf, size_t len)
{
    if (!buf->failed)
        buf->failed =
            len > SIZE_MAX / 4 - buf_len(buf) || !(buf->data ? make_room : start)(buf, len);
    return buf->failed ? NULL : buf->data + buf->end;
}

void buf_commit(struct buf *buf, size_t len)
{
    buf->end += len;
    if (buf_len(buf) == 0)
        storage_return(buf);
}

void buf_put(struct buf *buf, struct span bytes)
{
    uint8_t *room = bytes.len ? buf_reserve(buf, bytes.len) : NULL;
    if (room) {
        memcpy(room, bytes.data, bytes.len);
        buf->end += bytes.len;
    }
}

void buf_put_text(struct buf *buf, const char *text)
{
    buf_put(buf, span_text(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    uint8_t *room = len < 0 ? NULL : buf_reserve(buf, (size_t)len + 1);
    if (!room) {
        buf->failed = true;
        return;
    }
    va_start(arguments, format);
    vsnprintf((char *)room, (size_t)len + 1, format, arguments);
    va_end(arguments);
    buf_commit(buf, (size_t)len);
}

static void store_uint(struct buf *buf, uint8_t *at, size_t width, uint64_t value)
{
    for (size_t i = width; i > 0; i--, value >>= 8)
        at[i - 1] = (uint8_t)value;
    if (value)
        buf->failed = true;
}

void buf_put_uint(struct buf *buf, size_t width, uint64_t value)
{
    uint8_t *room = buf_reserve(buf, width);
    if (room) {
        store_uint(buf, room, width, value);
        buf->end += width;
    }
}

void buf_put_block(struct buf *buf, size_t width, struct span bytes)
{
    uint8_t *room = buf_reserve(buf, width + bytes.len);
    if (!room)
        return;
    store_uint(buf, room, width, bytes.len);
    if (bytes.len)
        memcpy(room + width, bytes.data, bytes.len);
    buf->end += width + bytes.len;
}

struct block buf_open_block(struct buf *buf, size_t width)
{
    struct block block = {buf_len(buf), width};
    buf_put_uint(buf, width, 0);
    return block;
}

void buf_close_block(struct buf *buf, struct block block)
{
    if (!buf->failed)
        store_uint(buf, buf->data + buf->start + block.offset, block.width,
                   buf_len(buf) - block.offset - block.width);
}
