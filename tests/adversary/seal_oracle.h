/* The promises of docs/reference/seals.md. In a game without seals these do nothing. */
#pragma once

#include "adversary/game.h"
#include "common/audit/findings.h"

/* An end has accepted `path`. */
void seal_oracle_path(struct game *game, const struct path *path);

/* An end sends `part`, in which every value that a site may seal is one of a kind. */
void seal_oracle_send(struct game *game, struct story *story, enum direction direction,
                      const struct part *part);

/* An end encrypts something. */
void seal_oracle_nonce(struct game *game, struct span key, struct span nonce);

/* An end is given `part`, and reports `findings`. */
void seal_oracle_release(struct game *game, struct story *story, enum direction direction,
                         const struct part *part, const struct findings *findings);

/* An end has refused something. */
void seal_oracle_refusal(struct game *game, const struct error *error);

/* Every segment has closed. */
void seal_oracle_conclude(struct game *game);
