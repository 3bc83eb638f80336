/* An effective policy: the user's options, tightened by what the policy demands. connector_plan()
 * applies one to every connection. */
#pragma once

#include "client/connect/settings.h"
#include "client/policy/policy.h"
#include "common/connect/opening.h"

struct effective_policy;

/* The effective policy for the arguments of policy_demands(). It is kept in the list `*kept`, which
 * starts as NULL and serves one `user`; origins and programs under the same rules share an entry.
 * NULL, with CHECK_CONFIG and the rule's place, if the options conflict with it. */
const struct effective_policy *effective_policy_find(struct effective_policy **kept,
                                                     const struct connect_settings *user,
                                                     const char *origin, const char *program,
                                                     char *const *ancestors, struct error *error);

void effective_policies_free(struct effective_policy *kept); /* NULL is allowed */

const struct demands *effective_policy_demands(const struct effective_policy *effective);

/* Tightens `settings`, and the `policy` and `layers` that they point to. Their `approves` has to
 * ask effective_policy_approves(). A later change has to keep that, the layers and the flags. */
void effective_policy_apply(const struct effective_policy *effective,
                            struct opening_settings *settings, struct audit_policy *policy,
                            struct layers *layers);

/* Judges the path's verdict, parties, anchors, parameters and seals, whatever the settings say, and
 * then holds it to the pins and known origins. It is asked before the inner layers are built, and
 * after, when it may write to the known origins. */
MUST_CHECK bool effective_policy_approves(const struct effective_policy *effective,
                                          const struct host_port *origin, const struct path *path,
                                          struct error *error);

/* Holds an open connection to the rules on anchors and revocation. */
MUST_CHECK bool effective_policy_review(const struct effective_policy *effective,
                                        const struct path *path, struct review *review);

/* Call it last. Attaches the policy's second path, if it names one, and holds any second path to
 * the rules on anchors, parameters and seals. */
void effective_policy_apply_second(const struct effective_policy *effective,
                                   const struct host_port *origin, struct opening_settings *first,
                                   struct second_plan *second);

/* If a rule caused the failure, adds the rule's place to its message. It serves for openings
 * and exchanges alike. `path` may be NULL. */
void effective_policy_explain(const struct effective_policy *effective, const struct path *path,
                              struct error *error);
