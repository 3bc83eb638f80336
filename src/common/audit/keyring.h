/* A party's accountability keys: what the handshake hands to the record layer. */
#pragma once

#include "common/audit/path.h"

enum {
    KEY_SIZE = 32
};

struct keyring {
    size_t position; /* our own, on the path */

    /* By direction: the key for our own entries. An endpoint has one, a middlebox both. */
    uint8_t send[2][KEY_SIZE];

    /* At an endpoint, by position: the key for each other party's entries in what we receive. */
    uint8_t receive[PARTIES_MAX][KEY_SIZE];

    /* At an endpoint of a channel with seals, by direction. */
    bool has_seal;
    uint8_t seal[2][KEY_SIZE];
};

static inline void keyring_wipe(struct keyring *keyring)
{
    explicit_bzero(keyring, sizeof *keyring);
}
