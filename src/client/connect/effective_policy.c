#include <stdlib.h>

#include "client/connect/effective_policy_private.h"

static bool add_layers(struct ruling *ruling, const struct layers *from,
                       const struct rule *supplier, bool outer, struct error *error)
{
    struct layers *layers = &ruling->layers;
    for (size_t i = outer ? 0 : from->outer; i < (outer ? from->outer : from->count); i++) {
        if (layers->count == EXTRA_LAYERS_MAX) {
            error_set(error, CHECK_CONFIG, "with those of the policy there are more than %d layers",
                      LAYERS_MAX);
            return rule_cite(demands_first(&ruling->demands, RULE_LAYERS), error);
        }
        ruling->suppliers[layers->count] = supplier;
        layers->items[layers->count++] = from->items[i];
        layers->outer += outer;
    }
    return true;
}

static bool gather_layers(struct ruling *ruling, const struct options *options, bool outer,
                          struct error *error)
{
    for (size_t i = 0; i < ruling->demands.count; i++) {
        const struct rule *rule = ruling->demands.files[i].of[RULE_LAYERS];
        if (rule && !add_layers(ruling, rule->layers, rule, outer, error))
            return false;
    }
    return add_layers(ruling, &options->layers, NULL, outer, error);
}

static bool check_depth(const struct ruling *ruling, struct error *error)
{
    size_t depth = ruling->layers.count + 1;
    for (size_t i = 0; i < ruling->demands.count; i++) {
        const struct rule *rule = ruling->demands.files[i].of[RULE_MIN_LAYERS];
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
static bool narrow(struct ruling *ruling, struct tls_policy *tls, struct tls_context **context,
                   struct error *error)
{
    bool changed;
    if (!parameters_narrow(&ruling->demands, tls, &changed, &ruling->narrowers, error))
        return false;
    *context = changed ? tls_context_client(tls, error) : NULL;
    return !changed || *context;
}

static bool narrow_layers(struct ruling *ruling, struct error *error)
{
    for (size_t i = 0; i < ruling->layers.count; i++) {
        struct layer *layer = &ruling->layers.items[i];
        struct tls_policy tls = *tls_context_policy(layer->context);
        if (!narrow(ruling, &tls, &ruling->layer_contexts[i], error)) {
            error_prefix(error, "item %zu of layers", i + 1);
            return false;
        }
        if (ruling->layer_contexts[i])
            layer->context = ruling->layer_contexts[i];
    }
    return true;
}

static bool gather_required(struct ruling *ruling, struct error *error)
{
    for (size_t i = 0; i < ruling->demands.count; i++) {
        const struct rule *rule = rule_on(&ruling->demands.files[i], RULE_REQUIRE);
        if (!rule)
            continue;
        size_t count = ruling->required_count + rule->count;
        const char **names = realloc(ruling->required, count * sizeof *names);
        if (!names)
            return fail_memory(error);
        memcpy(names + ruling->required_count, rule->texts, rule->count * sizeof *names);
        ruling->required = names;
        ruling->required_count = count;
    }
    return true;
}

static bool prepare(struct ruling *ruling, const struct options *options, struct error *error)
{
    ruling->tls = options->tls;
    return demands_check_key_log(&ruling->demands, error) &&
           gather_layers(ruling, options, true, error) &&
           gather_layers(ruling, options, false, error) && check_depth(ruling, error) &&
           narrow(ruling, &ruling->tls, &ruling->context, error) && narrow_layers(ruling, error) &&
           gather_required(ruling, error) &&
           imposed_route_load(&ruling->route, &ruling->demands, &options->second, error) &&
           vetting_load(&ruling->vetting, &ruling->demands, options, &ruling->layers,
                        ruling->suppliers, error);
}

const struct ruling *ruling_find(struct ruling **kept, const struct options *options,
                                 const char *origin, const char *program, struct error *error)
{
    struct demands demands;
    if (!policy_demands(options->policy, origin, program, &demands, error))
        return NULL;
    for (const struct ruling *ruling = *kept; ruling; ruling = ruling->next)
        if (memcmp(ruling->demands.files, demands.files, sizeof demands.files) == 0)
            return ruling;
    struct ruling *ruling = calloc(1, sizeof *ruling);
    if (!ruling) {
        fail_memory(error);
        return NULL;
    }
    ruling->options = options;
    ruling->demands = demands;
    if (!prepare(ruling, options, error)) {
        rulings_free(ruling);
        return NULL;
    }
    ruling->next = *kept;
    *kept = ruling;
    return ruling;
}

void rulings_free(struct ruling *kept)
{
    for (struct ruling *next; kept; kept = next) {
        next = kept->next;
        tls_context_free(kept->context);
        for (size_t i = 0; i < EXTRA_LAYERS_MAX; i++)
            tls_context_free(kept->layer_contexts[i]);
        vetting_clear(&kept->vetting);
        imposed_route_clear(&kept->route);
        free(kept->required);
        free(kept);
    }
}

const struct demands *ruling_demands(const struct ruling *ruling)
{
    return &ruling->demands;
}

/* The policy's known origins go before the user's, which could be the same file under
 * --accept-changes. */
static bool enforce(const void *context, const struct path *path, struct error *error)
{
    const struct enforcement *enforcement = context;
    return ruling_judge(enforcement->ruling, path, error) &&
           ruling_remember(enforcement->ruling, &enforcement->origin, path, error) &&
           (!enforcement->approves || enforcement->approves(enforcement->context, path, error));
}

void ruling_apply(const struct ruling *ruling, struct opening_settings *settings,
                  struct audit_policy *policy, struct layers *layers,
                  const struct host_port *origin, struct enforcement *enforcement)
{
    const struct demands *demands = &ruling->demands;
    const struct opinion *first = ruling->vetting.first;
    if (ruling->context) {
        policy->tls = ruling->tls;
        settings->tls = ruling->context;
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
    policy->also_required = ruling->required;
    policy->also_required_count = ruling->required_count;
    *layers = ruling->layers;

    *enforcement = (struct enforcement){ruling, *origin, settings->approves, settings->context};
    settings->approves = enforce;
    settings->context = enforcement;
}

void ruling_apply_second(const struct ruling *ruling, const struct host_port *origin,
                         struct opening_settings *first, struct second_approach *second)
{
    if (ruling->route.rule)
        imposed_route_attach(&ruling->route, origin, first, second);
    if (first->second) {
        second->settings.approves = ruling_judge_second;
        second->settings.context = ruling;
    }
}
