#include "middlebox/filter/condition.h"

#include <ctype.h>

#include "common/schema/addresses.h"
#include "common/service/connection/claims.h"
#include "middlebox/filter/header.h"
#include "middlebox/filter/sealed.h"

struct field_condition {
    const char *name;
    struct globs values;
};

/* One of the two. An empty list is a key that was left out. */
struct condition {
    bool present;
    bool every; /* it is `unless` */
    struct patterns hosts;
    struct globs paths, methods, types, clients;
    struct cidrs from;
    struct field_condition *fields;
    size_t field_count;
};

struct conditions {
    struct condition when, unless;
};

/* The forms that one head takes on its way through. */
struct sightings {
    size_t count;
    struct span heads[3];
};

/* ---- Matching. Each function's answer is that of one way of reading, or of `every` way. ---- */

bool methods_match(const struct globs *methods, struct span method, bool ignore_case)
{
    /* Applications answer HEAD with the code for GET. */
    bool head = ignore_case ? span_is_nocase(method, "HEAD") : span_is(method, "HEAD");
    return globs_match_text(methods, method, ignore_case) ||
           (head && globs_match_text(methods, span_text("GET"), false));
}

static bool method_matches(const struct condition *condition, const void *methods, struct span head)
{
    struct span method = {0};
    fields_find(head, ":method", &method);
    return methods_match(methods, method, !condition->every);
}

static bool path_matches(const struct condition *condition, const void *paths, struct span head)
{
    struct span target = {0};
    struct error ignored;
    bool matched;
    fields_find(head, ":path", &target);
    return globs_match(paths, target, condition->every, &matched, &ignored) ? matched
                                                                            : !condition->every;
}

static bool field_matches(const struct condition *condition, const void *wanted, struct span head)
{
    const struct field_condition *named = wanted;
    bool every = condition->every, found = false;
    struct reader reader = reader_of(head);
    for (struct field field; fields_next(&reader, &field);) {
        if (!field_name_resembles(field.name, named->name))
            continue;
        if (globs_match_text(&named->values, field.value, !every) != every)
            return !every;
        found |= span_is(field.name, named->name);
    }
    return every && found;
}

/* Of several types, some programs take the first and browsers the last. */
static bool type_matches(const struct condition *condition, const void *types, struct span head)
{
    bool every = condition->every, found = false;
    struct reader reader = reader_of(head);
    for (struct field field; fields_next(&reader, &field);) {
        while (span_is(field.name, "content-type") && field.value.len) {
            struct span item = span_split(&field.value, ',');
            struct span type = span_trim(span_split(&item, ';'));
            /* PHP ends a type at a space too. */
            if (!every)
                type = span_split(&(struct span){type.data, type.len}, ' ');
            if (globs_match_text(types, type, true) != every)
                return !every;
            found = true;
        }
    }
    return every && found;
}

static bool heads_match(const struct condition *condition, const struct sightings *sightings,
                        bool (*matches)(const struct condition *, const void *, struct span),
                        const void *wanted)
{
    for (size_t i = 0; i < sightings->count; i++)
        if (matches(condition, wanted, sightings->heads[i]) != condition->every)
            return !condition->every;
    return condition->every;
}

/* Without SNI the origin is not known until the request has passed the filters. */
static bool host_matches(const struct condition *condition, const char *origin)
{
    for (size_t i = 0; origin[0] && i < condition->hosts.count; i++)
        if (name_match(condition->hosts.items[i], origin))
            return true;
    return !origin[0] && !condition->every;
}

static bool ends_match(const struct condition *condition, const char *origin,
                       const union address *client)
{
    return (!condition->hosts.count || host_matches(condition, origin)) &&
           (!condition->from.count || cidrs_contain(&condition->from, client));
}

static bool peer_matches(const struct condition *condition, const struct filter_context *context)
{
    struct span name = span_text(context->client_name);
    return ends_match(condition, context->origin, &context->client) &&
           (!condition->clients.count ||
            (name.len && globs_match_text(&condition->clients, name, !condition->every)));
}

