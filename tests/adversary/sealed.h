/* The site's list of seals in a game, and the games' own idea of what that covers. */
#pragma once

#include "adversary/game.h"

/* A third of the games get a list. It takes no choice from the others. */
void sealed_choose(struct game *game);

bool site_seals_body(const struct game *game, enum direction direction);

/* Whether a field is listed, or is the length of a sealed body. */
bool site_seals_field(const struct game *game, enum direction direction, struct span name);

/* Whether an application could take it for one of those. */
bool field_looks_sealed(const struct game *game, enum direction direction, struct span name);

/* The name of one of those, or NULL if the direction has none. */
const char *choose_sealed_name(struct game *game, enum direction direction);
