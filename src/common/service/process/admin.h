/* The admin endpoint: /metrics and /healthz, in plain HTTP/1.1, on the main thread's loop. */
#pragma once

#include "common/service/telemetry/metrics.h"

enum {
    ADMIN_CONNECTIONS_MAX = 64, /* past it, the oldest is closed */
    ADMIN_IDLE_MS = 60 * 1000,
};

/* Takes `fd`. `facts` are read at each request, and must outlive the loop's last turn. */
void admin_accept(int fd, const struct daemon_facts *facts);
