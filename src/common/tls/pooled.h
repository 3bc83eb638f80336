/* One channel's stream on a pooled TLS connection, as a pipe that stands in for a connection of the
 * channel's own: tls_facts() and tls_handshake() take it. */
#pragma once

#include "common/tls/tls.h"

/* Takes `stream`, and aborts it on failure, which is NULL. The facts are those of `connection`,
 * which may then close, with the binding that `context` gives. */
struct pipe *tls_pooled(struct pipe *stream, struct pipe *connection, struct span context,
                        struct error *error);

/* NULL for any other pipe. */
struct tls_facts *tls_pooled_facts(struct pipe *pipe);
