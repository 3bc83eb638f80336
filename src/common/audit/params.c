#include "common/audit/params.h"

#include <stdio.h>

const char *tls_number_name(uint16_t number, char spare[TLS_NAME_SIZE])
{
    snprintf(spare, TLS_NAME_SIZE, "0x%04x", number);
    return spare;
}

const char *tls_version_name(uint16_t version, char spare[TLS_NAME_SIZE])
{
    return version == TLS_1_3   ? "1.3"
           : version == TLS_1_2 ? "1.2"
                                : tls_number_name(version, spare);
}

bool numbers_hold(const uint16_t *list, size_t count, uint16_t value)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == value)
            return true;
    return false;
}

bool tls_policy_allows(const struct tls_policy *policy, const struct tls_params *params,
                       struct error *error)
{
    char spare[TLS_NAME_SIZE];
    if (params->version < policy->min || params->version > policy->max)
        return fail(error, CHECK_SEGMENT_POLICY, "TLS %s is not allowed",
                    tls_version_name(params->version, spare));
    if (!numbers_hold(policy->suites, policy->suite_count, params->suite) ||
        suite_version(params->suite) != params->version)
        return fail(error, CHECK_SEGMENT_POLICY, "the suite %s is not allowed",
                    policy->catalog->suite_name(params->suite, spare));
    if (!numbers_hold(policy->groups, policy->group_count, params->group) &&
        (params->group || policy->catalog->needs_group(params->suite)))
        return fail(error, CHECK_SEGMENT_POLICY, "the group %s is not allowed",
                    policy->catalog->group_name(params->group, spare));
    return true;
}
