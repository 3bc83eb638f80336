#include "middlebox/inspect/ask.h"

#include "common/connect/pool_client.h"
#include "common/schema/addresses.h"
#include "common/service/connection/claims.h"
#include "middlebox/filter/header.h"
#include "middlebox/filter/sealed.h"
#include "middlebox/inspect/inspector.h"
#include "middlebox/inspect/service_tls.h"

enum {
    ASK_TIMEOUT_MS = 5 * 1000, /* the default without a body */
    ASK_MAX_BODY = 16 * 1024 * 1024,
    ASK_COPY_MAX = 64, /* names in `copy` */
};

struct ask_settings {
    struct inspector_settings inspector;
    const struct upstream *upstream;
    const char *copy[ASK_COPY_MAX];
    size_t copy_count;
};

struct ask {
    struct inspector inspector;
    struct buf copied; /* from the first answer that allowed */

    /* While asking. */
    struct exchange *question;
    struct spool_reader body;
    unsigned status;
};

static struct ask *ask_of(struct inspector *inspector)
{
    return CONTAINER_OF(inspector, struct ask, inspector);
}

static const struct ask_settings *settings_of(const struct ask *ask)
{
    return ask->inspector.responder.instance.filter->settings;
}

/* ---- The fields that only the authoriser may set ---- */

static bool is_copied(const struct ask_settings *settings, struct span name,
                      bool (*matches)(struct span, const char *))
{
    for (size_t i = 0; i < settings->copy_count; i++)
        if (matches(name, settings->copy[i]))
            return true;
    return false;
}

/* A look-alike that the certificate does not let us remove must not go on either. */
static bool edit(struct inspector *inspector, const struct part *part, struct buf *out,
                 struct error *error)
{
    const struct ask_settings *settings = settings_of(ask_of(inspector));
    struct reader reader = reader_of(part->payload);
    for (struct field field; fields_next(&reader, &field);) {
        if (!is_copied(settings, field.name, field_name_resembles))
            fields_add(out, field.name, field.value);
        else if (!grant_allows_field(settings->inspector.grant,
                                     inspector->responder.instance.direction, field.name))
            return fail(error, CHECK_FILTER,
                        "the field %.*s could be taken for one that the authoriser sets",
                        SPAN_ARGS(field.name));
    }
    if (part->type == PART_HEAD)
        buf_put(out, buf_span(&ask_of(inspector)->copied));
    return true;
}

/* ---- The question ---- */

static bool is_withheld(const struct ask_settings *settings, struct span name)
{
    if (settings->inspector.wants_body && span_is(name, TRAILER_FIELD))
        return false;
    return span_starts(name, ":") || span_is(name, "content-length") || span_is(name, "expect") ||
           span_is(name, "te") || field_is_forwarding_claim(name) || field_is_hopseal_claim(name) ||
           field_name_starts_like(name, "x-original-") ||
           is_copied(settings, name, field_name_resembles);
}

static void put_claims(const struct inspector *inspector, const struct head *request,
                       struct buf *out)
{
    const struct filter_context *context = inspector->responder.instance.context;
    char address[ADDRESS_TEXT_SIZE];
    fields_add(out, span_text("x-forwarded-method"), request->method);
    fields_add_text(out, "x-forwarded-proto", "https");
    fields_add(out, span_text("x-forwarded-host"),
               request->authority.len ? request->authority : span_text(context->origin));
    fields_add(out, span_text("x-forwarded-uri"), request->path);
    fields_add(out, span_text("x-original-uri"), request->path);
    fields_add_text(out, "x-forwarded-for", address_host_text(&context->client, address));
    if (inspector->responder.instance.direction == DIRECTION_RESPONSE)
        fields_add_number(out, "x-forwarded-status", status_of(buf_span(&inspector->head)));
    if (inspector->view.unread)
        fields_add_text(out, "hopseal-unreadable", inspector->view.unread);
    if (!context->client_name[0])
        return;
    struct block value = fields_open(out, "hopseal-client");
    claim_put_name(out, context->client_name, "");
    buf_close_block(out, value);
}

