/* A summary for scripts. docs/reference/summary.md has the keys. */
#include "common/base/json.h"

#include "client/summary/render.h"
#include "client/summary/timestamp.h"
#include "client/summary/totals.h"

enum {
    SUMMARY_VERSION = 1
};

struct json_output {
    struct buf *out;
    void (*drain)(struct buf *out, void *context);
    void *context;
};

static void put_time(struct buf *out, const char *key, bool known, int64_t time)
{
    char text[TIMESTAMP_SIZE];
    json_put_text(out, key, known ? timestamp_text(time, text) : NULL);
}

static void put_tally(struct buf *out, const struct line_tally *tally)
{
    json_put_number(out, "count", tally->count);
    put_time(out, "first", tally->count, tally->first);
    put_time(out, "last", tally->count, tally->last);
}

static void put_tally_if_any(struct buf *out, const char *key, const struct line_tally *tally)
{
    if (!tally->count)
        return;
    json_open(out, key, "{");
    put_tally(out, tally);
    json_close(out, "}");
}

static void put_text(struct buf *out, const char *key, const struct row *row, size_t index)
{
    json_put_span(out, key, span_text(row_text(row, index)));
}

static void put_standing(struct buf *out, enum name_standing standing)
{
    static const char *const names[] = {"unverified", "hearsay", "verified"};
    json_put_text(out, "standing", names[standing]);
}

static void put_table(struct json_output *writer, const char *key, const struct table *table,
                      void (*put)(struct json_output *writer, const struct row *row))
{
    struct row_list list;
    table_list(table, BY_COUNT, TABLE_ROWS_MAX, &list);
    json_open(writer->out, key, "{");
    json_open(writer->out, "rows", "[");
    for (size_t i = 0; i < list.count; i++) {
        json_open(writer->out, NULL, "{");
        put(writer, list.rows[i]);
        put_tally(writer->out, &list.rows[i]->tally);
        json_close(writer->out, "}");
        writer->drain(writer->out, writer->context);
    }
    json_close(writer->out, "]");
    json_put_number(writer->out, "left_out", list.left_out);
    json_close(writer->out, "}");
}

static void put_name(struct json_output *writer, const struct row *row)
{
    put_text(writer->out, "name", row, 0);
}

static void put_grant(struct json_output *writer, const struct row *row)
{
    struct buf *out = writer->out;
    put_text(out, "role", row, 0);
    put_text(out, "trust", row, 1);
    put_text(out, "service", row, 2);
    if (row_head(row)->grant.known) {
        json_open(out, "permissions", "[");
        for (size_t i = 3; row_text(row, i); i++)
            put_text(out, NULL, row, i);
        json_close(out, "]");
    } else {
        json_put_text(out, "permissions", NULL);
    }
    json_put_bool(out, "outdated", row_head(row)->grant.outdated);
}

static void put_sealed(struct json_output *writer, const struct row *row)
{
    json_open(writer->out, "parts", "[");
    for (size_t i = 0; row_text(row, i); i++)
        put_text(writer->out, NULL, row, i);
    json_close(writer->out, "]");
}

static void put_change(struct json_output *writer, const struct row *row)
{
    struct buf *out = writer->out;
    const struct key_head *head = row_head(row);
    json_put_text(out, "in", direction_name(head->change.direction));
    json_put_text(out, "part", change_part_name(head->change.part));
    put_text(out, "field", row, 0);
    json_put_text(out, "action", change_action_name(head->change.action));
    json_put_bool(out, "hearsay", head->change.hearsay);
    json_put_bool(out, "on_tunnel", head->change.on_tunnel);
}

static void put_answer(struct json_output *writer, const struct row *row)
{
    struct buf *out = writer->out;
    const struct substitute *answer = &row_head(row)->answer;
    if (answer->status)
        json_put_number(out, "status", answer->status);
    else
        json_put_text(out, "status", NULL);
    put_text(out, "filter", row, 0);
    json_put_bool(out, "redirect", answer->redirect);
    json_put_bool(out, "forwarded", answer->forwarded);
    json_put_bool(out, "hearsay", answer->hearsay);
}

