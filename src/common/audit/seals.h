/* What a site seals: the parts of its messages that only the two ends of a channel can read. Each
 * is spelled as a permission.
 *
 *   list = part<1>*
 *
 * Wherever a `struct seals` is taken, NULL stands for a channel without any. */
#pragma once

#include "common/base/error.h"
#include "common/base/part.h"
#include "common/pki/grant.h"

enum {
    SEALS_MAX = 32,
    SEAL_PART_SIZE = GRANT_PERMISSION_MAX + 1,
    SEAL_TAG_SIZE = 16, /* by which a sealed record of a body is longer than its content */
};

struct sealed_part {
    const char *text; /* such as "request-header:cookie" */
    enum direction direction;
    struct span field; /* the end of `text`; empty for a body */
};

struct seals {
    unsigned references;  /* on one thread */
    bool any[2], body[2]; /* by direction */
    uint64_t marks[2];    /* field_mark() of every sealed field */
    uint64_t lengths[2];  /* a bit for the length of each one's name, to pass over most others */
    size_t count;
    struct sealed_part parts[];
};

/* Normalises a part as a user wrote it. Fails with CHECK_CONFIG if it cannot be sealed. */
MUST_CHECK bool seal_part_read(const char *written, char part[SEAL_PART_SIZE], struct error *error);

/* Whether it has at most SEALS_MAX parts that can be sealed, and none twice. */
bool seals_are_well_formed(struct span list);

/* For a list that is well formed and not empty. NULL for lack of memory. */
struct seals *seals_parse(struct span list);
struct seals *seals_hold(struct seals *seals);
void seals_release(struct seals *seals);

bool seals_have(const struct seals *seals, const char *part);

static inline bool seals_hide_any(const struct seals *seals, enum direction direction)
{
    return seals && seals->any[direction];
}

static inline bool seals_hide_body(const struct seals *seals, enum direction direction)
{
    return seals && seals->body[direction];
}

/* Whether a field travels sealed: it is listed, or is the length or a hash of a sealed body. */
bool seals_hide_field(const struct seals *seals, enum direction direction, struct span name);

/* The listed field that is called `name` or could be taken for it; else NULL. */
const struct sealed_part *seals_find_like(const struct seals *seals, enum direction direction,
                                          struct span name);

/* The part that keeps a middlebox from adding or changing a field, or NULL if none does. A field's
 * own and its look-alike's do, a body does for its fields, and any for a request's pseudo-field. */
const struct sealed_part *seals_guard_field(const struct seals *seals, enum direction direction,
                                            struct span name);
