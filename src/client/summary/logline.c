#include "client/summary/logline.h"

#include <stdlib.h>

#include "client/summary/timestamp.h"
#include "common/base/json_reader.h"
#include "common/base/text.h"
#include "common/report/report.h"

enum {
    STATUS_MAX = 999
};

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[OUTCOMES] = {"audited",  "partial", "plain",
                                                "unopened", "refused", "failed"};
    return names[outcome];
}

struct logline *logline_new(void)
{
    return calloc(1, sizeof(struct logline));
}

void logline_free(struct logline *logline)
{
    if (logline)
        buf_clear(&logline->scratch);
    free(logline);
}

static struct span get_text(struct json_reader *json)
{
    struct span text = json_get_text(json);
    return text.len > LOGLINE_TEXT_MAX ? text_first(text, LOGLINE_TEXT_MAX) : text;
}

/* Reads a list of at most `most` items of `size` bytes, and returns their number. */
static size_t get_list(struct json_reader *json, void *items, size_t most, size_t size,
                       void (*get)(struct json_reader *json, void *item))
{
    size_t count = 0;
    for (bool any = json_enter(json, '['); any && json_next_item(json);) {
        if (count == most)
            json_reject(json);
        else
            get(json, (char *)items + count++ * size);
    }
    return count;
}

#define GET_LIST(json, array, get) get_list(json, array, COUNT_OF(array), sizeof((array)[0]), get)

static void get_name(struct json_reader *json, void *item)
{
    *(struct span *)item = get_text(json);
}

static void enter_object(struct json_reader *json)
{
    if (!json_enter(json, '{'))
        json_reject(json);
}

/* A kind of trust that we do not know proves nothing to us. Nor does `vouched`: any client can
 * accept a certificate in any name. */
static enum name_standing standing_of(struct span trust)
{
    if (span_is(trust, trust_name(TRUST_ANCHOR)) || span_is(trust, trust_name(TRUST_ENDORSED)))
        return STANDING_VERIFIED;
    return span_is(trust, "hearsay") ? STANDING_HEARSAY : STANDING_UNVERIFIED;
}

static void get_party(struct json_reader *json, void *item)
{
    struct logline_party *party = item;
    memset(party, 0, offsetof(struct logline_party, permissions));
    enter_object(json);
    for (struct span key; json_next_key(json, &key);) {
        if (span_is(key, "name")) {
            party->name = get_text(json);
        } else if (span_is(key, "role")) {
            party->role = get_text(json);
        } else if (span_is(key, "trust")) {
            party->trust = get_text(json);
        } else if (span_is(key, "service")) {
            party->service = get_text(json);
        } else if (span_is(key, "permissions")) {
            party->has_grant = true;
            party->permission_count = GET_LIST(json, party->permissions, get_name);
        } else if (span_is(key, "current")) {
            party->outdated = !json_get_bool(json);
        } else {
            json_skip(json);
        }
    }
    party->standing = standing_of(party->trust);
    if (!party->role.len)
        json_reject(json);
}

static void get_tls(struct json_reader *json, void *item)
{
    struct logline_tls *tls = item;
    *tls = (struct logline_tls){0};
    enter_object(json);
    for (struct span key; json_next_key(json, &key);) {
        if (span_is(key, "tls"))
            tls->version = get_text(json);
        else if (span_is(key, "cipher"))
            tls->cipher = get_text(json);
        else if (span_is(key, "group"))
            tls->group = get_text(json);
        else if (span_is(key, "name"))
            tls->name = get_text(json);
        else if (span_is(key, "trust"))
            tls->hearsay = get_text(json).len;
        else if (span_is(key, "position"))
            tls->inner = span_is(get_text(json), "inner");
        else
            json_skip(json);
    }
}

