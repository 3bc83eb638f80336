/* The modification checks of an endpoint, for the direction of one exchange that it receives. */
#pragma once

#include "common/audit/record/record_log.h"
#include "common/audit/record/sequence.h"

enum {
    HELD_MAX = 256 * 1024, /* of a body, after a writer's warning */
};

struct verifier {
    struct log_checker checker;
    struct sequence sequence; /* the client sets its `request` */
    struct findings findings;
    size_t source;    /* of the final head */
    uint32_t authors; /* whoever has made or changed something, or could have led another to */
    bool gateway_withholds; /* the far end is a gateway that does not declare all its changes */
    struct buf opened;      /* the latest payload that had a seal */
    struct buf stripped;    /* the latest field list, without the protocol's own fields */

    /* At the client: of its own request. */
    bool asked_range, asked_conditionally;
    uint8_t request_digest[RECORD_DIGEST_SIZE]; /* only if a middlebox may answer */

    /* What waits for END: the head or the last byte that would make the message look whole, or all
     * DATA since a writer's warning. */
    enum part_type held_type;
    struct buf held;
};

/* `path` and `tagger` must outlive the verifier. */
void verifier_init(struct verifier *verifier, const struct path *path, struct tagger *tagger,
                   enum direction direction, uint64_t number);
void verifier_clear(struct verifier *verifier);

/* At the client: takes the head that it sends, and the same as it is `sent`, with any seal. Fails
 * only for lack of memory. */
MUST_CHECK bool verifier_note_request(struct verifier *verifier, struct span head, struct span sent,
                                      struct error *error);

/* The parts that a record sets free. They last as long as it does, and until the next check. */
struct release {
    size_t count;
    struct part parts[2];
};

/* Lets go of the storage of the latest release, once that has been used. */
void verifier_forget_release(struct verifier *verifier);

/* Checks the next record and adds its changes to the findings. After a failure, which names its
 * suspects, nothing is released and the verifier must not be given another record. */
MUST_CHECK bool verifier_check(struct verifier *verifier, const struct record *record,
                               struct release *release, struct error *error);
