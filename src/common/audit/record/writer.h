/* Makes one party's records for one direction of an exchange. */
#pragma once

#include "common/audit/record/tagger.h"

/* Set the first three; `count` starts at 0. */
struct record_writer {
    struct tagger *tagger;
    uint64_t number;
    bool witness;
    uint64_t count;
};

/* Appends the record for `part` up to its payload, which the caller sends next. Our entry is
 *
 *   SOURCE   if the part has no record;
 *   WRITE    if its payload is not that of its record;
 *   WITNESS  if it was inspected, or under witness;
 *   PASS     otherwise, and then nothing is hashed.
 *
 * Fails with CHECK_LIMIT if the payload or the log would be too long. */
MUST_CHECK bool record_write(struct record_writer *writer, const struct part *part, struct buf *out,
                             struct error *error);

/* The same with the entry given, after the entries in `log`. */
MUST_CHECK bool record_write_entry(struct record_writer *writer, const struct part *part,
                                   struct span log, const struct log_entry *entry, struct buf *out,
                                   struct error *error);
