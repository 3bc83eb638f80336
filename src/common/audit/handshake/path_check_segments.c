#include <stdio.h>

#include "common/audit/handshake/path_check.h"

enum {
    SEGMENT_TEXT_SIZE = 100
};

static const char *segment_text(const struct tls_params *params, char text[SEGMENT_TEXT_SIZE])
{
    char version[TLS_NAME_SIZE], suite[TLS_NAME_SIZE], group[TLS_NAME_SIZE];
    snprintf(text, SEGMENT_TEXT_SIZE, "TLS %s, %s, %s", tls_version_name(params->version, version),
             tls_suite_name(params->suite, suite), tls_group_name(params->group, group));
    return text;
}

/* Segment `i` joins parties i and i + 1; users count segments from 1. */
static bool name_segment(const struct path_check *checker, size_t i)
{
    error_prefix(checker->error, "segment %zu (%s to %s)", i + 1, path_party_name(checker->path, i),
                 path_party_name(checker->path, i + 1));
    return false;
}

/* As for records, neither end suspects itself, and the client does not suspect the server. */
static void suspect_ends(const struct path_check *checker, size_t i)
{
    enum direction received = checker->self == 0 ? DIRECTION_RESPONSE : DIRECTION_REQUEST;
    checker->error->suspects |=
        suspects_between(i, i + 1) & path_senders(checker->path, checker->self, received);
}

static bool check_reports(const struct path_check *checker, size_t i)
{
    const struct tls_params *near = &statement_at(checker, i)->server_side;
    const struct tls_params *far = &statement_at(checker, i + 1)->client_side;
    char one[SEGMENT_TEXT_SIZE], other[SEGMENT_TEXT_SIZE];
    if (near->version != far->version || near->suite != far->suite || near->group != far->group)
        error_set(checker->error, CHECK_SEGMENT_REPORT, "one end reports %s; the other %s",
                  segment_text(near, one), segment_text(far, other));
    else if (CRYPTO_memcmp(near->binding, far->binding, BINDING_SIZE) != 0)
        error_set(checker->error, CHECK_SEGMENT_REPORT,
                  "its ends report different bindings: one lies, or someone hidden splits it");
    else
        return true;
    suspect_ends(checker, i);
    return name_segment(checker, i);
}

static bool check_own_keys(const struct path_check *checker, size_t i)
{
    const struct tls_params *segments = checker->path->segments;
    for (size_t earlier = 0; earlier < i; earlier++) {
        if (CRYPTO_memcmp(segments[earlier].binding, segments[i].binding, BINDING_SIZE) != 0)
            continue;
        error_set(checker->error, CHECK_SEGMENT_REPORT,
                  "it has the binding of segment %zu, so the two share keys", earlier + 1);
        suspect_ends(checker, earlier);
        suspect_ends(checker, i);
        return name_segment(checker, i);
    }
    return true;
}

/* The policy holds for `params`, given the suites of the path's first `earlier` segments. */
static bool check_policy(const struct path_check *checker, const struct tls_params *params,
                         size_t earlier)
{
    if (!tls_policy_allows(&checker->policy->tls, params, checker->error))
        return false;
    char spare[TLS_NAME_SIZE];
    for (size_t i = 0; checker->policy->distinct_suites && i < earlier; i++)
        if (checker->path->segments[i].suite == params->suite)
            return fail(checker->error, CHECK_DISTINCT_SUITES, "it shares %s with segment %zu",
                        tls_suite_name(params->suite, spare), i + 1);
    return true;
}

bool path_check_segments(const struct path_check *checker)
{
    const struct path *path = checker->path;
    size_t count = path->count - 1;
    for (size_t i = 0; i < count; i++)
        if (!check_reports(checker, i) || !check_own_keys(checker, i))
            return false;
    for (size_t i = 0; i < count; i++)
        if (!check_policy(checker, &path->segments[i], i))
            return name_segment(checker, i);

    /* If we are a gateway, our own stock segment has already met the policy for that side. */
    bool at_client = checker->self == 0;
    const struct hearsay *hearsay = at_client ? &path->beyond : &path->before;
    if (!hearsay->present || check_policy(checker, &hearsay->segment, count))
        return true;
    error_prefix(checker->error, "the segment between gateway %s and the stock %s",
                 path_party_name(path, at_client ? count : 0), at_client ? "server" : "client");
    return false;
}
