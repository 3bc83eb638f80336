/* The client's tunnels, as parts of a `struct forwarder_ops`. The accepted exchange is the local
 * end: its request is the CONNECT. */
#pragma once

#include "client/local/local.h"

/* An `open`. Any answer but 2xx fails the exchange with CHECK_STATUS. */
enum io tunnel_stream_open(struct forwarder *forwarder, struct request *request,
                           struct exchange **answer, struct error *error);

/* The status of the answer, or 0 if none has come. `answer` may be NULL. */
unsigned tunnel_stream_status(const struct exchange *answer);

/* A `report`. */
void tunnel_stream_report(struct forwarder *forwarder, const struct request *request,
                          const struct exchange *answer, struct report *report);
