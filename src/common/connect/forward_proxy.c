#include "common/connect/forward_proxy.h"

#include "common/base/fields.h"
#include "common/base/head.h"
#include "common/http/h1/http1.h"
#include "common/http/tunnel.h"
#include "common/net/url.h"

struct pipe *forward_proxy_ask(const struct forward_proxy *proxy, struct pipe *pipe,
                               const struct host_port *target, struct error *error)
{
    struct task *owner = pipe->owner;
    struct session *session =
        http1_session(pipe, SIDE_CLIENT, "http", &SESSION_LIMITS_DEFAULT, error);
    if (!session)
        return NULL;
    char text[HOST_PORT_TEXT_SIZE];
    pipe = tunnel_open((struct tunnel_carrier){.session = session}, host_port_text(target, text),
                       proxy->fields, error);
    if (pipe)
        pipe_watch(pipe, owner);
    return pipe;
}

enum io forward_proxy_poll(const struct forward_proxy *proxy, struct pipe *pipe,
                           struct error *error)
{
    unsigned status;
    enum io result = tunnel_opened(pipe, &status);
    if (result == IO_OK || result == IO_WAIT)
        return result;
    if (status >= 300)
        error_set(error, CHECK_CONNECTION, "it answered CONNECT with %u %s", status,
                  status_reason(status));
    else
        *error = pipe->error;
    char text[HOST_PORT_TEXT_SIZE];
    error_prefix(error, "the proxy %s", host_port_text(&proxy->hop.where, text));
    return IO_FAILED;
}

bool proxy_load(struct proxy *proxy, const char *typed, const char *source, struct error *error)
{
    struct url url;
    bool ok = url_parse_proxy(typed, &url, error);
    if (ok) {
        buf_wipe(&proxy->fields);
        if (buf_len(&url.userinfo))
            fields_add_basic(&proxy->fields, "proxy-authorization", buf_span(&url.userinfo));
        ok = !proxy->fields.failed || fail_memory(error);
    }
    if (ok)
        proxy->where = url.origin;
    else
        error_prefix(error, "%s", source);
    url_clear(&url);
    return ok;
}
