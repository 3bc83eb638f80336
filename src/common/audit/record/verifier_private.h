/* What the parts of the verifier share: changes and release (verifier.c), who may make a record
 * (verifier_source.c), what its source says in the protocol's own fields (verifier_hearsay.c), and
 * what is sealed (verifier_seals.c). */
#pragma once

#include "common/audit/record/verifier.h"

static inline size_t far_end(const struct verifier *verifier)
{
    const struct log_checker *checker = &verifier->checker;
    return checker->direction == DIRECTION_REQUEST ? 0 : checker->path->count - 1;
}

static inline bool verifier_blame(const struct verifier *verifier, uint32_t suspects,
                                  struct error *error)
{
    return log_blame(&verifier->checker, suspects, error);
}

/* Fails with "NAME DEED", and that party as the suspect. */
bool verifier_refuse(const struct verifier *verifier, enum check check, size_t position,
                     const char *deed, struct error *error);

/* Lists the change at index `at` of the findings, if it is permitted. */
MUST_CHECK bool verifier_accept_change(struct verifier *verifier, size_t at,
                                       const struct stated_change *change, bool tunnel,
                                       struct error *error);

/* Adds the record's source, and whoever could have led it to make the record, to the authors. */
void verifier_note_source(struct verifier *verifier, enum part_type type, size_t source);

/* Opens what is sealed in a part whose log and changes have passed. */
MUST_CHECK bool verifier_open(struct verifier *verifier, size_t source, struct part *part,
                              struct error *error);

/* The rest come after the sequence has taken the record. */

MUST_CHECK bool verifier_check_source(struct verifier *verifier, const struct record *record,
                                      const struct record_log *history, struct error *error);

/* For the final head or the trailers. The changes that they tell of are listed at index `at`. */
MUST_CHECK bool verifier_take_hearsay(struct verifier *verifier, size_t at,
                                      const struct record *record, struct error *error);

/* For the final head of a response: a 206 or a 304 has to be one that our request asked for. */
MUST_CHECK bool verifier_check_status(const struct verifier *verifier, struct error *error);