static const struct sealed_part *seal_over(const struct field_condition *field,
                                           enum direction direction, const struct seals *seals)
{
    return seals_guard_field(seals, direction, span_text(field->name));
}

static bool matches(const struct condition *condition, const struct filter_instance *instance,
                    const struct sightings *request, const struct sightings *message)
{
    bool ok = peer_matches(condition, instance->context) &&
              (!condition->methods.count ||
               heads_match(condition, request, method_matches, &condition->methods)) &&
              (!condition->paths.count ||
               heads_match(condition, request, path_matches, &condition->paths)) &&
              (!condition->types.count ||
               heads_match(condition, message, type_matches, &condition->types));
    for (size_t i = 0; ok && i < condition->field_count; i++)
        ok = seal_over(&condition->fields[i], instance->direction, message_seals(instance))
                 ? !condition->every
                 : heads_match(condition, message, field_matches, &condition->fields[i]);
    return ok;
}

static void add_sighting(struct sightings *sightings, struct span head)
{
    if (head.len &&
        (!sightings->count || !span_equal(sightings->heads[sightings->count - 1], head)))
        sightings->heads[sightings->count++] = head;
}

/* `leaving` may be empty. */
static bool hold_for(const struct conditions *conditions, const struct filter_instance *instance,
                     struct span head, struct span leaving)
{
    if (!conditions)
        return true;
    const struct filter_notes *notes = instance->notes;
    struct sightings message = {0}, request = {0};
    add_sighting(&message, buf_span(&notes->heads[instance->direction]));
    add_sighting(&message, head);
    add_sighting(&message, leaving);
    if (instance->direction == DIRECTION_REQUEST) {
        request = message;
    } else {
        add_sighting(&request, buf_span(&notes->heads[DIRECTION_REQUEST]));
        add_sighting(&request, buf_span(&notes->sent));
    }
    const struct condition *when = &conditions->when, *unless = &conditions->unless;
    return (!when->present || matches(when, instance, &request, &message)) &&
           (!unless->present || !matches(unless, instance, &request, &message));
}

/* A header filter does not look ahead, so what the later ones will do can be worked out. */
bool conditions_hold(const struct filter_instance *instance, struct span head)
{
    const struct filter *filter = instance->filter;
    struct buf leaving = {0};
    for (const struct filter *later = filter_is_header(filter) ? NULL : filter->next;
         later && !leaving.failed; later = later->next) {
        struct span before = buf_len(&leaving) ? buf_span(&leaving) : head;
        if (!filter_is_header(later) || later->direction != instance->direction ||
            !hold_for(later->conditions, instance, before, span_of(NULL, 0)))
            continue;
        struct buf after = {0};
        header_apply(later, instance->context, before, &after);
        buf_clear(&leaving);
        leaving = after;
    }
    bool holds = leaving.failed || hold_for(filter->conditions, instance, head, buf_span(&leaving));
    buf_clear(&leaving);
    return holds;
}

/* ---- Before any message ---- */

bool conditions_may_hold(const struct conditions *conditions, const char *origin,
                         const union address *client)
{
    if (!conditions)
        return true;
    const struct condition *unless = &conditions->unless;
    bool goes_by_ends = unless->present && !unless->paths.count && !unless->methods.count &&
                        !unless->types.count && !unless->clients.count && !unless->field_count;
    return ends_match(&conditions->when, origin, client) &&
           !(goes_by_ends && ends_match(unless, origin, client));
}

static const struct sealed_part *reads_sealed(const struct condition *condition,
                                              enum direction direction, const struct seals *seals)
{
    const struct sealed_part *part = NULL;
    for (size_t i = 0; !part && i < condition->field_count; i++)
        part = seal_over(&condition->fields[i], direction, seals);
    return part;
}

