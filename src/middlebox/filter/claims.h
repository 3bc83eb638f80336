/* Removes the unfounded claims of a request; see http/claims.h. */
#pragma once

#include "middlebox/filter/stage.h"

extern const struct filter drop_claims;
