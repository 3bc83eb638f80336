/* A record's history: its modification log, once every tag and digest in it has verified. It says
 * who made and who changed the record, not whether they were allowed to. */
#pragma once

#include "common/audit/record/undo.h"

/* What an endpoint keeps to check the logs of one direction of an exchange. Set all but `counts`,
 * which starts zeroed. */
struct log_checker {
    const struct path *path;
    struct tagger *tagger;
    enum direction direction;
    uint64_t number;
    uint64_t counts[PARTIES_MAX]; /* by position: records that the party has sent */
};

struct record_log {
    size_t count;
    struct log_entry entries[PARTIES_MAX - 1]; /* the source's first */
    size_t owners[PARTIES_MAX - 1];            /* their positions */
    struct hashed_fields fields;               /* of a head or trailers */
};

/* Fills in only `entries` and their count, and verifies nothing. False if the log is malformed, or
 * has more than `most` entries. */
MUST_CHECK bool record_log_split(struct span log, size_t most, struct record_log *history);

/* Fails with CHECK_RECORD_FORMAT, CHECK_RECORD_TAG, CHECK_WITNESS or CHECK_RECORD_DIGEST. */
MUST_CHECK bool record_log_read(struct log_checker *checker, const struct record *record,
                                struct record_log *history, struct error *error);

/* Takes `fields` back past the WRITE at `index`, so call it for each from the last to the first.
 * Fails with CHECK_RECORD_DIGEST unless the undo list leads to the input that its owner stated. */
MUST_CHECK bool record_log_undo(const struct log_checker *checker, struct record_log *history,
                                size_t index, struct touched_fields *touched, struct error *error);

/* Names those of the receiver's path_senders() as the suspects of `error`, and is false. */
bool log_blame(const struct log_checker *checker, uint32_t suspects, struct error *error);
