#include "client/summary/sentences.h"

#include "client/ui/wording.h"
#include "common/base/name.h"

enum {
    GRANTS_SHOWN = 4,
    REMARK_MAX = 2048,
};

/* A sentence that is being made. */
struct sentence_draft {
    enum topic topic;
    enum style style;
    struct buf text, remark;
    struct span quote;
};

static void say(struct narrator *to, struct sentence_draft *draft, const struct line_tally *tally)
{
    struct buf remark = {0};
    put_cut(&remark, buf_span(&draft->remark), REMARK_MAX);
    to->show(to, &(struct sentence){draft->topic, draft->style, buf_span(&draft->text),
                                    draft->quote, buf_span(&remark), tally});
    to->out->failed |= draft->text.failed || draft->remark.failed || remark.failed;
    buf_clear(&remark);
    buf_clear(&draft->text);
    buf_clear(&draft->remark);
}

static void say_text(struct narrator *to, enum topic topic, enum style style, const char *text,
                     const struct line_tally *tally)
{
    to->show(to, &(struct sentence){topic, style, span_text(text), .tally = tally});
}

/* Returns the remark, ready for one more part. */
static struct buf *remark(struct sentence_draft *draft)
{
    buf_put_text(&draft->remark, buf_len(&draft->remark) ? " " : "");
    return &draft->remark;
}

const char *count_text(uint64_t count, char text[COUNT_TEXT_SIZE])
{
    char *first = text + COUNT_TEXT_SIZE - 1;
    *first = '\0';
    for (size_t digits = 0; count || !digits; count /= 10, digits++) {
        if (digits && digits % 3 == 0)
            *--first = ',';
        *--first = (char)('0' + count % 10);
    }
    return first;
}

void put_count_of(struct buf *out, uint64_t count, const char *noun, const char *plural)
{
    char text[COUNT_TEXT_SIZE];
    buf_printf(out, "%s %s", count_text(count, text), count == 1 ? noun : plural);
}

void put_cut(struct buf *out, struct span text, size_t most)
{
    buf_put(out, text_first(text, most));
    buf_put_text(out, text.len > most ? "..." : "");
}

const char *origin_title(const char *name)
{
    return name[0] ? name : "(no origin named)";
}

const char *party_title(const char *name)
{
    return name[0] ? name : "(no party named)";
}

const char *standing_words(enum name_standing standing)
{
    return standing == STANDING_VERIFIED  ? "verified"
           : standing == STANDING_HEARSAY ? "hearsay"
                                          : WORDS_UNVERIFIED;
}

const char *trust_words(struct span trust)
{
    return span_is(trust, "anchor")     ? "chains to an anchor"
           : span_is(trust, "endorsed") ? WORDS_ENDORSED
           : span_is(trust, "vouched")  ? "vouched for by the client"
           : span_is(trust, "hearsay")  ? "hearsay"
                                        : WORDS_UNVERIFIED;
}

void put_marked_name(struct buf *out, struct span name, enum name_standing standing)
{
    put_cut(out, name.len ? name : span_text(party_title("")), NAME_SIZE);
    if (standing != STANDING_VERIFIED)
        buf_printf(out, " (%s)", standing_words(standing));
}

void put_check_title(struct buf *out, const struct row *check)
{
    buf_printf(out, row_head(check)->refused ? "refused by the %.64s check" : "failed: %.64s error",
               row_text(check, 0));
}

static enum style outcome_style(enum outcome outcome)
{
    return outcome == OUTCOME_AUDITED  ? STYLE_GOOD
           : outcome < OUTCOME_REFUSED ? STYLE_NOTICE
                                       : STYLE_BAD;
}

void tell_left_out(struct narrator *to, const struct row_list *list, const char *what)
{
    if (!list->left_out)
        return;
    uint64_t hidden = 0;
    for (size_t i = 0; i < list->hidden; i++)
        hidden += list->rows[list->count + i]->tally.count;
    struct sentence_draft draft = {.style = STYLE_FAINT};
    char count[COUNT_TEXT_SIZE];
    if (hidden) {
        buf_printf(&draft.text, "for other %s: %s not shown", what,
                   count_text(list->hidden, count));
        say(to, &draft, &(struct line_tally){.count = hidden});
    }
    if (list->left_out > hidden) {
        buf_printf(&draft.text, "for %s that found no room, so these counts may be too low", what);
        say(to, &draft, &(struct line_tally){.count = list->left_out - hidden});
    }
}

