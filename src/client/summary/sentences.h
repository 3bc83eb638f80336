/* A summary in sentences, which the terminal and the pages each show in their own way. */
#pragma once

#include "client/summary/totals.h"
#include "client/ui/canvas.h"

enum topic {
    TOPIC_OTHER,
    TOPIC_READING,
    TOPIC_SEALED,
    TOPIC_CHANGE,
    TOPIC_ANSWER,
    TOPIC_UNDECLARED,
    TOPIC_ERROR,
};

/* It reads: text, quote, remark. Any of them may hold a peer's bytes, and the quote is all a
 * peer's. */
struct sentence {
    enum topic topic;
    enum style style;
    struct span text, quote, remark;
    const struct line_tally *tally; /* NULL for none; without times if its `line` is 0 */
};

/* Embedded in whatever shows the sentences. */
struct narrator {
    void (*show)(struct narrator *to, const struct sentence *sentence);
    struct buf *out; /* fails for lack of memory */
    size_t most;     /* rows of each table */
    bool without_grants;
};

/* How it is trusted and what it may do, and then what it did. */
void tell_party(struct narrator *to, const struct party_row *party);
void tell_origins_of(struct narrator *to, const struct party_row *party);

/* The outcomes, or only those that are not `audited`, `refused` or `failed`. */
void tell_outcomes(struct narrator *to, const struct totals *totals, bool only_caveats);

void tell_error_cases(struct narrator *to, const struct group_row *check, bool with_origin);
void tell_inspections(struct narrator *to, const struct totals *totals);
void tell_clients(struct narrator *to, const struct summary *summary);

/* What the summary was made from, and what it lacks. */
void tell_notes(struct narrator *to, const struct summary *summary);

/* Says nothing if the list is whole. `what` is a plural. */
void tell_left_out(struct narrator *to, const struct row_list *list, const char *what);

/* What `party` did in that one exchange. */
void tell_deeds(struct narrator *to, const struct logline *logline,
                const struct logline_party *party);

/* Words for headings. */
const char *origin_title(const char *name);
const char *party_title(const char *name);
const char *standing_words(enum name_standing standing);
const char *trust_words(struct span trust);
void put_check_title(struct buf *out, const struct row *check);

/* The name, and its standing unless that is verified. */
void put_marked_name(struct buf *out, struct span name, enum name_standing standing);

/* Appends `text`, cut with "..." beyond `most` bytes. */
void put_cut(struct buf *out, struct span text, size_t most);

/* "1,234,567". Returns a pointer into `text`. */
enum {
    COUNT_TEXT_SIZE = 28
};
const char *count_text(uint64_t count, char text[COUNT_TEXT_SIZE]);

/* "1 origin", "2 origins" */
void put_count_of(struct buf *out, uint64_t count, const char *noun, const char *plural);