const struct sealed_part *conditions_read_sealed(const struct conditions *conditions,
                                                 enum direction direction,
                                                 const struct seals *seals)
{
    if (!conditions)
        return NULL;
    const struct sealed_part *part = reads_sealed(&conditions->when, direction, seals);
    return part ? part : reads_sealed(&conditions->unless, direction, seals);
}

/* ---- Configuration ---- */

static const char *read_text(struct node item)
{
    return node_text(item, "");
}

static const char *read_method(struct node item)
{
    const char *method = node_text(item, "");
    size_t len = 0;
    while (isalnum((uint8_t)method[len]) || method[len] == '-' || method[len] == '_')
        len++;
    if (!len || method[len])
        node_fail(item, "\"%s\" is not a method; write several as [PUT, DELETE]", method);
    return config_recase(item.config, method, toupper);
}

struct globs node_methods(struct node list)
{
    return node_globs_by(list, read_method);
}

static const char *read_type(struct node item)
{
    const char *type = node_text(item, "");
    if (!strpbrk(type, "/*") || strpbrk(type, ";, \t"))
        node_fail(item,
                  "\"%s\" is not a media type without parameters, such as text/html or image/*",
                  type);
    return type;
}

static void read_fields(struct condition *condition, struct node mapping)
{
    size_t count = 0;
    while (node_key(mapping, count))
        count++;
    if (node_present(mapping) && !count)
        node_fail(mapping, "name at least one field");
    condition->fields = config_alloc(mapping.config, count + 1, sizeof *condition->fields);
    for (const char *key; condition->fields && (key = node_key(mapping, condition->field_count));) {
        struct node values = node_get(mapping, key);
        const char *name = config_recase(mapping.config, key, tolower);
        if (!field_name_valid(span_text(name)))
            node_fail_named(values, "\"%s\" is not a field name", key);
        else if (field_is_connection_specific((struct field){.name = span_text(name)}))
            node_fail_named(values, "no filter sees the field %s%s", name,
                            strcmp(name, "host") == 0 ? "; use the key host" : "");
        condition->fields[condition->field_count++] =
            (struct field_condition){name, node_globs_by(values, read_text)};
    }
}

static struct node get_list(struct node node, const char *key)
{
    struct node list = node_get(node, key);
    if (node_present(list) && !node_count(list))
        node_fail(list, "list at least one");
    return list;
}

static void read_condition(struct condition *condition, struct node node)
{
    struct node ignore_case = node_get(node, "ignore-case");
    condition->present = node_present(node);
    condition->hosts = node_patterns(get_list(node, "host"));
    condition->paths = node_globs(node_get(node, "path"), node_bool(ignore_case, false));
    condition->methods = node_methods(node_get(node, "method"));
    condition->types = node_globs_by(node_get(node, "content-type"), read_type);
    condition->clients = node_globs_by(node_get(node, "client"), read_text);
    condition->from = node_cidrs(get_list(node, "from"));
    read_fields(condition, node_get(node, "header"));
    if (condition->present && !node_key(node, 0))
        node_fail(node, "expected host, path, method, header, content-type, from or client");
    if (node_present(ignore_case) && !condition->paths.count)
        node_fail(ignore_case, "it is for path, which is missing");
}

const struct conditions *conditions_read(struct node item)
{
    struct node when = node_get(item, "when"), unless = node_get(item, "unless");
    struct conditions *conditions = node_present(when) || node_present(unless)
                                        ? config_alloc(item.config, 1, sizeof *conditions)
                                        : NULL;
    if (!conditions)
        return NULL;
    conditions->unless.every = true;
    read_condition(&conditions->when, when);
    read_condition(&conditions->unless, unless);
    return conditions;
}

const struct conditions *conditions_for_request(const struct conditions *conditions,
                                                struct config *config)
{
    struct conditions *wider = conditions ? config_alloc(config, 1, sizeof *wider) : NULL;
    if (!wider)
        return NULL;
    *wider = *conditions;
    wider->when.types.count = wider->when.field_count = 0;
    wider->unless.present &= !wider->unless.types.count && !wider->unless.field_count;
    return wider;
}
