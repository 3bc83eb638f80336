/* What a config holds. Private to this folder. */
#pragma once

#include <stdatomic.h>

#include "common/config/config.h"

enum {
    ROOT_ID = 1,
    QUOTE_MAX = 80, /* how much of a value a message quotes */
};

struct place {
    uint32_t line, column; /* from 1 */
};

enum value_kind {
    VALUE_NOTHING, /* written as nothing, ~ or null */
    VALUE_TEXT,
    VALUE_LIST,
    VALUE_MAPPING,
};

/* Values lie in the order of the file, so a parent precedes its children. An alias is a copy of its
 * anchor, so that a key which is known in one place can be unknown in another. */
struct value {
    enum value_kind kind;
    struct place place;
    int parent; /* 0 for the root, and for what a merge left unused */
    int end;    /* the first id after its descendants; 0 while it is being parsed */
    const char *text;
    int *children;
    size_t count;

    /* In a mapping. */
    const char *key;
    struct place key_place;
    bool asked;
    const char *suggestion; /* the nearest key that was asked for and is not there */
    unsigned distance;      /* from `key` to `suggestion` */
};

struct config {
    atomic_size_t holders;
    atomic_size_t keepers;     /* of its memory: the holders, its editions, and its successor */
    struct config *whole;      /* that this is an edition of; NULL for a file's own */
    struct sections *sections; /* of a whole; NULL until it has one */
    atomic_bool replaced;      /* by a later edition, or a later whole */
    const char *path;
    struct config_file *files;
    struct value *values; /* indexed by id */
    int value_count;
    struct owned *owned;
    struct shared *shared;
    struct error error;
    int error_at; /* the value that a schema refused, if any */
};

/* Records an error, unless there is one already. Always false. */
bool config_fail(struct config *config, struct place place, const char *format, ...) PRINTF_LIKE(3);

/* Fills in `values` from the file's bytes, with a mapping as the root. */
MUST_CHECK bool tree_parse(struct config *config, struct span yaml);
