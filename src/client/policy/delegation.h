/* `lend`: what the socket daemon does for a program that the program could not do itself. */
#pragma once

#include "common/base/buf.h"
#include "common/config/config.h"

enum {
    DELEGATION_KEYS_MAX = 16
};

/* Only paths, because every client reads the policy and only the daemon may read the keys. */
struct key_files {
    const char *cert, *key;
};

/* Its file's config owns it. */
struct delegation {
    const char **users;
    size_t user_count;
    uint16_t *ports;
    size_t port_count;
    struct key_files server_keys[DELEGATION_KEYS_MAX];
    size_t server_key_count;
    struct key_files client_key; /* zeroed if there is none */
};

/* NULL after an error. */
const struct delegation *delegation_read(struct node mapping);

/* Appends one line about it, with no newline. */
void delegation_describe(const struct delegation *delegation, struct buf *out);
