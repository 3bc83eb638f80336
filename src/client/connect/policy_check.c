/* Holds a path to the rules, and tells which rule a failure is due to. */
#include "client/connect/effective_policy_private.h"
#include "common/audit/path_rules.h"

/* After the path's own segments comes the one beyond a gateway. */
static const struct tls_params *segment_at(const struct path *path, size_t index)
{
    return index + 1 < path->count ? &path->segments[index] : &path->beyond.segment;
}

static const struct rule *refuser_of_parameters(const struct demands *demands,
                                                const struct path *path, struct error *error)
{
    const struct rule *rule = NULL;
    for (size_t i = 0; !rule && i < path->count - 1 + path->beyond.present; i++)
        if ((rule = parameters_refuser(demands, segment_at(path, i), error)))
            error_prefix(error, "segment %zu", i + 1);
    for (size_t i = 0; !rule && i < path->layers.count; i++)
        if ((rule = parameters_refuser(demands, &path->layers.items[i].params, error)))
            error_prefix(error, "item %zu of layers", i + 1);
    return rule;
}

static bool check_parameters(const struct demands *demands, const struct path *path,
                             struct error *error)
{
    const struct rule *rule = refuser_of_parameters(demands, path, error);
    return !rule || rule_cite(rule, error);
}

static bool check_verdict(const struct demands *demands, const struct path *path,
                          struct error *error)
{
    const struct rule *rule = demands_against(demands, path->verdict);
    if (!rule)
        return true;
    error_set(error, CHECK_VERDICT, "the verdict %s is not allowed", verdict_name(path->verdict));
    return rule_cite(rule, error);
}

static bool check_distinct(const struct effective_policy *effective, const struct path *path,
                           struct error *error)
{
    const struct rule *rule = demands_on(&effective->demands, RULE_DISTINCT_SUITES);
    struct segment_demands demands = {.tls = &effective->tls, .distinct = true};
    return !rule || path_segments_meet(path, demands, error) || rule_cite(rule, error);
}

static bool check_required(const struct rule *rule, const struct path *path, struct error *error)
{
    uint32_t found = 0;
    return path_passes_through(path, rule->texts, rule->count, &found, error) ||
           rule_cite(rule, error);
}

static bool check_sealed(const struct demands *demands, const struct path *path,
                         struct error *error)
{
    for (size_t i = 0; i < demands->count; i++) {
        const struct rule *rule = rule_on(&demands->files[i], RULE_REQUIRE_SEALED);
        if (rule && !path_seals(path, rule->texts, rule->count, error))
            return rule_cite(rule, error);
    }
    return true;
}

static bool check_depth(const struct effective_policy *effective, const struct rule *rule,
                        const struct path *path, struct error *error)
{
    const struct layers *planned = &effective->layers;
    size_t built = path->layers.count;
    size_t depth = 1 + (built == planned->outer ? planned->count : built);
    if (depth >= rule->number)
        return true;
    error_set(error, CHECK_LAYERS, "%u layers are required, not %zu", (unsigned)rule->number,
              depth);
    return rule_cite(rule, error);
}

static bool check_rules(const struct effective_policy *effective, const struct path *path,
                        struct error *error)
{
    const struct demands *demands = &effective->demands;
    if (!check_verdict(demands, path, error) ||
        !policy_anchors_check(&effective->stores, path, error) ||
        !check_parameters(demands, path, error) || !check_distinct(effective, path, error) ||
        !check_sealed(demands, path, error))
        return false;
    for (size_t i = 0; i < demands->count; i++) {
        const struct rule *const *of = demands->files[i].of;
        if (of[RULE_PINS] && !pins_check(of[RULE_PINS]->pins, path, error))
            return rule_cite(of[RULE_PINS], error);
        if ((of[RULE_REQUIRE] && !check_required(of[RULE_REQUIRE], path, error)) ||
            (of[RULE_MIN_LAYERS] && !check_depth(effective, of[RULE_MIN_LAYERS], path, error)))
            return false;
    }
    return true;
}

bool effective_policy_check_second(const void *context, const struct path *path,
                                   struct error *error)
{
    const struct effective_policy *effective = context;
    return policy_anchors_check(&effective->stores, path, error) &&
           check_parameters(&effective->demands, path, error) &&
           check_sealed(&effective->demands, path, error);
}

bool effective_policy_review(const struct effective_policy *effective, const struct path *path,
                             struct review *review)
{
    return policy_anchors_review(&effective->stores, path, review);
}

