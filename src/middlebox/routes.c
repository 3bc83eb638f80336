#include "middlebox/routes.h"

#include "common/hold/spool.h"
#include "common/schema/certificates.h"
#include "common/schema/layers.h"
#include "common/schema/tls.h"
#include "common/service/first_certificate.h"
#include "middlebox/users/users.h"

static const struct router_keys route_keys = {"inside", "from", "names-file"};

struct route_entry {
    const struct routes *routes;
    struct section *section;
};

/* With a credential the context accepts, and without one it connects. */
static struct tls_context *read_tls(struct node node, const struct credential *credential,
                                    struct tls_context *shared)
{
    if (!node_present(node) && shared)
        return shared;
    struct tls_policy policy;
    tls_policy_read(node, &policy);
    return credential ? node_server_context(node, &policy, credential)
                      : node_client_context(node, &policy);
}

static void read_site_cert(struct node node, struct route *route)
{
    struct node cert = node_get(node, "site-cert"), key = node_get(node, "site-key");
    node_get(node, "site-ocsp"); /* a known key while the certificate is awaited, too */
    if (!(route->awaited = first_certificate_awaited(node, cert, key)))
        route->site = node_site_credential(node);
}

static void read_stock_clients(struct node node, struct route *route)
{
    static const char *const ways[] = {"refuse", "passthrough", NULL};
    struct node way = node_get(node, "stock-clients");
    read_site_cert(node, route);
    route->passes_stock_clients = node_choice(way, ways, 0);
    if ((route->site || route->awaited) && node_present(way))
        node_fail_named(way, "stock-clients is for a route without a site-cert, which serves them");
    if (route->passes_stock_clients && route->clients.anchors)
        node_fail(way, "stock clients that pass through would never meet client-ca");
    if (route->site && route->client_tls)
        route->site_tls = node_server_context(node_get(node, "site-cert"),
                                              tls_context_policy(route->client_tls), route->site);
    if (route->site || route->passes_stock_clients)
        first_certificate_not_needed(node, route->site);
    if (route->awaited)
        node_check_resumption(node);
    else
        node_resumption(node, route->site_tls);
}

static void read_pooling(struct node node, struct route *route)
{
    struct node key = node_get(node, "next-pool");
    route->pools = node_bool(key, false);
    if (route->pools && route->label.sends_proxy_header)
        node_fail_named(key, "next-pool shares a connection among clients, and the header of "
                             "send-proxy-protocol names only one");
    if (route->pools && route->next_tls && tls_context_policy(route->next_tls)->max < TLS_1_3)
        node_fail_named(key, "next-pool needs TLS 1.3, which next-tls does not allow");
}

static void read_seals(struct node node, struct route *route, const struct grant *grant)
{
    static const char *const ways[] = {"accept", "refuse", NULL};
    route->sealed = node_choice(node_get(node, "sealed"), ways, SEALED_BY_FILTERS);
    struct node required = node_get(node, "require-sealed");
    route->must_seal = node_sealed_parts(required);
    if (route->must_seal.count && !((route->site || route->awaited) && grant_allows_gateway(grant)))
        node_fail_named(required,
                        "require-sealed is for the stock clients of a gateway, so it needs "
                        "a site-cert and the permission gateway");
}

static void read_terminating(struct node node, struct route *route)
{
    const struct middlebox *middlebox = route->middlebox;
    const struct credential *credential = middlebox->credential;
    route->client_tls = read_tls(node_get(node, "client-tls"), credential, middlebox->client_tls);
    route->next_tls = read_tls(node_get(node, "next-tls"), NULL, route->entry->routes->next_tls);
    node_keep_tickets(node, route->next_tls);
    read_pooling(node, route);
    route->origin_anchors = scope_anchors_or_system(node, "origin-ca");
    route->middlebox_anchors = scope_anchors(node, "middlebox-ca");
    struct filter_scope scope = {credential->identity->grant, route->label.in_metrics,
                                 route->entry->routes->spool};
    route->filters = filters_read(node_get(node, "filters"), &scope);
    read_stock_clients(node, route);
    read_seals(node, route, scope.grant);
}

