/* The filter that refuses requests by their path and method. */
#pragma once

#include "middlebox/filter/instance.h"

extern const struct filter_kind block_filter;
