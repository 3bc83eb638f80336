#include "middlebox/filters.h"

#include "common/service/telemetry/filter_metrics.h"
#include "middlebox/filter/condition.h"
#include "middlebox/filter/header.h"
#include "middlebox/filter/kinds.h"
#include "middlebox/icap/icap.h"
#include "middlebox/inspect/ask.h"
#include "middlebox/modsecurity/modsecurity.h"

enum {
    FILTERS_MAX = 128 /* on one route; a read recurses through them all */
};

static const struct filter_kind *const kinds[] = {
    &set_header, &add_header,   &remove_header, &replace_body,       &block_filter,
    &ask_filter, &limit_filter, &icap_filter,   &modsecurity_filter,
};

struct filters {
    struct filter *first;
    struct filter relays_duties[2]; /* by direction; without a kind if it has none */
    bool needs_notes;
};

/* ---- Reading ---- */

static void fail_for_no_kind(struct node item)
{
    struct buf names = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        buf_printf(&names, "%s%s", i ? ", " : "", kinds[i]->name);
    node_fail(item, "expected a filter with its settings, one of: %.*s",
              SPAN_ARGS(buf_span(&names)));
    buf_clear(&names);
}

static void read_filter(struct filter *filter, struct node item, const struct filter_scope *scope)
{
    filter->spool = scope->spool;
    if (node_is_mapping(item))
        filter->conditions = conditions_read(item);
    for (size_t i = 0; i < COUNT_OF(kinds) && node_is_mapping(item); i++) {
        struct node node = node_get(item, kinds[i]->name);
        if (!node_present(node))
            continue;
        /* The keys of a mapping have no order. */
        if (filter->kind) {
            node_fail(node, "%s and %s share one item: start each filter with its own \"-\"",
                      filter->kind->name, kinds[i]->name);
            return;
        }
        filter->kind = kinds[i];
        filter->kind->configure(filter, node, scope->grant);
    }
    if (!filter->kind)
        fail_for_no_kind(item);
}

static bool runs_in(const struct filter *filter, enum direction direction)
{
    return filter->direction == direction || filter->kind->both_directions;
}

static void find_counters(struct filter *filter, struct node item, const char *route,
                          size_t position)
{
    for (enum direction direction = 0; direction < COUNT_OF(filter->counters); direction++)
        if (route && config_ok(item.config) && runs_in(filter, direction) &&
            !(filter->counters[direction] =
                  filter_metrics_find(route, position, filter->kind->name, direction)))
            node_fail(item, "out of memory");
}

/* Puts a copy of `filter` where `*link` points, and returns the link after it. */
static struct filter **insert(struct filter **link, struct config *config, struct filter filter)
{
    struct filter *copy = config_alloc(config, 1, sizeof *copy);
    if (!copy)
        return link;
    *copy = filter;
    copy->next = *link;
    *link = copy;
    return &copy->next;
}

/* Puts a step of replace-body's before it. The first step judges the conditions for all. */
static struct filter **insert_step(struct filter **link, struct config *config,
                                   const struct filter_kind *kind)
{
    struct filter *replacing = *link;
    struct filter step = {.kind = kind,
                          .direction = replacing->direction,
                          .settings = replacing->settings,
                          .conditions = replacing->conditions,
                          .follows = replacing->follows};
    replacing->conditions = NULL;
    replacing->follows = true;
    return insert(link, config, step);
}

static void add_steps(struct filters *filters, struct config *config, const struct grant *grant)
{
    for (struct filter **link = &filters->first; *link; link = &(*link)->next) {
        if ((*link)->kind != &replace_body)
            continue;
        if (grant_allows_field(grant, (*link)->direction, span_text("content-encoding")))
            link = insert_step(link, config, &decode_body);
        if ((*link)->direction == DIRECTION_REQUEST)
            link = insert_step(link, config, &search_form);
    }
}

static const struct header_settings accept_encoding = {.name = "accept-encoding"},
                                    range = {.name = "range"}, if_range = {.name = "if-range"};

