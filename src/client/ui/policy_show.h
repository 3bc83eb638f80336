/* hopseal-client policy URL: what applies, and where each rule comes from. */
#pragma once

#include "client/cli/options.h"

int policy_show_run(const struct options *options);
