/* A filter instance: one filter at work on one direction of one exchange.
 *
 * To add a filter, write a `struct filter_kind` and list it in filters.c. */
#pragma once

#include "common/config/config.h"
#include "common/http/upgrade.h"
#include "common/pki/grant.h"
#include "common/service/connection/forwarder.h"
#include "middlebox/filter/context.h"

/* One entry of `filters:`. The config owns it. */
struct filter {
    const struct filter_kind *kind;
    const struct conditions *conditions; /* NULL if it always applies */
    const struct spool_settings *spool;
    struct filter_counters *counters[2]; /* by direction; NULL for a filter that nobody wrote */
    struct filter *next;
    size_t position; /* in the list, from 1; 0 for a filter that nobody wrote */

    /* The kind's `configure` sets these four. */
    const void *settings;
    enum direction direction;
    bool needs_notes;
    bool reads_body; /* all of it, so that it can do nothing with a range */

    bool follows; /* it applies if the filter before it does */
};

/* What the instances of an exchange share, if any filter of the route needs it. */
struct filter_notes {
    struct filter_instance *first; /* of the request's, which owns these */

    /* By direction, as they arrived. A response's head is the latest, so at first a 1xx. */
    struct buf heads[2], trailers[2];
    struct buf sent; /* the request's head as it went on */
    /* The content-encoding fields that are true of each body, whatever became of its head. */
    struct buf codings[2];

    struct inspection *inspections;
};

enum filter_decision {
    FILTER_UNDECIDED, /* until the final head */
    FILTER_APPLIES,
    FILTER_SKIPS,
};

/* The first member of a kind's own state. */
struct filter_instance {
    struct exchange exchange;
    const struct filter *filter;
    const struct filter_context *context;
    struct filter_notes *notes; /* may be NULL */
    struct buf out;             /* for a changed payload; empty at the start of each read */
    const struct own_response *own_response; /* once it has answered the request */
    enum direction direction;
    bool failed;
    bool busy;    /* it has given a part, and still needs the one that it pulled last */
    bool invited; /* it has sent 100, so a further one is dropped */
    bool is_first;

    /* Whose decision it takes: the one before it, or the same filter's on the request. */
    struct filter_instance *leader;
    struct part *peeked; /* the head that it decided on, until the kind pulls that */
    enum filter_decision decision;
    bool spares_follower; /* it applies, but has found that the next has nothing to do */

    /* For metrics. */
    bool has_result;
    enum filter_result result;
    uint64_t nanoseconds;

    /* The last instance of a direction compares each field list with the one that the first pulled.
     */
    struct findings *own;
    const struct filter_instance *first; /* set only in the last */
    struct span pulled;

    /* Set only in the first. Without its length, nothing tells a request's body from the tunnel
     * that may follow it. So before a filter that reads the body, such a request loses its
     * upgrade. */
    bool withdraws;
    struct withdrawal withdrawal;
    struct buf withdrawn; /* the head */

    /* By the heads that have passed so far, either way. No filter may change these. */
    enum request_kind request;
    enum response_kind response; /* RESPONSE_INTERIM until the final head */
};

struct filter_kind {
    const char *name;
    size_t instance_size;
    bool both_directions;
    bool reads_when_skipped; /* it looks at the instance's `decision` itself */

    /* Fills in `filter` from its mapping, or records an error in the config. */
    void (*configure)(struct filter *filter, struct node node, const struct grant *grant);

    /* As exchange_read(), by way of instance_pull(). */
    enum io (*read)(struct filter_instance *instance, struct part *part);

    /* A sealed part that the filter would be shown, apart from its conditions; and one that forbids
     * a change that it is there to make. Each gives NULL if there is none, and may be NULL. */
    const struct sealed_part *(*reads_sealed)(const struct filter *filter,
                                              const struct seals *seals);
    const struct sealed_part *(*changes_sealed)(const struct filter *filter,
                                                const struct seals *seals);

    /* These may be NULL. The second is as exchange_progress(), for a kind that holds parts. */
    void (*clear)(struct filter_instance *instance);
    uint64_t (*progress)(struct filter_instance *instance);
};

/* Reads the key `in`. The second takes its absence for request. */
enum direction filter_direction(struct node node);
enum direction filter_direction_or_request(struct node node);

/* The instances of one direction, while they are being put together. Set all but `first`. */
struct chain {
    enum direction direction;
    const struct filter_context *context;
    struct findings *own;
    struct exchange *exchange; /* NULL, and closed, once memory has run out */
    struct exchange *request;  /* for the response: what the request's chain became */
    bool needs_notes;
    struct filter_instance *first;
};

void chain_add(struct chain *chain, const struct filter *filter);

/* These three are for the exchange that a request's chain became. */
/* The response that a filter wrote, or NULL. */
const struct own_response *filters_response(const struct exchange *exchange);
/* The request's head as it arrived, if a filter may be holding it back. */
struct span filters_held_head(const struct exchange *exchange);
const struct inspection *filters_inspections(const struct exchange *exchange);

/* The next part from below, valid until the next pull. A head is marked as inspected, since it
 * tells every filter how to take what follows. IO_END before a part that has `end` says that a
 * filter below has answered. */
MUST_CHECK enum io instance_pull(struct filter_instance *instance, struct part *part);

/* Whether `part`, which was just pulled, is the request's head or the final response head. */
bool instance_at_final_head(const struct filter_instance *instance, const struct part *part);

/* Whether a changed head is valid, and frames its message as the old one did. */
MUST_CHECK bool instance_check_head(const struct filter_instance *instance, struct span head,
                                    struct error *error);

/* A filter calls it when it changes the body. Changes to fields are found by comparison. */
void instance_note_body_change(struct filter_instance *instance);

/* And this when it has given the body the coding that `head` states. It needs notes. */
MUST_CHECK bool instance_note_coding(struct filter_instance *instance, struct span head);

/* Makes `out` the part's payload, unless it is what the part holds already. */
MUST_CHECK enum io instance_give(struct filter_instance *instance, struct part *part);

/* Wakes an instance's owner, who may change. Put it where a task is needed. */
struct instance_waker {
    struct task task;
    struct filter_instance *instance;
    struct deadline deadline;
};

/* Returns the task. */
struct task *waker_task(struct instance_waker *waker, struct filter_instance *instance);
void waker_clear(struct instance_waker *waker);
