#include "server/sites.h"

#include "common/schema/certificates.h"
#include "common/schema/layers.h"
#include "common/schema/tls.h"
#include "common/tls/layers/diversity.h"
#include "server/endorse.h"

static void read_required(struct node list, struct audit_policy *policy)
{
    struct patterns names = node_patterns(list);
    if (names.count > MIDDLEBOXES_MAX)
        node_fail(list, "a path has at most %d middleboxes", MIDDLEBOXES_MAX);
    for (size_t i = 0; config_ok(list.config) && i < names.count; i++)
        if (names.items[i][0] == '*')
            node_fail_named(node_at(list, i),
                            "require takes a middlebox's name, and not a pattern");
    if (names.count && !policy->middlebox_anchors)
        node_fail_named(list,
                        "require needs middlebox-ca, to tell that a middlebox is who it says");
    policy->required = names.items;
    policy->required_count = names.count;
    policy->require_audit = names.count > 0;
}

static void read_policy(struct node node, struct audit_policy *policy)
{
    static const char *const unknown[] = {"refuse", "accept", NULL};
    tls_policy_read(node_get(node, "tls"), &policy->tls);
    policy->middlebox_anchors = scope_anchors(node, "middlebox-ca");
    endorse_read(node, policy);
    read_required(node_get(node, "require"), policy);
    policy->accept_vouched =
        node_choice(node_get(node, "unknown-middleboxes"), unknown, !policy->required_count);
    policy->require_current = node_bool(node_get(node, "require-current"), false);
    policy->allow_partial = true;
    client_policy_read(node, &policy->clients);
    struct anchors *stores[] = {policy->middlebox_anchors, policy->clients.anchors};
    scope_check_crl(node, stores, COUNT_OF(stores));
    policy->flags = node_bool(node_get(node, "witness"), false) ? FLAG_WITNESS : 0;
}

static bool verifies_clients(const struct site *site)
{
    for (size_t i = 0; i < site->layers.count; i++)
        if (site->layers.items[i].clients.anchors)
            return true;
    return site->policy.clients.anchors;
}

static void read_content(struct node node, struct site *site)
{
    struct node backend = node_get(node, "backend");
    if (node_present(backend) && node_present(node_get(node, "root")))
        node_fail(backend, "a site has either a root or a backend, and this one has both");
    site->tunnels = tunnels_read(node, verifies_clients(site));
    if (tunnels_have_backend(site->tunnels))
        return;
    if (node_present(backend))
        site->backend = backend_read(node);
    else if (!site->tunnels || node_present(node_get(node, "root")))
        site->files = files_read(node);
}

static void read_site(struct node node, struct site *site)
{
    site->credential = node_server_credential(node);
    layers_read_server(node_get(node, "layers"), site->credential, &site->layers);
    read_policy(node, &site->policy);
    site->tls = node_server_context(node, &site->policy.tls, site->credential);
    site->label = route_label_read(node);
    node_resumption(node, site->layers.count ? NULL : site->tls);
    read_content(node, site);
    if (site->label.sends_proxy_header && !site->backend && !site->tunnels)
        node_fail_named(node_get(node, "send-proxy-protocol"),
                        "send-proxy-protocol needs a backend or tunnels");
}

struct sites {
    struct router router;
    struct site *items;
    size_t count;
};

const void *sites_read(struct node root)
{
    struct node list = node_require(root, "sites");
    if (node_count(list) == 0) {
        node_fail_named(list, "sites is empty; list at least one");
        return NULL;
    }
    struct sites *all = config_alloc(root.config, 1, sizeof *all);
    struct site *sites = config_alloc(root.config, node_count(list), sizeof *sites);
    if (!all || !sites)
        return NULL;
    *all = (struct sites){.items = sites, .count = node_count(list)};
    router_read(&all->router, list, NULL, sites, sizeof *sites);
    for (size_t i = 0; i < node_count(list); i++)
        read_site(node_at(list, i), &sites[i]);
    return &all->router;
}

bool sites_start(const void *router, struct error *error)
{
    const struct sites *all = CONTAINER_OF(router, struct sites, router);
    for (size_t i = 0; i < all->count; i++)
        if (!tunnels_start(all->items[i].tunnels, error))
            return false;
    return true;
}

void sites_describe(const void *router, struct buf *out)
{
    const struct sites *all = CONTAINER_OF(router, struct sites, router);
    for (size_t i = 0; i < all->count; i++) {
        const struct site *site = &all->items[i];
        if (!site->layers.count)
            continue;
        struct diversity diversity = {0};
        diversity_predict(&diversity, &site->policy.tls, site->credential,
                          site->policy.required_count + 1, &site->layers);
        buf_printf(out, "site %zu (%s) has %zu layers, which share:\n", i + 1,
                   site->credential->identity->name, site->layers.count + 1);
        diversity_write(out, &diversity, "  ");
    }
}
