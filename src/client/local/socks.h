/* SOCKS5 (RFC 1928), as a server that offers CONNECT without authentication. It does no I/O. */
#pragma once

#include "common/base/buf.h"
#include "common/base/name.h"
#include "common/net/loop.h"

enum {
    SOCKS_HANDSHAKE_MS = 10 * 1000,
    SOCKS_MESSAGE_MAX = 262, /* a request with the longest name */
};

enum socks_code {
    SOCKS_SUCCEEDED = 0,
    SOCKS_FAILURE = 1,
    SOCKS_NOT_ALLOWED = 2,
    SOCKS_HOST_UNREACHABLE = 4,
    SOCKS_CONNECTION_REFUSED = 5,
    SOCKS_BAD_COMMAND = 7,
    SOCKS_BAD_ADDRESS_TYPE = 8,
};

/* Start with it zeroed. */
struct socks {
    bool greeted;
    struct host_port target;
};

/* Consumes whole messages from `input` and appends what must be answered to `output`, refusals too.
 * IO_OK once `target` is set, with the rest of `input` being the tunnel's; or IO_WAIT for more. */
MUST_CHECK enum io socks_parse(struct socks *socks, struct buf *input, struct buf *output,
                               struct error *error);

/* The code for the server's answer to CONNECT, where 0 is no answer. */
enum socks_code socks_code_of(unsigned status);

void socks_put_reply(struct buf *output, enum socks_code code);
