/* The promises of docs/reference/security.md, held against what the honest parties really sent and
 * were given. It has its own idea of permissions and filters, and takes from the product only what
 * an end reports. A broken promise is printed with the game's diary, and aborts the program. */
#pragma once

#include "adversary/game.h"
#include "common/audit/findings.h"

void promise(const struct game *game, bool kept, const char *what);

/* The end at `position` has accepted the path, or refused it with `error`. */
void oracle_path(struct game *game, size_t position, const struct path *path,
                 const struct error *error);

/* The handshake did not finish. Always false. */
bool oracle_stopped(struct game *game);

/* An end is given `part`, and reports `findings`. */
void oracle_release(struct game *game, struct story *story, enum direction direction,
                    const struct part *part, const struct findings *findings);

/* An end's exchange or channel has failed. */
void oracle_failure(struct game *game, const struct error *error);

/* Nobody can do any more. */
void oracle_conclude(struct game *game);
