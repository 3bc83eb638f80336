/* A logline: one line of a report or a log, read. docs/reference/report.md has the keys. */
#pragma once

#include "common/audit/findings.h"

enum {
    LOGLINE_MAX = 1 << 20,
    LOGLINE_TEXT_MAX = 1024,               /* bytes; a longer text is cut */
    LOGLINE_PATH_MAX = PARTIES_MAX + 2,    /* with the stock peers of gateways */
    LOGLINE_CHANGES_MAX = 2 * CHANGES_MAX, /* with the reporter's own */
    LOGLINE_INSPECTIONS_MAX = 256,
};

enum line_kind {
    LINE_REPORT,
    LINE_EVENT,
    LINE_BLANK,
    LINE_NEWER, /* of a later version */
    LINE_BROKEN,
    LINE_KINDS,
};

/* The verdicts, with the tunnels that were passed through unopened apart from `plain`. */
enum outcome {
    OUTCOME_AUDITED,
    OUTCOME_PARTIAL,
    OUTCOME_PLAIN,
    OUTCOME_UNOPENED,
    OUTCOME_REFUSED,
    OUTCOME_FAILED,
    OUTCOMES,
};

/* What a name is worth, weakest first. */
enum name_standing {
    STANDING_UNVERIFIED,
    STANDING_HEARSAY,
    STANDING_VERIFIED,
};

struct logline_party {
    struct span name, role, trust, service;
    enum name_standing standing;
    bool outdated; /* the line says that it is not current */
    bool has_grant;
    size_t permission_count;
    struct span permissions[GRANT_PERMISSIONS_MAX];
};

/* A segment or a layer. */
struct logline_tls {
    struct span version, cipher, group, name;
    bool hearsay, inner;
};

struct logline_change {
    struct span by, field;
    enum direction direction;
    enum change_part part;
    enum change_action action;
    bool hearsay;
};

struct logline_inspection {
    struct span filter, direction, result, detail;
    bool released;
};

/* The keys that are no lists, and the lengths of those that are. What is absent is zero. */
struct logline_facts {
    uint64_t version, status;
    uint64_t lost; /* by the event lines-lost */
    int64_t time;
    enum outcome outcome;
    struct span peer, user, sni, method, url, source, answered_by, filter;
    struct span check, message, reported_by;
    bool forwarded, has_undeclared, has_inner_layers;
    size_t parties, segments, layers, changes, undeclared, suspects, inspections, sealed;
};

/* It is large, so it is not for the stack. Its texts are a peer's, and hold no NUL. */
struct logline {
    struct logline_facts facts;
    struct logline_party parties[LOGLINE_PATH_MAX];
    struct logline_tls segments[LOGLINE_PATH_MAX], layers[LAYERS_MAX];
    struct logline_change changes[LOGLINE_CHANGES_MAX];
    struct span undeclared[LOGLINE_PATH_MAX], suspects[LOGLINE_PATH_MAX];
    struct logline_inspection inspections[LOGLINE_INSPECTIONS_MAX];
    struct span sealed[SEALS_MAX];
    struct buf scratch;
};

struct logline *logline_new(void);          /* NULL for lack of memory */
void logline_free(struct logline *logline); /* NULL is allowed */

/* The texts last as long as `line`, and until the next call. */
enum line_kind logline_read(struct logline *logline, struct span line);

/* Reads only as far as the line's id, which lasts as the texts do. Empty if it has none. `*time` is
 * left alone unless the line gives it before that. */
struct span logline_peek_id(struct logline *logline, struct span line, int64_t *time);

/* HOST, with its port unless that is 443. Empty if the line names none. */
struct span logline_origin(const struct logline *logline);

/* The URL without its query, which may hold a secret. */
struct span logline_url(const struct logline *logline);

static inline bool logline_is_logged(const struct logline *logline)
{
    return logline->facts.peer.len;
}

/* The report's own words. */
const char *outcome_name(enum outcome outcome);
