#include "common/report/report.h"

#include "common/base/fields.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/connect/pool.h"

/* For a key that is left out when it has no value. */
static void put_optional(struct buf *out, const char *key, const char *text)
{
    if (text)
        json_put_text(out, key, text);
}

/* To the microsecond, rounded up, so that 0 never stands in a line. */
static void put_milliseconds(struct buf *out, const char *key, uint64_t nanoseconds)
{
    if (!nanoseconds)
        return;
    char digits[NUMBER_TEXT_SIZE];
    uint64_t microseconds = (nanoseconds + 999) / 1000;
    char *fraction = text_number(1000 + microseconds % 1000, digits);
    fraction[0] = '.';
    json_put_number(out, key, microseconds / 1000);
    buf_put_text(out, fraction);
}

static void put_spki(struct buf *out, const struct identity *identity)
{
    char hex[2 * SPKI_HASH_SIZE + 1] = "";
    if (identity)
        text_hex(span_of(identity->spki_sha256, SPKI_HASH_SIZE), hex);
    json_put_span(out, "spki_sha256", span_text(hex));
}

/* A middlebox reads only the attestations that it has to, so it shows only this much of the path:
 * a client that it verified, itself, its next hop, and its own two segments. */
static bool is_relay(const struct path *path)
{
    return path->parties[path->self].role == ROLE_MIDDLEBOX;
}

static void put_party(struct buf *out, const char *name, const struct party *party,
                      const char *trust, const struct grant *grant)
{
    static const char *const roles[] = {"client", "server", "middlebox", "gateway"};
    json_open(out, NULL, "{");
    json_put_text(out, "name", name);
    json_put_text(out, "role", roles[party->role]);
    json_put_text(out, "trust", trust);
    if (grant) {
        json_put_span(out, "service", span_text(grant->service));
        json_open(out, "permissions", "[");
        for (size_t i = 0; i < grant->permission_count; i++)
            json_put_text(out, NULL, grant->permissions[i]);
        json_close(out, "]");
    }
    if (party_is_intermediary(party))
        json_put_bool(out, "current", party->current);
    put_spki(out, party->identity);
    json_close(out, "}");
}

static void put_parties(struct buf *out, const struct path *path)
{
    struct party stock = {.role = ROLE_CLIENT, .identity = path->before.identity};
    if (stock.identity)
        put_party(out, stock.identity->name, &stock,
                  path->self == 0 ? trust_name(TRUST_ANCHOR) : "hearsay", NULL);
    for (size_t i = 0; i < path->count; i++) {
        const struct party *party = &path->parties[i];
        if (party->identity || (party->role != ROLE_CLIENT && !is_relay(path)))
            put_party(out, path_party_name(path, i), party, trust_name(party->trust),
                      path_grant(path, i));
    }
    stock = (struct party){.role = ROLE_SERVER, .identity = path->beyond.identity};
    if (path->beyond.present)
        put_party(out, path->origin, &stock, "hearsay", NULL);
}

static void put_params(struct buf *out, const struct tls_params *params)
{
    char name[TLS_NAME_SIZE];
    json_put_text(out, "tls", tls_version_name(params->version, name));
    json_put_text(out, "cipher", tls_suite_name(params->suite, name));
    json_put_text(out, "group", params->group ? tls_group_name(params->group, name) : NULL);
}

static void put_segment(struct buf *out, const struct tls_params *params, const char *trust)
{
    json_open(out, NULL, "{");
    put_params(out, params);
    put_optional(out, "trust", trust);
    if (params->shared)
        json_put_bool(out, "shared", true);
    json_close(out, "}");
}

static void put_segments(struct buf *out, const struct path *path)
{
    if (path->before.present)
        put_segment(out, &path->before.segment, "hearsay");
    for (size_t i = 0; i + 1 < path->count; i++)
        if (!is_relay(path) || i + 1 == path->self || i == path->self)
            put_segment(out, &path->segments[i], NULL);
    if (path->beyond.present)
        put_segment(out, &path->beyond.segment, "hearsay");
}

static void put_layer(struct buf *out, const struct path *path, const struct layer_facts *facts)
{
    json_open(out, NULL, "{");
    put_params(out, &facts->params);
    json_put_text(out, "name", facts->outer ? facts->server->name : path->origin);
    json_put_text(out, "position", facts->outer ? "outer" : "inner");
    json_put_text(out, "library", library_name(facts->library));
    put_spki(out, facts->server);
    put_optional(out, "client", facts->client ? facts->client->name : NULL);
    json_close(out, "}");
}

static void put_path(struct buf *out, const struct path *path)
{
    json_open(out, "path", "[");
    if (path && path->count)
        put_parties(out, path);
    json_close(out, "]");
    json_open(out, "segments", "[");
    if (path && path->count)
        put_segments(out, path);
    json_close(out, "]");
    json_open(out, "layers", "[");
    for (size_t i = 0; path && i < path->layers.count; i++)
        put_layer(out, path, &path->layers.items[i]);
    json_close(out, "]");
}

