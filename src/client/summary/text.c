/* A summary for a terminal, whole or in brief. */
#include "client/summary/render.h"
#include "client/summary/sentences.h"
#include "client/summary/timestamp.h"

enum {
    WIDTH_MIN = 40,
    WIDTH_MAX = 120,
    HEADINGS_SHOWN = 100, /* of origins, and of parties */
    ROWS_SHOWN = 10,
    BRIEF_ROWS = 5,
    BRIEF_QUOTE_MAX = 240,
    BRIEF_COLUMN = 12,
};

struct sheet {
    struct narrator narrator;
    struct canvas canvas;
    size_t width, indent, count_width;
    const struct line_tally *heading; /* its times go without saying in the rows under it */
    struct buf raw;                   /* of the line being made */

    /* In brief. */
    const struct row *about;
    const char *label;
    enum topic topic;
    size_t said;
};

static struct sheet sheet_on(struct buf *out, const struct terminal *terminal,
                             void (*show)(struct narrator *, const struct sentence *))
{
    size_t width = terminal->columns;
    return (struct sheet){
        .narrator = {.show = show, .out = out, .most = ROWS_SHOWN},
        .canvas = {.out = out, .terminal = terminal},
        .width = width < WIDTH_MIN   ? WIDTH_MIN
                 : width > WIDTH_MAX ? WIDTH_MAX
                                     : width,
    };
}

/* Draws `raw` from `indent` on, over as many lines as it takes, and leaves the last one open. Later
 * lines hang, so that a peer's long text cannot pass for a row. */
static void flow_open(struct sheet *sheet, enum style style, size_t indent)
{
    struct buf quoted = {0};
    canvas_quote(&sheet->canvas, &quoted, buf_span(&sheet->raw));
    canvas_pad(&sheet->canvas, indent);
    struct span rest = buf_span(&quoted);
    while ((rest = canvas_words(&sheet->canvas, style, rest, sheet->width)).len) {
        canvas_end_line(&sheet->canvas);
        canvas_pad(&sheet->canvas, indent + 2);
    }
    sheet->canvas.out->failed |= quoted.failed || sheet->raw.failed;
    buf_clear(&quoted);
    buf_clear(&sheet->raw);
}

static void flow(struct sheet *sheet, enum style style, size_t indent)
{
    flow_open(sheet, style, indent);
    canvas_end_line(&sheet->canvas);
}

/* Draws `raw`, which is ASCII, at the right edge: on the open line if it fits there. */
static void put_aside(struct sheet *sheet)
{
    size_t len = buf_len(&sheet->raw);
    if (sheet->canvas.column + 2 + len > sheet->width)
        canvas_end_line(&sheet->canvas);
    flow(sheet, STYLE_FAINT, len < sheet->width ? sheet->width - len : 0);
}

static void add_words(struct sheet *sheet, struct span words, size_t most)
{
    buf_put_text(&sheet->raw, words.len && buf_len(&sheet->raw) ? " " : "");
    put_cut(&sheet->raw, words, most);
}

static void add_sentence(struct sheet *sheet, const struct sentence *sentence, size_t quote_max)
{
    add_words(sheet, sentence->text, SIZE_MAX);
    add_words(sheet, sentence->quote, quote_max);
    add_words(sheet, sentence->remark, SIZE_MAX);
}

static void add_period(struct sheet *sheet, const struct line_tally *tally)
{
    char period[PERIOD_SIZE];
    buf_put_text(&sheet->raw, period_text(tally->first, tally->last, period));
}

static void show_row(struct narrator *to, const struct sentence *sentence)
{
    struct sheet *sheet = CONTAINER_OF(to, struct sheet, narrator);
    const struct line_tally *tally = sentence->tally;
    char text[COUNT_TEXT_SIZE];
    const char *count = count_text(tally->count, text);
    size_t column = sheet->indent + sheet->count_width;
    canvas_pad(&sheet->canvas, column > strlen(count) ? column - strlen(count) : 0);
    canvas_glyph(&sheet->canvas, STYLE_PLAIN, count, count);
    column = sheet->canvas.column + 2;
    add_sentence(sheet, sentence, SIZE_MAX);
    flow_open(sheet, sentence->style, column);
    if (tally->line &&
        (tally->first != sheet->heading->first || tally->last != sheet->heading->last)) {
        add_period(sheet, tally);
        put_aside(sheet);
    } else {
        canvas_end_line(&sheet->canvas);
    }
}