static bool strip_if_permitted(struct filters *filters, struct config *config,
                               const struct grant *grant, const struct header_settings *field,
                               const struct conditions *conditions)
{
    if (!grant_allows_field(grant, DIRECTION_REQUEST, span_text(field->name)))
        return false;
    for (const struct filter *filter = filters->first; filter; filter = filter->next)
        if (filter->settings == field && !filter->conditions)
            return true;
    insert(&filters->first, config,
           (struct filter){.kind = &remove_header,
                           .direction = DIRECTION_REQUEST,
                           .settings = field,
                           .conditions = conditions_for_request(conditions, config)});
    return true;
}

/* Keeps requests from asking for a response that `filter` could not read. */
static void avoid_unreadable(struct filters *filters, struct config *config,
                             const struct grant *grant, const struct filter *filter)
{
    if (filter->direction != DIRECTION_RESPONSE || !filter->reads_body)
        return;
    if (filter->kind == &replace_body)
        strip_if_permitted(filters, config, grant, &accept_encoding, filter->conditions);
    /* A server ignores if-range alone, but range alone would lose its condition. */
    if (strip_if_permitted(filters, config, grant, &range, filter->conditions))
        strip_if_permitted(filters, config, grant, &if_range, filter->conditions);
}

/* Nobody wrote these filters, so "*" is not enough: a server's endorsement may have narrowed it. */
static bool names_permission(const struct grant *grant, const char *permission)
{
    for (size_t i = 0; grant && i < grant->permission_count; i++)
        if (strcmp(grant->permissions[i], permission) == 0)
            return true;
    return false;
}

const struct filters *filters_read(struct node list, const struct filter_scope *scope)
{
    const struct grant *grant = scope->grant;
    size_t count = node_count(list);
    if (count > FILTERS_MAX)
        node_fail(list, "a route may have at most %d filters", FILTERS_MAX);
    bool counts = names_permission(grant, "request-header:max-forwards");
    bool dates = names_permission(grant, "response-header:date");
    if (!(count || counts || dates) || !config_ok(list.config))
        return NULL;
    struct filters *filters = config_alloc(list.config, 1, sizeof *filters);
    struct filter *items = config_alloc(list.config, count + 1, sizeof *items);
    if (!filters || !items)
        return NULL;
    filters->first = count ? items : NULL;
    filters->relays_duties[DIRECTION_REQUEST] = (struct filter){
        .kind = counts ? &count_forwards : NULL, .direction = DIRECTION_REQUEST, .settings = grant};
    filters->relays_duties[DIRECTION_RESPONSE] = (struct filter){
        .kind = dates ? &add_date : NULL, .direction = DIRECTION_RESPONSE, .settings = grant};
    for (size_t i = 0; i < count; i++) {
        items[i].position = i + 1;
        read_filter(&items[i], node_at(list, i), scope);
        find_counters(&items[i], node_at(list, i), scope->route, i + 1);
        items[i].next = i + 1 < count ? &items[i + 1] : NULL;
        filters->needs_notes |= items[i].conditions || items[i].needs_notes;
    }
    if (!config_ok(list.config))
        return NULL;
    for (size_t i = 0; i < count; i++)
        avoid_unreadable(filters, list.config, grant, &items[i]);
    add_steps(filters, list.config, grant);
    return config_ok(list.config) ? filters : NULL;
}

/* ---- Seals ---- */

static const struct sealed_part *reads_sealed(const struct filter *filter,
                                              const struct conditions *conditions,
                                              const struct seals *seals)
{
    const struct sealed_part *part = conditions_read_sealed(conditions, filter->direction, seals);
    return part || !filter->kind->reads_sealed ? part : filter->kind->reads_sealed(filter, seals);
}