static const char *name_at(const struct path *path, size_t position)
{
    return path && position < path->count ? path_party_name(path, position) : NULL;
}

static void put_change(struct buf *out, const char *by, const struct change *change)
{
    json_open(out, NULL, "{");
    json_put_text(out, "by", by);
    json_put_text(out, "in", direction_name(change->direction));
    json_put_text(out, "part", change_part_name(change->part));
    json_put_text(out, "field", change->field);
    json_put_text(out, "action", change_action_name(change->action));
    put_optional(out, "trust", change->hearsay ? "hearsay" : NULL);
    json_close(out, "}");
}

struct span report_user_agent(struct span fields)
{
    struct span value;
    if (!fields_find(fields, "user-agent", &value))
        return span_of(NULL, 0);
    return value.len > REPORT_USER_AGENT_MAX ? text_first(value, REPORT_USER_AGENT_MAX) : value;
}

void report_describe(struct report *report, const struct exchange *exchange)
{
    const struct path *path = pool_exchange_path(exchange);
    report->path = path ? path : report->path;
    report->findings = exchange_findings(exchange);
    struct exchange_id id = exchange_id_of(exchange, path);
    if (id.number)
        report->id = id;
}

const struct findings *report_findings(const struct report *report)
{
    return report->path && report->path->tunnel ? report->path->tunnel : report->findings;
}

size_t report_answerer(const struct report *report)
{
    const struct findings *findings = report_findings(report);
    if (!findings || !findings->has_source)
        return 0;
    if (findings->answered || report->path->tunnel)
        return findings->answered ? findings->source : 0;
    uint32_t writers = findings_authors(findings, DIRECTION_RESPONSE, "location") |
                       findings_authors(findings, DIRECTION_RESPONSE, ":status");
    /* The one nearest to the client had the last word. */
    return report->status / 100 == 3 && writers ? (size_t)__builtin_ctz(writers) : 0;
}

bool report_is_undeclared(const struct report *report, size_t position)
{
    const struct party *party = &report->path->parties[position];
    const struct findings *findings = report_findings(report);
    if (party->role != ROLE_GATEWAY || position == report->path->self || is_relay(report->path))
        return false;
    /* Nothing of an earlier middlebox's answer came from it. */
    return !findings ||
           (findings->incomplete && !(findings->answered && findings->source < position));
}

static void put_own_changes(struct buf *out, const struct report *report, enum direction direction)
{
    for (size_t i = 0; report->own && i < report->own->change_count; i++)
        if (report->own->changes[i].direction == direction)
            put_change(out, report->self, &report->own->changes[i]);
}

static void put_changes(struct buf *out, const struct report *report)
{
    const struct findings *findings = report_findings(report);
    bool self_is_first = report->path && report->path->self == 0;
    json_open(out, "modifications", "[");
    if (self_is_first)
        put_own_changes(out, report, DIRECTION_REQUEST);
    for (size_t i = 0; findings && i < findings->change_count; i++)
        put_change(out, name_at(report->path, findings->changes[i].by), &findings->changes[i]);
    if (!self_is_first)
        put_own_changes(out, report, DIRECTION_REQUEST);
    put_own_changes(out, report, DIRECTION_RESPONSE);
    json_close(out, "]");
}

static bool knows_witnesses(const struct report *report)
{
    const struct findings *findings = report_findings(report);
    return report->path && findings && findings->has_witnesses &&
           !(report->error && check_is_refusal(report->error->check));
}

const struct seals *report_seals_against(const struct report *report, size_t position)
{
    const struct path *path = report->path;
    /* A gateway is an end, and a middlebox's answer is not sealed. */
    bool is_answer = report->findings->answered && report->findings->source + 1 < path->count;
    return path->parties[position].role == ROLE_MIDDLEBOX && !is_answer ? path->seals : NULL;
}

bool report_is_witness(const struct report *report, size_t position)
{
    /* Of inner layers or a sealed body, a middlebox sees only the ciphertext. */
    return knows_witnesses(report) && !report->path->tunnel &&
           party_is_intermediary(&report->path->parties[position]) &&
           report->findings->witnesses & suspect_at(position) &&
           !seals_hide_body(report_seals_against(report, position),
                            report->path->self ? DIRECTION_REQUEST : DIRECTION_RESPONSE);
}

static void put_witnesses(struct buf *out, const struct report *report)
{
    if (!knows_witnesses(report)) {
        json_put_text(out, "witnesses", NULL);
        return;
    }
    json_open(out, "witnesses", "[");
    for (size_t i = 0; name_at(report->path, i); i++)
        if (report_is_witness(report, i))
            json_put_text(out, NULL, name_at(report->path, i));
    json_close(out, "]");
}

const char *filter_result_name(enum filter_result result)
{
    static const char *const names[FILTER_RESULTS] = {"clean",      "changed", "refused",
                                                      "unreadable", "error",   "skipped"};
    return names[result];
}

