/* Resumption with stock peers, which a context has only if it is asked for. */
#pragma once

#include "common/tls/context.h"

/* Lets clients of an accepting context resume, for that long after their full handshake. */
MUST_CHECK bool tls_context_issue_tickets(struct tls_context *context, uint64_t lifetime_ms,
                                          bool early_data);

/* Makes a connecting context resume with stock servers. It then has to outlive its connections.
 * False for lack of memory. */
MUST_CHECK bool tls_context_keep_tickets(struct tls_context *context);
