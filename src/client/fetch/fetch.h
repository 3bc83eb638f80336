/* The fetch command: each URL in turn, with its messages and its report. */
#pragma once

#include "client/cli/options.h"

/* Runs on the open loop, and returns the exit status: the last transfer's, as in curl, except that
 * no later transfer hides a refusal or a report that was lost. */
int fetch_run(const struct options *options);
