/* An inspector: a filter that judges a whole message. It holds the message, shows it to its kind,
 * and then releases it, rewrites it or answers in its place. The kind only has to judge.
 *
 *   inspector.c  holding a message, and releasing it
 *   judging.c    its readings, and the verdict on each
 *   outcome.c    what becomes of it, judged or not, and what the log says
 *   settings.c   the keys that all inspectors take
 *   side_copy.c  decoding and comparing bodies, off the loop
 *   rewrite.c    a verdict's changes, as records and within the certificate
 */
#pragma once

#include "common/hold/hold.h"
#include "middlebox/filter/respond.h"

/* In a view's head, one for each trailer, as "NAME: VALUE". */
#define TRAILER_FIELD "hopseal-trailer"

enum {
    INSPECTOR_TIMEOUT_MS = 30 * 1000,
    INSPECTOR_PAGE_MAX = 256 * 1024, /* the body of its refusal */
};

/* One reading of a message. A body with a content coding has two: decoded, and then raw. */
struct inspector_view {
    struct buf head;    /* its content-length and content-encoding are true of `body` */
    struct spool *body; /* NULL if it is empty or left out */
    bool is_second;
    const char *unread; /* why a body that was wanted is left out, or NULL */
    bool is_unmeasured; /* the body that is left out has content, and its length is sealed */
};

/* Zeroed, it lets the message pass. */
struct inspector_verdict {
    unsigned
        status; /* refuses, with the next two. Once it is set, no error lets the message pass */
    struct buf fields, page;
    bool has_page; /* or else it gets a line of text */

    struct buf
        head;      /* if not empty, it replaces inspector_head(), with the same content-* fields */
    bool has_body; /* the finished `body` replaces the view's, under the fields in `codings` */
    struct spool *body;
    struct buf codings;

    const char *partial; /* why its kind did not read all of the body, which makes it unreadable */
};

struct inspector;

struct inspector_ops {
    /* Judges `view`, and fills in `verdict`. It is called until it gives something else than
     * IO_WAIT, or its time is up. Whatever it waits for is to wake inspector_task(). */
    enum io (*judge)(struct inspector *inspector, struct error *error);

    /* Ends the work on a view, finished or not. It may be called at any time. */
    void (*stop)(struct inspector *inspector);

    /* These may be NULL. The first can do without the body that follows `head`. The second appends
     * a head or trailers as they are to go on, judged or not. */
    bool (*wants_body)(struct inspector *inspector, struct span head);
    bool (*edit)(struct inspector *inspector, const struct part *part, struct buf *out,
                 struct error *error);

    const char *silence; /* begins the error when there is no verdict */
};

/* The first member of a kind's settings. */
struct inspector_settings {
    const struct inspector_ops *ops;
    const struct grant *grant;
    bool wants_body;
    uint64_t max_body, timeout_ms;
    bool passes_unreadable[2]; /* by direction */
    bool passes_errors;
};

/* Reads the common keys into `settings`, in which the kind has set the first three and its
 * defaults, and makes them the filter's. Set the filter's direction first. */
void inspector_configure(struct filter *filter, struct inspector_settings *settings,
                         struct node node);

enum inspector_state {
    INSPECTOR_AWAITING,
    INSPECTOR_HOLDING,
    INSPECTOR_FINISHING, /* the hold's last writes */
    INSPECTOR_DECODING,
    INSPECTOR_JUDGING,
    INSPECTOR_COMPARING, /* a body that came back with the one that was shown */
    INSPECTOR_RELEASING,
    INSPECTOR_PASSING,
};

/* Gives a held message with another body. */
struct rewriter {
    bool active;
    struct spool_reader reader; /* holds its spool */
    bool at_last;
    struct part last; /* of the held message */
    bool warns;
};

/* The first member of a kind's own state. */
struct inspector {
    struct responder responder;
    struct buf head; /* as it reached the filter */
    struct inspector_view view;
    struct inspector_verdict verdict;
    unsigned failure_status; /* the kind may set it, in place of 502 */
    bool may_object; /* and this, if an error may be its way to refuse: then on-error passes nothing
                      */
    bool timed_out;

    /* Private. */
    enum inspector_state state;
    struct hold hold;
    bool shows;        /* its body can be shown */
    bool end_is_input; /* what was shown depends on its last record's payload */
    bool has_raw;      /* a second reading is due */
    bool met_seal;     /* its body is sealed, and not empty */
    struct buf trailers, new_head, detail;
    struct side_job *job;
    struct rewriter rewriter;
    struct instance_waker waker;
    uint64_t parts, judging_since;
    enum filter_result excuse; /* why it is let through unjudged; RESULT_CLEAN if it is not */
    struct error why;
};

static inline const struct inspector_settings *inspector_settings(const struct inspector *inspector)
{
    return inspector->responder.instance.filter->settings;
}

static inline struct task *inspector_task(struct inspector *inspector)
{
    return waker_task(&inspector->waker, &inspector->responder.instance);
}

/* The message's head, with the changes of an earlier reading. */
static inline struct span inspector_head(const struct inspector *inspector)
{
    return buf_span(buf_len(&inspector->new_head) ? &inspector->new_head : &inspector->head);
}

/* The head of the request that is judged, or that the response answers. */
struct span inspector_request(const struct inspector *inspector);

/* Zeroes `verdict`. */
void inspector_forget_verdict(struct inspector *inspector);

/* Adds a clause to the `detail` in the log. */
void inspector_say(struct inspector *inspector, const char *format, ...) PRINTF_LIKE(2);

/* For the kind's struct filter_kind. */
enum io inspector_read(struct filter_instance *instance, struct part *part);
void inspector_clear(struct filter_instance *instance);
uint64_t inspector_progress(struct filter_instance *instance);
