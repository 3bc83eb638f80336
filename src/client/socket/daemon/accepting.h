/* A socket that listens, and the connections that it takes. These are ordinary TLS. */
#pragma once

#include "client/socket/daemon/tls_socket.h"

/* Whether the program has set a key, or its policy lends one. */
bool accepting_has_key(const struct tls_socket *socket);

/* listen(), and the start of a server's upgraded connection. Both return an errno value, or 0. */
MUST_CHECK int accepting_listen(struct tls_socket *socket, int backlog, struct error *error);
MUST_CHECK int accepting_upgrade(struct tls_socket *socket, struct error *error);

MUST_CHECK enum io accepting_step(struct tls_socket *socket);
void accepting_clear(struct tls_socket *socket);
