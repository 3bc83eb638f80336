#include "common/tls/protocol.h"

const char *protocol_alpn(enum protocol protocol)
{
    return protocol == PROTOCOL_POOL      ? "hopseal-pool/1"
           : protocol == PROTOCOL_REPLICA ? "hopseal-replica/1"
           : protocol == PROTOCOL_CHANNEL ? HOPSEAL_ALPN
           : protocol == PROTOCOL_HTTP2   ? "h2"
           : protocol == PROTOCOL_HTTP1   ? "http/1.1"
                                          : "";
}

enum protocol protocol_of_alpn(struct span alpn)
{
    for (unsigned each = PROTOCOL_LAST; each; each >>= 1)
        if (span_is(alpn, protocol_alpn(each)))
            return each;
    return PROTOCOL_NONE;
}

enum protocol protocol_best(unsigned protocols)
{
    unsigned best = PROTOCOL_LAST;
    while (best && !(protocols & best))
        best >>= 1;
    return best;
}

void protocols_write(struct buf *out, unsigned protocols)
{
    for (unsigned each = PROTOCOL_LAST; each; each >>= 1)
        if (protocols & each)
            buf_put_block(out, 1, span_text(protocol_alpn(each)));
}
