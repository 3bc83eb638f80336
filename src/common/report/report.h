/* The report of one exchange, or of a connection that failed before any: one line of JSON. */
#pragma once

#include "common/channel/channel.h"
#include "common/channel/exchange_id.h"

enum {
    REPORT_VERSION = 1,
    REPORT_USER_AGENT_MAX = 512, /* bytes; the rest is left out */
};

/* What a filter made of a message. */
enum filter_result {
    RESULT_CLEAN,
    RESULT_CHANGED,
    RESULT_REFUSED,
    RESULT_UNREADABLE,
    RESULT_ERROR,
    RESULT_SKIPPED, /* by its conditions; counted, but not logged */
    FILTER_RESULTS,
};

const char *filter_result_name(enum filter_result result);

/* An inspector's verdict on one message. */
struct inspection {
    struct inspection *next;
    const char *filter;
    enum direction direction;
    enum filter_result result;
    bool released; /* the message went on */
    char detail[]; /* may be empty */
};

/* Whatever is not known is left zero. */
struct report {
    const char *peer;              /* in a daemon's log: the address that connected */
    const char *user;              /* there: who logged in at the forward proxy */
    const char *sni, *certificate; /* there, of a failed handshake: the name asked for, and ours */
    const char *next;              /* there: the next hop, backend or target that was tried last */
    struct exchange_id id;
    struct span method, url, user_agent;
    uint64_t duration_ns, wait_ns; /* see report_interval() */
    const struct path *path;
    const struct findings *findings; /* of the exchange, at the end of a channel */
    const struct findings *own;      /* in a middlebox's log: what it did itself, */
    const char *self;                /* and its name */
    unsigned status;
    uint64_t bytes;                       /* of the response body */
    const char *filter;                   /* in a middlebox's log: the one that made the response */
    const struct inspection *inspections; /* likewise, in the order of their verdicts */
    const struct error *error;
};

/* The time between two readings of uv_hrtime(). It is 0, for not known, only if `from` is 0, or
 * `to` is before it. */
static inline uint64_t report_interval(uint64_t from, uint64_t to)
{
    return from && to >= from ? to - from + (to == from) : 0;
}

/* As much of a request's User-Agent as a report shows. */
struct span report_user_agent(struct span fields);

/* Fills in the findings of `exchange`, which may be NULL, and its path if it is a pool's. They last
 * as long as it does. On a channel it also gives the id. */
void report_describe(struct report *report, const struct exchange *exchange);

/* Appends the line, with its newline. */
void report_write(struct buf *out, const struct report *report);

/* "audited", "partial", "plain", "refused" or "failed". */
const char *report_verdict(const struct report *report);

/* The exchange's findings; inside inner layers, those of the tunnel around them. May be NULL. */
const struct findings *report_findings(const struct report *report);

/* The position of the middlebox or gateway whose answer the response is: it made the response, or
 * wrote the status or location of a redirect. 0 if none is known to have. */
size_t report_answerer(const struct report *report);

/* The seals between that party and the message that the reporter received, or NULL. It needs the
 * report's findings. */
const struct seals *report_seals_against(const struct report *report, size_t position);

/* Whether that party is known to have seen exactly what the reporter received, but for any sealed
 * fields. */
bool report_is_witness(const struct report *report, size_t position);

/* What the report's channel seals. NULL if that is nothing, or is not known. */
const struct seals *report_seals(const struct report *report);

/* Whether it has an error, or an inspector had something to say. */
bool report_is_notable(const struct report *report);

/* Whether the party is another gateway, whose changes are not all known. */
bool report_is_undeclared(const struct report *report, size_t position);