static void put_question(const struct ask *ask, const struct head *request, struct buf *out)
{
    const struct ask_settings *settings = settings_of(ask);
    const struct inspector_view *view = &ask->inspector.view;
    fields_add_text(out, ":method", settings->inspector.wants_body ? "POST" : "GET");
    fields_add_text(out, ":scheme", settings->upstream->scheme);
    fields_add_text(out, ":authority", settings->upstream->authority);
    fields_add_text(out, ":path", settings->upstream->target);
    struct reader reader = reader_of(buf_span(&view->head));
    for (struct field field; fields_next(&reader, &field);)
        if (!is_withheld(settings, field.name))
            fields_add(out, field.name, field.value);
    if (settings->inspector.wants_body)
        fields_add_number(out, "content-length", spool_length(view->body));
    put_claims(&ask->inspector, request, out);
}

static bool send_question(struct ask *ask, struct span question, struct error *error)
{
    const struct ask_settings *settings = settings_of(ask);
    struct inspector *inspector = &ask->inspector;
    if (!fields_check_size(question, error)) {
        inspector->failure_status =
            inspector->responder.instance.direction == DIRECTION_REQUEST ? 431 : 403;
        return false;
    }
    ask->question = upstream_exchange(settings->upstream, settings->inspector.timeout_ms,
                                      (struct endpoints){0});
    if (!ask->question)
        return fail_memory(error);
    ask->body = (struct spool_reader){.spool = inspector->view.body};
    pool_exchange_set_client(ask->question, inspector->responder.instance.context->pool_client);
    exchange_watch(ask->question, inspector_task(inspector));
    exchange_write(ask->question,
                   &(struct part){.type = PART_HEAD, .end = !ask->body.spool, .payload = question});
    return true;
}

static bool start_asking(struct ask *ask, struct error *error)
{
    struct head request;
    struct buf question = {0};
    bool ok = head_parse(inspector_request(&ask->inspector), DIRECTION_REQUEST, &request, error);
    if (ok) {
        put_question(ask, &request, &question);
        ok = question.failed ? fail_memory(error) : send_question(ask, buf_span(&question), error);
    }
    buf_clear(&question);
    return ok;
}

/* A failure of the question itself shows when its answer is read. */
static bool send_body(struct ask *ask, struct error *error)
{
    while (spool_left(&ask->body) && exchange_room(ask->question) == IO_OK) {
        struct part part = {.type = PART_DATA};
        enum io result =
            spool_peek(&ask->body, PART_MAX, inspector_task(&ask->inspector), &part.payload, error);
        if (result != IO_OK)
            return result == IO_WAIT;
        ask->body.offset += part.payload.len;
        part.end = !spool_left(&ask->body);
        exchange_write(ask->question, &part);
    }
    return true;
}

/* ---- The answer ---- */

static bool allows(const struct ask *ask)
{
    return ask->status >= 200 && ask->status < RESPOND_STATUS_LEAST;
}

static void take_head(struct ask *ask, struct span list)
{
    struct buf *fields = &ask->inspector.verdict.fields;
    ask->status = status_of(list);
    ask->inspector.verdict.status = ask->status >= RESPOND_STATUS_LEAST ? ask->status : 0;
    buf_clear(fields);
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (allows(ask) ? is_copied(settings_of(ask), field.name, span_is)
                        : !span_starts(field.name, ":") && !span_is(field.name, "content-length"))
            fields_add(fields, field.name, field.value);
}

/* The body of a 2xx is read only so that the connection can be used again. */
static enum io hear(struct ask *ask, struct error *error)
{
    struct buf *page = &ask->inspector.verdict.page;
    struct part part;
    enum io result;
    while ((result = exchange_read(ask->question, &part)) == IO_OK) {
        if (part.type == PART_HEAD)
            take_head(ask, part.payload);
        if (part.type != PART_DATA)
            continue;
        if (buf_len(page) + part.payload.len > INSPECTOR_PAGE_MAX) {
            error_set(error, CHECK_LIMIT, "its body is longer than %d bytes", INSPECTOR_PAGE_MAX);
            return allows(ask) ? IO_END : IO_FAILED;
        }
        buf_put(page, part.payload);
    }
    return io_outcome(result, &ask->question->error, error);
}

static enum io judge(struct inspector *inspector, struct error *error)
{
    struct ask *ask = ask_of(inspector);
    struct inspector_verdict *verdict = &inspector->verdict;
    if ((!ask->question && !start_asking(ask, error)) || !send_body(ask, error))
        return IO_FAILED;
    enum io result = hear(ask, error);
    if (result != IO_END)
        return result;
    if (!allows(ask)) {
        verdict->has_page = true;
        if (settings_of(ask)->inspector.wants_body)
            inspector_say(inspector, "status %u", ask->status);
    } else if (!inspector->view.is_second && !verdict->fields.failed) {
        ask->copied = buf_take(&verdict->fields);
    }
    return IO_OK;
}