void tell_outcomes(struct narrator *to, const struct totals *totals, bool only_caveats)
{
    static const char *const words[OUTCOMES] = {
        "audited",
        "partial: audited as far as a gateway, and its word beyond",
        "plain: no audit, so it is not known who read it",
        "unopened: a tunnel that was passed through, and not audited",
        "refused",
        "failed",
    };
    for (enum outcome each = 0; each < OUTCOMES; each++)
        if (totals->outcomes[each].count && (!only_caveats || outcome_style(each) == STYLE_NOTICE))
            say_text(to, TOPIC_OTHER, outcome_style(each), words[each], &totals->outcomes[each]);
}

static void tell_deed(struct narrator *to, enum deed deed, const struct line_tally *tally)
{
    static const struct {
        enum topic topic;
        enum style style;
        const char *text;
    } words[DEEDS] = {
        [DEED_READ] = {TOPIC_READING, STYLE_PLAIN, "read"},
        [DEED_READ_CIPHERTEXT] = {TOPIC_READING, STYLE_PLAIN,
                                  "read only the ciphertext of inner layers"},
        [DEED_READ_TUNNEL] = {TOPIC_READING, STYLE_PLAIN,
                              "read a tunnel, which is ciphertext if it held inner layers"},
        [DEED_MAY_HAVE_READ] = {TOPIC_READING, STYLE_PLAIN, "may have read the request"},
        [DEED_BYPASSED] = {TOPIC_OTHER, STYLE_FAINT,
                           "was not reached, says the party that answered"},
        [DEED_UNCHANGED] = {TOPIC_OTHER, STYLE_GOOD, WORDS_UNCHANGED},
        [DEED_UNCHANGED_HEARSAY] = {TOPIC_OTHER, STYLE_NOTICE, WORDS_UNCHANGED " " WORDS_HEARSAY},
        [DEED_UNDECLARED] = {TOPIC_UNDECLARED, STYLE_NOTICE,
                             "changes not known: it did not declare them all"},
        [DEED_UNCHECKED] = {TOPIC_OTHER, STYLE_FAINT,
                            "changes not all known: the reporter saw only a part"},
        [DEED_SUSPECTED] = {TOPIC_OTHER, STYLE_BAD, "was a suspect"},
    };
    if (words[deed].text)
        say_text(to, words[deed].topic, words[deed].style, words[deed].text, tally);
}

static void tell_sealed(struct narrator *to, const struct span *parts, size_t count,
                        const struct line_tally *tally)
{
    struct sentence_draft draft = {.topic = TOPIC_SEALED, .style = STYLE_GOOD};
    struct buf list = {0};
    for (size_t i = 0; i < count; i++) {
        buf_put_text(&list, i ? ", " : "");
        put_cut(&list, parts[i], SEAL_PART_SIZE);
    }
    buf_put_text(&draft.text, WORDS_SEALED);
    draft.quote = buf_span(&list);
    say(to, &draft, tally);
    to->out->failed |= list.failed;
    buf_clear(&list);
}

static void tell_change(struct narrator *to, const struct logline_change *change, bool on_tunnel,
                        const struct line_tally *tally)
{
    struct sentence_draft draft = {TOPIC_CHANGE, STYLE_NOTICE, .quote = change->field};
    buf_printf(&draft.text, "%s %s %s", change_verb(change->action),
               direction_name(change->direction), change_part_name(change->part));
    if (on_tunnel)
        buf_put_text(remark(&draft), WORDS_ON_TUNNEL);
    if (change->hearsay)
        buf_put_text(remark(&draft), WORDS_HEARSAY);
    say(to, &draft, tally);
}

static void tell_answer(struct narrator *to, const struct substitute *answer, struct span filter,
                        const struct line_tally *tally)
{
    struct sentence_draft draft = {.topic = TOPIC_ANSWER, .style = STYLE_NOTICE};
    buf_put_text(&draft.text, "answered");
    if (answer->status)
        buf_printf(&draft.text, " %u", answer->status);
    buf_put_text(&draft.text,
                 answer->redirect ? " by writing a redirect" : " in the server's place");
    if (answer->forwarded)
        buf_put_text(&draft.text, ", " WORDS_FORWARDED);
    if (filter.len)
        buf_put_text(&draft.text, ", by its filter");
    draft.quote = filter;
    if (answer->hearsay)
        buf_put_text(remark(&draft), WORDS_HEARSAY);
    say(to, &draft, tally);
}

