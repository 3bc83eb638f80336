/* Admission: an accepted socket's PROXY header, and its place within the limits, which it keeps
 * until the socket has closed. These functions belong to a worker. */
#pragma once

#include "common/service/service.h"

/* Takes `fd`, and passes it to the service unless it is refused. Holds the config meanwhile. */
void admission_start(const struct service *service, const struct service_settings *settings, int fd,
                     const union address *peer);

/* For a draining worker: closes the sockets that have been silent for too long. True if any other
 * is still in use, or still has bytes for its peer. */
bool admissions_drain(void);
