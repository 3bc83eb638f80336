#include "server/transcript_cache.h"

#include <pthread.h>

struct memory {
    uint64_t expires;
    uint8_t nonce[NONCE_SIZE];
    struct transcript transcript;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct memory table[TRANSCRIPT_CACHE_BUCKETS][TRANSCRIPT_CACHE_WAYS];

/* Only someone who has seen a nonce can aim at its bucket, and he could as well cut the line. */
static struct memory *bucket_of(const uint8_t nonce[NONCE_SIZE])
{
    return table[(nonce[0] << 8 | nonce[1]) % TRANSCRIPT_CACHE_BUCKETS];
}

static const struct memory *find(const uint8_t nonce[NONCE_SIZE], uint64_t now)
{
    const struct memory *bucket = bucket_of(nonce);
    for (size_t i = 0; i < TRANSCRIPT_CACHE_WAYS; i++)
        if (bucket[i].expires > now && memcmp(bucket[i].nonce, nonce, NONCE_SIZE) == 0)
            return &bucket[i];
    return NULL;
}

void transcript_cache_note(const uint8_t nonce[NONCE_SIZE], const struct transcript *transcript,
                           uint64_t now)
{
    pthread_mutex_lock(&lock);
    if (!find(nonce, now)) {
        struct memory *bucket = bucket_of(nonce);
        memmove(&bucket[1], &bucket[0], (TRANSCRIPT_CACHE_WAYS - 1) * sizeof *bucket);
        bucket[0] =
            (struct memory){.expires = now + TRANSCRIPT_CACHE_MS, .transcript = *transcript};
        memcpy(bucket[0].nonce, nonce, NONCE_SIZE);
    }
    pthread_mutex_unlock(&lock);
}

bool transcript_cache_find(const uint8_t nonce[NONCE_SIZE], struct transcript *transcript,
                           uint64_t now)
{
    pthread_mutex_lock(&lock);
    const struct memory *found = find(nonce, now);
    if (found)
        *transcript = found->transcript;
    pthread_mutex_unlock(&lock);
    return found;
}
