/* The rules of HTTP for one direction of an exchange: what may follow what, and how long a body is.
 *
 * A direction is `1xx-HEAD* HEAD DATA* TRAILERS?`, and exactly its last record has END. Receipts
 * may stand anywhere before that in a response. A tunnel has no trailers, and a bodiless response
 * only empty DATA. The request of a CONNECT or an upgrade is a tunnel from its head on, since what
 * is sent before the answer would reach the tunnel too; its content-length can only be 0. */
#pragma once

#include "common/base/head.h"

enum {
    INTERIM_HEADS_MAX = 16,
};

enum message_phase {
    AWAITS_HEAD, /* the final head is yet to come */
    AWAITS_BODY,
    AWAITS_NOTHING,
};

/* Set the first four; the rest starts zeroed. */
struct sequence {
    enum direction direction;
    const char *origin;        /* what :authority must name; only sequence_step() uses it */
    bool hides_length;         /* content-length is sealed, so no error may give it away */
    enum request_kind request; /* a request's head sets it */

    enum message_phase phase;
    unsigned interim_heads;
    unsigned status; /* of the latest head of a response */
    bool tunnel, bodiless;
    bool measured;      /* the body's length is known, */
    uint64_t remaining; /* and this much of it is yet to come */
};

/* Takes the next part. Fails with CHECK_RECORD_ORDER, or CHECK_RECORD_FORMAT for invalid HTTP. */
MUST_CHECK bool sequence_step(struct sequence *sequence, const struct part *part,
                              struct error *error);

/* The same for a middlebox, which checks only fields and order. The rest is left to the endpoint,
 * which can name suspects. */
MUST_CHECK bool sequence_step_relayed(struct sequence *sequence, const struct part *part,
                                      struct error *error);

/* Whether what came so far would pass for a whole message in HTTP/1.1, though it has not ended. */
static inline bool sequence_looks_whole(const struct sequence *sequence)
{
    return sequence->phase == AWAITS_BODY && sequence->measured && sequence->remaining == 0;
}
