/* The commands that serve local programs until a signal. Each runs on the open loop and returns the
 * exit status. */
#pragma once

#include "client/cli/options.h"

int forward_run(const struct options *options);
int socks_run(const struct options *options);
int tun_run(const struct options *options);
int proxy_run(const struct options *options);
