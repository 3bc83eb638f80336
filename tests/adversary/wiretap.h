/* What leaves the parties of a game with seals: bytes on the segments, and nonces at the cipher. */
#pragma once

#include "adversary/game.h"
#include "common/net/pipe.h"

/* Takes `pipe`, and gives one that also appends all that is written to `copy`. */
struct pipe *wiretap_pipe(struct pipe *pipe, struct buf *copy);

/* Tells the oracle of each key and nonce that the product encrypts under, until `game` is NULL. */
void wiretap_cipher(struct game *game);
