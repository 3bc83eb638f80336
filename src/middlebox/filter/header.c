#include "middlebox/filter/header.h"

#include <ctype.h>

#include "common/service/connection/claims.h"
#include "middlebox/filter/sealed.h"

bool variable_next(const char **text, struct buf *out, struct span *name)
{
    const char *dollar = strchrnul(*text, '$');
    buf_put(out, span_of(*text, (size_t)(dollar - *text)));
    if (!*dollar)
        return false;
    *name = span_of(dollar + 1, dollar[1] == '$' ? 1 : 0);
    while (dollar[1] != '$' && (isalnum(name->data[name->len]) || name->data[name->len] == '_'))
        name->len++;
    *text = dollar + 1 + name->len;
    return true;
}

bool variable_put(struct buf *out, struct span name, const struct filter_context *context)
{
    char address[ADDRESS_TEXT_SIZE];
    if (span_is(name, "$"))
        buf_put_text(out, "$");
    else if (span_is(name, "client_ip"))
        buf_put_text(out, address_host_text(&context->client, address));
    else if (span_is(name, "client_name"))
        claim_put_name(out, context->client_name, "");
    else if (span_is(name, "origin"))
        buf_put_text(out, context->origin);
    else
        return false;
    return true;
}

/* Appends `value` with its variables filled in. Returns NULL, or the "$" of an unknown one. */
static const char *expand(const char *value, const struct filter_context *context, struct buf *out)
{
    for (struct span name; variable_next(&value, out, &name);)
        if (!variable_put(out, name, context))
            return (const char *)name.data - 1;
    return NULL;
}

/* ---- At work ---- */

static void put_changed_head(const struct filter *filter, struct span list, struct span value,
                             struct buf *out)
{
    const char *name = ((const struct header_settings *)filter->settings)->name;
    if (filter->kind == &add_header) {
        buf_put(out, list);
        fields_add(out, span_text(name), value);
    } else if (name[0] == ':' && !fields_find(list, name, NULL)) {
        fields_add(out, span_text(name), value);
        buf_put(out, list);
    } else {
        fields_copy_setting(out, list, name, value);
    }
}

bool filter_is_header(const struct filter *filter)
{
    return filter->kind == &set_header || filter->kind == &add_header ||
           filter->kind == &remove_header;
}

void header_apply(const struct filter *filter, const struct filter_context *context,
                  struct span head, struct buf *out)
{
    const struct header_settings *settings = filter->settings;
    if (!settings->value) {
        fields_copy_without(out, head, settings->name);
        return;
    }
    struct buf value = {0};
    expand(settings->value, context, &value);
    /* A variable may be empty, and leave a space at one end. */
    put_changed_head(filter, head, span_trim(buf_span(&value)), out);
    out->failed |= value.failed;
    buf_clear(&value);
}

static enum io change_head(struct filter_instance *instance, struct part *part)
{
    const struct header_settings *settings = instance->filter->settings;
    struct error *error = &instance->exchange.error;
    header_apply(instance->filter, instance->context, part->payload, &instance->out);
    if (instance_give(instance, part) != IO_OK)
        return IO_FAILED;
    if (instance_check_head(instance, part->payload, error))
        return IO_OK;
    error_prefix(error, "%s %s", instance->filter->kind->name, settings->name);
    if (error->check != CHECK_LIMIT)
        error->check = CHECK_FILTER;
    return IO_FAILED;
}

static enum io change_fields(struct filter_instance *instance, struct part *part)
{
    const struct header_settings *settings = instance->filter->settings;
    if (settings->value && instance_at_final_head(instance, part))
        return change_head(instance, part);
    if (instance->filter->kind == &add_header || settings->name[0] == ':')
        return IO_OK;
    /* Or else a peer could get its own value past set-header in a trailer or a 1xx head. */
    part->inspected = true;
    if (!fields_find(part->payload, settings->name, NULL))
        return IO_OK;
    fields_copy_without(&instance->out, part->payload, settings->name);
    return instance_give(instance, part);
}

static bool is_look_alike(struct span name, const char *known)
{
    return !span_starts(name, ":") && field_name_resembles(name, known) && !span_is(name, known);
}

/* One that the certificate does not let us remove must not go on either. */
static enum io remove_look_alikes(struct filter_instance *instance, struct part *part)
{
    const struct header_settings *settings = instance->filter->settings;
    struct reader reader = reader_of(part->payload);
    struct field field;
    bool found = false;
    while (fields_next(&reader, &field)) {
        if (!is_look_alike(field.name, settings->name))
            continue;
        found = true;
        if (!grant_allows_field(settings->grant, DIRECTION_REQUEST, field.name))
            return fail_io(&instance->exchange.error, CHECK_FILTER,
                           "the field %.*s could be taken for %s", SPAN_ARGS(field.name),
                           settings->name);
    }
    if (!found)
        return IO_OK;
    struct buf before = buf_take(&instance->out); /* the payload may lie in it */
    for (reader = reader_of(part->payload); fields_next(&reader, &field);)
        if (!is_look_alike(field.name, settings->name))
            fields_add(&instance->out, field.name, field.value);
    enum io result = instance_give(instance, part);
    buf_clear(&before);
    return result;
}

