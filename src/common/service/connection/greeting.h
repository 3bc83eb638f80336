/* What a connection asks for before it is answered: its ClientHello, and the hello inside. */
#pragma once

#include "common/audit/handshake/hello.h"
#include "common/tls/tls.h"

struct greeting {
    struct client_hello tls;
    bool channel; /* it offers one; then `hello` and `trail` are set */
    bool pooled;  /* it asks for a pooled connection instead */
    struct hello hello;
    struct trail trail;
};

/* Leaves the bytes unread. IO_END if the peer left without a word, as a health check does. */
MUST_CHECK enum io greeting_peek(struct greeting *greeting, struct pipe *pipe, struct error *error);

/* The name to route by; "" if there is none. */
const char *greeting_name(const struct greeting *greeting);

/* Starts TLS on `pipe`, as tls_accept() does, with the best of `protocols` that the
 * peer offers, and a suite that is not on the trail. */
struct pipe *greeting_answer(const struct greeting *greeting, struct pipe *pipe,
                             struct tls_context *context, unsigned protocols,
                             const struct client_policy *clients, struct error *error);

/* Refuses before any TLS, and closes the pipe: with a notice if the peer offered the channel, and
 * otherwise with an alert. */
void greeting_refuse(const struct greeting *greeting, struct pipe *pipe, const struct error *why,
                     const char *self);