static void get_change(struct json_reader *json, void *item)
{
    struct logline_change *change = item;
    struct span in = {0}, part = {0}, action = {0};
    *change = (struct logline_change){0};
    enter_object(json);
    for (struct span key; json_next_key(json, &key);) {
        if (span_is(key, "by"))
            change->by = get_text(json);
        else if (span_is(key, "in"))
            in = get_text(json);
        else if (span_is(key, "part"))
            part = get_text(json);
        else if (span_is(key, "field"))
            change->field = get_text(json);
        else if (span_is(key, "action"))
            action = get_text(json);
        else if (span_is(key, "trust"))
            change->hearsay = get_text(json).len;
        else
            json_skip(json);
    }
    change->direction = span_is(in, "request") ? DIRECTION_REQUEST : DIRECTION_RESPONSE;
    for (enum change_part each = CHANGE_HEADER; each <= CHANGE_BODY; each++)
        if (span_is(part, change_part_name(each)))
            change->part = each;
    for (enum change_action each = CHANGE_ADD; each <= CHANGE_REMOVE; each++)
        if (span_is(action, change_action_name(each)))
            change->action = each;
    if (!span_is(in, direction_name(change->direction)) || !change->part || !change->action)
        json_reject(json);
}

static void get_inspection(struct json_reader *json, void *item)
{
    struct logline_inspection *inspection = item;
    *inspection = (struct logline_inspection){0};
    enter_object(json);
    for (struct span key; json_next_key(json, &key);) {
        if (span_is(key, "filter"))
            inspection->filter = get_text(json);
        else if (span_is(key, "in"))
            inspection->direction = get_text(json);
        else if (span_is(key, "result"))
            inspection->result = get_text(json);
        else if (span_is(key, "released"))
            inspection->released = json_get_bool(json);
        else if (span_is(key, "detail"))
            inspection->detail = get_text(json);
        else
            json_skip(json);
    }
}

static void get_error(struct json_reader *json, struct logline *logline)
{
    struct logline_facts *facts = &logline->facts;
    if (!json_enter(json, '{'))
        return;
    for (struct span key; json_next_key(json, &key);) {
        if (span_is(key, "check"))
            facts->check = get_text(json);
        else if (span_is(key, "message"))
            facts->message = get_text(json);
        else if (span_is(key, "suspects"))
            facts->suspects = GET_LIST(json, logline->suspects, get_name);
        else if (span_is(key, "reported_by"))
            facts->reported_by = get_text(json);
        else
            json_skip(json);
    }
    if (!facts->check.len)
        json_reject(json);
}

/* NULL for a key whose value is no text, or not of interest. */
static struct span *text_for(struct logline_facts *facts, struct span key)
{
    return span_is(key, "method")        ? &facts->method
           : span_is(key, "url")         ? &facts->url
           : span_is(key, "source")      ? &facts->source
           : span_is(key, "peer")        ? &facts->peer
           : span_is(key, "user")        ? &facts->user
           : span_is(key, "sni")         ? &facts->sni
           : span_is(key, "answered_by") ? &facts->answered_by
           : span_is(key, "filter")      ? &facts->filter
                                         : NULL;
}

static void get_value(struct json_reader *json, struct logline *logline, struct span key)
{
    struct logline_facts *facts = &logline->facts;
    struct span *text = text_for(facts, key);
    if (text) {
        *text = get_text(json);
    } else if (span_is(key, "version")) {
        facts->version = json_get_number(json);
    } else if (span_is(key, "status")) {
        facts->status = json_get_number(json);
    } else if (span_is(key, "path")) {
        facts->parties = GET_LIST(json, logline->parties, get_party);
    } else if (span_is(key, "segments")) {
        facts->segments = GET_LIST(json, logline->segments, get_tls);
    } else if (span_is(key, "layers")) {
        facts->layers = GET_LIST(json, logline->layers, get_tls);
    } else if (span_is(key, "modifications")) {
        facts->changes = GET_LIST(json, logline->changes, get_change);
    } else if (span_is(key, "undeclared")) {
        facts->has_undeclared = true;
        facts->undeclared = GET_LIST(json, logline->undeclared, get_name);
    } else if (span_is(key, "inspections")) {
        facts->inspections = GET_LIST(json, logline->inspections, get_inspection);
    } else if (span_is(key, "sealed")) {
        facts->sealed = GET_LIST(json, logline->sealed, get_name);
    } else if (span_is(key, "forwarded")) {
        facts->forwarded = json_get_bool(json);
    } else if (span_is(key, "error")) {
        get_error(json, logline);
    } else if (span_is(key, "dropped") || span_is(key, "rate_limited")) {
        facts->lost += json_get_number(json);
    } else {
        json_skip(json);
    }
}