static void tell_grant(struct narrator *to, const struct row *grant, bool verified)
{
    struct sentence_draft draft = {.style = STYLE_FAINT};
    buf_printf(&draft.text, "as a %s, %s", row_text(grant, 0),
               trust_words(span_text(row_text(grant, 1))));
    draft.quote = span_text(row_text(grant, 2));
    buf_put_text(&draft.text, draft.quote.len ? ", service" : "");
    if (row_head(grant)->grant.known) {
        buf_printf(&draft.remark, "(%s %sread",
                   verified ? "may" : "claims:", row_text(grant, 3) ? "" : "only ");
        for (size_t i = 3; row_text(grant, i); i++)
            buf_printf(&draft.remark, ", %s", row_text(grant, i));
        buf_put_text(&draft.remark, ")");
    }
    if (row_head(grant)->grant.outdated) {
        draft.style = STYLE_NOTICE;
        buf_put_text(remark(&draft), "(" WORDS_OUTDATED ")");
    }
    say(to, &draft, &grant->tally);
}

static void tell_seals(struct narrator *to, const struct party_row *party)
{
    struct row_list list;
    table_list(&party->sealed, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++) {
        struct span parts[SEALS_MAX];
        size_t count = 0;
        for (const char *part; count < SEALS_MAX && (part = row_text(list.rows[i], count));)
            parts[count++] = span_text(part);
        tell_sealed(to, parts, count, &list.rows[i]->tally);
    }
    tell_left_out(to, &list, "seals");
}

static void tell_changes(struct narrator *to, const struct party_row *party)
{
    struct row_list list;
    table_list(&party->changes, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++) {
        const struct key_head *head = row_head(list.rows[i]);
        struct logline_change change = {
            .field = span_text(row_text(list.rows[i], 0)),
            .direction = head->change.direction,
            .part = head->change.part,
            .action = head->change.action,
            .hearsay = head->change.hearsay,
        };
        tell_change(to, &change, head->change.on_tunnel, &list.rows[i]->tally);
    }
    tell_left_out(to, &list, "changes");
}

static void tell_answers(struct narrator *to, const struct party_row *party)
{
    struct row_list list;
    table_list(&party->answers, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++)
        tell_answer(to, &row_head(list.rows[i])->answer, span_text(row_text(list.rows[i], 0)),
                    &list.rows[i]->tally);
    tell_left_out(to, &list, "answers");
}

static void tell_grants(struct narrator *to, const struct party_row *party)
{
    struct row_list list;
    table_list(&party->grants, BY_COUNT, GRANTS_SHOWN, &list);
    for (size_t i = 0; i < list.count; i++)
        tell_grant(to, list.rows[i], row_head(&party->row)->standing == STANDING_VERIFIED);
    tell_left_out(to, &list, "grants");
}

void tell_party(struct narrator *to, const struct party_row *party)
{
    if (!to->without_grants)
        tell_grants(to, party);
    for (enum deed deed = 0; deed < DEEDS; deed++) {
        if (deed == DEED_CHANGED) {
            tell_seals(to, party);
            tell_changes(to, party);
        } else if (deed == DEED_ANSWERED) {
            tell_answers(to, party);
        } else if (party->deeds[deed].count) {
            tell_deed(to, deed, &party->deeds[deed]);
        }
    }
}

void tell_deeds(struct narrator *to, const struct logline *logline,
                const struct logline_party *party)
{
    unsigned deeds = logline_deeds(logline, party);
    bool named = logline_find(logline, party->name) == party;
    for (enum deed deed = 0; deed < DEED_CHANGED; deed++)
        if (deeds >> deed & 1)
            tell_deed(to, deed, NULL);
    struct span parts[SEALS_MAX];
    size_t sealed = logline_sealed_from(logline, party, false, parts);
    if (sealed)
        tell_sealed(to, parts, sealed, NULL);
    size_t changes = 0;
    for (size_t i = 0; named && i < logline->facts.changes; i++)
        if (span_equal(logline->changes[i].by, party->name) && changes++ < to->most)
            tell_change(to, &logline->changes[i], logline->facts.has_inner_layers, NULL);
    if (changes > to->most) {
        struct sentence_draft draft = {.style = STYLE_NOTICE};
        buf_printf(&draft.text, "and %zu more", changes - to->most);
        say(to, &draft, NULL);
    }
    struct span name;
    struct substitute answer;
    if (named && logline_answer(logline, &name, &answer) && span_equal(name, party->name))
        tell_answer(to, &answer, logline->facts.filter, NULL);
    for (enum deed deed = DEED_CHANGED; deed < DEED_SUSPECTED; deed++)
        if (deeds >> deed & 1)
            tell_deed(to, deed, NULL);
}

void tell_origins_of(struct narrator *to, const struct party_row *party)
{
    struct row_list list;
    table_list(&party->origins, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++)
        to->show(to, &(struct sentence){
                         .text = span_text("on the path to"),
                         .quote = span_text(origin_title(row_text(list.rows[i], 0))),
                         .tally = &list.rows[i]->tally,
                     });
    tell_left_out(to, &list, "origins");
}

