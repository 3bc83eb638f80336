#include "common/audit/path_rules.h"

bool party_is_middlebox(const struct party *party, const char *name)
{
    const struct identity *identity = party->identity;
    return party_is_intermediary(party) &&
           (span_is_nocase(span_text(identity->name), name) || identity_has_name(identity, name));
}

bool path_blame(const struct path *path, size_t position, struct error *error)
{
    const struct party *party = &path->parties[position];
    const char *name = path_party_name(path, position);
    if (party->role == ROLE_MIDDLEBOX)
        error_prefix(error, "middlebox %zu (%s)", position, name);
    else if (party->role == ROLE_GATEWAY)
        error_prefix(error, "gateway (%s)", name);
    else if (party->role == ROLE_SERVER)
        error_prefix(error, "server (%s)", name);
    else if (party->identity)
        error_prefix(error, "client (%s)", name);
    /* The server is what the client set out to reach, so it is never a suspect here. */
    if (party->role != ROLE_SERVER && error->check != CHECK_INTERNAL)
        error->suspects |= suspect_at(position);
    return false;
}

/* Segment `i` joins parties i and i + 1; users count segments from 1. */
bool path_name_segment(const struct path *path, size_t i, struct error *error)
{
    return fail_within(error, "segment %zu (%s to %s)", i + 1, path_party_name(path, i),
                       path_party_name(path, i + 1));
}

/* Matches outward from ourselves, and stops at the first party that our anchors do not accept: one
 * that stands before a required middlebox could speak to us without passing through it. */
bool path_passes_through(const struct path *path, const char *const *names, size_t count,
                         uint32_t *found, struct error *error)
{
    bool at_client = path->self == 0;
    for (size_t matched = 0, distance = 1; matched < count; distance++) {
        const char *name = names[at_client ? matched : count - 1 - matched];
        if (distance >= path->count)
            return fail(error, CHECK_PATH, "the required middlebox %s is %s", name,
                        matched ? "missing or out of order" : "not on the path");
        size_t position = at_client ? distance : path->self - distance;
        const struct party *party = &path->parties[position];
        if (party_is_intermediary(party) && party->trust != TRUST_ANCHOR) {
            error_set(error, CHECK_PATH,
                      "it is only %s, and the required middlebox %s is not %s it",
                      party->trust == TRUST_VOUCHED ? "vouched for" : "endorsed", name,
                      at_client ? "before" : "after");
            return path_blame(path, position, error);
        }
        if (party_is_middlebox(party, name)) {
            *found |= suspect_at(position);
            matched++;
        }
    }
    return true;
}

bool path_seals(const struct path *path, const char *const *parts, size_t count,
                struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (seals_have(path->seals, parts[i]))
            continue;
        if (!path->beyond.present)
            return fail(error, CHECK_PATH, "the site does not seal %s, which is required",
                        parts[i]);
        error_set(error, CHECK_PATH,
                  "it ends the channel and would read %s, which has to be sealed", parts[i]);
        return path_blame(path, path->count - 1, error);
    }
    return true;
}

/* `earlier` counts the segments that come before the one with `params`. */
static bool segment_meets(const struct path *path, struct segment_demands demands,
                          const struct tls_params *params, size_t earlier, struct error *error)
{
    if (demands.parameters && !tls_policy_allows(demands.tls, params, error))
        return false;
    char spare[TLS_NAME_SIZE];
    for (size_t i = 0; demands.distinct && i < earlier; i++)
        if (path->segments[i].suite == params->suite)
            return fail(error, CHECK_DISTINCT_SUITES, "it shares %s with segment %zu",
                        demands.tls->catalog->suite_name(params->suite, spare), i + 1);
    return true;
}

bool path_segments_meet(const struct path *path, struct segment_demands demands,
                        struct error *error)
{
    size_t count = path->count - 1;
    for (size_t i = 0; i < count; i++)
        if (!segment_meets(path, demands, &path->segments[i], i, error))
            return path_name_segment(path, i, error);

    /* If we are a gateway, our own stock segment has already met the policy for that side. */
    bool at_client = path->self == 0;
    const struct hearsay *hearsay = at_client ? &path->beyond : &path->before;
    if (!hearsay->present || segment_meets(path, demands, &hearsay->segment, count, error))
        return true;
    return fail_within(error, "the segment between gateway %s and the stock %s",
                       path_party_name(path, at_client ? count : 0),
                       at_client ? "server" : "client");
}
