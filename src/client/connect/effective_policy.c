#include <stdlib.h>

#include "client/connect/effective_policy_private.h"
#include "client/policy/must_seal.h"

static bool add_layers(struct effective_policy *effective, const struct layers *from,
                       const struct rule *supplier, bool outer, struct error *error)
{
    struct layers *layers = &effective->layers;
    for (size_t i = outer ? 0 : from->outer; i < (outer ? from->outer : from->count); i++) {
        if (layers->count == EXTRA_LAYERS_MAX) {
            error_set(error, CHECK_CONFIG, "with those of the policy there are more than %d layers",
                      LAYERS_MAX);
            return rule_cite(demands_first(&effective->demands, RULE_LAYERS), error);
        }
        effective->suppliers[layers->count] = supplier;
        layers->items[layers->count++] = from->items[i];
        layers->outer += outer;
    }
    return true;
}

static bool gather_layers(struct effective_policy *effective, const struct connect_settings *user,
                          bool outer, struct error *error)
{
    for (size_t i = 0; i < effective->demands.count; i++) {
        const struct rule *rule = effective->demands.files[i].of[RULE_LAYERS];
        if (rule && !add_layers(effective, rule->layers, rule, outer, error))
            return false;
    }
    return add_layers(effective, &user->layers, NULL, outer, error);
}

static bool check_depth(const struct effective_policy *effective, struct error *error)
{
    size_t depth = effective->layers.count + 1;
    for (size_t i = 0; i < effective->demands.count; i++) {
        const struct rule *rule = effective->demands.files[i].of[RULE_MIN_LAYERS];
        if (rule && depth < rule->number) {
            error_set(error, CHECK_CONFIG,
                      "%u layers are required, and the options give %zu; add `layers` to --config",
                      (unsigned)rule->number, depth);
            return rule_cite(rule, error);
        }
    }
    return true;
}

/* Leaves `*context` NULL if the rules change nothing. */
static bool narrow(struct effective_policy *effective, struct tls_policy *tls,
                   struct tls_context **context, struct error *error)
{
    bool changed;
    if (!parameters_narrow(&effective->demands, tls, &changed, &effective->narrowers, error))
        return false;
    *context = changed ? layer_context_new(tls, NULL, error) : NULL;
    return !changed || *context;
}

static bool narrow_layers(struct effective_policy *effective, struct error *error)
{
    for (size_t i = 0; i < effective->layers.count; i++) {
        struct layer *layer = &effective->layers.items[i];
        struct tls_policy tls = *tls_context_policy(layer->context);
        if (!narrow(effective, &tls, &effective->layer_contexts[i], error))
            return fail_within(error, "item %zu of layers", i + 1);
        if (effective->layer_contexts[i])
            layer->context = effective->layer_contexts[i];
    }
    return true;
}

static bool gather_required(struct effective_policy *effective, struct error *error)
{
    for (size_t i = 0; i < effective->demands.count; i++) {
        const struct rule *rule = rule_on(&effective->demands.files[i], RULE_REQUIRE);
        if (!rule)
            continue;
        size_t count = effective->required_count + rule->count;
        const char **names = realloc(effective->required, count * sizeof *names);
        if (!names)
            return fail_memory(error);
        memcpy(names + effective->required_count, rule->texts, rule->count * sizeof *names);
        effective->required = names;
        effective->required_count = count;
    }
    return true;
}

/* Whether one site could seal all that the user and the rules require. */
static bool check_sealable(const struct effective_policy *effective, struct error *error)
{
    const struct texts *own = &effective->user->must_seal;
    struct texts all = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < own->count; i++)
        ok = must_seal_add(&all, own->items[i], error);
    for (size_t i = 0; ok && i < effective->demands.count; i++) {
        const struct rule *rule = rule_on(&effective->demands.files[i], RULE_REQUIRE_SEALED);
        for (size_t k = 0; ok && rule && k < rule->count; k++)
            ok = must_seal_add(&all, rule->texts[k], error) || rule_cite(rule, error);
    }
    texts_clear(&all);
    return ok;
}