/* A change is named first, since accepting the seals would not help with it. */
bool filters_can_spare(const struct filters *filters, const struct seals *seals, const char *origin,
                       const union address *client, struct error *error)
{
    const struct conditions *conditions = NULL;
    const struct filter *reader = NULL;
    const struct sealed_part *read = NULL;
    for (const struct filter *filter = filters ? filters->first : NULL; filter;
         filter = filter->next) {
        const struct filter_kind *kind = filter->kind;
        if (!filter->follows)
            conditions = filter->conditions;
        if (!filter->position)
            continue;
        bool may_apply = conditions_may_hold(conditions, origin, client);
        const struct sealed_part *changed =
            kind->changes_sealed && (may_apply || kind->reads_when_skipped)
                ? kind->changes_sealed(filter, seals)
                : NULL;
        if (changed)
            return fail(error, CHECK_PATH,
                        "the site seals %s, which forbids the change that filter %zu (%s) makes: "
                        "the middlebox's operator can drop that change, or set \"sealed: accept\" "
                        "on the route, which fails only the exchanges that it is made to",
                        changed->text, filter->position, kind->name);
        if (!read && may_apply && (read = reads_sealed(filter, conditions, seals)))
            reader = filter;
    }
    return !read || fail(error, CHECK_PATH,
                         "the site seals %s, which filter %zu (%s) needs to read: the middlebox's "
                         "operator can set \"sealed: accept\" on the route to filter without it",
                         read->text, reader->position, reader->kind->name);
}

static bool is_guarded(const struct seals *seals, enum direction direction, const char *name)
{
    return seals && seals_guard_field(seals, direction, span_text(name));
}

/* Whether it is a filter that nobody wrote, and that has to leave its field alone. It would be no
 * use to ask for a readable form of a sealed body, and a range that stays keeps its condition. */
static bool yields_to_seals(const struct filter *filter, const struct seals *seals)
{
    if (filter->kind == &add_date)
        return is_guarded(seals, DIRECTION_RESPONSE, "date");
    if (filter->kind == &count_forwards)
        return is_guarded(seals, DIRECTION_REQUEST, "max-forwards");
    if (filter->kind != &remove_header || filter->position)
        return false;
    const struct header_settings *field = filter->settings;
    return seals_hide_body(seals, DIRECTION_RESPONSE) ||
           is_guarded(seals, DIRECTION_REQUEST, field->name) ||
           (field == &if_range && is_guarded(seals, DIRECTION_REQUEST, range.name));
}

/* ---- Applying ---- */

/* NULL if there is none. */
static const struct filter *duty_of(const struct filters *filters, enum direction direction,
                                    const struct filter_context *context)
{
    static const struct filter gateways_duties[] = {
        {.kind = &count_forwards, .direction = DIRECTION_REQUEST},
        {.kind = &add_date, .direction = DIRECTION_RESPONSE}};
    if (context->drops_claims)
        return &gateways_duties[direction];
    const struct filter *duty = filters ? &filters->relays_duties[direction] : NULL;
    return duty && duty->kind && !yields_to_seals(duty, context->seals) ? duty : NULL;
}

static struct exchange *apply(const struct filters *filters, struct chain *chain)
{
    static const struct filter_kind witness = {.instance_size = sizeof(struct filter_instance),
                                               .read = instance_pull};
    static const struct filter only_witnesses = {.kind = &witness};
    enum direction direction = chain->direction;
    chain->needs_notes = filters && filters->needs_notes;
    if (chain->context->drops_claims && direction == DIRECTION_REQUEST)
        chain_add(chain, &drop_claims);
    const struct filter *duty = duty_of(filters, direction, chain->context);
    if (duty && direction == DIRECTION_RESPONSE)
        chain_add(chain, duty);
    for (const struct filter *filter = filters ? filters->first : NULL; filter;
         filter = filter->next)
        if (runs_in(filter, direction) && !yields_to_seals(filter, chain->context->seals))
            chain_add(chain, filter);
    if (duty && direction == DIRECTION_REQUEST)
        chain_add(chain, duty);
    /* A filter also goes by the heads of the other direction, so those pass an instance too. */
    if (filters && !chain->first)
        chain_add(chain, &only_witnesses);
    return chain->exchange;
}

struct exchange *filters_on_request(const struct filters *filters,
                                    const struct filter_context *context, struct findings *own,
                                    struct exchange *accepted)
{
    return apply(filters, &(struct chain){.direction = DIRECTION_REQUEST,
                                          .context = context,
                                          .own = own,
                                          .exchange = accepted});
}

struct exchange *filters_on_response(const struct filters *filters, struct exchange *request,
                                     const struct filter_context *context, struct findings *own,
                                     struct exchange *answer)
{
    return apply(filters, &(struct chain){.direction = DIRECTION_RESPONSE,
                                          .context = context,
                                          .own = own,
                                          .exchange = answer,
                                          .request = request});
}
