#include "common/base/spares.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST = 256,
    STORAGE_CLASSES = 12, /* powers of two up to 512 KiB */
    STATE_STEP = 128,
    STATE_CLASSES = 24,
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
    KEPT_LEAST = 0, /* reuse would hide a use after free */
    STORAGE_BYTES = 0,
    STATE_BYTES = 0,
#else
    KEPT_LEAST = 4,             /* of any class */
    STORAGE_BYTES = 256 * 1024, /* of a small class, enough for a batch of exchanges */
    STATE_BYTES = 128 * 1024,
#endif
};

struct spare {
    struct spare *next;
};

static _Thread_local struct shelf {
    struct spare *first;
    long count;
} shelves[STORAGE_CLASSES + STATE_CLASSES];

static void *take(struct shelf *shelf, size_t size)
{
    if (!shelf || !shelf->first)
        return malloc(size);
    struct spare *spare = shelf->first;
    shelf->first = spare->next;
    shelf->count--;
    return spare;
}

static void give(struct shelf *shelf, void *block, size_t size, long most)
{
    if (!shelf || (shelf->count >= KEPT_LEAST && shelf->count * (long)size >= most)) {
        free(block);
        return;
    }
    struct spare *spare = block;
    spare->next = shelf->first;
    shelf->first = spare;
    shelf->count++;
}

static int log2_of(size_t number)
{
    return 63 - __builtin_clzll(number);
}

size_t storage_size_for(size_t len)
{
    size_t power = (size_t)1 << log2_of(len | SMALLEST);
    size_t size = power + power / 32;
    return size < len ? 2 * size : size;
}

static struct shelf *storage_shelf(size_t size)
{
    int index = log2_of(size / SMALLEST);
    return index < STORAGE_CLASSES ? &shelves[index] : NULL;
}

void *storage_take(size_t size)
{
    return take(storage_shelf(size), size);
}

void storage_give(void *storage, size_t size)
{
    give(storage_shelf(size), storage, size, STORAGE_BYTES);
}

static size_t state_steps(size_t size)
{
    return (size + STATE_STEP - 1) / STATE_STEP;
}

static struct shelf *state_shelf(size_t size)
{
    return state_steps(size) < STATE_CLASSES ? &shelves[STORAGE_CLASSES + state_steps(size)] : NULL;
}

void *state_new(size_t size)
{
    void *state = take(state_shelf(size), state_steps(size) * STATE_STEP);
    return state ? memset(state, 0, size) : NULL;
}

void state_free(void *state, size_t size)
{
    if (state)
        give(state_shelf(size), state, size, STATE_BYTES);
}

void spares_release(void)
{
    for (size_t i = 0; i < STORAGE_CLASSES + STATE_CLASSES; i++)
        while (shelves[i].first)
            free(take(&shelves[i], 0));
}
