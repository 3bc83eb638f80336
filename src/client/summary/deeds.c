#include "client/summary/deeds.h"

#include "client/ui/sealed_scope.h"

bool logline_party_is_between(const struct logline_party *party)
{
    return !span_is(party->role, "server") && !span_is(party->role, "client");
}

static bool is_gateway(const struct logline_party *party)
{
    return party && span_is(party->role, "gateway");
}

const struct logline_party *logline_find(const struct logline *logline, struct span name)
{
    const struct logline_party *found = NULL;
    for (size_t i = 0; i < logline->facts.parties; i++) {
        const struct logline_party *party = &logline->parties[i];
        if (span_equal(party->name, name) && logline_party_is_between(party) &&
            (!found || party->standing <= found->standing))
            found = party;
    }
    return found;
}

enum name_standing logline_standing(const struct logline *logline, struct span name)
{
    const struct logline_party *party = logline_find(logline, name);
    return party ? party->standing : STANDING_UNVERIFIED;
}

/* The first release has no answered_by, so there a middlebox as the source tells. A gateway is the
 * source of all that its server sends. */
static bool source_is_middlebox(const struct logline *logline)
{
    const struct logline_facts *facts = &logline->facts;
    const struct logline_party *source = logline_find(logline, facts->source);
    return !facts->has_undeclared && facts->source.len && source && !is_gateway(source);
}

static struct span answerer_name(const struct logline *logline)
{
    const struct logline_facts *facts = &logline->facts;
    if (facts->answered_by.len)
        return facts->answered_by;
    /* A middlebox may have the server's name. */
    if (source_is_middlebox(logline) &&
        !span_equal(facts->source, logline->parties[facts->parties - 1].name))
        return facts->source;
    /* The log of that release names only the filter. With no gateway, its writer comes first. */
    for (size_t i = 0; facts->filter.len && facts->outcome == OUTCOME_AUDITED && i < facts->parties;
         i++)
        if (logline_party_is_between(&logline->parties[i]))
            return logline->parties[i].name;
    return (struct span){0};
}

bool logline_answer(const struct logline *logline, struct span *name, struct substitute *answer)
{
    const struct logline_facts *facts = &logline->facts;
    *name = answerer_name(logline);
    if (!name->len && !facts->filter.len)
        return false;
    /* A filter is named only in the log of the party that ran it. */
    bool own = facts->filter.len;
    memset(answer, 0, sizeof *answer);
    answer->status = (uint16_t)facts->status;
    answer->redirect = !own && facts->source.len && !span_equal(facts->source, *name);
    answer->forwarded = facts->forwarded;
    answer->hearsay = !own && is_gateway(logline_find(logline, *name));
    return true;
}

static bool is_among(const struct span *names, size_t count, struct span name)
{
    for (size_t i = 0; i < count; i++)
        if (span_equal(names[i], name))
            return true;
    return false;
}

bool logline_suspects(const struct logline *logline, struct span name)
{
    return is_among(logline->suspects, logline->facts.suspects, name);
}

enum name_standing logline_suspect_standing(const struct logline *logline, struct span name)
{
    if (logline_find(logline, name))
        return logline_standing(logline, name);
    for (size_t i = 0; i < logline->facts.parties; i++)
        if (span_equal(logline->parties[i].name, name))
            return logline->parties[i].standing;
    return STANDING_UNVERIFIED;
}

static bool has_changes(const struct logline *logline, struct span name)
{
    for (size_t i = 0; i < logline->facts.changes; i++)
        if (span_equal(logline->changes[i].by, name))
            return true;
    return false;
}

/* `answerer` made the whole response, and may be NULL. */
static enum deed reading(const struct logline *logline, const struct logline_party *party,
                         const struct logline_party *answerer)
{
    const struct logline_facts *facts = &logline->facts;
    if (facts->has_inner_layers)
        return DEED_READ_CIPHERTEXT;
    /* The first release does not say whether the request had gone on. */
    if (answerer && party > answerer)
        return facts->forwarded || !facts->has_undeclared ? DEED_MAY_HAVE_READ : DEED_BYPASSED;
    if (facts->outcome >= OUTCOME_REFUSED && !facts->status && !facts->source.len)
        return DEED_MAY_HAVE_READ;
    return logline_is_logged(logline) && span_is(facts->method, "CONNECT") ? DEED_READ_TUNNEL
                                                                           : DEED_READ;
}

unsigned logline_deeds(const struct logline *logline, const struct logline_party *party)
{
    const struct logline_facts *facts = &logline->facts;
    struct span name;
    struct substitute answer;
    bool answered = logline_answer(logline, &name, &answer);
    const struct logline_party *answerer =
        answered && !answer.redirect ? logline_find(logline, name) : NULL;
    enum deed read = reading(logline, party, answerer);
    unsigned deeds = 1U << read;
    if (logline_suspects(logline, party->name) && logline_find(logline, party->name) == party)
        deeds |= 1U << DEED_SUSPECTED;
    if (read == DEED_BYPASSED)
        return deeds;

    /* Only a client sees both directions, and changes to the request from the far end alone. */
    bool checked = !logline_is_logged(logline) && facts->outcome <= OUTCOME_PARTIAL &&
                   facts->source.len &&
                   (answerer ? party == answerer : !source_is_middlebox(logline));
    if (facts->has_undeclared ? is_among(logline->undeclared, facts->undeclared, party->name)
                              : is_gateway(party))
        return deeds | 1U << DEED_UNDECLARED;
    if (!checked)
        return deeds | 1U << DEED_UNCHECKED;
    if (has_changes(logline, party->name) || (answered && span_equal(name, party->name)))
        return deeds;
    return deeds | 1U << (is_gateway(party) ? DEED_UNCHANGED_HEARSAY : DEED_UNCHANGED);
}

/* A gateway is an end, which opens the seals. It is counted with a middlebox of its name. */
static bool is_kept_out(const struct logline *logline, const struct logline_party *party)
{
    for (size_t i = 0; i < logline->facts.parties; i++)
        if (is_gateway(&logline->parties[i]) && span_equal(logline->parties[i].name, party->name))
            return false;
    return span_is(party->role, "middlebox") &&
           !(logline_deeds(logline, party) & 1U << DEED_BYPASSED);
}

/* A middlebox cannot tell who made a response, so its line shows that only next to the server. */
static bool server_answered(const struct logline *logline)
{
    const struct logline_facts *facts = &logline->facts;
    struct span name;
    struct substitute answer;
    return facts->status && span_is(logline->parties[facts->parties - 1].role, "server") &&
           (!logline_answer(logline, &name, &answer) || answer.redirect);
}

size_t logline_sealed_from(const struct logline *logline, const struct logline_party *party,
                           bool replaced, struct span parts[SEALS_MAX])
{
    const struct logline_facts *facts = &logline->facts;
    if (!facts->sealed || facts->outcome == OUTCOME_REFUSED || !is_kept_out(logline, party))
        return 0;
    struct sealed_scope scope = {
        .tunnel = facts->has_inner_layers || span_is(facts->method, "CONNECT"),
        .server_answered = !replaced && server_answered(logline),
    };
    size_t count = 0;
    for (size_t i = 0; i < facts->sealed; i++)
        if (sealed_scope_has(scope, logline->sealed[i]))
            parts[count++] = logline->sealed[i];
    return count;
}
