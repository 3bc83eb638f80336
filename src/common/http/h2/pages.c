#include "common/http/h2/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    FRAME_LEAST = 16 * 1024,
    REST_MS = 1000,
};

static size_t page_size(void)
{
    return (size_t)getpagesize();
}

static bool claims(const struct framer_pages *pages, struct span block, size_t size)
{
    return pages->collecting && !block.len && size >= page_size();
}

static void *claim(struct span *block, size_t size)
{
    void *memory;
    if (posix_memalign(&memory, page_size(), size) != 0)
        return NULL;
    *block = span_of(memory, size / page_size() * page_size());
    return memory;
}

static void forget(struct framer_pages *pages, const void *memory)
{
    if (memory == pages->frames.data)
        pages->frames = (struct span){0};
    if (memory == pages->table.data)
        pages->table = (struct span){0};
}

static void *allocate(size_t size, void *context)
{
    struct framer_pages *pages = context;
    return size >= FRAME_LEAST && claims(pages, pages->frames, size) ? claim(&pages->frames, size)
                                                                     : malloc(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *context)
{
    struct framer_pages *pages = context;
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || !claims(pages, pages->table, total))
        return calloc(count, size);
    void *memory = claim(&pages->table, total);
    return memory ? memset(memory, 0, total) : NULL;
}

static void *reallocate(void *memory, size_t size, void *context)
{
    if (!memory)
        return allocate(size, context);
    forget(context, memory);
    return realloc(memory, size);
}

static void release(void *memory, void *context)
{
    forget(context, memory);
    free(memory);
}

nghttp2_mem *pages_allocator(struct framer_pages *pages)
{
    pages->allocator = (nghttp2_mem){pages, allocate, release, allocate_zeroed, reallocate};
    pages->collecting = true;
    return &pages->allocator;
}

void pages_settle(struct framer_pages *pages)
{
    pages->collecting = false;
}

/* A failure only leaves them resident. */
static void give_back(struct span block)
{
    if (block.len)
        madvise((void *)block.data, block.len, MADV_DONTNEED);
}

void pages_review(struct framer_pages *pages, nghttp2_session *framer, struct task *task)
{
    if (pages->rest.task && !pages->rest.passed)
        return;
    if (pages->stirred) {
        pages->stirred = false;
        deadline_set(&pages->rest, task, REST_MS);
    } else if (pages->rest.passed) {
        deadline_clear(&pages->rest);
        /* Then the buffer has no frame, nor the rest of one. */
        if (!nghttp2_session_want_write(framer))
            give_back(pages->frames);
        if (span_is_zeros(pages->table))
            give_back(pages->table);
    }
}

void pages_close(struct framer_pages *pages)
{
    deadline_clear(&pages->rest);
}
