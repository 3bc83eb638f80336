/* What a cheat can do about seals. */
#pragma once

#include "adversary/forgery.h"

/* Counts a move that is being made. */
void seal_move_note(struct game *game, size_t position, enum seal_move move, bool hidden);

/* Appends to `out` what the move makes of the record's payload, with a seal from among those `seen`
 * if it needs one. False if the move cannot be made on this record. */
bool seal_move_forge(struct game *game, enum seal_move move, const struct copy *record,
                     struct copy *const *seen, size_t seen_count, struct buf *out);

/* Adds to an answer's field list what only the server may send. */
void seal_move_claim(struct game *game, struct buf *list);

/* These two work on the attestations. The first is done before the cheat signs: it takes the list,
 * or if `hidden` its first part, out of the server's. The second is done in place of attesting, or
 * if `hidden` after it, to anyone's attestation. */
void seal_move_strip_list(struct game *game, size_t position, bool hidden);
void seal_move_unannounce(struct game *game, size_t position, bool hidden);

extern const char *const seal_move_names[SEAL_MOVES];