static bool prepare(struct effective_policy *effective, const struct connect_settings *user,
                    struct error *error)
{
    effective->tls = user->tls;
    return demands_check_key_log(&effective->demands, error) &&
           gather_layers(effective, user, true, error) &&
           gather_layers(effective, user, false, error) && check_depth(effective, error) &&
           narrow(effective, &effective->tls, &effective->context, error) &&
           narrow_layers(effective, error) && gather_required(effective, error) &&
           check_sealable(effective, error) &&
           imposed_route_load(&effective->route, &effective->demands, &user->second, error) &&
           policy_anchors_load(&effective->stores, &effective->demands, user, &effective->layers,
                               effective->suppliers, error);
}

const struct effective_policy *effective_policy_find(struct effective_policy **kept,
                                                     const struct connect_settings *user,
                                                     const char *origin, const char *program,
                                                     char *const *ancestors, struct error *error)
{
    struct demands demands;
    if (!policy_demands(user->policy, origin, program, ancestors, &demands, error))
        return NULL;
    for (const struct effective_policy *effective = *kept; effective; effective = effective->next)
        if (memcmp(effective->demands.files, demands.files, sizeof demands.files) == 0)
            return effective;
    struct effective_policy *effective = calloc(1, sizeof *effective);
    if (!effective)
        return fail_memory_null(error);
    effective->user = user;
    effective->demands = demands;
    if (!prepare(effective, user, error)) {
        effective_policies_free(effective);
        return NULL;
    }
    effective->next = *kept;
    *kept = effective;
    return effective;
}

void effective_policies_free(struct effective_policy *kept)
{
    for (struct effective_policy *next; kept; kept = next) {
        next = kept->next;
        tls_context_free(kept->context);
        for (size_t i = 0; i < EXTRA_LAYERS_MAX; i++)
            tls_context_free(kept->layer_contexts[i]);
        policy_anchors_clear(&kept->stores);
        imposed_route_clear(&kept->route);
        free(kept->required);
        free(kept);
    }
}

const struct demands *effective_policy_demands(const struct effective_policy *effective)
{
    return &effective->demands;
}

void effective_policy_apply(const struct effective_policy *effective,
                            struct opening_settings *settings, struct audit_policy *policy,
                            struct layers *layers)
{
    const struct demands *demands = &effective->demands;
    const struct opinion *first = effective->stores.first;
    if (effective->context) {
        policy->tls = effective->tls;
        settings->tls = effective->context;
    }
    if (first[SUBJECT_ORIGIN].anchors)
        policy->origin_anchors = first[SUBJECT_ORIGIN].anchors;
    if (first[SUBJECT_MIDDLEBOXES].anchors)
        policy->middlebox_anchors = first[SUBJECT_MIDDLEBOXES].anchors;
    policy->require_audit |= demands_against(demands, VERDICT_PLAIN) != NULL;
    policy->require_current |= demands_on(demands, RULE_REQUIRE_CURRENT) != NULL;
    policy->allow_partial &= !demands_against(demands, VERDICT_PARTIAL);
    policy->flags |= (demands_on(demands, RULE_READ_ONLY) ? FLAG_READ_ONLY : 0) |
                     (demands_on(demands, RULE_WITNESS) ? FLAG_WITNESS : 0);
    policy->also_required = effective->required;
    policy->also_required_count = effective->required_count;
    *layers = effective->layers;
}

void effective_policy_apply_second(const struct effective_policy *effective,
                                   const struct host_port *origin, struct opening_settings *first,
                                   struct second_plan *second)
{
    if (effective->route.rule)
        imposed_route_attach(&effective->route, origin, first, second);
    if (first->second) {
        second->settings.approves = effective_policy_check_second;
        second->settings.context = effective;
    }
}
