#include <stdlib.h>

#include "client/summary/account.h"
#include "client/summary/totals.h"

enum {
    PARTIES_KEPT = 1000,
    ITEMS_KEPT = 256, /* in each table under a party or a group, and of groups */
    ORIGINS_BYTES_MAX = 24 << 20,
    OTHER_BYTES_MAX = 12 << 20,
};

static const struct table_type item_type = {sizeof(struct row), ITEMS_KEPT, true, NULL};
static const struct table_type client_type = {sizeof(struct row), TABLE_ROWS_MAX, true, NULL};

static void clear_group(struct row *row, struct ledger *ledger)
{
    table_clear(&CONTAINER_OF(row, struct group_row, row)->items, &item_type, ledger);
}

static const struct table_type group_type = {sizeof(struct group_row), ITEMS_KEPT, false,
                                             clear_group};

static void clear_party(struct row *row, struct ledger *ledger)
{
    struct party_row *party = CONTAINER_OF(row, struct party_row, row);
    table_clear(&party->grants, &item_type, ledger);
    table_clear(&party->sealed, &item_type, ledger);
    table_clear(&party->changes, &item_type, ledger);
    table_clear(&party->answers, &item_type, ledger);
    table_clear(&party->origins, &item_type, ledger);
}

static const struct table_type party_type = {sizeof(struct party_row), PARTIES_KEPT, false,
                                             clear_party};

static void clear_totals(struct totals *totals, struct ledger *ledger)
{
    table_clear(&totals->parties, &party_type, ledger);
    table_clear(&totals->errors, &group_type, ledger);
    table_clear(&totals->inspections, &group_type, ledger);
}

static void forget_latest(struct origin_row *origin, struct ledger *ledger)
{
    ledger->bytes -= origin->latest.len;
    free((void *)origin->latest.data);
    origin->latest = (struct span){0};
}

static void clear_origin(struct row *row, struct ledger *ledger)
{
    struct origin_row *origin = CONTAINER_OF(row, struct origin_row, row);
    clear_totals(&origin->totals, ledger);
    forget_latest(origin, ledger);
}

static const struct table_type origin_type = {sizeof(struct origin_row), TABLE_ROWS_MAX, true,
                                              clear_origin};

struct summary *summary_new(void)
{
    struct summary *summary = calloc(1, sizeof *summary);
    if (summary && (summary->logline = logline_new()) && (summary->further = logline_new()))
        return summary;
    summary_free(summary);
    return NULL;
}

void summary_free(struct summary *summary)
{
    if (!summary)
        return;
    clear_totals(&summary->all, &summary->for_all);
    table_clear(&summary->clients, &client_type, &summary->for_all);
    table_clear(&summary->origins, &origin_type, &summary->for_origins);
    logline_free(summary->logline);
    logline_free(summary->further);
    buf_clear(&summary->key);
    free(summary);
}

const char *row_text(const struct row *row, size_t index)
{
    struct span rest = span_after(row->key, sizeof(struct key_head));
    for (; index && rest.len; index--)
        span_split(&rest, '\0');
    return (const char *)rest.data;
}

/* A line on its way into one totals. All the lines of an exchange have one number in the ledger,
 * so what several of them show is counted once. */
struct count {
    const struct logline *logline, *lead;
    const struct exchange_account *account;
    struct span origin;
    struct totals *totals;
    struct ledger *ledger;
    struct buf *key;
    struct key_head *spare; /* to be filled in when the key has failed */
    bool lists_origins;
};

static void add_text(const struct count *count, struct span text)
{
    buf_put(count->key, text);
    buf_put(count->key, span_of("", 1));
}

/* Returns the head, zeroed. It is to be filled in before any more is added. */
static struct key_head *start_key(const struct count *count, struct span text)
{
    static const struct key_head zero;
    buf_clear(count->key);
    buf_put(count->key, span_of(&zero, sizeof zero));
    add_text(count, text);
    return count->key->failed ? count->spare : (void *)buf_span(count->key).data;
}

static void *count_key(const struct count *count, struct table *table,
                       const struct table_type *type)
{
    return table_count(table, type, count->key, count->ledger);
}

/* NULL for lack of memory. */
static struct party_row *count_party(const struct count *count, struct span name,
                                     enum name_standing standing, unsigned deeds)
{
    start_key(count, name)->standing = (uint8_t)standing;
    struct party_row *party = count_key(count, &count->totals->parties, &party_type);
    for (enum deed deed = 0; party && deed < DEEDS; deed++)
        if (deeds >> deed & 1)
            tally_count(&party->deeds[deed], count->ledger);
    if (party && count->lists_origins && party->origin_line != count->ledger->line) {
        party->origin_line = count->ledger->line;
        start_key(count, count->origin);
        count_key(count, &party->origins, &item_type);
    }
    return party;
}

static struct party_row *count_deed(const struct count *count, struct span name, enum deed deed)
{
    const struct logline *judge =
        logline_speaks_for(count->lead, count->logline, name) ? count->lead : count->logline;
    return count_party(count, name, logline_standing(judge, name), 1U << deed);
}

