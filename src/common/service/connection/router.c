#include "common/service/connection/router.h"

#include <stdio.h>
#include <stdlib.h>

struct router_entry {
    const char *scope, *pattern;
    const char *target;
    struct node node;
};

static int by_pattern(const void *left, const void *right)
{
    const struct router_entry *a = left;
    const struct router_entry *b = right;
    int order = strcmp(a->scope, b->scope);
    return order ? order : strcmp(a->pattern, b->pattern);
}

static int by_pattern_then_place(const void *left, const void *right)
{
    const struct router_entry *a = left;
    const struct router_entry *b = right;
    int order = by_pattern(a, b);
    return order ? order : (a->target > b->target) - (a->target < b->target);
}

static const char *read_scope(struct node item, const char *key)
{
    if (!key || !node_present(node_get(item, key)))
        return "";
    struct node node = node_get(item, key);
    const char *text = node_text(node, "");
    char *scope = config_alloc(node.config, 1, NAME_SIZE);
    if (scope && !name_normalise(span_text(text), scope))
        node_fail(node, "\"%s\" is not a host name", text);
    return scope ? scope : "";
}

static void add_item(struct router *router, struct node item, const char *scope, const char *target)
{
    struct node names = node_get(item, "names");
    struct patterns patterns = node_patterns(names);
    for (size_t i = 0; config_ok(item.config) && i < patterns.count; i++) {
        struct router_entry entry = {scope, patterns.items[i], target, node_at(names, i)};
        router->entries[router->count++] = entry;
        /* The empty pattern stands for no SNI. Of several, the first in the file is kept. */
        entry.pattern = "";
        if (name_is_address(patterns.items[i]))
            router->entries[router->count++] = entry;
    }
}

static void drop_repeats(struct router *router)
{
    size_t kept = 0;
    for (size_t i = 0; i < router->count; i++) {
        const struct router_entry *entry = &router->entries[i];
        const struct router_entry *last = kept ? &router->entries[kept - 1] : NULL;
        if (!last || by_pattern(entry, last) != 0)
            router->entries[kept++] = *entry;
        else if (entry->pattern[0] && entry->target != last->target)
            node_fail(entry->node, "\"%s\" is already taken by an earlier item", entry->pattern);
    }
    router->count = kept;
}

void router_read(struct router *router, struct node list, const char *scope_key,
                 const void *targets, size_t size)
{
    size_t total = 0;
    for (size_t i = 0; i < node_count(list); i++) {
        struct node names = node_require(node_at(list, i), "names");
        if (node_count(names) == 0)
            node_fail_named(names, "names is empty; list at least one name, or \"*\"");
        total += 2 * node_count(names);
    }
    router->entries = total ? config_alloc(list.config, total, sizeof *router->entries) : NULL;
    if (!router->entries)
        return;
    for (size_t i = 0; i < node_count(list); i++)
        add_item(router, node_at(list, i), read_scope(node_at(list, i), scope_key),
                 (const char *)targets + i * size);
    qsort(router->entries, router->count, sizeof *router->entries, by_pattern_then_place);
    drop_repeats(router);
}

static const void *find_exactly(const struct router *router, const char *scope, const char *pattern)
{
    const struct router_entry key = {.scope = scope, .pattern = pattern};
    const struct router_entry *found =
        bsearch(&key, router->entries, router->count, sizeof key, by_pattern);
    return found ? found->target : NULL;
}

const void *router_find_in(const struct router *router, const char *scope, const char *name)
{
    const void *found = name[0] ? find_exactly(router, scope, name) : NULL;
    const char *dot = found || name_is_address(name) ? NULL : strchr(name, '.');
    for (; !found && dot; dot = strchr(dot + 1, '.')) {
        char pattern[NAME_SIZE + 1];
        snprintf(pattern, sizeof pattern, "*%s", dot);
        found = find_exactly(router, scope, pattern);
    }
    if (!found)
        found = find_exactly(router, scope, "*");
    return found || name[0] ? found : find_exactly(router, scope, "");
}

const void *router_find(const struct router *router, const char *name)
{
    return router_find_in(router, "", name);
}

struct route_label route_label_read(struct node item)
{
    return (struct route_label){node_text(node_at(node_get(item, "names"), 0), ""),
                                node_bool(node_get(item, "send-proxy-protocol"), false)};
}