static void read_peeling(struct node node, const struct credential *credential, struct route *route)
{
    struct tls_policy policy;
    outer_policy_read(node_get(node, "client-tls"), &policy);
    route->client_tls = node_server_context(node, &policy, credential);
    struct node list = node_get(node, "names"), file = node_get(node, "names-file");
    if (node_present(file))
        node_fail(file, "a layer is peeled under the middlebox's own name; give that in names");
    struct patterns names = node_patterns(list);
    for (size_t i = 0; config_ok(node.config) && i < names.count; i++)
        for (const struct credential *each = credential; each; each = each->next)
            if (!identity_has_name(each->identity, names.items[i]))
                node_fail(node_at(list, i), "a layer is peeled under the middlebox's own name, %s",
                          credential->identity->name);
}

static const char *const modes[] = {"terminate", "passthrough", "peel", "refuse", NULL};

static void refuse_idle_keys(struct node node, enum mode mode)
{
    enum {
        TERMINATE = 1 << MODE_TERMINATE,
        FORWARD = TERMINATE | 1 << MODE_PASSTHROUGH,
        OPEN = TERMINATE | 1 << MODE_PEEL,
    };
    static const struct {
        const char *key;
        unsigned modes;
    } keys[] = {
        {"next", FORWARD},
        {"next-allow", FORWARD},
        {"next-proxy", FORWARD},
        {"client-tls", OPEN},
        {"client-ca", OPEN},
        {"next-tls", TERMINATE},
        {"next-pool", TERMINATE},
        {"origin-ca", TERMINATE},
        {"filters", TERMINATE},
        {"sealed", TERMINATE},
        {"require-sealed", TERMINATE},
        {"middlebox-ca", TERMINATE},
        {"site-cert", TERMINATE},
        {"site-key", TERMINATE},
        {"stock-clients", TERMINATE},
        {"send-proxy-protocol", FORWARD},
        {"resumption", TERMINATE},
        {"ticket-lifetime", TERMINATE},
        {"early-data", TERMINATE},
        {"crl", OPEN},
        {"site-ocsp", TERMINATE},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!(keys[i].modes & 1U << mode) && node_present(node_get(node, keys[i].key)))
            node_fail_named(node_get(node, keys[i].key), "%s has no effect in the mode %s",
                            keys[i].key, modes[mode]);
}

static enum mode read_mode(struct node route)
{
    return node_choice(node_get(route, "mode"), modes, MODE_TERMINATE);
}

static const void *read_route(struct node node, void *context)
{
    const struct route_entry *entry = context;
    struct route *route = config_alloc(node.config, 1, sizeof *route);
    if (!route)
        return NULL;
    route->entry = entry;
    route->edition = node.config;
    route->middlebox = node_needs(node, entry->routes->top);
    const struct credential *credential = route->middlebox ? route->middlebox->credential : NULL;
    enum mode mode = route->mode = read_mode(node);
    refuse_idle_keys(node, mode);
    route->label = router_label_read(&entry->routes->router, node, &route_keys);
    if (mode == MODE_TERMINATE || mode == MODE_PASSTHROUGH)
        next_hop_read(node, &route->next);
    if (mode == MODE_PASSTHROUGH)
        first_certificate_not_needed(node, NULL);
    if (mode != MODE_TERMINATE && mode != MODE_PEEL)
        return route;
    client_policy_read(node, &route->clients);
    if (!credential)
        node_fail(node, "the mode %s needs cert and key at the top of the file", modes[mode]);
    else if (mode == MODE_PEEL)
        read_peeling(node, credential, route);
    else
        read_terminating(node, route);
    struct anchors *stores[] = {route->origin_anchors, route->middlebox_anchors,
                                route->clients.anchors};
    scope_check_crl(node, stores, COUNT_OF(stores));
    return route;
}

/* A route inside a layer that nobody peels could never match. */
static void check_insides(struct node list)
{
    for (size_t i = 0; config_ok(list.config) && i < node_count(list); i++) {
        struct node inside = node_get(node_at(list, i), "inside");
        bool peeled = !node_present(inside);
        struct patterns wanted = node_patterns(inside);
        for (size_t n = 0; !peeled && wanted.count && n < node_count(list); n++) {
            struct patterns names = {0};
            if (read_mode(node_at(list, n)) == MODE_PEEL)
                names = node_patterns(node_get(node_at(list, n), "names"));
            for (size_t k = 0; k < names.count; k++)
                peeled |= strcmp(names.items[k], wanted.items[0]) == 0;
        }
        if (!peeled)
            node_fail(inside, "no route with the mode peel has the name %s", node_text(inside, ""));
    }
}

