/* --crlfile and --cert-status. Each puts anchors under both, before their first use. */
#pragma once

#include "client/cli/options.h"
#include "common/audit/policy.h"

MUST_CHECK bool revocation_apply(const struct options *options, const struct audit_policy *policy,
                                 struct error *error);
MUST_CHECK bool revocation_apply_layers(const struct options *options, const struct layers *layers,
                                        struct error *error);
