/* Sealing the parts that an end sends, and opening those that it receives. The log then covers the
 * ciphertext.
 *
 * A field list loses its sealed fields and gains SEAL_FIELD, which has this in base64:
 *
 *   AEAD(field-list<2> zeros)       a whole number of SEAL_BLOCKs, with the tag
 *
 * DATA of a sealed body is AEAD(payload). The AEAD is AES-256-GCM. Its nonce is the exchange's
 * number(8) and the source's count(4), and its associated data the record's type(1) and flags(1).
 */
#pragma once

#include "common/audit/record/tagger.h"

enum {
    SEAL_BLOCK = 96, /* a multiple of 3, so that the base64 has no padding of its own */
};

/* Where a record stands: all that is not in its part. */
struct sealing {
    struct tagger *tagger;
    const struct seals *seals;
    enum direction direction;
    uint64_t number, count; /* the second as in the tag of the record's source */
};

/* Whether an end's part of this type has anything sealed in it. */
static inline bool sealing_applies(const struct seals *seals, enum direction direction,
                                   enum part_type type)
{
    return type == PART_DATA ? seals_hide_body(seals, direction)
                             : type != PART_RECEIPT && seals_hide_any(seals, direction);
}

/* For a part that sealing applies to. Each makes the empty `out` the part's payload.
 *
 * Sealing fails with CHECK_LIMIT if the result is too large for a record, or the count for a nonce.
 * Opening fails with CHECK_RECORD_FORMAT, which is the source's doing once the log has verified. */
MUST_CHECK bool part_seal(const struct sealing *sealing, struct part *part, struct buf *out,
                          struct error *error);
MUST_CHECK bool part_open(const struct sealing *sealing, struct part *part, struct buf *out,
                          struct error *error);
