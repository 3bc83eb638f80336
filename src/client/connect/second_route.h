/* The route of a second path, and the settings that follow from it. */
#pragma once

#include "client/connect/resolve.h"
#include "common/connect/opening.h"
#include "common/tls/layers/layers.h"

/* How the second path differs from the first. Zeroed is no second path. */
struct second_route {
    struct host_port address; /* port 0 for the first path's */
    const char *interface;    /* a device's name or a local address */
    const char *proxy;        /* its URL */
};

static inline bool second_route_given(const struct second_route *route)
{
    return route->address.port || route->interface || route->proxy;
}

/* The settings of a second path. It points into itself and into the first's, so must not move. */
struct second_plan {
    struct opening_settings settings;
    struct audit_policy policy;
    struct layers layers;
    struct forward_proxy proxy;
};

/* Gives `first` a second path by `route`. Call it when `first` is otherwise complete. `proxy` is
 * that of the route, or NULL. */
void second_plan_attach(struct second_plan *second, const struct second_route *route,
                        const struct resolve *resolve, const struct forward_proxy *proxy,
                        struct opening_settings *first);
