#include "server/sites.h"

#include "common/schema/certificates.h"
#include "common/schema/layers.h"
#include "common/schema/seals.h"
#include "common/schema/tls.h"
#include "common/service/first_certificate.h"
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
    policy->seals = node_sealed_parts(node_get(node, "seal")).list;
    policy->allow_partial = true;
    policy->takes_pooled = true;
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

/* What a site serves names no watched file. As a section of its own it outlasts the site's
 * renewals, and so do its connections to a backend and its TUN device. */
struct site_entry {
    struct section *site, *content;
    bool verifies_clients;
};

static const void *read_content(struct node node, void *context)
{
    const struct site_entry *entry = context;
    backend_enter_site(node);
    return content_read(node, entry->verifies_clients);
}

static void add_content(struct node node, struct site_entry *entry, struct site *site)
{
    if (!entry->content) {
        entry->verifies_clients = verifies_clients(site);
        entry->content = node_section(node, read_content, entry);
    }
    site->content = node_needs(node, entry->content);
}

static void read_certificate(struct node node, struct site *site)
{
    site->awaited = first_certificate_awaited(node, node_get(node, "cert"), node_get(node, "key"));
    if (site->awaited) {
        node_get(node, "ocsp"); /* a known key, whose file is read with the certificate */
        return;
    }
    site->credential = node_server_credential(node);
    first_certificate_not_needed(node, site->credential);
}

static const void *read_site(struct node node, void *entry)
{
    struct site *site = config_alloc(node.config, 1, sizeof *site);
    if (!site)
        return NULL;
    site->entry = entry;
    site->edition = node.config;
    read_certificate(node, site);
    layers_read_server(node_get(node, "layers"), site->credential, &site->layers);
    read_policy(node, &site->policy);
    site->tls = node_server_context(node, &site->policy.tls, site->credential);
    site->label = route_label_read(node);
    site->label.required = site->policy.required;
    site->label.required_count = site->policy.required_count;
    if (site->awaited && !site->layers.count)
        node_check_resumption(node);
    else
        node_resumption(node, site->layers.count ? NULL : site->tls);
    site->replicas = replicas_read(node, site->credential, &site->policy.tls);
    add_content(node, entry, site);
    if (site->label.sends_proxy_header && site->content && !content_has_backend(site->content) &&
        !site->content->tunnels)
        node_fail_named(node_get(node, "send-proxy-protocol"),
                        "send-proxy-protocol needs a backend or tunnels");
    return site;
}

struct sites {
    struct router router;
    struct site_entry *entries;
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
    struct site_entry *entries = config_alloc(root.config, node_count(list), sizeof *entries);
    if (!all || !entries)
        return NULL;
    *all = (struct sites){.entries = entries, .count = node_count(list)};
    router_read(&all->router, list, NULL, entries, sizeof *entries);
    for (size_t i = 0; i < node_count(list); i++)
        entries[i].site = node_section(node_at(list, i), read_site, &entries[i]);
    return all;
}

struct section *sites_find(const void *sites, const char *name)
{
    const struct sites *all = sites;
    const struct site_entry *entry = router_find(&all->router, name);
    return entry ? entry->site : NULL;
}

bool site_takes(const void *sites, const struct site *site, const char *name)
{
    return sites_find(sites, name) == site->entry->site;
}

bool sites_serve(const void *sites, const char *name, const union address *peer)
{
    (void)peer;
    return sites_find(sites, name);
}

bool sites_start(const void *sites, struct error *error)
{
    const struct sites *all = sites;
    bool ok = true;
    for (size_t i = 0; ok && i < all->count; i++) {
        struct config *edition;
        const struct site *site = section_take(all->entries[i].site, &edition);
        ok = tunnels_start(site->content->tunnels, error);
        config_release(edition);
    }
    return ok;
}

static void describe_layers(const struct site *site, size_t number, struct buf *out)
{
    struct diversity diversity = {0};
    diversity_predict(&diversity, &site->policy.tls, site->credential,
                      site->policy.required_count + 1, &site->layers);
    buf_printf(out, "site %zu (%s) has %zu layers, which share:\n", number,
               site->credential->identity->name, site->layers.count + 1);
    diversity_write(out, &diversity, "  ");
}

void sites_describe(const void *sites, struct buf *out)
{
    const struct sites *all = sites;
    for (size_t i = 0; i < all->count; i++) {
        struct config *edition;
        const struct site *site = section_take(all->entries[i].site, &edition);
        if (site->layers.count && !site->awaited)
            describe_layers(site, i + 1, out);
        config_release(edition);
    }
}
