/* The parts that a site is required to seal, gathered from flags, files and rules. */
#pragma once

#include "common/audit/seals.h"
#include "common/base/texts.h"

/* Adds a normalised part, unless it is there. Fails with CHECK_CONFIG beyond SEALS_MAX. */
MUST_CHECK bool must_seal_add(struct texts *parts, const char *part, struct error *error);
