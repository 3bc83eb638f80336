/* Finds the route or site for a name. The most exact pattern wins. */
#pragma once

#include "common/config/config.h"

struct router {
    struct router_entry *entries; /* sorted by pattern; the config owns them */
    size_t count;
};

/* Reads the `names` of each item of `list`, which stands for the element at its index in `targets`,
 * an array of elements of `size` bytes. If `scope_key` is not NULL, an item that has that key is
 * found only in the scope that it names. A name in two items of one scope is an error. */
void router_read(struct router *router, struct node list, const char *scope_key,
                 const void *targets, size_t size);

/* NULL if nothing takes the name. The empty name, which is no SNI, goes to "*", or else to the
 * first item that is named by an address, because a client sends no SNI for one. */
const void *router_find(const struct router *router, const char *name);

/* The same in a scope, which is a normalised name; "" is that of router_find(). */
const void *router_find_in(const struct router *router, const char *scope, const char *name);

/* What the service knows of a route or site. */
struct route_label {
    const char *name; /* its first, for metrics */
    bool sends_proxy_header;
};

struct route_label route_label_read(struct node item);
