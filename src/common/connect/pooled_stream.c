#include "common/connect/pooled_stream.h"

#include "common/audit/handshake/keys.h"
#include "common/audit/handshake/message.h"
#include "common/base/head.h"
#include "common/channel/carrier.h"
#include "common/http/tunnel.h"
#include "common/tls/pooled.h"

#define POOLED_AUTHORITY "hopseal:443"

enum {
    POOLED_HEAD_MAX = 1024
};

struct session *pooled_session(struct pipe *pipe, enum side side, uint64_t idle_ms,
                               struct error *error)
{
    const struct tls_facts *facts = tls_facts(pipe);
    if (facts->protocol == PROTOCOL_POOL && facts->params.version == TLS_1_3)
        return carrier_pooled(
            pipe, side, &(struct session_limits){POOLED_CHANNELS_MAX, POOLED_HEAD_MAX, idle_ms},
            error);
    pipe_close(pipe);
    return fail_null(error, CHECK_PROTOCOL, "the peer does not take %s on TLS 1.3",
                     protocol_alpn(PROTOCOL_POOL));
}

void pooled_hello_write(struct buf *out, const struct hello *hello, const struct trail *trail)
{
    struct block body = message_open(out, MESSAGE_HELLO);
    hello_extension_write(out, hello, trail);
    buf_close_block(out, body);
}

struct pipe *pooled_stream_open(struct exchange *exchange, const struct hello *hello,
                                const struct trail *trail, struct error *error)
{
    struct buf message = {0};
    pooled_hello_write(&message, hello, trail);
    struct pipe *pipe = NULL;
    if (message.failed) {
        fail_memory(error);
        exchange_close(exchange, error);
    } else if ((pipe = tunnel_ask(exchange, POOLED_AUTHORITY, error))) {
        pipe_write(pipe, buf_span(&message));
    }
    buf_clear(&message);
    return pipe;
}

struct pipe *pooled_stream_accept(struct exchange *exchange, struct error *error)
{
    struct part part;
    struct span method;
    if (exchange_read(exchange, &part) == IO_OK && fields_find(part.payload, ":method", &method) &&
        span_is(method, "CONNECT"))
        return tunnel_accept(exchange, error);
    error_set(error, CHECK_PROTOCOL, "a stream of a pooled connection is no tunnel");
    exchange_close(exchange, error);
    return NULL;
}

bool pooled_hello_read(struct span message, const char *origin, struct hello *hello,
                       struct trail *trail, struct error *error)
{
    struct span body;
    return message_body(message, MESSAGE_HELLO, &body, error) &&
           hello_extension_read(body, name_is_address(origin) ? "" : origin, hello, trail, error) &&
           (strcmp(hello->origin, origin) == 0 ||
            fail(error, CHECK_HELLO, "the hello is for %s, but the SNI is %s", hello->origin,
                 origin));
}

struct pipe *pooled_stream_bind(struct pipe *stream, const struct hello *hello, struct error *error)
{
    const struct exchange *exchange = tunnel_exchange(stream);
    struct pipe *connection = http2_connection(exchange);
    struct buf context = {0};
    struct pipe *pipe = NULL;
    if (!connection)
        error_set(error, CHECK_CONNECTION, "the pooled connection closed");
    if (connection && pooled_binding_context(&context, hello, http2_stream_id(exchange), error))
        pipe = tls_pooled(stream, connection, buf_span(&context), error);
    else
        pipe_abort(stream);
    buf_clear(&context);
    return pipe;
}