static void stop(struct inspector *inspector)
{
    struct ask *ask = ask_of(inspector);
    exchange_close(ask->question, NULL);
    ask->question = NULL;
    spool_reader_clear(&ask->body);
}

static void clear(struct filter_instance *instance)
{
    inspector_clear(instance);
    buf_clear(&CONTAINER_OF(instance, struct ask, inspector.responder.instance)->copied);
}

/* ---- Seals ---- */

static const struct sealed_part *reads_sealed(const struct filter *filter,
                                              const struct seals *seals)
{
    const struct ask_settings *settings = filter->settings;
    for (const struct sealed_part *part = seals->parts; part < seals->parts + seals->count; part++)
        if (part->direction == filter->direction &&
            (part->field.len ? !is_withheld(settings, part->field)
                             : settings->inspector.wants_body))
            return part;
    return NULL;
}

/* The first name in `copy` that the seals guard, or an empty one. */
static struct span guarded_copy(const struct filter *filter, const struct seals *seals)
{
    const struct ask_settings *settings = filter->settings;
    for (size_t i = 0; seals && i < settings->copy_count; i++)
        if (seals_guard_field(seals, filter->direction, span_text(settings->copy[i])))
            return span_text(settings->copy[i]);
    return span_of(NULL, 0);
}

static const struct sealed_part *changes_sealed(const struct filter *filter,
                                                const struct seals *seals)
{
    struct span name = guarded_copy(filter, seals);
    return name.len ? seals_guard_field(seals, filter->direction, name) : NULL;
}

/* Under the seal a sender could set such a field itself, whatever the authoriser says. */
static enum io read_part(struct filter_instance *instance, struct part *part)
{
    const struct seals *seals = instance->context->seals;
    const struct sealed_part *sealed = changes_sealed(instance->filter, seals);
    if (!sealed)
        return inspector_read(instance, part);
    enum io result = instance_pull(instance, part);
    if (result != IO_OK || part->type != PART_HEAD)
        return result;
    fail_sealed(&instance->exchange.error, "ask", guarded_copy(instance->filter, seals), sealed);
    return IO_FAILED;
}

/* ---- Configuration ---- */

static void configure(struct filter *filter, struct node node, const struct grant *grant)
{
    static const struct inspector_ops ops = {judge, stop, NULL, edit,
                                             "no answer from the authoriser"};
    struct ask_settings *settings = config_alloc(node.config, 1, sizeof *settings);
    if (!settings)
        return;
    struct node ca = node_get(node, "ca"), crl = node_get(node, "crl");
    struct node copy = node_get(node, "copy");
    struct upstream *upstream = node_upstream(
        node_require(node, "url"), "an http://, https:// or h2c:// URL, or unix:PATH:/TARGET");
    if (!service_tls_read(node, upstream) && (node_present(ca) || node_present(crl)))
        node_fail(node_present(ca) ? ca : crl, "only an https:// url has a certificate to check");
    bool body = node_bool(node_get(node, "body"), false);
    settings->upstream = upstream;
    settings->inspector =
        (struct inspector_settings){.ops = &ops,
                                    .grant = grant,
                                    .wants_body = body,
                                    .max_body = ASK_MAX_BODY,
                                    .timeout_ms = body ? INSPECTOR_TIMEOUT_MS : ASK_TIMEOUT_MS};
    filter->direction = filter_direction_or_request(node);
    inspector_configure(filter, &settings->inspector, node);
    responder_configure(filter, node, grant);
    if (node_count(copy) > ASK_COPY_MAX)
        node_fail(copy, "at most %d fields can be copied", ASK_COPY_MAX);
    for (size_t i = 0; i < node_count(copy) && i < ASK_COPY_MAX; i++)
        settings->copy[settings->copy_count++] = header_name_read(filter, node_at(copy, i), grant);
}

const struct filter_kind ask_filter = {
    .name = "ask",
    .instance_size = sizeof(struct ask),
    .reads_when_skipped = true, /* so that nobody else sets a field in `copy` */
    .configure = configure,
    .read = read_part,
    .reads_sealed = reads_sealed,
    .changes_sealed = changes_sealed,
    .clear = clear,
    .progress = inspector_progress,
};