/* Draws `raw` as a heading, with its count and times. */
static void heading(struct sheet *sheet, size_t indent, enum style style,
                    const struct line_tally *tally)
{
    flow_open(sheet, style, indent);
    put_count_of(&sheet->raw, tally->count, "exchange, ", "exchanges, ");
    add_period(sheet, tally);
    put_aside(sheet);
    sheet->indent = indent + 2;
    sheet->heading = tally;
}

static void section(struct sheet *sheet, const char *title, const struct line_tally *all)
{
    struct canvas *canvas = &sheet->canvas;
    canvas_end_line(canvas);
    canvas_glyph(canvas, STYLE_FAINT, "── ", "-- ");
    canvas_glyph(canvas, STYLE_STRONG, title, title);
    canvas_pad(canvas, canvas->column + 1);
    canvas_fill(canvas, STYLE_FAINT, "─", "-", sheet->width);
    canvas_end_line(canvas);
    sheet->indent = 2;
    sheet->heading = all;
}

static void end_list(struct sheet *sheet, size_t indent, const struct row_list *list,
                     const char *what)
{
    sheet->indent = indent;
    tell_left_out(&sheet->narrator, list, what);
}

static void add_party(struct sheet *sheet, const struct row *party)
{
    put_marked_name(&sheet->raw, span_text(row_text(party, 0)), row_head(party)->standing);
}

static void put_parties(struct sheet *sheet, const struct totals *totals, bool overall)
{
    struct row_list list;
    table_list(&totals->parties, BY_COUNT, overall ? HEADINGS_SHOWN : ROWS_SHOWN, &list);
    sheet->narrator.without_grants = !overall;
    for (size_t i = 0; i < list.count; i++) {
        const struct party_row *party = (const struct party_row *)list.rows[i];
        if (overall && i)
            canvas_end_line(&sheet->canvas);
        add_party(sheet, &party->row);
        heading(sheet, overall ? 0 : 2, STYLE_STRONG, &party->row.tally);
        tell_party(&sheet->narrator, party);
        tell_origins_of(&sheet->narrator, party);
    }
    end_list(sheet, 2, &list, "middleboxes");
}

static void put_errors(struct sheet *sheet, const struct totals *totals, bool overall)
{
    struct row_list list;
    table_list(&totals->errors, BY_COUNT, HEADINGS_SHOWN, &list);
    for (size_t i = 0; i < list.count; i++) {
        put_check_title(&sheet->raw, list.rows[i]);
        heading(sheet, overall ? 0 : 2, STYLE_BAD, &list.rows[i]->tally);
        tell_error_cases(&sheet->narrator, (const struct group_row *)list.rows[i], overall);
    }
    end_list(sheet, 2, &list, "checks");
}

static void put_origins(struct sheet *sheet, const struct summary *summary)
{
    struct row_list list;
    table_list(&summary->origins, BY_COUNT, HEADINGS_SHOWN, &list);
    for (size_t i = 0; i < list.count; i++) {
        const struct origin_row *origin = (const struct origin_row *)list.rows[i];
        if (i)
            canvas_end_line(&sheet->canvas);
        buf_put_text(&sheet->raw, origin_title(row_text(&origin->row, 0)));
        heading(sheet, 0, STYLE_STRONG, &origin->row.tally);
        tell_outcomes(&sheet->narrator, &origin->totals, false);
        tell_inspections(&sheet->narrator, &origin->totals);
        put_parties(sheet, &origin->totals, false);
        put_errors(sheet, &origin->totals, false);
    }
    if (list.left_out)
        canvas_end_line(&sheet->canvas);
    end_list(sheet, 2, &list, "origins");
}

static void add_totals(struct sheet *sheet, const struct summary *summary)
{
    put_count_of(&sheet->raw, summary->all.exchanges.count, "exchange", "exchanges");
    buf_put_text(&sheet->raw, summary->origins.left_out ? " with at least " : " with ");
    put_count_of(&sheet->raw, summary->origins.count, "origin", "origins");
}

