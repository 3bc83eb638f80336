#include "client/policy/parameters.h"

#include "common/tls/catalog.h"

static const enum rule_kind kinds[] = {RULE_TLS_MIN, RULE_TLS_MAX, RULE_SUITES_1_2, RULE_SUITES_1_3,
                                       RULE_GROUPS};

static bool allows_suite(enum rule_kind kind, const struct rule *rule, uint16_t version,
                         uint16_t suite)
{
    switch (kind) {
    case RULE_TLS_MIN:
        return version >= rule->number;
    case RULE_TLS_MAX:
        return version <= rule->number;
    case RULE_SUITES_1_2:
        return version != TLS_1_2 || numbers_hold(rule->ids, rule->count, suite);
    case RULE_SUITES_1_3:
        return version != TLS_1_3 || numbers_hold(rule->ids, rule->count, suite);
    default:
        return true;
    }
}

/* A suite that uses no group, such as one with RSA key exchange, is no way around `curves`. */
static bool allows(enum rule_kind kind, const struct rule *rule, const struct tls_params *params,
                   struct error *error)
{
    char spare[TLS_NAME_SIZE];
    if (kind == RULE_GROUPS)
        return numbers_hold(rule->ids, rule->count, params->group) ||
               fail(error, CHECK_SEGMENT_POLICY, "the group %s is not allowed",
                    tls_group_name(params->group, spare));
    if (allows_suite(kind, rule, params->version, params->suite))
        return true;
    if (kind == RULE_TLS_MIN || kind == RULE_TLS_MAX)
        return fail(error, CHECK_SEGMENT_POLICY, "TLS %s is not allowed",
                    tls_version_name(params->version, spare));
    return fail(error, CHECK_SEGMENT_POLICY, "the suite %s is not allowed",
                tls_suite_name(params->suite, spare));
}

const struct rule *parameters_refuser(const struct demands *demands,
                                      const struct tls_params *params, struct error *error)
{
    for (size_t i = 0; i < demands->count; i++) {
        for (size_t k = 0; k < COUNT_OF(kinds); k++) {
            const struct rule *rule = demands->files[i].of[kinds[k]];
            if (rule && !allows(kinds[k], rule, params, error))
                return rule;
        }
    }
    return NULL;
}

/* Whether it dropped anything. The user's order is kept. */
static bool narrow(enum rule_kind kind, const struct rule *rule, struct tls_policy *tls)
{
    bool groups = kind == RULE_GROUPS;
    uint16_t *ids = groups ? tls->groups : tls->suites;
    size_t *count = groups ? &tls->group_count : &tls->suite_count, before = *count;
    *count = 0;
    for (size_t i = 0; i < before; i++)
        if (groups ? numbers_hold(rule->ids, rule->count, ids[i])
                   : allows_suite(kind, rule, suite_version(ids[i]), ids[i]))
            ids[(*count)++] = ids[i];
    return *count < before;
}

static void note(struct narrowers *narrowers, const struct rule *rule)
{
    for (size_t i = 0; i < narrowers->count; i++)
        if (narrowers->rules[i] == rule)
            return;
    if (narrowers->count < NARROWERS_MAX)
        narrowers->rules[narrowers->count++] = rule;
}

bool parameters_narrow(const struct demands *demands, struct tls_policy *tls, bool *changed,
                       struct narrowers *narrowers, struct error *error)
{
    *changed = false;
    for (size_t i = 0; i < demands->count; i++) {
        for (size_t k = 0; k < COUNT_OF(kinds); k++) {
            const struct rule *rule = demands->files[i].of[kinds[k]];
            if (!rule || !narrow(kinds[k], rule, tls))
                continue;
            *changed = true;
            note(narrowers, rule);
            if (tls_policy_settle(tls, error))
                continue;
            error_set(error, CHECK_CONFIG, "the options and the policy have no usable %s in common",
                      kinds[k] == RULE_GROUPS ? "group" : "TLS version and suite");
            return rule_cite(rule, error);
        }
    }
    return true;
}