/* False if the keys make no report. */
static bool conclude(struct logline *logline, struct span verdict)
{
    struct logline_facts *facts = &logline->facts;
    while (facts->outcome < OUTCOMES && !span_is(verdict, outcome_name(facts->outcome)))
        facts->outcome++;
    if (facts->outcome == OUTCOMES || facts->outcome == OUTCOME_UNOPENED)
        return false;
    if (facts->outcome == OUTCOME_PLAIN && !facts->parties &&
        (!facts->method.len || span_is(facts->method, "CONNECT")))
        facts->outcome = OUTCOME_UNOPENED;
    for (size_t i = 0; i < facts->layers; i++)
        facts->has_inner_layers |= logline->layers[i].inner;
    return facts->status <= STATUS_MAX && (!facts->check.len || facts->outcome >= OUTCOME_REFUSED);
}

static uint8_t *scratch_for(struct logline *logline, struct span line)
{
    buf_clear(&logline->scratch);
    return line.len <= LOGLINE_MAX ? buf_reserve(&logline->scratch, line.len + 1) : NULL;
}

struct span logline_peek_id(struct logline *logline, struct span line, int64_t *time)
{
    static const char id_key[] = "\"id\"";
    uint8_t *scratch = line.len && memmem(line.data, line.len, id_key, strlen(id_key))
                           ? scratch_for(logline, line)
                           : NULL;
    if (!scratch)
        return span_of(NULL, 0);
    struct json_reader json = json_reader_of(text_without_bom(line), scratch);
    enter_object(&json);
    int64_t given;
    for (struct span key; json_next_key(&json, &key);) {
        if (span_is(key, "id"))
            return json_get_text(&json);
        if (!span_is(key, "time"))
            json_skip(&json);
        else if (timestamp_parse(json_get_text(&json), &given))
            *time = given;
    }
    return span_of(NULL, 0);
}

enum line_kind logline_read(struct logline *logline, struct span line)
{
    struct logline_facts *facts = &logline->facts;
    *facts = (struct logline_facts){0};
    uint8_t *scratch = scratch_for(logline, line);
    if (!scratch)
        return LINE_BROKEN;
    struct json_reader json = json_reader_of(text_without_bom(line), scratch);
    if (json_reader_done(&json))
        return LINE_BLANK;

    struct span time = {0}, verdict = {0}, event = {0};
    enter_object(&json);
    for (struct span key; json_next_key(&json, &key);) {
        if (span_is(key, "time"))
            time = get_text(&json);
        else if (span_is(key, "verdict"))
            verdict = get_text(&json);
        else if (span_is(key, "event"))
            event = get_text(&json);
        else
            get_value(&json, logline, key);
    }
    if (facts->version > REPORT_VERSION)
        return LINE_NEWER;
    if (!json_reader_done(&json) || !facts->version || !timestamp_parse(time, &facts->time))
        return LINE_BROKEN;
    if (event.len && !verdict.len)
        return LINE_EVENT;
    return conclude(logline, verdict) ? LINE_REPORT : LINE_BROKEN;
}

struct span logline_url(const struct logline *logline)
{
    struct span rest = logline->facts.url;
    return span_split(&rest, '?');
}

struct span logline_origin(const struct logline *logline)
{
    static const char usual_port[] = ":443";
    struct span url = logline_url(logline);
    if (!url.len)
        return logline->facts.sni;
    const uint8_t *mark = memmem(url.data, url.len, "://", strlen("://"));
    size_t scheme_len = mark ? (size_t)(mark - url.data) + strlen("://") : 0;
    struct span rest = span_after(url, scheme_len);
    struct span authority = span_split(&rest, '/');
    if (scheme_len && !span_starts_nocase(url, "https://"))
        return span_first(url, scheme_len + authority.len);
    size_t host_len = authority.len - strlen(usual_port);
    bool usual =
        authority.len > strlen(usual_port) && span_is(span_after(authority, host_len), usual_port);
    return usual ? span_first(authority, host_len) : authority;
}
