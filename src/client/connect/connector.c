#include "client/connect/connector.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/connect/connect_to.h"
#include "client/connect/policy_anchors.h"
#include "client/connect/proxy_choice.h"
#include "client/connect/revocation.h"

struct connector {
    const struct connect_settings *user;
    struct audit_policy policy;
    struct tls_context *tls;
    struct effective_policy *effective;
    struct proxy proxy, second_proxy;
    struct list kept;
    struct kept_plan *released; /* the latest, whose trace tells of a connection that has gone */
};

enum {
    KEY_SIZE_MAX = HOST_PORT_TEXT_SIZE + NAME_SIZE + 32
};

/* What an entry of the pool opens its sessions by. */
struct kept_plan {
    struct list link;
    struct connector *connector; /* while it is linked */
    struct connect_plan plan;
    char key[KEY_SIZE_MAX];
    struct opening_trace trace;
};

/* Without any paths, `*anchors` stays as it is. */
static bool load_anchors(struct anchors **anchors, const struct texts *paths, const char *option,
                         struct error *error)
{
    return !paths->count ||
           (*anchors = anchors_load_all((const char *const *)paths->items, paths->count, error)) ||
           fail_within(error, "%s", option);
}

static bool load(struct connector *connector, struct error *error)
{
    const struct connect_settings *user = connector->user;
    struct audit_policy *policy = &connector->policy;
    *policy = (struct audit_policy){
        .tls = user->tls,
        .required = (const char *const *)user->required.items,
        .required_count = user->required.count,
        .must_seal = (const char *const *)user->must_seal.items,
        .must_seal_count = user->must_seal.count,
        .flags = (user->witness ? FLAG_WITNESS : 0) | (user->read_only ? FLAG_READ_ONLY : 0),
        .distinct_suites = user->distinct_suites,
        .require_audit = user->require_audit,
        .require_current = user->require_current,
        .allow_partial = user->allow_partial,
        .credential = user->credential,
    };
    if (!user->cacerts.count && !(policy->origin_anchors = anchors_by_default(user, error)))
        return false;
    if (!load_anchors(&policy->origin_anchors, &user->cacerts, "--cacert", error) ||
        !load_anchors(&policy->middlebox_anchors, &user->middlebox_cas, "--middlebox-ca", error))
        return false;
    if (!revocation_apply(user, policy, error))
        return false;
    connector->tls = tls_context_client(&policy->tls, error);
    return connector->tls;
}

struct connector *connector_new(const struct connect_settings *user, struct error *error)
{
    struct connector *connector = calloc(1, sizeof *connector);
    if (!connector)
        return fail_memory_null(error);
    connector->user = user;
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
    LIST_EACH (link, &connector->kept)
        list_remove(link);
    free(connector->released);
    effective_policies_free(connector->effective);
    buf_wipe(&connector->proxy.fields);
    buf_wipe(&connector->second_proxy.fields);
    tls_context_free(connector->tls);
    anchors_free(connector->policy.origin_anchors);
    anchors_free(connector->policy.middlebox_anchors);
    free(connector);
}

static struct dial_target target_of(const struct connect_settings *user,
                                    const struct host_port *where)
{
    struct dial_target target = resolve_target(user->resolve, where);
    target.family = user->family;
    return target;
}

static struct dial_target first_hop_of(const struct connect_settings *user,
                                       const struct host_port *origin)
{
    struct host_port where;
    if (!connect_to_find(&user->connect_to, origin, &where))
        where = user->via.port ? user->via : *origin;
    return target_of(user, &where);
}

static bool reach_proxy(const struct connector *connector, struct proxy *proxy, const char *typed,
                        const char *source, struct forward_proxy *out, struct error *error)
{
    if (!proxy->where.port && !proxy_load(proxy, typed, source, error))
        return false;
    *out = forward_proxy_of(proxy);
    out->hop = target_of(connector->user, &proxy->where);
    return true;
}

static bool add_proxy(struct connector *connector, struct connect_plan *plan, struct error *error)
{
    const char *source, *typed = proxy_choose(connector->user, plan->origin.host, &source);
    if (!typed)
        return true;
    plan->settings.proxy = &plan->proxy;
    return reach_proxy(connector, &connector->proxy, typed, source, &plan->proxy, error);
}

static bool add_second_path(struct connector *connector, struct connect_plan *plan,
                            struct error *error)
{
    const struct second_route *route = &connector->user->second;
    struct forward_proxy proxy;
    if (!second_route_given(route))
        return true;
    if (route->proxy && !reach_proxy(connector, &connector->second_proxy, route->proxy,
                                     "--second-path-proxy", &proxy, error))
        return false;
    second_plan_attach(&plan->second, route, connector->user->resolve, route->proxy ? &proxy : NULL,
                       &plan->settings);
    plan->second.settings.first_hop.family = connector->user->family;
    return true;
}

static const struct effective_policy *effective_for(struct connector *connector,
                                                    const struct destination *destination,
                                                    struct error *error)
{
    return effective_policy_find(&connector->effective, connector->user, destination->origin.host,
                                 destination->program, destination->ancestors, error);
}

bool connector_allows(struct connector *connector, const struct destination *destination,
                      enum verdict verdict)
{
    struct error ignored;
    const struct effective_policy *effective = effective_for(connector, destination, &ignored);
    return effective && !demands_against(effective_policy_demands(effective), verdict);
}

