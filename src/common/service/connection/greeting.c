#include "common/service/connection/greeting.h"

#include "common/channel/handshake_io.h"
#include "common/connect/segment.h"

enum io greeting_peek(struct greeting *greeting, struct pipe *pipe, struct error *error)
{
    struct client_hello *tls = &greeting->tls;
    enum io result = client_hello_peek(pipe, tls, error);
    greeting->pooled = result == IO_OK && tls->protocols == PROTOCOL_POOL;
    greeting->channel = result == IO_OK && tls->protocols & PROTOCOL_CHANNEL;
    if (greeting->channel &&
        !hello_extension_read(span_of(tls->extension, tls->extension_len), tls->sni,
                              &greeting->hello, &greeting->trail, error)) {
        greeting->hello = (struct hello){0};
        return IO_FAILED;
    }
    return result;
}

const char *greeting_name(const struct greeting *greeting)
{
    return greeting->hello.origin[0] ? greeting->hello.origin : greeting->tls.sni;
}

struct pipe *greeting_answer(const struct greeting *greeting, struct pipe *pipe,
                             struct tls_context *context, unsigned protocols,
                             const struct client_policy *clients, struct error *error)
{
    struct tls_answer answer = {
        .hello = &greeting->tls,
        .protocol = protocol_best(greeting->tls.protocols & protocols),
        .clients = clients,
    };
    suite_order_for(context, &greeting->trail, &answer.order);
    return tls_accept(pipe, context, &answer, error);
}

static enum alert alert_for(enum check check)
{
    if (check == CHECK_ROUTE)
        return ALERT_UNRECOGNIZED_NAME;
    if (check == CHECK_TLS || check == CHECK_HELLO || check == CHECK_LIMIT)
        return ALERT_HANDSHAKE_FAILURE;
    return check_is_refusal(check) ? ALERT_ACCESS_DENIED : ALERT_INTERNAL_ERROR;
}

void greeting_refuse(const struct greeting *greeting, struct pipe *pipe, const struct error *why,
                     const char *self)
{
    /* Without the extension the peer is no party to a channel, and could not read a notice. */
    if (greeting->channel && greeting->tls.extension_len) {
        handshake_io_refuse(pipe, why, self);
        return;
    }
    alert_write(pipe, alert_for(why->check));
    pipe_close(pipe);
}