/* In a request a look-alike has to go too, and a sealed one could not. */
static const struct sealed_part *changes_sealed(const struct filter *filter,
                                                const struct seals *seals)
{
    const struct header_settings *settings = filter->settings;
    return sealed_against(seals, filter->direction, span_text(settings->name),
                          !settings->value && filter->direction == DIRECTION_RESPONSE);
}

static enum io read_part(struct filter_instance *instance, struct part *part)
{
    const struct filter *filter = instance->filter;
    const struct header_settings *settings = filter->settings;
    enum io result = instance_pull(instance, part);
    if (result != IO_OK || (part->type != PART_HEAD && part->type != PART_TRAILERS))
        return result;
    const struct sealed_part *sealed = changes_sealed(filter, instance->context->seals);
    if (sealed) {
        fail_sealed(&instance->exchange.error, filter->kind->name, span_text(settings->name),
                    sealed);
        return IO_FAILED;
    }
    result = change_fields(instance, part);
    bool guards = settings->grant && filter->direction == DIRECTION_REQUEST &&
                  filter->kind != &add_header && settings->name[0] != ':';
    return result == IO_OK && guards ? remove_look_alikes(instance, part) : result;
}

/* ---- Configuration ---- */

const char *header_name_read(const struct filter *filter, struct node node,
                             const struct grant *grant)
{
    const char *name = node_field_name(node, node_text(node, ""), "filter");
    if (name[0] == ':' && filter->kind != &set_header)
        node_fail(node, "%s is a pseudo-field, which only set-header can change", name);
    else if (!grant_allows_field(grant, filter->direction, span_text(name)))
        node_fail(node,
                  "the certificate does not permit this %s: issue it with --allow %s-header:%s",
                  filter->kind->name, direction_name(filter->direction), name);
    return name;
}

/* Tries a pseudo-field on the plainest head there is. */
static void check_pseudo_field(const struct filter *filter, struct span value, struct node node)
{
    struct filter_instance trial = {
        .direction = filter->direction, .request = REQUEST_ORDINARY, .response = RESPONSE_BODY};
    struct buf plain = {0};
    if (filter->direction == DIRECTION_REQUEST) {
        fields_add_text(&plain, ":method", "GET");
        fields_add_text(&plain, ":scheme", "https");
        fields_add_text(&plain, ":path", "/");
    } else {
        fields_add_text(&plain, ":status", "200");
    }
    put_changed_head(filter, buf_span(&plain), value, &trial.out);
    struct error error;
    if (plain.failed || trial.out.failed)
        node_fail(node, "out of memory");
    else if (!instance_check_head(&trial, buf_span(&trial.out), &error))
        node_fail(node, "this gives no valid %s: %s", direction_name(filter->direction),
                  error.message);
    buf_clear(&plain);
    buf_clear(&trial.out);
}

static void check_value(const struct filter *filter, struct node node)
{
    const struct header_settings *settings = filter->settings;
    const struct filter_context sample = {
        .client.v4.sin_family = AF_INET, .origin = "origin.test", .client_name = "client"};
    struct buf value = {0};
    const char *unknown = expand(settings->value, &sample, &value);
    if (unknown)
        node_fail(node,
                  "unknown variable at \"%.32s\": use $client_ip, $client_name, $origin, or $$ for "
                  "a dollar",
                  unknown);
    else if (value.failed)
        node_fail(node, "out of memory");
    node_check_field_value(node, buf_span(&value));
    if (config_ok(node.config) && settings->name[0] == ':')
        check_pseudo_field(filter, buf_span(&value), node);
    buf_clear(&value);
}

static void configure(struct filter *filter, struct node node, const struct grant *grant)
{
    struct header_settings *settings = config_alloc(node.config, 1, sizeof *settings);
    if (!settings)
        return;
    filter->settings = settings;
    settings->grant = grant;
    filter->direction = filter_direction(node);
    struct node name = node_require(node, "name");
    settings->name = header_name_read(filter, name, grant);
    if (filter->kind != &remove_header) {
        struct node value = node_require(node, "value");
        settings->value = node_text(value, "");
        check_value(filter, value);
    }
}

const struct filter_kind set_header = {
    .name = "set-header",
    .instance_size = sizeof(struct filter_instance),
    .configure = configure,
    .read = read_part,
    .changes_sealed = changes_sealed,
};

const struct filter_kind add_header = {
    .name = "add-header",
    .instance_size = sizeof(struct filter_instance),
    .configure = configure,
    .read = read_part,
    .changes_sealed = changes_sealed,
};

const struct filter_kind remove_header = {
    .name = "remove-header",
    .instance_size = sizeof(struct filter_instance),
    .configure = configure,
    .read = read_part,
    .changes_sealed = changes_sealed,
};
