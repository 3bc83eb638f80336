/* Admission: an accepted socket's PROXY header, and its place within the limits, which it keeps
 * until the socket has closed. These functions belong to a worker. */
#pragma once

#include "common/service/service.h"

struct accepted_socket {
    const struct service_settings *settings;
    int fd;
    union address peer;
    uint16_t https_port; /* 0 for TLS; for plain HTTP, the port that redirects lead to */
};

/* Takes its `fd`, and has it served unless it is refused. Holds the config meanwhile. */
void admission_start(const struct service *service, const struct accepted_socket *accepted);

/* Whether limits.memory lets a new connection in. */
MUST_CHECK bool admission_has_memory(struct error *error);

/* For a draining worker: closes the sockets that have been silent for too long. True if any other
 * is still in use, or still has bytes for its peer. */
bool admissions_drain(void);
