#include "client/connect/connector.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/connect/proxy_choice.h"
#include "client/connect/revocation.h"

struct connector {
    const struct options *options;
    struct audit_policy policy;
    struct tls_context *tls;
    struct ruling *rulings;
    struct proxy proxy, second_proxy;
};

static bool load_middlebox_anchors(struct audit_policy *policy, const struct texts *paths,
                                   struct error *error)
{
    if (!paths->count)
        return true;
    policy->middlebox_anchors = anchors_load(paths->items[0], error);
    bool ok = policy->middlebox_anchors;
    for (size_t i = 1; ok && i < paths->count; i++)
        ok = anchors_add(policy->middlebox_anchors, paths->items[i], error);
    if (!ok)
        error_prefix(error, "--middlebox-ca");
    return ok;
}

static bool load(struct connector *connector, struct error *error)
{
    const struct options *options = connector->options;
    struct audit_policy *policy = &connector->policy;
    *policy = (struct audit_policy){
        .tls = options->tls,
        .required = (const char *const *)options->required.items,
        .required_count = options->required.count,
        .flags = (options->witness ? FLAG_WITNESS : 0) | (options->read_only ? FLAG_READ_ONLY : 0),
        .distinct_suites = options->distinct_suites,
        .require_audit = options->require_audit,
        .require_current = options->require_current,
        .allow_partial = options->allow_partial,
        .credential = options->credential,
    };
    policy->origin_anchors =
        options->cacert ? anchors_load(options->cacert, error) : anchors_system(error);
    if (!policy->origin_anchors && options->cacert)
        error_prefix(error, "--cacert");
    if (!policy->origin_anchors || !load_middlebox_anchors(policy, &options->middlebox_cas, error))
        return false;
    if (!revocation_apply(options, policy, error))
        return false;
    connector->tls = tls_context_client(&policy->tls, error);
    return connector->tls;
}

struct connector *connector_new(const struct options *options, struct error *error)
{
    struct connector *connector = calloc(1, sizeof *connector);
    if (!connector) {
        fail_memory(error);
        return NULL;
    }
    connector->options = options;
    if (load(connector, error))
        return connector;
    connector_free(connector);
    return NULL;
}

void connector_free(struct connector *connector)
{
    if (!connector)
        return;
    pool_trim(0);
    rulings_free(connector->rulings);
    buf_wipe(&connector->proxy.fields);
    buf_wipe(&connector->second_proxy.fields);
    tls_context_free(connector->tls);
    anchors_free(connector->policy.origin_anchors);
    anchors_free(connector->policy.middlebox_anchors);
    free(connector);
}

static bool reach_proxy(const struct connector *connector, struct proxy *proxy, const char *typed,
                        const char *source, struct forward_proxy *out, struct error *error)
{
    if (!proxy->where.port && !proxy_load(proxy, typed, source, error))
        return false;
    out->hop = resolve_target(connector->options->resolve, &proxy->where);
    out->fields = buf_span(&proxy->fields);
    return true;
}

static bool add_proxy(struct connector *connector, struct approach *approach, struct error *error)
{
    const char *source, *typed = proxy_choose(connector->options, approach->origin.host, &source);
    if (!typed)
        return true;
    approach->settings.proxy = &approach->proxy;
    return reach_proxy(connector, &connector->proxy, typed, source, &approach->proxy, error);
}

static bool add_second_path(struct connector *connector, struct approach *approach,
                            struct error *error)
{
    const struct second_route *route = &connector->options->second;
    struct forward_proxy proxy;
    if (!second_route_given(route))
        return true;
    if (route->proxy && !reach_proxy(connector, &connector->second_proxy, route->proxy,
                                     "--second-path-proxy", &proxy, error))
        return false;
    second_approach_attach(&approach->second, route, connector->options->resolve,
                           route->proxy ? &proxy : NULL, &approach->settings);
    return true;
}