void summary_put_text(struct buf *out, const struct summary *summary,
                      const struct terminal *terminal)
{
    const struct totals *all = &summary->all;
    struct sheet sheet = sheet_on(out, terminal, show_row);
    char count[COUNT_TEXT_SIZE];
    sheet.count_width = strlen(count_text(all->exchanges.count, count));
    sheet.indent = 2;
    sheet.heading = &all->exchanges;
    if (all->exchanges.count) {
        add_totals(&sheet, summary);
        buf_put_text(&sheet.raw, ", ");
        add_period(&sheet, &all->exchanges);
        buf_put_text(&sheet.raw, " UTC");
    } else {
        buf_put_text(&sheet.raw, "No exchanges");
    }
    flow(&sheet, STYLE_STRONG, 0);
    tell_outcomes(&sheet.narrator, all, false);
    if (!table_is_empty(&all->parties))
        section(&sheet, "Middleboxes", &all->exchanges);
    put_parties(&sheet, all, true);
    if (!table_is_empty(&all->inspections))
        section(&sheet, "Inspections", &all->exchanges);
    tell_inspections(&sheet.narrator, all);
    if (!table_is_empty(&all->errors))
        section(&sheet, "Refused and failed", &all->exchanges);
    put_errors(&sheet, all, true);
    if (!table_is_empty(&summary->origins))
        section(&sheet, "Origins", &all->exchanges);
    put_origins(&sheet, summary);
    if (!table_is_empty(&summary->clients))
        section(&sheet, "Clients", &all->exchanges);
    sheet.narrator.most = HEADINGS_SHOWN;
    tell_clients(&sheet.narrator, summary);
    if (all->exchanges.count)
        section(&sheet, "Lines", &all->exchanges);
    tell_notes(&sheet.narrator, summary);
}

static void add_count(struct sheet *sheet, uint64_t count)
{
    char text[COUNT_TEXT_SIZE];
    buf_printf(&sheet->raw, " (%s)", count_text(count, text));
}

/* Only the first row of its kind has the label. */
static void brief_row(struct sheet *sheet, enum style style)
{
    canvas_pad(&sheet->canvas, 2);
    canvas_glyph(&sheet->canvas, STYLE_FAINT, sheet->label, sheet->label);
    sheet->label = "";
    flow(sheet, style, BRIEF_COLUMN);
}

static void show_briefly(struct narrator *to, const struct sentence *sentence)
{
    struct sheet *sheet = CONTAINER_OF(to, struct sheet, narrator);
    enum topic topic = sentence->topic == TOPIC_UNDECLARED ? TOPIC_CHANGE : sentence->topic;
    if (topic != sheet->topic || sheet->said++ >= BRIEF_ROWS)
        return;
    if (topic == TOPIC_ERROR) {
        buf_printf(&sheet->raw, "[%.64s]", row_text(sheet->about, 0));
    } else {
        add_party(sheet, sheet->about);
        buf_put_text(&sheet->raw, sentence->topic == TOPIC_UNDECLARED ? ":" : "");
    }
    if (topic != TOPIC_READING || !span_is(sentence->text, "read"))
        add_sentence(sheet, sentence, BRIEF_QUOTE_MAX);
    add_count(sheet, sentence->tally->count);
    brief_row(sheet, topic == TOPIC_ERROR ? STYLE_BAD : sentence->style);
}

static void start_topic(struct sheet *sheet, const char *label, enum topic topic)
{
    sheet->label = label;
    sheet->topic = topic;
    sheet->said = 0;
}

/* `dropped` says that the tables hold less than all of it. */
static void end_topic(struct sheet *sheet, bool dropped)
{
    if (sheet->said <= BRIEF_ROWS && !dropped)
        return;
    if (dropped)
        buf_put_text(&sheet->raw, "and more, for which there was no room");
    else
        buf_printf(&sheet->raw, "and %zu more", sheet->said - BRIEF_ROWS);
    brief_row(sheet, STYLE_FAINT);
}

static void brief_deeds(struct sheet *sheet, const struct totals *all, const char *label,
                        enum topic topic)
{
    struct row_list list;
    table_list(&all->parties, BY_COUNT, TABLE_ROWS_MAX, &list);
    start_topic(sheet, label, topic);
    bool dropped = list.left_out;
    for (size_t i = 0; i < list.count; i++) {
        const struct party_row *party = (const struct party_row *)list.rows[i];
        sheet->about = &party->row;
        tell_party(&sheet->narrator, party);
        dropped |= (topic == TOPIC_SEALED && party->sealed.left_out) ||
                   (topic == TOPIC_CHANGE && party->changes.left_out) ||
                   (topic == TOPIC_ANSWER && party->answers.left_out);
    }
    end_topic(sheet, dropped && sheet->said);
}

