/* --crlfile and --cert-status. Each puts anchors under both, before their first use. */
#pragma once

#include "client/connect/settings.h"
#include "common/audit/policy.h"

MUST_CHECK bool revocation_apply(const struct connect_settings *user,
                                 const struct audit_policy *policy, struct error *error);
MUST_CHECK bool revocation_apply_layers(const struct connect_settings *user,
                                        const struct layers *layers, struct error *error);
