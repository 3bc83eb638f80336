/* A site's `endorse`. */
#pragma once

#include "common/audit/policy.h"
#include "common/config/config.h"

/* Reads it into a policy that has its middlebox anchors already. */
void endorse_read(struct node site, struct audit_policy *policy);
