/* The server's side of the second path: what it remembers of recent handshakes. All workers share
 * the table. */
#pragma once

#include "common/audit/handshake/hello.h"
#include "common/audit/handshake/keys.h"

enum {
    RECALL_MS = 60 * 1000,
    RECALL_BUCKETS = 2048,
    RECALL_WAYS = 8, /* a full bucket forgets its oldest */
};

/* Does nothing if the nonce is remembered already, so a replayed hello cannot displace the first.
 */
void recall_note(const uint8_t nonce[NONCE_SIZE], const struct transcript *transcript,
                 uint64_t now);

MUST_CHECK bool recall_find(const uint8_t nonce[NONCE_SIZE], struct transcript *transcript,
                            uint64_t now);