static void count_sealed(const struct count *count, const struct logline_party *party,
                         struct party_row *row)
{
    struct span parts[SEALS_MAX];
    size_t found = logline_sealed_from(count->logline, party, count->account->has_filter, parts);
    if (!found || count->account->outcome == OUTCOME_REFUSED)
        return;
    start_key(count, parts[0]);
    for (size_t i = 1; i < found; i++)
        add_text(count, parts[i]);
    count_key(count, &row->sealed, &item_type);
}

static void count_presence(const struct count *count, const struct logline_party *party)
{
    if (count->logline != count->lead &&
        logline_speaks_for(count->lead, count->logline, party->name)) {
        if (logline_suspects(count->logline, party->name))
            count_deed(count, party->name, DEED_SUSPECTED);
        return;
    }
    struct party_row *row =
        count_party(count, party->name, party->standing, logline_deeds(count->logline, party));
    if (!row)
        return;
    struct key_head *head = start_key(count, party->role);
    head->grant.known = party->has_grant;
    head->grant.outdated = party->outdated;
    add_text(count, party->trust);
    add_text(count, party->service);
    for (size_t i = 0; i < party->permission_count; i++)
        add_text(count, party->permissions[i]);
    count_key(count, &row->grants, &item_type);
    count_sealed(count, party, row);
}

static void count_change(const struct count *count, const struct logline_change *change)
{
    if (count->logline != count->lead && logline_lists(count->lead, change))
        return;
    tally_count(&count->totals->changed, count->ledger);
    struct party_row *row = count_deed(count, change->by, DEED_CHANGED);
    if (!row)
        return;
    struct key_head *head = start_key(count, change->field);
    head->change.direction = (uint8_t)change->direction;
    head->change.part = (uint8_t)change->part;
    head->change.action = (uint8_t)change->action;
    head->change.hearsay = change->hearsay;
    head->change.on_tunnel = count->logline->facts.has_inner_layers;
    count_key(count, &row->changes, &item_type);
}

static void count_answer(const struct count *count)
{
    struct span name;
    struct substitute answer;
    if (!logline_answer(count->logline, &name, &answer) ||
        account_knows_better(count->account, count->logline, name))
        return;
    tally_count(&count->totals->answered, count->ledger);
    struct party_row *row = count_deed(count, name, DEED_ANSWERED);
    if (!row)
        return;
    memcpy(&start_key(count, count->logline->facts.filter)->answer, &answer, sizeof answer);
    count_key(count, &row->answers, &item_type);
}

static void count_inspection(const struct count *count, const struct logline_inspection *inspection)
{
    start_key(count, inspection->filter)->released = inspection->released;
    add_text(count, inspection->direction);
    add_text(count, inspection->result);
    struct group_row *group = count_key(count, &count->totals->inspections, &group_type);
    if (group && inspection->detail.len) {
        start_key(count, inspection->detail);
        count_key(count, &group->items, &item_type);
    }
}

static void count_error(const struct count *count)
{
    const struct logline *logline = count->logline;
    start_key(count, logline->facts.check)->refused = logline->facts.outcome == OUTCOME_REFUSED;
    struct group_row *group = count_key(count, &count->totals->errors, &group_type);
    if (!group)
        return;
    start_key(count, count->origin);
    add_text(count, logline->facts.message);
    add_text(count, logline->facts.reported_by);
    for (size_t i = 0; i < logline->facts.suspects; i++) {
        buf_put_uint(count->key, 1, '0' + logline_suspect_standing(logline, logline->suspects[i]));
        add_text(count, logline->suspects[i]);
    }
    count_key(count, &group->items, &item_type);
}

static void count_totals(const struct count *count)
{
    const struct logline *logline = count->logline;
    const struct logline_facts *facts = &logline->facts;
    tally_count(&count->totals->exchanges, count->ledger);
    tally_count(&count->totals->outcomes[count->account->outcome], count->ledger);
    if (logline_is_logged(count->lead))
        tally_count(&count->totals->logged, count->ledger);
    for (size_t i = 0; i < facts->parties; i++)
        if (logline_party_is_between(&logline->parties[i]))
            count_presence(count, &logline->parties[i]);
    for (size_t i = 0; i < facts->changes; i++)
        count_change(count, &logline->changes[i]);
    for (size_t i = 0; i < facts->undeclared; i++)
        if (!logline_find(logline, logline->undeclared[i]))
            count_deed(count, logline->undeclared[i], DEED_UNDECLARED);
    count_answer(count);
    for (size_t i = 0; i < facts->inspections; i++)
        count_inspection(count, &logline->inspections[i]);
    if (facts->check.len)
        count_error(count);
}

static void count_client(const struct count *count, struct table *clients, struct span name,
                         enum name_standing standing, const char *by)
{
    start_key(count, name)->standing = (uint8_t)standing;
    add_text(count, span_text(by));
    count_key(count, clients, &client_type);
}

