/* What an effective policy holds. Private to this folder. */
#pragma once

#include "client/connect/effective_policy.h"
#include "client/connect/policy_anchors.h"
#include "client/connect/policy_route.h"
#include "client/policy/parameters.h"

struct effective_policy {
    struct effective_policy *next;
    const struct connect_settings *user;
    struct demands demands;

    struct tls_policy tls;
    struct tls_context *context; /* NULL if the rules leave the user's offer as it is */
    struct narrowers narrowers;

    struct layers layers;
    struct tls_context *layer_contexts[EXTRA_LAYERS_MAX]; /* as `context` */
    const struct rule *suppliers[EXTRA_LAYERS_MAX];       /* NULL for a layer of the user's */

    struct policy_anchors stores;
    struct imposed_route route;

    const char **required; /* the names of every `require`, in no order */
    size_t required_count;
};

/* As effective_policy_approves(), for a second path, which carries no content. */
MUST_CHECK bool effective_policy_check_second(const void *context, const struct path *path,
                                              struct error *error);
