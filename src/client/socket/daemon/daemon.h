/* `daemon`: does the TLS for the socket library. */
#pragma once

#include "client/cli/options.h"

int socket_daemon_run(const struct options *options);
