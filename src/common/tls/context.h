/* What the TLS connections of one route, site or client share. Any thread may use it. */
#pragma once

#include "common/pki/credential.h"
#include "common/tls/params.h"

struct tls_context;

/* On OpenSSL. Both copy `policy`. They return NULL, with CHECK_CONFIG, if the library refuses it.
 * A server's offers `credential` and those after it, which have to outlive its handshakes. */
struct tls_context *tls_context_client(const struct tls_policy *policy, struct error *error);
struct tls_context *tls_context_server(const struct tls_policy *policy,
                                       const struct credential *credential, struct error *error);

/* The policy as it was given, and the part of it that system_narrow() leaves to its connections. */
const struct tls_policy *tls_context_policy(const struct tls_context *context);
const struct tls_policy *tls_context_usable(const struct tls_context *context);

/* A server's first, which the others follow. */
const struct credential *tls_context_credentials(const struct tls_context *context);

/* The name in a server's first certificate. It lasts as long as the credential. */
const char *tls_context_subject(const struct tls_context *context);

void tls_context_free(struct tls_context *context); /* NULL is allowed */

/* The reason for OpenSSL's first queued error. Clears the queue. */
const char *openssl_reason(void);