static void brief_errors(struct sheet *sheet, const struct totals *all, bool refused)
{
    struct row_list list;
    table_list(&all->errors, BY_COUNT, TABLE_ROWS_MAX, &list);
    start_topic(sheet, refused ? "refused" : "failed", TOPIC_ERROR);
    bool dropped = list.left_out;
    for (size_t i = 0; i < list.count; i++) {
        const struct group_row *check = (const struct group_row *)list.rows[i];
        if (row_head(&check->row)->refused != refused)
            continue;
        sheet->about = &check->row;
        tell_error_cases(&sheet->narrator, check, true);
        dropped |= check->items.left_out > 0;
    }
    end_topic(sheet, dropped && sheet->said);
}

static void brief_origins(struct sheet *sheet, const struct summary *summary)
{
    struct row_list list;
    table_list(&summary->origins, BY_COUNT, BRIEF_ROWS, &list);
    for (size_t i = 0; i < list.count; i++) {
        buf_put_text(&sheet->raw, i ? ", " : "");
        put_cut(&sheet->raw, span_text(origin_title(row_text(list.rows[i], 0))), BRIEF_QUOTE_MAX);
        add_count(sheet, list.rows[i]->tally.count);
    }
    if (list.left_out) {
        buf_put_text(&sheet->raw, ", others");
        add_count(sheet, list.left_out);
    }
    sheet->label = "origins";
    brief_row(sheet, STYLE_PLAIN);
}

static void brief_readers(struct sheet *sheet, const struct totals *all)
{
    brief_deeds(sheet, all, "read by", TOPIC_READING);
    if (table_is_empty(&all->parties) && all->outcomes[OUTCOME_AUDITED].count) {
        buf_put_text(&sheet->raw, "no middlebox, where audited");
        add_count(sheet, all->outcomes[OUTCOME_AUDITED].count);
        brief_row(sheet, STYLE_GOOD);
    }
    static const char *const unknown[OUTCOMES] = {
        [OUTCOME_PARTIAL] = "not known beyond the gateway, where partial",
        [OUTCOME_PLAIN] = "not known, where plain: ordinary TLS has no audit",
        [OUTCOME_UNOPENED] = "not known, where a tunnel was passed through unopened",
    };
    for (enum outcome each = 0; each < OUTCOMES; each++) {
        if (unknown[each] && all->outcomes[each].count) {
            buf_put_text(&sheet->raw, unknown[each]);
            add_count(sheet, all->outcomes[each].count);
            brief_row(sheet, STYLE_NOTICE);
        }
    }
}

void summary_put_brief(struct buf *out, const struct summary *summary,
                       const struct terminal *terminal)
{
    const struct totals *all = &summary->all;
    struct sheet sheet = sheet_on(out, terminal, show_briefly);
    sheet.narrator.most = TABLE_ROWS_MAX;
    buf_put_text(&sheet.raw, "hopseal-client: ");
    if (!all->exchanges.count) {
        buf_put_text(&sheet.raw, "nothing went through the proxy");
        flow(&sheet, STYLE_NOTICE, 0);
        return;
    }
    add_totals(&sheet, summary);
    const char *separator = ": ";
    for (enum outcome each = 0; each < OUTCOMES; each++) {
        if (all->outcomes[each].count) {
            buf_put_text(&sheet.raw, separator);
            put_count_of(&sheet.raw, all->outcomes[each].count, outcome_name(each),
                         outcome_name(each));
            separator = ", ";
        }
    }
    flow(&sheet, STYLE_STRONG, 0);
    brief_origins(&sheet, summary);
    brief_readers(&sheet, all);
    brief_deeds(&sheet, all, "sealed", TOPIC_SEALED);
    brief_deeds(&sheet, all, "changes", TOPIC_CHANGE);
    brief_deeds(&sheet, all, "answers", TOPIC_ANSWER);
    brief_errors(&sheet, all, true);
    brief_errors(&sheet, all, false);
}
