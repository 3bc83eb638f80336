/* Blocks of memory that a thread keeps for its next use, because exchanges come and go in batches
 * that overflow malloc's own cache. */
#pragma once

#include <stddef.h>

/* A power of two and a little, so that a payload of that size fits with its framing. */
size_t storage_size_for(size_t len);

/* For a size from storage_size_for(). NULL for lack of memory. */
void *storage_take(size_t size);
void storage_give(void *storage, size_t size);

/* As calloc() and free(), for the state of an exchange. */
void *state_new(size_t size);
void state_free(void *state, size_t size); /* NULL is allowed */

/* Frees what this thread has kept. */
void spares_release(void);
