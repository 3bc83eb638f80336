/* The proxy command: plain HTTP/1.1 and HTTP/2 from local programs, verified to one origin. */
#pragma once

#include "client/cli/options.h"

int proxy_run(const struct options *options);
