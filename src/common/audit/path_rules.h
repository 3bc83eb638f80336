/* The demands on a verified path that both the handshake and the client's policy make. */
#pragma once

#include "common/audit/path.h"

/* Whether it is the middlebox or gateway with this normalised name. */
bool party_is_middlebox(const struct party *party, const char *name);

/* Whether the middleboxes with these normalised names are on the path, in this order. Adds their
 * positions to the set `found`. Fails with CHECK_PATH. */
MUST_CHECK bool path_passes_through(const struct path *path, const char *const *names, size_t count,
                                    uint32_t *found, struct error *error);

/* Whether the site seals each of these normalised parts. Fails with CHECK_PATH. */
MUST_CHECK bool path_seals(const struct path *path, const char *const *parts, size_t count,
                           struct error *error);

/* Holds every segment to `tls` if `parameters` is set, and to having a suite of its own if
 * `distinct` is. That includes the one to a stock peer beyond the far gateway. */
struct segment_demands {
    const struct tls_policy *tls;
    bool parameters, distinct;
};
MUST_CHECK bool path_segments_meet(const struct path *path, struct segment_demands demands,
                                   struct error *error);

/* These name a party, which is then a suspect, or a segment in the error. They return false. */
bool path_blame(const struct path *path, size_t position, struct error *error);
bool path_name_segment(const struct path *path, size_t i, struct error *error);
