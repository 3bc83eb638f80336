/* The filter that refuses an exchange by its request's path and method, or by its conditions. */
#include "middlebox/filter/kinds.h"

#include "common/http/intermediary.h"
#include "middlebox/filter/condition.h"
#include "middlebox/filter/header.h"
#include "middlebox/filter/location.h"
#include "middlebox/filter/page.h"
#include "middlebox/filter/respond.h"
#include "middlebox/filter/sealed.h"

struct block_settings {
    struct globs paths;   /* none is any */
    struct globs methods; /* likewise */
    unsigned status;
    const char *location;
    const struct page *page;
};

/* ---- At work ---- */

static bool has_method(const struct block_settings *settings, struct span method)
{
    return !settings->methods.count || methods_match(&settings->methods, method, true);
}

/* Which of them the server takes is not known here. */
static void add_allow(struct buf *fields, const struct block_settings *settings)
{
    struct block value = fields_open(fields, "allow");
    const char *separator = "";
    for (struct span rest = span_text(USUAL_METHODS); rest.len;) {
        struct span method = span_trim(span_split(&rest, ','));
        if (has_method(settings, method))
            continue;
        buf_printf(fields, "%s%.*s", separator, SPAN_ARGS(method));
        separator = ", ";
    }
    buf_close_block(fields, value);
}

static enum io refuse(struct responder *responder, const struct error *why)
{
    unsigned status = why->check == CHECK_LIMIT ? 414 : why->check == CHECK_INTERNAL ? 500 : 400;
    return respond_with_error(responder, status, why);
}

/* An answer goes without the fields that the site seals, and a redirect is nothing without this. */
static const struct sealed_part *changes_sealed(const struct filter *filter,
                                                const struct seals *seals)
{
    const struct block_settings *settings = filter->settings;
    return settings->location ? seals_find_like(seals, DIRECTION_RESPONSE, span_text("location"))
                              : NULL;
}

static enum io answer(struct responder *responder, const struct block_settings *settings)
{
    struct filter_instance *instance = &responder->instance;
    const struct sealed_part *sealed = changes_sealed(instance->filter, instance->context->seals);
    if (sealed) {
        fail_sealed(&instance->exchange.error, "block", span_text("location"), sealed);
        return IO_FAILED;
    }
    struct buf *fields = &responder->instance.out;
    struct buf url = {0}, body = {0};
    struct error error;
    bool ok =
        !settings->location || location_expand(settings->location, responder->instance.context,
                                               responder->own.request, &url, &error);
    if (settings->location)
        fields_add(fields, span_text("location"), span_trim(buf_span(&url)));
    if (settings->status == 405)
        add_allow(fields, settings);
    if (ok && settings->page)
        ok = page_expand(settings->page, responder->instance.context, responder->own.request,
                         fields, &body, &error);
    enum io result = !ok ? refuse(responder, &error)
                     : settings->page
                         ? respond(responder, settings->status, buf_span(fields), buf_span(&body))
                         : respond_with_fields(responder, settings->status, fields);
    buf_clear(&url);
    buf_clear(&body);
    return result;
}

static enum io read_part(struct filter_instance *instance, struct part *part)
{
    struct responder *responder = CONTAINER_OF(instance, struct responder, instance);
    const struct block_settings *settings = instance->filter->settings;
    enum io result = instance_pull(instance, part);
    if (result != IO_OK || !instance_at_final_head(instance, part))
        return result;
    struct span request = responder->own.request =
        instance->direction == DIRECTION_REQUEST ? part->payload : buf_span(&instance->notes->sent);
    struct span method = {0}, target = {0};
    fields_find(request, ":method", &method);
    fields_find(request, ":path", &target);
    if (!has_method(settings, method))
        return IO_OK;

    bool matched = true;
    struct error error;
    if (settings->paths.count && !globs_match(&settings->paths, target, false, &matched, &error))
        return refuse(responder, &error);
    return matched ? answer(responder, settings) : IO_OK;
}

/* ---- Configuration ---- */

static void read_response(struct block_settings *settings, struct node node)
{
    struct node status = node_get(node, "status"), location = node_get(node, "location");
    settings->location = node_text(location, NULL);
    settings->status =
        (unsigned)node_number(status, RESPOND_STATUS_LEAST, 599, settings->location ? 302 : 403);
    if (settings->location && (!field_value_valid(span_text(settings->location)) ||
                               strlen(settings->location) > HEADER_VALUE_MAX))
        node_fail(location, "expected a URL on one line, of at most %d bytes", HEADER_VALUE_MAX);
}

static void configure(struct filter *filter, struct node node, const struct grant *grant)
{
    struct block_settings *settings = config_alloc(node.config, 1, sizeof *settings);
    if (!settings)
        return;
    filter->settings = settings;
    struct node method = node_get(node, "method");
    struct node path =
        (node_present(method) || filter->conditions ? node_get : node_require)(node, "path");
    settings->paths = node_globs(path, node_bool(node_get(node, "ignore-case"), false));
    if (node_present(method) && !node_count(method))
        node_fail(method, "list at least one, or leave the key out to block every method");
    settings->methods = node_methods(method);
    settings->page = node_page(node_get(node, "page"));
    filter->direction = filter_direction_or_request(node);
    read_response(settings, node);
    responder_configure(filter, node, grant);
}

const struct filter_kind block_filter = {
    .name = "block",
    .instance_size = sizeof(struct responder),
    .configure = configure,
    .read = read_part,
    .changes_sealed = changes_sealed,
};
