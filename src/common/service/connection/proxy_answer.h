/* What a proxy that ends a channel makes of a response for a stock program. The program does not
 * look at who answered: it would follow a middlebox's redirect anywhere, and run a block page's
 * script as the origin. */
#pragma once

#include "common/http/exchange.h"
#include "common/net/url.h"

struct answer_rules {
    bool leaves_origin; /* a middlebox may redirect to another origin */
    bool one_origin;    /* the proxy stands for a single site */

    /* Then it touches only what a middlebox made on a channel with seals, which could otherwise
     * bring the program to give a sealed part away. */
    bool is_gateway;
};

/* Returns the exchange to use in place of the pool's `answer`, which it takes. The final head says
 * how it came, except at a gateway. A middlebox's answer is made harmless, and a redirect of one
 * that a fetch would not follow fails the exchange. NULL, after closing `answer`, for lack of
 * memory; NULL is allowed. */
struct exchange *proxy_answer(struct exchange *answer, struct answer_rules rules);

/* For a redirect that is a middlebox's: why it is not followed, or NULL. */
const char *redirect_objection(struct span method, const struct url *from, const struct url *to,
                               bool leaves_origin);

/* Appends the fields that keep a browser from storing a page, or running it as the origin's. */
void fields_add_sandbox(struct buf *list);
