/* The dishonest middleboxes of a game. They run on bare streams, so nothing keeps them honest, and
 * each knows all that any of them has seen. */
#pragma once

#include "adversary/game.h"
#include "common/net/pipe.h"

struct coalition;

/* Takes the pipes at its positions. */
struct coalition *coalition_start(struct game *game, struct pipe **toward_client,
                                  struct pipe **toward_server);

/* One member acts on all that has reached it. False if there was nothing. */
bool coalition_act(struct coalition *coalition, size_t position);

void coalition_free(struct coalition *coalition);
