/* What the TLS connections of one route, site or client share. Any thread may use it. */
#pragma once

#include "common/pki/credential.h"
#include "common/tls/params.h"

struct tls_context;

/* Both copy `policy`. They return NULL, with CHECK_CONFIG, if the library refuses it. */
struct tls_context *tls_context_client(const struct tls_policy *policy, struct error *error);
struct tls_context *tls_context_server(const struct tls_policy *policy,
                                       const struct credential *credential, struct error *error);

const struct tls_policy *tls_context_policy(const struct tls_context *context);

/* The name in a server's certificate. It lasts as long as the credential. */
const char *tls_context_subject(const struct tls_context *context);

void tls_context_free(struct tls_context *context); /* NULL is allowed */

/* Lets clients of an accepting context resume, for that long after their full handshake. */
MUST_CHECK bool tls_context_issue_tickets(struct tls_context *context, uint64_t lifetime_ms,
                                          bool early_data);

/* As node_keep_tickets(). False for lack of memory. */
MUST_CHECK bool tls_context_keep_tickets(struct tls_context *context);

/* Contexts for a configuration, which owns them. NULL after an error, there or earlier. */
struct tls_context *node_client_context(struct node node, const struct tls_policy *policy);
struct tls_context *node_server_context(struct node node, const struct tls_policy *policy,
                                        const struct credential *credential);

/* Reads `resumption`, `ticket-lifetime` and `early-data` from the mapping, and lets stock clients
 * of `context` resume. Where nobody can, `context` is NULL and the keys are refused. */
void node_resumption(struct node mapping, struct tls_context *context);

/* Makes a connecting context resume with stock servers. It then has to outlive its connections. */
void node_keep_tickets(struct node node, struct tls_context *context);
