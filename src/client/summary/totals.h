/* The inside of a summary, for the files that fill it and show it. */
#pragma once

#include "client/summary/deeds.h"
#include "client/summary/summary.h"
#include "client/summary/table.h"

/* A row's key is a struct key_head and then texts, each with a NUL. Each table says which. */
struct key_head {
    union {
        struct substitute answer;
        struct {
            uint8_t direction, part, action;
            bool hearsay, on_tunnel;
        } change;
        struct {
            bool known, outdated;
        } grant;
        uint8_t standing;
        bool refused, released;
    };
};

static inline const struct key_head *row_head(const struct row *row)
{
    return (const void *)row->key.data;
}

/* NULL beyond the last. */
const char *row_text(const struct row *row, size_t index);

/* A row that has rarer things under it, so that its own count is whole when those are not. */
struct group_row {
    struct row row;
    struct table items;
};

struct party_row {
    struct row row;
    struct line_tally deeds[DEEDS];
    struct table grants;  /* grant; role, trust, service, each permission */
    struct table sealed;  /* each part that it could not read */
    struct table changes; /* change; field */
    struct table answers; /* answer; filter */
    struct table origins; /* name. Only in the summary's own totals */
    uint64_t origin_line; /* the last line that was counted there */
};

enum {
    CASE_ORIGIN,
    CASE_MESSAGE,
    CASE_REPORTED_BY,
    CASE_SUSPECTS, /* and on: each one's name, after a digit for its standing */
};

/* What the exchanges with one origin, or all of them, add up to. */
struct totals {
    struct line_tally exchanges, outcomes[OUTCOMES];
    struct line_tally logged, changed, answered;
    struct table parties;     /* party_row: standing; name */
    struct table errors;      /* group_row: refused; check. Its items have the CASE_ texts */
    struct table inspections; /* group_row: released; filter, in, result. Its items: detail */
};

struct origin_row {
    struct row row;
    struct totals totals;
    struct span latest; /* owned: the line whose path is drawn */
    int64_t latest_time;
    bool latest_is_logged;
};

struct summary {
    struct totals all;
    struct table origins; /* origin_row: name, which is empty for lines that have none */
    struct table clients; /* standing; name, and "login" or "certificate" */

    uint64_t lines[LINE_KINDS];
    uint64_t earlier; /* reports and events before `since`, which are not among the `lines` */
    uint64_t joined;  /* reports of an exchange beyond its first, which are not among them either */
    uint64_t lost;    /* lines that a daemon says it did not write */
    bool from_files;  /* so the lines may be in any order */
    bool has_since;
    int64_t since;

    struct ledger for_all, for_origins;
    struct logline *logline, *further; /* an exchange's leading line, and each other in turn */
    struct buf key;
};
