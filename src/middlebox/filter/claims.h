/* Removes the unfounded claims of a request; see http/claims.h. */
#pragma once

#include "middlebox/filter/instance.h"

extern const struct filter drop_claims;
