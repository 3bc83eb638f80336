/* -C: continuing a download, and the note beside FILE.part that makes `-C -` safe.
 *
 * The note is four lines: "hopseal-resume 1", the SHA-256 of the URL, the verdict under which the
 * part arrived, and the validator. Any other content counts as no note. */
#pragma once

#include "client/cli/options.h"
#include "client/fetch/output.h"
#include "common/report/report.h"

enum {
    VALIDATOR_SIZE = 256 /* a download with a longer one starts over */
};

struct resume {
    uint64_t offset;                /* where the request starts; 0 for all of it */
    char validator[VALIDATOR_SIZE]; /* of the part, or to be noted for it; empty if there is none */
    enum verdict verdict;           /* in the note that was read */
    bool noted;                     /* the note is up to date */
};

/* Decides where to start, and sets the output to go on there. */
MUST_CHECK bool resume_plan(struct resume *resume, const struct options *options, struct span url,
                            struct output *output, struct error *error);

/* Appends Range and If-Range, as needed. */
void resume_put_fields(const struct resume *resume, struct buf *fields);

enum resumption {
    RESUME_WRITE,   /* the body goes to the output */
    RESUME_WHOLE,   /* nothing was missing, so the body is not wanted */
    RESUME_RESTART, /* the part is of no use; ask again for everything */
    RESUME_FAILED,
};

/* Judges the final head. `allowed` is whether the policy accepts the verdict in the note. */
enum resumption resume_judge(struct resume *resume, bool allowed, unsigned status,
                             struct span fields, struct output *output, struct error *error);

/* Call it after each write that leaves the body unfinished. */
void resume_keep_note(struct resume *resume, struct span url, const struct report *report,
                      const struct output *output);