static void count_clients(const struct count *count, struct table *clients)
{
    const struct logline *logline = count->logline;
    if (logline->facts.user.len)
        count_client(count, clients, logline->facts.user, STANDING_VERIFIED, "login");
    for (size_t i = 0; i < logline->facts.parties; i++)
        if (span_is(logline->parties[i].role, "client"))
            count_client(count, clients, logline->parties[i].name, logline->parties[i].standing,
                         "certificate");
}

/* A client's line knows more than a daemon's, so it is the one to draw. */
static void keep_latest(struct summary *summary, struct origin_row *origin, struct span line)
{
    bool logged = logline_is_logged(summary->logline);
    int64_t time = summary->logline->facts.time;
    if (origin->latest.len && summary->from_files &&
        (logged == origin->latest_is_logged ? time < origin->latest_time : logged))
        return;
    forget_latest(origin, &summary->for_origins);
    void *copy = malloc(line.len);
    if (!copy)
        return;
    origin->latest = span_of(memcpy(copy, line.data, line.len), line.len);
    origin->latest_time = time;
    origin->latest_is_logged = logged;
    summary->for_origins.bytes += line.len;
}

static void keep_within_bounds(struct summary *summary)
{
    while (summary->for_origins.bytes > ORIGINS_BYTES_MAX)
        table_prune(&summary->origins, &origin_type, &summary->for_origins);
    while (summary->for_all.bytes > OTHER_BYTES_MAX) {
        table_prune(&summary->all.parties, &party_type, &summary->for_all);
        table_prune(&summary->all.errors, &group_type, &summary->for_all);
        table_prune(&summary->all.inspections, &group_type, &summary->for_all);
        table_prune(&summary->clients, &client_type, &summary->for_all);
    }
}

/* `origin` is the row of the exchange's origin, which its leading line finds; it may be NULL. */
static void count_line(struct summary *summary, const struct exchange_account *account,
                       const struct logline *logline, struct origin_row **origin)
{
    struct count count = {
        .logline = logline,
        .lead = summary->logline,
        .account = account,
        .origin = logline_origin(summary->logline),
        .totals = &summary->all,
        .ledger = &summary->for_all,
        .key = &summary->key,
        .spare = &(struct key_head){.standing = 0},
        .lists_origins = true,
    };
    count_totals(&count);
    count_clients(&count, &summary->clients);

    count.ledger = &summary->for_origins;
    count.lists_origins = false;
    if (logline == count.lead) {
        start_key(&count, count.origin);
        *origin = count_key(&count, &summary->origins, &origin_type);
    }
    if (*origin) {
        count.totals = &(*origin)->totals;
        count_totals(&count);
    }
}

/* The leading line has been read. `others` has the bit of each further one. */
static void add_exchange(struct summary *summary, const struct exchange_account *account,
                         const struct joined_line *lines, uint64_t others)
{
    summary->for_all.line = summary->for_origins.line = ++summary->lines[LINE_REPORT];
    summary->for_all.time = summary->for_origins.time = summary->logline->facts.time;
    summary->for_all.may_sample = summary->for_origins.may_sample = summary->from_files;
    struct origin_row *origin = NULL;
    count_line(summary, account, summary->logline, &origin);
    if (origin)
        keep_latest(summary, origin, lines[account->lead].text);
    for (; others; others &= others - 1) {
        summary->joined++;
        if (logline_read(summary->further, lines[__builtin_ctzll(others)].text) == LINE_REPORT)
            count_line(summary, account, summary->further, &origin);
    }
    keep_within_bounds(summary);
}

/* Reads the line, and counts it unless it is a report that is wanted. LINE_KINDS if it is early. */
static enum line_kind sort_out(struct summary *summary, struct logline *logline, struct span line)
{
    const struct logline_facts *facts = &logline->facts;
    enum line_kind kind = logline_read(logline, line);
    if ((kind == LINE_REPORT || kind == LINE_EVENT) && facts->time < summary->since) {
        summary->earlier++;
        return LINE_KINDS;
    }
    summary->lines[kind] += kind != LINE_REPORT;
    if (kind == LINE_EVENT)
        summary->lost += facts->lost < UINT32_MAX ? facts->lost : UINT32_MAX;
    return kind;
}

uint64_t summary_add_joined(struct summary *summary, const struct joined_line *lines, size_t count)
{
    struct exchange_account account = {0};
    uint64_t reports = 0, broken = 0;
    for (size_t i = 0; i < count; i++) {
        struct logline *logline = summary->further;
        enum line_kind kind = sort_out(summary, logline, lines[i].text);
        broken |= (uint64_t)(kind == LINE_BROKEN) << i;
        reports |= (uint64_t)(kind == LINE_REPORT) << i;
        if (kind == LINE_REPORT && account_add(&account, logline, i)) {
            summary->further = summary->logline;
            summary->logline = logline;
        }
    }
    if (reports)
        add_exchange(summary, &account, lines, reports & ~(UINT64_C(1) << account.lead));
    return broken;
}

void summary_add(struct summary *summary, struct span line)
{
    summary_add_joined(summary, &(struct joined_line){.text = line}, 1);
}
