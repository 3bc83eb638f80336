/* The request of a transfer, as redirects change it. */
#pragma once

#include "client/cli/options.h"

/* Zeroed, it stands at `first`, which is the only member to set. */
struct course {
    struct url first;   /* as typed */
    struct url current; /* once there has been a redirect */
    struct url next;    /* from course_plan(), until course_follow() */
    uint64_t redirects;
    bool body_dropped;
};

const struct url *course_url(const struct course *course);
const char *course_method(const struct course *course, const struct options *options);
bool course_has_body(const struct course *course, const struct options *options);

/* Whether it has left the origin that was typed, for which alone the credentials are meant. */
bool course_is_foreign(const struct course *course);

/* USER:PASSWORD for the current URL, or empty. */
struct span course_userinfo(const struct course *course);

/* The Location of a response that is to be followed, or empty. */
struct span redirect_location(const struct options *options, unsigned status, struct span fields);

/* Fails with CHECK_REDIRECTS or CHECK_URL. */
MUST_CHECK bool course_plan(struct course *course, const struct options *options,
                            struct span location, struct error *error);

/* After course_plan(), for a redirect that is a middlebox's: why it is not followed, or NULL. */
const char *course_objection(const struct course *course, const struct options *options);

void course_follow(struct course *course, unsigned status);

/* Goes back to `first`. */
void course_reset(struct course *course);

void course_clear(struct course *course);
