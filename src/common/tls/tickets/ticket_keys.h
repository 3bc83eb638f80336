/* The keys that seal one site's tickets, and the record of the tickets that have carried early
 * data. They exist in this process's memory only. Any thread may use them. */
#pragma once

#include "common/base/error.h"

enum {
    TICKET_KEY_NAME_SIZE = 16,
    TICKET_KEY_SIZE = 32,
    TICKET_WINDOW = 1 << 20, /* only this many of the latest tickets can carry early data */
    TICKET_SWEEP_MS = 60 * 1000,
};

struct ticket_key {
    uint8_t name[TICKET_KEY_NAME_SIZE], cipher[TICKET_KEY_SIZE], mac[TICKET_KEY_SIZE];
};

struct ticket_keys;

/* Milliseconds on a clock that is never set and that runs while the machine sleeps. */
uint64_t ticket_clock(void);

/* A key seals for one `lifetime_ms` and opens for two. NULL for lack of memory. */
struct ticket_keys *ticket_keys_new(uint64_t lifetime_ms, bool early_data);
void ticket_keys_free(struct ticket_keys *keys); /* NULL is allowed */

/* Both copy a key, which the caller wipes. */
MUST_CHECK bool ticket_keys_sealing(struct ticket_keys *keys, uint64_t now, struct ticket_key *key);
MUST_CHECK bool ticket_keys_opening(struct ticket_keys *keys, uint64_t now, const uint8_t *name,
                                    struct ticket_key *key);

/* Wipes the keys, of all sites, that open nothing any more. Call it every TICKET_SWEEP_MS. */
void ticket_keys_sweep(uint64_t now);

/* The number of a new ticket. */
uint64_t ticket_keys_number(struct ticket_keys *keys);

/* True at most once for each number, and never without `early_data`. */
MUST_CHECK bool ticket_keys_spend(struct ticket_keys *keys, uint64_t number);