static const struct ruling *ruling_for(struct connector *connector,
                                       const struct destination *destination, struct error *error)
{
    return ruling_find(&connector->rulings, connector->options, destination->origin.host,
                       destination->program, error);
}

bool connector_allows(struct connector *connector, const struct destination *destination,
                      enum verdict verdict)
{
    struct error ignored;
    const struct ruling *ruling = ruling_for(connector, destination, &ignored);
    return ruling && !demands_against(ruling_demands(ruling), verdict);
}

void connector_explain(struct connector *connector, const struct destination *destination,
                       const struct path *path, struct error *error)
{
    struct error ignored;
    const struct ruling *ruling = ruling_for(connector, destination, &ignored);
    if (ruling)
        ruling_explain(ruling, path, error);
}

static bool approves(const void *context, const struct path *path, struct error *error)
{
    const struct approach *approach = context;
    bool whole = path->layers.count == approach->layers.count;
    return pins_check(&approach->options->pins, path, error) &&
           (whole ? known_origins_learn : known_origins_check)(&approach->options->known,
                                                               &approach->origin, path, error);
}

bool connector_approach(struct connector *connector, const struct destination *destination,
                        struct approach *approach, struct error *error)
{
    const struct options *options = connector->options;
    const struct host_port *origin = &destination->origin;
    *approach = (struct approach){
        .settings =
            {
                .origin = approach->origin.host,
                .first_hop =
                    resolve_target(options->resolve, options->via.port ? &options->via : origin),
                .tls = connector->tls,
                .policy = &approach->policy,
                .layers = &approach->layers,
                .timeout_ms = options->connect_timeout_ms,
                .http1_only = options->http1_only,
                .approves = approves,
                .context = approach,
            },
        .origin = *origin,
        .policy = connector->policy,
        .layers = options->layers,
        .options = options,
    };
    const struct ruling *ruling = ruling_for(connector, destination, error);
    if (!ruling)
        return false;
    ruling_apply(ruling, &approach->settings, &approach->policy, &approach->layers, origin,
                 &approach->enforcement);
    if (destination->anonymous) {
        /* An outer layer is addressed to the same middlebox whatever the origin. */
        approach->policy.credential = NULL;
        for (size_t i = approach->layers.outer; i < approach->layers.count; i++)
            approach->layers.items[i].credential = NULL;
    }
    if (!add_proxy(connector, approach, error) || !add_second_path(connector, approach, error))
        return false;
    ruling_apply_second(ruling, origin, &approach->settings, &approach->second);
    return true;
}

enum {
    KEY_SIZE_MAX = HOST_PORT_TEXT_SIZE + 32
};

static struct span key_of(const struct connector *connector, const struct destination *destination,
                          char key[KEY_SIZE_MAX])
{
    snprintf(key, KEY_SIZE_MAX, "%p %s %u %d", (const void *)connector, destination->origin.host,
             destination->origin.port, destination->anonymous);
    return span_text(key);
}

struct exchange *connector_exchange(struct connector *connector,
                                    const struct destination *destination, struct error *error)
{
    char text[KEY_SIZE_MAX];
    struct span key = key_of(connector, destination, text);
    struct pool_entry *entry = pool_find(key);
    struct approach *approach = entry ? NULL : malloc(sizeof *approach);
    if (approach && !connector_approach(connector, destination, approach, error)) {
        free(approach);
        return NULL;
    }
    if (approach)
        entry = pool_entry_new(&(struct pool_settings){
            .opener = &approach->settings, .key = key, .release = free, .context = approach});
    struct exchange *exchange = entry ? pool_exchange_unbuffered(entry) : NULL;
    if (!exchange)
        fail_memory(error);
    return exchange;
}

void connector_finish(struct connector *connector, const struct destination *destination,
                      struct exchange *exchange, bool reusable)
{
    char text[KEY_SIZE_MAX];
    exchange_close(exchange, NULL);
    if (!reusable)
        pool_entry_free(pool_find(key_of(connector, destination, text)));
    pool_trim(KEPT_ORIGINS_MAX);
}
