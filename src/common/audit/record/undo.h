/* Digests of field lists, and the undo lists that lead from a list back to the one before it.
 *
 * A field list's digest is SHA-256 over, for each field in order,
 *
 *   name-length(2) name SHA-256(value)
 *
 * An undo list is a run of steps, each applied to the list as it then stands. Positions count
 * from 0.
 *
 *   step = 1 position(2)                                   delete: the writer added this field
 *        | 2 position(2) name-length(1) name value-hash(32)  insert: the writer removed this one
 *
 * So a receiver learns which fields a writer touched, but no value that it removed. */
#pragma once

#include "common/audit/findings.h"
#include "common/audit/record/tagger.h"
#include "common/base/fields.h"

enum {
    UNDO_STEPS_MAX = 2 * FIELDS_MAX,
};

/* A field list as far as digests see it. The names point into a list or an undo list. */
struct hashed_fields {
    size_t count;
    struct hashed_field {
        struct span name;
        uint8_t value_hash[RECORD_DIGEST_SIZE];
    } fields[FIELDS_MAX];
};

/* Fails with CHECK_RECORD_FORMAT if `list` is malformed or has more than FIELDS_MAX fields. */
MUST_CHECK bool fields_hash(struct tagger *tagger, struct span list, struct hashed_fields *hashed,
                            struct error *error);

MUST_CHECK bool fields_digest(struct tagger *tagger, const struct hashed_fields *hashed,
                              uint8_t digest[RECORD_DIGEST_SIZE], struct error *error);

/* Appends the undo list that leads from `after` to `before`. It leaves out every name whose fields
 * kept their values and were not moved toward the end. Fails with CHECK_LIMIT for a name longer
 * than CHANGE_FIELD_MAX. */
MUST_CHECK bool undo_write(struct buf *out, const struct hashed_fields *before,
                           const struct hashed_fields *after, struct error *error);

/* What one writer did, with each name once. */
struct touched_fields {
    size_t count;
    struct touched_field {
        struct span name;
        enum change_action action;
    } fields[UNDO_STEPS_MAX];
};

/* False if the undo list is malformed, too long, or does not fit `hashed`. The actions come from
 * comparing the two lists. */
MUST_CHECK bool undo_apply(struct span undo, struct hashed_fields *hashed,
                           struct touched_fields *touched);
