/* The filter that refuses requests by their path and method. */
#include "middlebox/filter/kinds.h"

#include <ctype.h>

#include "middlebox/filter/glob.h"
#include "middlebox/filter/header.h"
#include "middlebox/filter/respond.h"

struct block_settings {
    struct globs paths;   /* none is any */
    const char **methods; /* likewise */
    size_t method_count;
    unsigned status;
    const char *location;
};

/* ---- At work ---- */

static bool has_method(const struct block_settings *settings, struct span method)
{
    for (size_t i = 0; i < settings->method_count; i++) {
        /* Applications answer HEAD with the code for GET. */
        if (span_is_nocase(method, settings->methods[i]) ||
            (span_is_nocase(method, "HEAD") &&
             span_is_nocase(span_text(settings->methods[i]), "GET")))
            return true;
    }
    return !settings->method_count;
}

static enum io read_part(struct filter_instance *instance, struct part *part)
{
    struct responder *responder = CONTAINER_OF(instance, struct responder, instance);
    const struct block_settings *settings = instance->filter->settings;
    enum io result = instance_pull(instance, part);
    if (result != IO_OK || part->type != PART_HEAD)
        return result;
    responder->own.request = part->payload;
    struct span method = {0}, target = {0};
    fields_find(part->payload, ":method", &method);
    fields_find(part->payload, ":path", &target);
    if (!has_method(settings, method))
        return IO_OK;

    bool matched = true;
    struct error error;
    if (settings->paths.count && !globs_match(&settings->paths, target, &matched, &error))
        return respond_plainly(responder, error.check == CHECK_LIMIT ? 414 : 400, NULL, &error);
    return matched ? respond_plainly(responder, settings->status, settings->location, NULL) : IO_OK;
}

/* ---- Configuration ---- */

static void read_methods(struct block_settings *settings, struct node list)
{
    size_t count = node_count(list);
    if (node_present(list) && !count)
        node_fail(list, "list at least one, or leave the key out to block every method");
    settings->methods = config_alloc(list.config, count + 1, sizeof *settings->methods);
    for (size_t i = 0; settings->methods && i < count; i++) {
        const char *method = node_text(node_at(list, i), "");
        size_t len = 0;
        while (isalnum((uint8_t)method[len]) || method[len] == '-' || method[len] == '_')
            len++;
        if (!len || method[len])
            node_fail(node_at(list, i), "\"%s\" is not a method; write several as [PUT, DELETE]",
                      method);
        settings->methods[settings->method_count++] = method;
    }
}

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
    struct node path = (node_present(method) ? node_get : node_require)(node, "path");
    settings->paths = node_globs(path, node_bool(node_get(node, "ignore-case"), false));
    read_methods(settings, method);
    read_response(settings, node);
    responder_configure(filter, node, grant);
}

const struct filter_kind block_filter = {
    .name = "block",
    .instance_size = sizeof(struct responder),
    .configure = configure,
    .read = read_part,
};