static void put_party(struct json_output *writer, const struct row *row)
{
    static const char *const names[DEEDS] = {
        [DEED_READ] = "read",
        [DEED_READ_CIPHERTEXT] = "read_ciphertext",
        [DEED_READ_TUNNEL] = "read_tunnel",
        [DEED_MAY_HAVE_READ] = "may_have_read",
        [DEED_BYPASSED] = "not_reached",
        [DEED_CHANGED] = "changed",
        [DEED_ANSWERED] = "answered",
        [DEED_UNCHANGED] = "unchanged",
        [DEED_UNCHANGED_HEARSAY] = "unchanged_hearsay",
        [DEED_UNDECLARED] = "undeclared",
        [DEED_UNCHECKED] = "unchecked",
        [DEED_SUSPECTED] = "suspected",
    };
    const struct party_row *party = (const struct party_row *)row;
    put_name(writer, row);
    put_standing(writer->out, row_head(row)->standing);
    json_open(writer->out, "deeds", "{");
    for (enum deed deed = 0; deed < DEEDS; deed++)
        put_tally_if_any(writer->out, names[deed], &party->deeds[deed]);
    json_close(writer->out, "}");
    put_table(writer, "grants", &party->grants, put_grant);
    put_table(writer, "sealed", &party->sealed, put_sealed);
    put_table(writer, "changes", &party->changes, put_change);
    put_table(writer, "answers", &party->answers, put_answer);
    if (!table_is_empty(&party->origins))
        put_table(writer, "origins", &party->origins, put_name);
}

static void put_case(struct json_output *writer, const struct row *row)
{
    struct buf *out = writer->out;
    put_text(out, "origin", row, CASE_ORIGIN);
    put_text(out, "message", row, CASE_MESSAGE);
    put_text(out, "reported_by", row, CASE_REPORTED_BY);
    json_open(out, "suspects", "[");
    const char *suspect;
    for (size_t i = CASE_SUSPECTS; (suspect = row_text(row, i)); i++) {
        json_open(out, NULL, "{");
        json_put_text(out, "name", suspect + 1);
        put_standing(out, suspect[0] - '0');
        json_close(out, "}");
    }
    json_close(out, "]");
}

static void put_error(struct json_output *writer, const struct row *row)
{
    put_text(writer->out, "check", row, 0);
    json_put_text(writer->out, "verdict", row_head(row)->refused ? "refused" : "failed");
    put_table(writer, "messages", &((const struct group_row *)row)->items, put_case);
}

static void put_detail(struct json_output *writer, const struct row *row)
{
    put_text(writer->out, "detail", row, 0);
}

static void put_inspection(struct json_output *writer, const struct row *row)
{
    put_text(writer->out, "filter", row, 0);
    put_text(writer->out, "in", row, 1);
    put_text(writer->out, "result", row, 2);
    json_put_bool(writer->out, "released", row_head(row)->released);
    put_table(writer, "details", &((const struct group_row *)row)->items, put_detail);
}

static void put_totals(struct json_output *writer, const struct totals *totals)
{
    json_open(writer->out, "verdicts", "{");
    for (enum outcome each = 0; each < OUTCOMES; each++)
        put_tally_if_any(writer->out, outcome_name(each), &totals->outcomes[each]);
    json_close(writer->out, "}");
    json_put_number(writer->out, "from_logs", totals->logged.count);
    put_table(writer, "parties", &totals->parties, put_party);
    put_table(writer, "inspections", &totals->inspections, put_inspection);
    put_table(writer, "errors", &totals->errors, put_error);
}

static void put_origin(struct json_output *writer, const struct row *row)
{
    put_name(writer, row);
    put_totals(writer, &((const struct origin_row *)row)->totals);
}

static void put_client(struct json_output *writer, const struct row *row)
{
    put_name(writer, row);
    put_standing(writer->out, row_head(row)->standing);
    put_text(writer->out, "by", row, 1);
}

void summary_put_json(struct buf *out, const struct summary *summary,
                      void (*drain)(struct buf *out, void *context), void *context)
{
    struct json_output writer = {out, drain, context};
    buf_put_text(out, "{");
    json_put_number(out, "version", SUMMARY_VERSION);
    put_time(out, "since", summary->has_since, summary->since);
    put_tally(out, &summary->all.exchanges);
    json_open(out, "lines", "{");
    json_put_number(out, "events", summary->lines[LINE_EVENT]);
    json_put_number(out, "earlier", summary->earlier);
    json_put_number(out, "joined", summary->joined);
    json_put_number(out, "newer", summary->lines[LINE_NEWER]);
    json_put_number(out, "broken", summary->lines[LINE_BROKEN]);
    json_put_number(out, "lost", summary->lost);
    json_close(out, "}");
    put_totals(&writer, &summary->all);
    put_table(&writer, "origins", &summary->origins, put_origin);
    put_table(&writer, "clients", &summary->clients, put_client);
    buf_put_text(out, "}\n");
}
