#include "common/tls/tickets/ticket_keys.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/base/list.h"

struct slot {
    bool used;
    uint64_t drawn_at;
    struct ticket_key key;
};

struct ticket_keys {
    struct list link;
    uint64_t lifetime_ms;
    struct slot slots[2]; /* the newer first */
    uint64_t issued;
    uint8_t *spent; /* a bit for each ticket in the window; NULL without early data */
};

/* One lock for all, held only to copy a key or to flip a bit. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list all;

uint64_t ticket_clock(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

struct ticket_keys *ticket_keys_new(uint64_t lifetime_ms, bool early_data)
{
    struct ticket_keys *keys = calloc(1, sizeof *keys);
    if (keys && early_data)
        keys->spent = calloc(TICKET_WINDOW / 8, 1);
    if (!keys || (early_data && !keys->spent)) {
        free(keys);
        return NULL;
    }
    keys->lifetime_ms = lifetime_ms;
    pthread_mutex_lock(&lock);
    list_append(&all, &keys->link);
    pthread_mutex_unlock(&lock);
    return keys;
}

void ticket_keys_free(struct ticket_keys *keys)
{
    if (!keys)
        return;
    pthread_mutex_lock(&lock);
    list_remove(&keys->link);
    pthread_mutex_unlock(&lock);
    free(keys->spent);
    OPENSSL_cleanse(keys, sizeof *keys);
    free(keys);
}

static void wipe_expired(struct ticket_keys *keys, uint64_t now)
{
    for (size_t i = 0; i < COUNT_OF(keys->slots); i++)
        if (now >= keys->slots[i].drawn_at + 2 * keys->lifetime_ms)
            OPENSSL_cleanse(&keys->slots[i], sizeof keys->slots[i]);
}

void ticket_keys_sweep(uint64_t now)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &all)
        wipe_expired(CONTAINER_OF(link, struct ticket_keys, link), now);
    pthread_mutex_unlock(&lock);
}

bool ticket_keys_sealing(struct ticket_keys *keys, uint64_t now, struct ticket_key *key)
{
    pthread_mutex_lock(&lock);
    struct slot *newer = &keys->slots[0];
    if (!newer->used || now >= newer->drawn_at + keys->lifetime_ms) {
        keys->slots[1] = *newer;
        newer->drawn_at = now;
        newer->used = RAND_priv_bytes((uint8_t *)&newer->key, sizeof newer->key) == 1;
    }
    bool ok = newer->used;
    *key = newer->key;
    pthread_mutex_unlock(&lock);
    return ok;
}

bool ticket_keys_opening(struct ticket_keys *keys, uint64_t now, const uint8_t *name,
                         struct ticket_key *key)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    wipe_expired(keys, now);
    for (size_t i = 0; !found && i < COUNT_OF(keys->slots); i++) {
        const struct slot *slot = &keys->slots[i];
        found = slot->used && memcmp(slot->key.name, name, TICKET_KEY_NAME_SIZE) == 0;
        if (found)
            *key = slot->key;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

/* Returns what the bit was. */
static bool mark(uint8_t *spent, uint64_t number, bool value)
{
    uint8_t *byte = &spent[number % TICKET_WINDOW / 8];
    unsigned bit = 1U << number % 8;
    bool was = *byte & bit;
    *byte = (uint8_t)(value ? *byte | bit : *byte & ~bit);
    return was;
}

uint64_t ticket_keys_number(struct ticket_keys *keys)
{
    pthread_mutex_lock(&lock);
    uint64_t number = keys->issued++;
    if (keys->spent)
        mark(keys->spent, number, false);
    pthread_mutex_unlock(&lock);
    return number;
}

bool ticket_keys_spend(struct ticket_keys *keys, uint64_t number)
{
    pthread_mutex_lock(&lock);
    bool fresh = keys->spent && number < keys->issued && keys->issued - number <= TICKET_WINDOW &&
                 !mark(keys->spent, number, true);
    pthread_mutex_unlock(&lock);
    return fresh;
}
