#include "common/audit/path.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/audit/findings.h"

struct path *path_new(const char *origin)
{
    struct path *path = calloc(1, sizeof *path);
    if (path) {
        path->references = 1;
        snprintf(path->origin, sizeof path->origin, "%s", origin);
    }
    return path;
}

static struct party plain_party(enum role role, struct identity *identity)
{
    if (!identity)
        return (struct party){.role = role};
    return (struct party){.role = role, .trust = TRUST_ANCHOR, .identity = identity_hold(identity)};
}

struct path *path_plain(const char *origin, const struct tls_params *segment,
                        struct identity *client, struct identity *server)
{
    struct path *path = path_new(origin);
    if (path) {
        path->verdict = VERDICT_PLAIN;
        path->count = 2;
        path->parties[0] = plain_party(ROLE_CLIENT, client);
        path->parties[1] = plain_party(ROLE_SERVER, server);
        path->segments[0] = *segment;
    }
    return path;
}

struct path *path_hold(struct path *path)
{
    path->references++;
    return path;
}

void built_layers_clear(struct built_layers *built)
{
    for (size_t i = 0; i < built->count; i++) {
        identity_release(built->items[i].server);
        identity_release(built->items[i].client);
    }
    built->count = 0;
}

void path_release(struct path *path)
{
    if (!path || --path->references)
        return;
    for (size_t i = 0; i < PARTIES_MAX; i++) {
        identity_release(path->parties[i].identity);
        free(path->capped[i]);
    }
    built_layers_clear(&path->layers);
    if (path->tunnel)
        findings_clear(path->tunnel);
    free(path->tunnel);
    seals_release(path->seals);
    identity_release(path->before.identity);
    identity_release(path->beyond.identity);
    free(path);
}

const char *path_party_name(const struct path *path, size_t position)
{
    const struct party *party = &path->parties[position];
    if (party->role == ROLE_SERVER)
        return path->origin;
    if (party->identity)
        return party->identity->name;
    return party->role == ROLE_CLIENT ? "client" : "unknown";
}

const struct grant *path_certified(const struct path *path, size_t position)
{
    const struct identity *identity = path->parties[position].identity;
    return identity ? identity->grant : NULL;
}

const struct grant *path_grant(const struct path *path, size_t position)
{
    return path->capped[position] ? path->capped[position] : path_certified(path, position);
}

bool path_has_grant(const struct path *path, const char *permission)
{
    for (size_t i = 1; i + 1 < path->count; i++)
        if (path_certified(path, i) && grant_implies(path_certified(path, i), permission))
            return true;
    return false;
}

const struct identity *path_server(const struct path *path)
{
    return path->beyond.present ? path->beyond.identity : path->parties[path->count - 1].identity;
}

const struct identity *path_client(const struct path *path)
{
    for (size_t i = path->layers.count; i > 0; i--)
        if (path->layers.items[i - 1].client)
            return path->layers.items[i - 1].client;
    const struct party *first = &path->parties[0];
    return first->role == ROLE_CLIENT && first->trust == TRUST_ANCHOR ? first->identity : NULL;
}

uint32_t path_senders(const struct path *path, size_t position, enum direction direction)
{
    size_t last = path->count - 1;
    if (direction == DIRECTION_REQUEST)
        return suspects_between(0, position - 1);
    return suspects_between(position + 1, last - (path->parties[last].role == ROLE_SERVER));
}

size_t path_find_outdated(const struct path *path)
{
    size_t i = 0;
    while (i < path->count &&
           (path->parties[i].current || !party_is_intermediary(&path->parties[i])))
        i++;
    return i;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {"plain", "partial", "audited"};
    return names[verdict];
}

const char *trust_name(enum trust trust)
{
    static const char *const names[] = {
        [TRUST_ANCHOR] = "anchor", [TRUST_VOUCHED] = "vouched", [TRUST_ENDORSED] = "endorsed"};
    return names[trust];
}
