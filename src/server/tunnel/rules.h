/* A site's `tunnels`: the targets that a tunnel may reach. */
#pragma once

#include "common/config/config.h"
#include "common/net/cidr.h"

struct tunnel_rule {
    char pattern[NAME_SIZE]; /* empty in a rule for `range` */
    struct cidr range;
    uint16_t first_port, last_port;
};

struct tunnel_rules {
    const struct tunnel_rule *items;
    size_t count;
};

/* Parses HOST:PORTS. HOST is a name, a pattern, an address or a range; PORTS is N, N-M or "*". */
MUST_CHECK bool rule_parse(struct span text, struct tunnel_rule *rule, struct error *error);

/* The config owns them. */
struct tunnel_rules node_rules(struct node list);

/* False if no address of `target` could be allowed, so that its name need not be looked up. */
bool rules_may_allow(const struct tunnel_rules *rules, const struct host_port *target);

/* Whether a tunnel to `target` may go to this address of it. A rule that spells the name out allows
 * any; a pattern allows only public ones, since others choose what its names resolve to. */
bool rules_allow(const struct tunnel_rules *rules, const struct host_port *target,
                 const union address *address);
