/* What each call does. Both functions return an errno value, or 0, and log the reason for one. */
#pragma once

#include "client/socket/daemon/tls_socket.h"

struct call_answer {
    struct buf value;
    int fd; /* the answer's own, or -1 */
};

/* CALL_OPEN, on the connection `line`. It may take `*tcp`, and leave -1. */
MUST_CHECK int answer_open(struct user *user, int line, int *tcp, const struct wire_header *header,
                           struct span value, struct call_answer *answer);

/* Any other. `socket` is NULL if the caller showed none that we know. */
MUST_CHECK int answer_call(struct tls_socket *socket, const struct wire_header *header,
                           struct span value, struct call_answer *answer);
