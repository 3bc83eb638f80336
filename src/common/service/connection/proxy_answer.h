/* What a local proxy makes of a response. The program does not look at who answered: it would
 * follow a middlebox's redirect anywhere, and run a block page's script as the origin. */
#pragma once

#include "client/cli/options.h"
#include "common/http/exchange.h"

/* Returns the exchange to use in place of the pool's `answer`, which it takes. The final head says
 * how it came, a middlebox's answer is made harmless, and a redirect of one that a fetch would not
 * follow fails the exchange. NULL, after closing `answer`, for lack of memory; NULL is allowed. */
struct exchange *proxy_answer(struct exchange *answer, const struct options *options);

/* Appends the fields that keep a browser from storing a page, or running it as the origin's. */
void fields_add_sandbox(struct buf *list);