static void read_connect(struct node node, struct routes *routes)
{
    if (!node_present(node))
        return;
    struct node list = node_require(node, "ports");
    size_t count = node_count(list);
    uint16_t *ports = count ? config_alloc(node.config, count, sizeof *ports) : NULL;
    if (!count)
        node_fail_named(list, "ports is empty; list at least one, such as 443");
    for (size_t i = 0; ports && i < count; i++)
        ports[i] = (uint16_t)node_number(node_at(list, i), 1, UINT16_MAX, 0);
    routes->connect_ports = ports;
    routes->connect_port_count = count;
    struct node users = node_get(node, "users");
    if (node_present(users))
        routes->users = node_section(users, users_read, NULL);
}

/* One context for all the routes that terminate without this key; NULL if there are none. */
static struct tls_context *read_shared_tls(struct node list, const char *key,
                                           const struct credential *credential)
{
    for (size_t i = 0; i < node_count(list); i++) {
        struct node route = node_at(list, i), tls = node_get(route, key);
        if (!node_present(tls) && read_mode(route) == MODE_TERMINATE)
            return read_tls(tls, credential, NULL);
    }
    return NULL;
}

static const void *read_top(struct node root, void *unused)
{
    (void)unused;
    const struct credential *credential = node_middlebox_credential(root);
    struct middlebox *middlebox = config_alloc(root.config, 1, sizeof *middlebox);
    if (!middlebox)
        return NULL;
    middlebox->credential = credential;
    middlebox->name = credential ? credential->identity->name : "a middlebox";
    if (credential)
        middlebox->client_tls = read_shared_tls(node_get(root, "routes"), "client-tls", credential);
    return middlebox;
}

const void *middlebox_read(struct node root)
{
    struct section *top = node_section(root, read_top, NULL);
    struct node list = node_require(root, "routes");
    if (node_count(list) == 0)
        node_fail_named(list, "routes is empty; list at least one");
    if (!config_ok(root.config))
        return NULL;

    struct routes *routes = config_alloc(root.config, 1, sizeof *routes);
    struct route_entry *entries = config_alloc(root.config, node_count(list), sizeof *entries);
    if (!routes || !entries)
        return NULL;
    routes->top = top;
    routes->next_tls = read_shared_tls(list, "next-tls", NULL);
    routes->spool = node_spool(node_get(root, "spool"));
    read_connect(node_get(root, "connect"), routes);
    router_read(&routes->router, list, &route_keys, entries, sizeof *entries);
    for (size_t i = 0; i < node_count(list); i++) {
        entries[i].routes = routes;
        entries[i].section = node_section(node_at(list, i), read_route, &entries[i]);
    }
    check_insides(list);
    return routes;
}

void middlebox_describe(const void *own, struct buf *out)
{
    const struct routes *routes = own;
    if (routes->users) {
        struct config *edition;
        users_describe(section_take(routes->users, &edition), out);
        config_release(edition);
    }
    router_describe(&routes->router, out);
}

struct section *routes_find(const struct routes *routes, const char *inside, const char *name,
                            const union address *peer, bool *open)
{
    const struct route_entry *entry = router_find_in(&routes->router, inside, name, peer, open);
    return entry ? entry->section : NULL;
}

bool middlebox_serves(const void *own, const char *name, const union address *peer)
{
    const struct routes *routes = own;
    bool open;
    struct section *section = routes_find(routes, "", name, peer, &open);
    if (!section || !open || routes->users)
        return false;
    struct config *edition;
    const struct route *route = section_take(section, &edition);
    bool serves = route->mode == MODE_TERMINATE || route->mode == MODE_PASSTHROUGH;
    config_release(edition);
    return serves;
}

struct section *route_section(const struct route *route)
{
    return route->entry->section;
}