static void put_inspections(struct buf *out, const struct inspection *first)
{
    if (!first)
        return;
    json_open(out, "inspections", "[");
    for (const struct inspection *each = first; each; each = each->next) {
        json_open(out, NULL, "{");
        json_put_text(out, "filter", each->filter);
        json_put_text(out, "in", direction_name(each->direction));
        json_put_text(out, "result", filter_result_name(each->result));
        json_put_bool(out, "released", each->released);
        json_put_span(out, "detail", span_text(each->detail));
        json_close(out, "}");
    }
    json_close(out, "]");
}

static void put_findings(struct buf *out, const struct report *report)
{
    const struct path *path = report->path;
    const struct findings *findings = report_findings(report);
    const char *source = findings && findings->has_source ? name_at(path, findings->source) : NULL;
    const char *answerer = report_answerer(report) ? name_at(path, report_answerer(report)) : NULL;
    if (report->own && report->own->answered) {
        answerer = report->self;
        source = path && path->verdict != VERDICT_PLAIN ? report->self : NULL;
    }
    json_put_text(out, "source", source);
    put_optional(out, "answered_by", answerer);
    if ((findings && findings->forwarded) || (report->own && report->own->forwarded))
        json_put_bool(out, "forwarded", true);
    put_optional(out, "filter", report->filter);
    put_changes(out, report);
    json_open(out, "undeclared", "[");
    if (report->own && report->own->incomplete)
        json_put_text(out, NULL, report->self);
    for (size_t i = 0; name_at(path, i); i++)
        if (report_is_undeclared(report, i))
            json_put_text(out, NULL, name_at(path, i));
    json_close(out, "]");
}

static void put_error(struct buf *out, const struct path *path, const struct error *error)
{
    json_open(out, "error", "{");
    json_put_text(out, "check", check_name(error->check));
    json_put_text(out, "message", error->message);
    json_open(out, "suspects", "[");
    for (size_t i = 0; name_at(path, i); i++)
        if (error->suspects & suspect_at(i))
            json_put_text(out, NULL, name_at(path, i));
    json_close(out, "]");
    put_optional(out, "reported_by", error->reporter[0] ? error->reporter : NULL);
    json_close(out, "}");
}

static bool has_error(const struct report *report)
{
    return report->error && report->error->check != CHECK_NONE;
}

/* A channel that failed before any exchange may not have finished its handshake. */
static bool knows_seals(const struct report *report)
{
    return report->path && report->path->verdict != VERDICT_PLAIN &&
           (!has_error(report) || report->id.number);
}

const struct seals *report_seals(const struct report *report)
{
    return knows_seals(report) ? report->path->seals : NULL;
}

static void put_sealed(struct buf *out, const struct report *report)
{
    if (!knows_seals(report)) {
        json_put_text(out, "sealed", NULL);
        return;
    }
    const struct seals *seals = report->path->seals;
    json_open(out, "sealed", "[");
    for (size_t i = 0; seals && i < seals->count; i++)
        json_put_text(out, NULL, seals->parts[i].text);
    json_close(out, "]");
}

bool report_is_notable(const struct report *report)
{
    for (const struct inspection *each = report->inspections; each; each = each->next)
        if (each->detail[0])
            return true;
    return has_error(report);
}

const char *report_verdict(const struct report *report)
{
    if (has_error(report))
        return check_is_refusal(report->error->check) ? "refused" : "failed";
    return report->path ? verdict_name(report->path->verdict) : "failed";
}

void report_write(struct buf *out, const struct report *report)
{
    char id[EXCHANGE_ID_TEXT_SIZE];
    buf_put_text(out, "{");
    json_put_number(out, "version", REPORT_VERSION);
    json_put_time(out, "time");
    put_optional(out, "id", exchange_id_text(&report->id, id));
    put_optional(out, "peer", report->peer);
    put_optional(out, "user", report->user);
    put_optional(out, "sni", report->sni);
    put_optional(out, "certificate", report->certificate);
    put_optional(out, "next", report->next);
    json_put_span(out, "method", report->method);
    json_put_span(out, "url", report->url);
    if (report->user_agent.len)
        json_put_span(out, "user_agent", report->user_agent);
    json_put_text(out, "verdict", report_verdict(report));
    if (report->status)
        json_put_number(out, "status", report->status);
    else
        json_put_text(out, "status", NULL);
    json_put_number(out, "bytes", report->bytes);
    put_milliseconds(out, "duration_ms", report->duration_ns);
    put_milliseconds(out, "wait_ms", report->wait_ns);
    put_path(out, report->path);
    if (report->path && report->path->confirmed)
        json_put_text(out, "second_path", "confirmed");
    put_sealed(out, report);
    put_findings(out, report);
    put_witnesses(out, report);
    put_inspections(out, report->inspections);
    if (has_error(report))
        put_error(out, report->path, report->error);
    else
        json_put_text(out, "error", NULL);
    buf_put_text(out, "}\n");
}
