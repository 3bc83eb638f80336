/* An effective policy: the user's options, tightened by what the policy demands. connector_plan()
 * applies one to every connection. */
#pragma once

#include "client/connect/settings.h"
#include "client/policy/policy.h"
#include "common/connect/opening.h"

struct effective_policy;

/* The effective policy for `origin` and `program`, which are as for policy_demands(). It is kept in
 * the list
 * `*kept`, which starts as NULL and serves one `user`; origins and programs under the same rules
 * share an entry. NULL, with CHECK_CONFIG and the rule's place, if the options conflict with it. */
const struct effective_policy *effective_policy_find(struct effective_policy **kept,
                                                     const struct connect_settings *user,
                                                     const char *origin, const char *program,
                                                     struct error *error);

void effective_policies_free(struct effective_policy *kept); /* NULL is allowed */

const struct demands *effective_policy_demands(const struct effective_policy *effective);

/* The context of the hooks that effective_policy_apply() installs. It has to outlive the opening.
 */
struct enforcement {
    const struct effective_policy *effective;
    struct host_port origin;
    bool (*approves)(const void *context, const struct path *path, struct error *error);
    const void *context;
};

/* Tightens `settings`, and the `policy` and `layers` that they point to. An `approves` hook that is
 * set already runs after the effective policy's own, which judges the path's verdict, parties,
 * anchors and parameters whatever the settings say. A later change has to keep that hook, the
 * layers and the flags. */
void effective_policy_apply(const struct effective_policy *effective,
                            struct opening_settings *settings, struct audit_policy *policy,
                            struct layers *layers, const struct host_port *origin,
                            struct enforcement *enforcement);

/* Call it last. Attaches the policy's second path, if it names one, and holds any second path to
 * the rules on anchors and parameters. */
void effective_policy_apply_second(const struct effective_policy *effective,
                                   const struct host_port *origin, struct opening_settings *first,
                                   struct second_plan *second);

/* If a rule caused the failure, adds the rule's place to its message. It serves for openings
 * and exchanges alike. `path` may be NULL. */
void effective_policy_explain(const struct effective_policy *effective, const struct path *path,
                              struct error *error);