void connector_explain(struct connector *connector, const struct destination *destination,
                       const struct path *path, struct error *error)
{
    struct error ignored;
    const struct effective_policy *effective = effective_for(connector, destination, &ignored);
    if (effective)
        effective_policy_explain(effective, path, error);
}

static bool approves(const void *context, const struct path *path, struct error *error)
{
    const struct connect_plan *plan = context;
    return effective_policy_approves(plan->effective, &plan->origin, path, error);
}

bool connector_plan(struct connector *connector, const struct destination *destination,
                    struct connect_plan *plan, struct error *error)
{
    const struct connect_settings *user = connector->user;
    const struct host_port *origin = &destination->origin;
    if (user->https_barred)
        return fail(error, CHECK_URL, "--proto rules out https, which is the only protocol");
    const struct effective_policy *effective = effective_for(connector, destination, error);
    if (!effective)
        return false;
    *plan = (struct connect_plan){
        .settings =
            {
                .origin = plan->origin.host,
                .first_hop = first_hop_of(user, origin),
                .tls = connector->tls,
                .policy = &plan->policy,
                .layers = &plan->layers,
                .timeout_ms = user->connect_timeout_ms,
                .http1_only = user->http1_only,
                .approves = approves,
                .context = plan,
            },
        .origin = *origin,
        .policy = connector->policy,
        .layers = user->layers,
        .effective = effective,
    };
    effective_policy_apply(effective, &plan->settings, &plan->policy, &plan->layers);
    if (destination->redirected_from) {
        /* An outer layer is addressed to the same middlebox whatever the origin. */
        plan->policy.credential = NULL;
        for (size_t i = plan->layers.outer; i < plan->layers.count; i++)
            plan->layers.items[i].credential = NULL;
    }
    if (!add_proxy(connector, plan, error) || !add_second_path(connector, plan, error))
        return false;
    /* So is a first hop that the user chose, unless that only tunnels to one of this origin's. */
    if (destination->redirected_from && (plan->settings.proxy || user->via.port)) {
        snprintf(plan->redirected_from, sizeof plan->redirected_from, "%s",
                 destination->redirected_from);
        plan->policy.first_hop_credential = user->credential;
        plan->policy.first_hop_covers = plan->redirected_from;
    }
    effective_policy_apply_second(effective, origin, &plan->settings, &plan->second);
    return true;
}

bool connector_review(struct connector *connector, const struct destination *destination,
                      const struct path *path, struct review *review)
{
    struct connect_plan plan;
    return connector_plan(connector, destination, &plan, review->error) &&
           opening_review(&plan.settings, path, review) &&
           effective_policy_review(plan.effective, path, review);
}

/* Who may see the certificate depends on where the redirects began. */
static struct span key_of(const struct connector *connector, const struct destination *destination,
                          char key[KEY_SIZE_MAX])
{
    const char *from = destination->redirected_from;
    snprintf(key, KEY_SIZE_MAX, "%p %s %u %d %s", (const void *)connector, destination->origin.host,
             destination->origin.port, from != NULL,
             from && connector->user->credential ? from : "");
    return span_text(key);
}

static void release_plan(void *context)
{
    struct kept_plan *kept = context;
    if (!list_linked(&kept->link)) {
        free(kept);
        return;
    }
    list_remove(&kept->link);
    free(kept->connector->released);
    kept->connector->released = kept;
}

static struct pool_entry *add_entry(struct connector *connector,
                                    const struct destination *destination, struct span key,
                                    struct error *error)
{
    struct kept_plan *kept = calloc(1, sizeof *kept);
    if (!kept)
        return fail_memory_null(error);
    if (!connector_plan(connector, destination, &kept->plan, error)) {
        free(kept);
        return NULL;
    }
    kept->connector = connector;
    key_of(connector, destination, kept->key);
    kept->plan.settings.trace = &kept->trace;
    kept->plan.settings.unreviewed = true; /* as with curl, a transfer that has begun finishes */
    list_append(&connector->kept, &kept->link);
    struct pool_entry *entry = pool_entry_new(&(struct pool_settings){
        .opener = &kept->plan.settings, .key = key, .release = release_plan, .context = kept});
    return entry ? entry : fail_memory_null(error);
}

struct exchange *connector_exchange(struct connector *connector,
                                    const struct destination *destination, struct error *error)
{
    char text[KEY_SIZE_MAX];
    struct span key = key_of(connector, destination, text);
    struct pool_entry *entry = pool_find(key);
    if (!entry && !(entry = add_entry(connector, destination, key, error)))
        return NULL;
    struct exchange *exchange = pool_exchange_unbuffered(entry);
    return exchange ? exchange : fail_memory_null(error);
}

const struct opening_trace *connector_trace(const struct connector *connector,
                                            const struct destination *destination)
{
    char text[KEY_SIZE_MAX];
    struct span key = key_of(connector, destination, text);
    LIST_EACH (link, &connector->kept) {
        const struct kept_plan *kept = CONTAINER_OF(link, struct kept_plan, link);
        if (span_is(key, kept->key))
            return &kept->trace;
    }
    const struct kept_plan *released = connector->released;
    return released && span_is(key, released->key) ? &released->trace : NULL;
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
