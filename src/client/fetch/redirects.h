/* The request of a transfer, as redirects change it. */
#pragma once

#include "client/cli/options.h"

/* Zeroed, it stands at `first`, which is the only member to set. */
struct redirects {
    struct url first;   /* as typed */
    struct url current; /* once there has been a redirect */
    struct url next;    /* from redirects_plan(), until redirects_follow() */
    uint64_t redirects;
    bool body_dropped;
};

const struct url *redirects_url(const struct redirects *redirects);
const char *redirects_method(const struct redirects *redirects, const struct options *options);
bool redirects_has_body(const struct redirects *redirects, const struct options *options);

/* Whether it has left the origin that was typed, for which alone the credentials are meant. */
bool redirects_is_foreign(const struct redirects *redirects);

/* USER:PASSWORD for the current URL, or empty. */
struct span redirects_userinfo(const struct redirects *redirects);

/* The Location of a response that is to be followed, or empty. */
struct span redirect_location(const struct options *options, unsigned status, struct span fields);

/* Fails with CHECK_REDIRECTS or CHECK_URL. */
MUST_CHECK bool redirects_plan(struct redirects *redirects, const struct options *options,
                               struct span location, struct error *error);

void redirects_follow(struct redirects *redirects, unsigned status);

/* Goes back to `first`. */
void redirects_reset(struct redirects *redirects);

void redirects_clear(struct redirects *redirects);
