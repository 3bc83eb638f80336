#include <stdio.h>

#include "common/audit/handshake/path_check.h"
#include "common/audit/path_rules.h"

enum {
    SEGMENT_TEXT_SIZE = 100
};

static const char *segment_text(const struct tls_catalog *catalog, const struct tls_params *params,
                                char text[SEGMENT_TEXT_SIZE])
{
    char version[TLS_NAME_SIZE], suite[TLS_NAME_SIZE], group[TLS_NAME_SIZE];
    snprintf(text, SEGMENT_TEXT_SIZE, "TLS %s, %s, %s", tls_version_name(params->version, version),
             catalog->suite_name(params->suite, suite), catalog->group_name(params->group, group));
    return text;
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
    const struct tls_catalog *catalog = checker->policy->tls.catalog;
    char one[SEGMENT_TEXT_SIZE], other[SEGMENT_TEXT_SIZE];
    if (near->version != far->version || near->suite != far->suite || near->group != far->group)
        error_set(checker->error, CHECK_SEGMENT_REPORT, "one end reports %s; the other %s",
                  segment_text(catalog, near, one), segment_text(catalog, far, other));
    else if (CRYPTO_memcmp(near->binding, far->binding, BINDING_SIZE) != 0)
        error_set(checker->error, CHECK_SEGMENT_REPORT,
                  "its ends report different bindings: one lies, or someone hidden splits it");
    else if (near->shared != far->shared)
        error_set(checker->error, CHECK_SEGMENT_REPORT,
                  "only one of its ends says that it is shared");
    else
        return true;
    suspect_ends(checker, i);
    return path_name_segment(checker->path, i, checker->error);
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
        return path_name_segment(checker->path, i, checker->error);
    }
    return true;
}

bool path_check_segments(const struct path_check *checker)
{
    const struct path *path = checker->path;
    size_t count = path->count - 1;
    for (size_t i = 0; i < count; i++)
        if (!check_reports(checker, i) || !check_own_keys(checker, i))
            return false;
    const struct audit_policy *policy = checker->policy;
    return path_segments_meet(path,
                              (struct segment_demands){&policy->tls, true, policy->distinct_suites},
                              checker->error);
}
