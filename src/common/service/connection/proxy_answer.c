#include "common/service/connection/proxy_answer.h"

#include <stdlib.h>

#include "common/base/head.h"
#include "common/report/report.h"
#include "common/service/connection/claims.h"

enum answer_origin {
    FROM_SERVER,
    REDIRECTED, /* the server's, with a middlebox's status or location */
    FROM_MIDDLEBOX,
    EMPTIED, /* a middlebox's redirect, whose body a program could take for the content */
};

struct proxy_answer {
    struct exchange exchange;
    struct answer_rules rules;
    enum request_kind kind;
    struct buf request; /* its method, a space, its URL and a NUL */
    enum answer_origin origin;
    struct buf fields; /* of the part last read */
};

static struct proxy_answer *answer_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct proxy_answer, exchange);
}

static void add_verdict(struct buf *list, const struct report *report)
{
    fields_add_text(list, "hopseal-verdict", report_verdict(report));
    if (report->path)
        claim_add_path(list, report->path);
}

void fields_add_sandbox(struct buf *list)
{
    fields_add_text(list, "cache-control", "no-store");
    fields_add_text(list, "content-security-policy",
                    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:");
    fields_add_text(list, "x-content-type-options", "nosniff");
}

static bool is_ours_to_write(struct span name)
{
    static const char *const ours[] = {"hopseal-verdict", "hopseal-path", "hopseal-source",
                                       "hopseal-check"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (field_name_resembles(name, ours[i]))
            return true;
    return false;
}

/* None of these outlasts the response, or asks the user for anything. */
static bool suits_answer(struct span name)
{
    static const char *const listed[] = {
        ":status",      "allow", "content-encoding", "content-language", "content-length",
        "content-type", "date",  "retry-after"};
    for (size_t i = 0; i < COUNT_OF(listed); i++)
        if (span_is(name, listed[i]))
            return true;
    return false;
}

static bool passes(enum answer_origin origin, struct span name)
{
    if (origin == EMPTIED && span_starts(name, "content-"))
        return false;
    if (origin == EMPTIED || origin == FROM_MIDDLEBOX)
        return suits_answer(name);
    if (origin == REDIRECTED && (span_is(name, "location") || span_is(name, "cache-control")))
        return false;
    /* Alt-Svc would lead the program to the origin by a way that passes no proxy. */
    return !is_ours_to_write(name) && !span_is(name, "alt-svc");
}

const char *redirect_objection(struct span method, const struct url *from, const struct url *to,
                               bool leaves_origin)
{
    if (!span_is(method, "GET") && !span_is(method, "HEAD"))
        return "a middlebox's redirect is followed only for GET and HEAD";
    if (!leaves_origin && !span_equal(to->authority, from->authority))
        return "a middlebox's redirect to another origin is followed only with --follow-middlebox";
    return NULL;
}

/* The program gets the URL that was judged, so that it cannot read the reference otherwise. */
static bool add_location(struct proxy_answer *self, unsigned status, struct span fields,
                         struct error *error)
{
    struct span target = buf_span(&self->request), method = span_split(&target, ' '), reference;
    if (!fields_find(fields, "location", &reference))
        return fail(error, CHECK_RECORD_SOURCE,
                    "a program would take that for the origin's content");
    /* With one origin, a login whose redirect is rewritten has to keep working. GET follows it. */
    if (self->origin == REDIRECTED && self->rules.one_origin && status >= 301 && status <= 303)
        method = span_text("GET");
    struct url from = {0}, to = {0};
    bool ok = url_parse((const char *)target.data, &from, error) &&
              url_resolve(&from, reference, &to, error);
    const char *objection =
        ok ? redirect_objection(method, &from, &to, self->rules.leaves_origin) : NULL;
    if (objection)
        ok = fail(error, CHECK_RECORD_SOURCE, "%s", objection);
    span_split(&reference, '#');
    if (reference.len)
        buf_printf(&to.text, "#%.*s", SPAN_ARGS(reference));
    fields_add(&self->fields, span_text("location"), buf_span(&to.text));
    self->fields.failed |= to.text.failed;
    url_clear(&from);
    url_clear(&to);
    return ok;
}

static bool finish_answer(struct proxy_answer *self, const struct report *report,
                          struct span fields, struct error *error)
{
    size_t answerer = report_answerer(report);
    const char *name = path_party_name(report->path, answerer);
    if (report->status < 400 && !add_location(self, report->status, fields, error)) {
        error_set(error, CHECK_RECORD_SOURCE, "%s answered with status %u: %s", name,
                  report->status, error->message);
        error->suspects = suspect_at(answerer);
        return false;
    }
    claim_add_name(&self->fields, "hopseal-source", name);
    fields_add_sandbox(&self->fields);
    return true;
}

static enum answer_origin origin_of(const struct report *report)
{
    if (!report_answerer(report))
        return FROM_SERVER;
    if (!report_findings(report)->answered)
        return REDIRECTED;
    return report->status < 400 ? EMPTIED : FROM_MIDDLEBOX;
}

static bool rewrite(struct proxy_answer *self, struct part *part, struct error *error)
{
    struct report report = {.status = final_status_of(part, self->kind)};
    if (report.status) {
        report_describe(&report, &self->exchange);
        if (!self->rules.is_gateway || (report.path && report.path->seals))
            self->origin = origin_of(&report);
    }
    if (self->rules.is_gateway && self->origin == FROM_SERVER)
        return true;
    struct reader reader = reader_of(part->payload);
    for (struct field field; fields_next(&reader, &field);)
        if (passes(self->origin, field.name) &&
            (part->type == PART_HEAD || self->origin < FROM_MIDDLEBOX))
            fields_add(&self->fields, field.name, field.value);
    if (report.status && self->origin && !finish_answer(self, &report, part->payload, error))
        return false;
    if (report.status && !self->rules.is_gateway)
        add_verdict(&self->fields, &report);
    part->payload = buf_span(&self->fields);
    if (part->type == PART_TRAILERS && !part->payload.len)
        part->type = PART_DATA;
    return self->fields.failed ? fail_memory(error) : fields_check_size(part->payload, error);
}

static enum io answer_read(struct exchange *exchange, struct part *part)
{
    struct proxy_answer *self = answer_of(exchange);
    buf_clear(&self->fields);
    if (self->request.failed)
        return fail_io_memory(&exchange->error);
    enum io result;
    do
        result = exchange_pass_up(exchange, exchange_read(exchange->lower, part));
    while (result == IO_OK && self->origin == EMPTIED && !part->end);
    if (result != IO_OK)
        return result;
    if (part->type != PART_DATA)
        return rewrite(self, part, &exchange->error) ? IO_OK : IO_FAILED;
    if (self->origin == EMPTIED)
        part->payload = span_of(NULL, 0);
    return IO_OK;
}

static void answer_write(struct exchange *exchange, const struct part *part)
{
    struct proxy_answer *self = answer_of(exchange);
    struct head head;
    struct error unused;
    if (part->type == PART_HEAD && head_parse(part->payload, DIRECTION_REQUEST, &head, &unused)) {
        self->kind = request_kind_of(&head);
        buf_put(&self->request, head.method);
        buf_put_text(&self->request, " https://");
        buf_put(&self->request, head.authority);
        buf_put(&self->request, span_starts(head.path, "/") ? head.path : span_text("/"));
        buf_put_uint(&self->request, 1, 0);
    }
    exchange_write(exchange->lower, part);
}

static void answer_close(struct exchange *exchange, const struct error *why)
{
    struct proxy_answer *self = answer_of(exchange);
    exchange_close(exchange->lower, why);
    buf_clear(&self->request);
    buf_clear(&self->fields);
    free(self);
}

struct exchange *proxy_answer(struct exchange *answer, struct answer_rules rules)
{
    static const struct exchange_ops ops = {answer_read, answer_write, exchange_room_lower,
                                            answer_close, .pause = exchange_pause_lower};
    struct proxy_answer *self = answer ? malloc(sizeof *self) : NULL;
    if (!self) {
        exchange_close(answer, NULL);
        return NULL;
    }
    *self = (struct proxy_answer){.exchange = {.ops = &ops, .lower = answer}, .rules = rules};
    return &self->exchange;
}
