#include "client/connect/second_route.h"

void second_plan_attach(struct second_plan *second, const struct second_route *route,
                        const struct resolve *resolve, const struct forward_proxy *proxy,
                        struct opening_settings *first)
{
    /* It carries one question and no content, so it need not pass the same middleboxes. The outer
     * layers stay, because they hide the origin's name. */
    second->policy = *first->policy;
    second->policy.required_count = 0;
    second->policy.flags = 0;
    second->policy.distinct_suites = false;
    second->policy.allow_partial = false;
    second->policy.require_audit = true;
    second->layers = *first->layers;
    second->layers.count = second->layers.outer;
    second->settings = (struct opening_settings){
        .origin = first->origin,
        .first_hop =
            route->address.port ? resolve_target(resolve, &route->address) : first->first_hop,

        .tls = first->tls,
        .policy = &second->policy,
        .layers = &second->layers,
    };
    second->settings.first_hop.interface = route->interface;
    if (proxy) {
        second->proxy = *proxy;
        second->proxy.hop.interface = route->interface;
        second->settings.proxy = &second->proxy;
    }
    first->second = &second->settings;
}