void tell_error_cases(struct narrator *to, const struct group_row *check, bool with_origin)
{
    struct row_list list;
    table_list(&check->items, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++) {
        const struct row *row = list.rows[i];
        struct sentence_draft draft = {TOPIC_ERROR,
                                       .quote = span_text(row_text(row, CASE_MESSAGE))};
        const char *reporter = row_text(row, CASE_REPORTED_BY), *suspect;
        if (with_origin && row_text(row, CASE_ORIGIN)[0]) {
            put_cut(&draft.text, span_text(row_text(row, CASE_ORIGIN)), NAME_SIZE);
            buf_put_text(&draft.text, reporter[0] ? ": " : ":");
        }
        if (reporter[0]) {
            put_cut(&draft.text, span_text(reporter), ERROR_REPORTER_SIZE);
            buf_put_text(&draft.text, " reports (unauthenticated):");
        }
        for (size_t j = CASE_SUSPECTS; (suspect = row_text(row, j)); j++) {
            buf_put_text(&draft.remark, j == CASE_SUSPECTS ? "(suspects: " : ", ");
            put_marked_name(&draft.remark, span_text(suspect + 1), suspect[0] - '0');
        }
        buf_put_text(&draft.remark, buf_len(&draft.remark) ? ")" : "");
        say(to, &draft, &row->tally);
    }
    tell_left_out(to, &list, "messages");
}

static void tell_inspection(struct narrator *to, const struct group_row *group)
{
    const struct row *row = &group->row;
    const char *result = row_text(row, 2);
    bool clean = strcmp(result, "clean") == 0;
    struct sentence_draft draft = {.style = clean ? STYLE_GOOD : STYLE_NOTICE};
    buf_printf(&draft.text, "%s, on the %s: %s", row_text(row, 0), row_text(row, 1), result);
    if (!clean)
        buf_put_text(&draft.remark, row_head(row)->released ? "(it went on)" : "(it was stopped)");
    say(to, &draft, &row->tally);
    struct row_list list;
    table_list(&group->items, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++)
        to->show(to, &(struct sentence){
                         .style = STYLE_FAINT,
                         .text = span_text("of those, with"),
                         .quote = span_text(row_text(list.rows[i], 0)),
                         .tally = &list.rows[i]->tally,
                     });
    tell_left_out(to, &list, "details");
}

void tell_inspections(struct narrator *to, const struct totals *totals)
{
    struct row_list list;
    table_list(&totals->inspections, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++)
        tell_inspection(to, (const struct group_row *)list.rows[i]);
    tell_left_out(to, &list, "inspections");
}

void tell_clients(struct narrator *to, const struct summary *summary)
{
    struct row_list list;
    table_list(&summary->clients, BY_COUNT, to->most, &list);
    for (size_t i = 0; i < list.count; i++) {
        const struct row *row = list.rows[i];
        struct sentence_draft draft = {.quote = span_text(row_text(row, 0))};
        buf_printf(&draft.remark, "by %s", row_text(row, 1));
        if (row_head(row)->standing != STANDING_VERIFIED)
            buf_printf(&draft.remark, " (%s)", standing_words(row_head(row)->standing));
        say(to, &draft, &row->tally);
    }
    tell_left_out(to, &list, "clients");
}

static void note(struct narrator *to, enum style style, uint64_t count, const char *text)
{
    struct sentence_draft draft = {.style = style};
    if (!count)
        return;
    buf_printf(&draft.text, "%s %s", count == 1 ? "line" : "lines", text);
    say(to, &draft, &(struct line_tally){.count = count});
}

void tell_notes(struct narrator *to, const struct summary *summary)
{
    uint64_t logged = summary->all.logged.count, own = summary->all.exchanges.count - logged;
    note(to, STYLE_PLAIN, own, "from clients' reports");
    note(to, STYLE_PLAIN, logged,
         "from daemons' logs. A middlebox's log shows only its part of a path and its own "
         "changes, and a server's only the changes to requests");
    note(to, STYLE_PLAIN, summary->joined, "joined by id to another of the same exchange");
    note(to, STYLE_PLAIN, summary->lines[LINE_EVENT], "with a daemon's event, and no exchange");
    note(to, STYLE_PLAIN, summary->earlier, "from before --since");
    note(to, STYLE_NOTICE, summary->lost, "that a daemon says it could not log");
    note(to, STYLE_NOTICE, summary->lines[LINE_NEWER], "skipped, of a newer version");
    note(to, STYLE_NOTICE, summary->lines[LINE_BROKEN], "skipped as broken");
}
