/* The second path that the policy names. A connection has only one, so all who name one must agree.
 */
#pragma once

#include "client/connect/proxy_choice.h"
#include "client/policy/policy.h"

/* Zeroed is none. */
struct imposed_route {
    const struct rule *rule;
    struct second_route route;
    struct proxy proxy;
};

/* One of the rules by which this file names a second path; or NULL. */
const struct rule *route_rule(const struct rules *rules);

/* `own` is the user's route. Call imposed_route_clear() whatever the result. */
MUST_CHECK bool imposed_route_load(struct imposed_route *imposed, const struct demands *demands,
                                   const struct second_route *own, struct error *error);

/* As second_plan_attach(), but nothing that the user chose has a say in where it goes. */
void imposed_route_attach(const struct imposed_route *imposed, const struct host_port *origin,
                          struct opening_settings *first, struct second_plan *second);

void imposed_route_clear(struct imposed_route *imposed);