static bool consult_known(const struct effective_policy *effective, const struct host_port *origin,
                          const struct path *path, bool learns, struct error *error)
{
    for (size_t i = 0; i < effective->demands.count; i++) {
        const struct rules *rules = &effective->demands.files[i];
        const struct rule *rule = rule_on(rules, RULE_KNOWN_ORIGINS);
        if (!rule)
            continue;
        const struct rule *remember = rules->of[RULE_REMEMBER];
        /* The user chooses the URL's port and where the first path goes, so neither may help. */
        struct known_origins known = {
            .file = rule->value,
            .remember = remember ? (enum remember)remember->number : REMEMBER_ALL,
            .second_path_counts = route_rule(rules) && path->routes_differ,
            .any_port = true,
            .quiet = effective->user->known.quiet,
        };
        if (!(learns ? known_origins_learn : known_origins_check)(&known, origin, path, error)) {
            if (route_rule(rules) && path->confirmed && !path->routes_differ)
                error_prefix(error, "both paths took the same route");
            return rule_cite(rule, error);
        }
    }
    return true;
}

/* The policy's known origins go before the user's, which could be the same file under
 * --accept-changes. Nothing is learned of a path that a later check or an inner layer may yet
 * refuse. */
bool effective_policy_approves(const struct effective_policy *effective,
                               const struct host_port *origin, const struct path *path,
                               struct error *error)
{
    const struct connect_settings *user = effective->user;
    if (!check_rules(effective, path, error) ||
        !consult_known(effective, origin, path, false, error) ||
        !pins_check(&user->pins, path, error))
        return false;
    if (path->layers.count < effective->layers.count)
        return known_origins_check(&user->known, origin, path, error);
    if (demands_on(&effective->demands, RULE_KNOWN_ORIGINS) &&
        !(known_origins_check(&user->known, origin, path, error) &&
          consult_known(effective, origin, path, true, error)))
        return false;
    return known_origins_learn(&user->known, origin, path, error);
}

static const struct rule *against_ending(const struct demands *demands, const struct path *path)
{
    bool gateway = path->parties[path->count - 1].role == ROLE_GATEWAY;
    return demands_against(demands, gateway ? VERDICT_PARTIAL : VERDICT_PLAIN);
}

/* The rule that chose the anchors which refused a certificate in a handshake. */
static const struct rule *behind_anchors(const struct effective_policy *effective,
                                         const struct path *path, const struct error *error)
{
    const struct opinion *first = effective->stores.first;
    size_t built = path ? path->layers.count : 0;
    if (error->details & ERROR_IN_LAYER)
        return built < EXTRA_LAYERS_MAX ? first[SUBJECT_FIRST_LAYER + built].rule : NULL;
    if (error->check == CHECK_MIDDLEBOX_CERTIFICATE)
        return first[SUBJECT_MIDDLEBOXES].rule;
    const struct rule *status = demands_on(&effective->demands, RULE_CERT_STATUS);
    return status && error->details & ERROR_STAPLE ? status : first[SUBJECT_ORIGIN].rule;
}

static const struct rule *cause_of(const struct effective_policy *effective,
                                   const struct path *path, const struct error *error)
{
    const struct demands *demands = &effective->demands;
    bool known = path && path->count, hint = error->reporter[0];
    struct error ignored;
    switch (error->check) {
    case CHECK_VERDICT:
        return known && !hint ? against_ending(demands, path) : NULL;
    case CHECK_SEGMENT_POLICY:
        return known ? refuser_of_parameters(demands, path, &ignored) : NULL;
    case CHECK_ORIGIN_CERTIFICATE:
    case CHECK_MIDDLEBOX_CERTIFICATE:
        return hint ? NULL : behind_anchors(effective, path, error);
    case CHECK_PATH:
        return known && !hint && path_find_outdated(path) < path->count
                   ? demands_on(demands, RULE_REQUIRE_CURRENT)
                   : NULL;
    case CHECK_READ_ONLY:
        return demands_on(demands, RULE_READ_ONLY);
    case CHECK_WITNESS:
        return demands_on(demands, RULE_WITNESS);
    case CHECK_RECORD_SOURCE:
        return error->details & ERROR_SKIPS_REQUIRED ? demands_on(demands, RULE_REQUIRE) : NULL;
    case CHECK_SECOND_PATH:
        return effective->route.rule;
    case CHECK_LAYERS:
        return demands_first(demands, RULE_LAYERS);
    default:
        return NULL;
    }
}

void effective_policy_explain(const struct effective_policy *effective, const struct path *path,
                              struct error *error)
{
    if (error->details & ERROR_BY_RULE)
        return;
    const struct rule *rule = cause_of(effective, path, error);
    if (rule)
        rule_cite(rule, error);

    /* A peer does not say what it missed in an offer, so each rule that narrowed it is named. */
    for (size_t i = 0; error->check == CHECK_TLS && i < effective->narrowers.count; i++)
        rule_cite(effective->narrowers.rules[i], error);
}
