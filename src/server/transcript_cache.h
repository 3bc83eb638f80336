/* The server's side of the second path: what it remembers of recent handshakes. All workers share
 * the table. */
#pragma once

#include "common/audit/handshake/hello.h"
#include "common/audit/handshake/keys.h"

enum {
    TRANSCRIPT_CACHE_MS = 60 * 1000,
    TRANSCRIPT_CACHE_BUCKETS = 2048,
    TRANSCRIPT_CACHE_WAYS = 8, /* a full bucket forgets its oldest */
};

/* Does nothing if the nonce is remembered already, so a replayed hello cannot displace the first.
 */
void transcript_cache_note(const uint8_t nonce[NONCE_SIZE], const struct transcript *transcript,
                           uint64_t now);

MUST_CHECK bool transcript_cache_find(const uint8_t nonce[NONCE_SIZE],
                                      struct transcript *transcript, uint64_t now);
