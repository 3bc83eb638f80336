/* The honest parties of a game: the product's channel and filters, with a client and a server that
 * tell the oracle all that they send and are given. */
#pragma once

#include "adversary/game.h"
#include "common/net/pipe.h"

struct honest;

/* Takes the pipes at its positions, and sends the client's requests. */
struct honest *honest_start(struct game *game, struct pipe **toward_client,
                            struct pipe **toward_server);

/* Runs until none of them can do more. */
void honest_run(struct honest *honest);

void honest_free(struct honest *honest);
