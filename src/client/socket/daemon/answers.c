#include "client/socket/daemon/answers.h"

#include <fcntl.h>
#include <hopseal/socket.h>
#include <openssl/pem.h>

#include "client/socket/daemon/accepting.h"
#include "client/socket/daemon/app_pipe.h"
#include "client/socket/daemon/connecting.h"
#include "client/socket/daemon/socket_policy.h"
#include "common/service/telemetry/log.h"

/* ---- Opening ---- */

static int socket_option(int fd, int option)
{
    int value = -1;
    getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

static int open_socket(struct user *user, const struct caller *caller, int *tcp,
                       enum upgrade upgrade, struct call_answer *answer, struct error *error)
{
    union address peer;
    int family = socket_option(*tcp, SO_DOMAIN);
    if ((family != AF_INET && family != AF_INET6) || socket_option(*tcp, SO_TYPE) != SOCK_STREAM ||
        socket_option(*tcp, SO_PROTOCOL) != IPPROTO_TCP)
        return deny(EPROTOTYPE, error, CHECK_CONFIG, "TLS needs a TCP socket");
    if (upgrade && getpeername(*tcp, &peer.any, &(socklen_t){sizeof peer}) < 0)
        return ENOTCONN;
    struct choices *choices = choices_new(user, caller);
    if (!choices)
        return ENOMEM;
    struct tls_socket *socket = tls_socket_new(choices, *tcp, &answer->fd, error);
    *tcp = -1;
    if (!socket)
        return errno_of(error);
    socket->upgrade = upgrade;
    return 0;
}

int answer_open(struct user *user, int line, int *tcp, const struct wire_header *header,
                struct span value, struct call_answer *answer)
{
    struct query query;
    struct caller caller;
    struct error error = {0};
    int number =
        caller_identify(line, &caller) ? query_parse(header, value, &query, &error) : EPERM;
    if (!number)
        number = open_socket(user, &caller, tcp, query.number, answer, &error);
    if (error.check)
        log_report(&(struct report){.error = &error}, false);
    return number;
}

/* ---- Asking ---- */

static void tell_status(struct tls_socket *socket, bool take_error, struct buf *out)
{
    struct wire_status status = socket->status;
    if (tls_socket_tcp(socket) >= 0)
        getsockname(socket->tcp, &status.local.any, &(socklen_t){sizeof status.local});
    if (socket->state == SOCKET_FRESH && socket->upgrade &&
        (socket->upgrade == UPGRADE_CLIENT ? socket->name[0] : accepting_has_key(socket)))
        status.phase = PHASE_UPGRADABLE;
    buf_put(out, span_of(&status, sizeof status));
    if (take_error)
        socket->status.error = 0;
}

static int lend_tcp(const struct tls_socket *socket, struct call_answer *answer)
{
    int tcp = tls_socket_tcp(socket);
    answer->fd = tcp >= 0 ? fcntl(tcp, F_DUPFD_CLOEXEC, 0) : -1;
    return answer->fd >= 0 ? 0 : tcp >= 0 ? ENOBUFS : ESHUTDOWN;
}

static int tell_chain(const struct identity *identity, struct buf *out)
{
    if (!identity)
        return ENODATA;
    BIO *text = BIO_new(BIO_s_mem());
    bool ok = text && PEM_write_bio_X509(text, identity->leaf);
    for (int i = 0; ok && i < sk_X509_num(identity->intermediates); i++)
        ok = PEM_write_bio_X509(text, sk_X509_value(identity->intermediates, i));
    char *bytes;
    long len = ok ? BIO_get_mem_data(text, &bytes) : 0;
    if (ok)
        buf_put(out, span_of(bytes, (size_t)len));
    BIO_free(text);
    return ok ? 0 : ENOMEM;
}

static const struct identity *own_identity(const struct tls_socket *socket)
{
    const struct choices *choices = socket->choices;
    if (socket->path && socket->accepting)
        return socket->path->parties[socket->path->count - 1].identity;
    if (!choices || choices->keyless)
        return choices ? choices->keyless : NULL;
    return choices->credential_count ? choices->credentials[0]->identity : NULL;
}

static int tell_negotiated(const struct tls_socket *socket, uint32_t option, struct buf *out)
{
    if (socket->status.phase != PHASE_CONNECTED)
        return ENOTCONN;
    const struct identity *peer = tls_socket_peer(socket);
    if (option == TLS_PEER_CERTIFICATE_CHAIN)
        return tell_chain(peer, out);
    if (option == TLS_PEER_IDENTITY && !peer)
        return ENODATA;
    buf_put_text(out, option == TLS_ALPN ? socket->guest.chosen : peer->name);
    return 0;
}

static int tell_text(const struct tls_socket *socket, uint32_t option, struct buf *out)
{
    switch (option) {
    case TLS_REMOTE_HOSTNAME:
        buf_put_text(out, socket->accepting ? "" : socket->name);
        return 0;
    case TLS_HOSTNAME:
        buf_put_text(out, socket->accepting && socket->path ? socket->name
                          : socket->choices                 ? socket->choices->served_name
                                                            : "");
        return 0;
    case TLS_CERTIFICATE_CHAIN:
        return tell_chain(own_identity(socket), out);
    case TLS_ALPN:
    case TLS_PEER_IDENTITY:
    case TLS_PEER_CERTIFICATE_CHAIN:
        return tell_negotiated(socket, option, out);
    case TLS_HOPSEAL_REPORT:
        if (socket->state < SOCKET_JOINED)
            return ENOTCONN;
        tls_socket_write_report(socket, out);
        return 0;
    default:
        return ENOPROTOOPT;
    }
}

static int get_option(const struct tls_socket *socket, uint32_t option, struct buf *out)
{
    if (option == TLS_SESSION_TTL) {
        int seconds = socket->choices ? (int)socket->choices->session_seconds : 0;
        buf_put(out, span_of(&seconds, sizeof seconds));
        return 0;
    }
    int number = tell_text(socket, option, out);
    buf_put_uint(out, 1, 0);
    return number;
}

/* ---- Acting ---- */

static int set_option(struct tls_socket *socket, const struct query *query, struct error *error)
{
    /* A plan that was made for other choices must not be started. */
    connecting_clear(socket);
    if (query->number != TLS_REMOTE_HOSTNAME)
        return choices_set(socket->choices, query, error);
    memcpy(socket->name, query->name, NAME_SIZE);
    socket->name_was_set = true;
    return 0;
}

static int tell_route(struct tls_socket *socket, const struct query *query,
                      struct call_answer *answer, struct error *error)
{
    if (!socket->name_was_set)
        memcpy(socket->name, query->name, NAME_SIZE);
    int number = connecting_plan(socket, query->port, error);
    if (number)
        return number;
    struct wire_route route;
    connecting_route(socket, query, &route);
    buf_put(&answer->value, span_of(&route, sizeof route));
    return lend_tcp(socket, answer);
}

static int start(struct tls_socket *socket, struct error *error)
{
    union address peer = {0};
    int number = 0;
    if (socket->upgrade == UPGRADE_SERVER)
        number = accepting_upgrade(socket, error);
    else if (socket->upgrade)
        number = getpeername(socket->tcp, &peer.any, &(socklen_t){sizeof peer}) < 0
                     ? errno
                     : connecting_plan(socket, address_port(&peer), error);
    if (!number && socket->upgrade != UPGRADE_SERVER && !connecting_start(socket))
        number = EINVAL;
    if (number)
        return number;
    socket->ballast = app_pipe_waiting(socket->relay.pipes[PROGRAM]);
    socket->status.phase = PHASE_CONNECTING;
    return 0;
}

static int bind_lent(struct tls_socket *socket, const struct query *query, struct error *error)
{
    if (!socket_policy_lend_port(socket->choices, query->port))
        return deny(EACCES, error, CHECK_CONFIG,
                    "the program may not bind port %u, and the machine's policy does not lend it",
                    query->port);
    return bind(socket->tcp, &query->address.any, address_size(&query->address)) < 0 ? errno : 0;
}

/* For a call that needs a fresh socket. */
static int too_late(const struct tls_socket *socket, enum call_type type)
{
    const struct wire_status *status = &socket->status;
    if (type == CALL_BIND || type == CALL_LISTEN)
        return EINVAL;
    if (status->phase == PHASE_FAILED)
        return status->error ? (int)status->error : ECONNABORTED;
    return status->phase == PHASE_CONNECTING ? EALREADY : EISCONN;
}

static int act(struct tls_socket *socket, const struct query *query, struct call_answer *answer,
               struct error *error)
{
    bool listens_again = query->type == CALL_LISTEN && socket->state == SOCKET_LISTENING;
    switch (query->type) {
    case CALL_STATUS:
        tell_status(socket, query->number, &answer->value);
        return 0;
    case CALL_BORROW:
        return lend_tcp(socket, answer);
    case CALL_GET:
        return get_option(socket, query->number, &answer->value);
    default:
        if (socket->state != SOCKET_FRESH && !listens_again)
            return too_late(socket, query->type);
    }
    switch (query->type) {
    case CALL_SET:
        return set_option(socket, query, error);
    case CALL_START:
        return start(socket, error);
    case CALL_ROUTE:
        return socket->upgrade ? EISCONN : tell_route(socket, query, answer, error);
    case CALL_BIND:
        return bind_lent(socket, query, error);
    case CALL_LISTEN:
        return accepting_listen(socket, (int)query->number, error);
    default:
        return EISCONN;
    }
}

int answer_call(struct tls_socket *socket, const struct wire_header *header, struct span value,
                struct call_answer *answer)
{
    if (!socket)
        return ECONNRESET;
    struct query query;
    struct error error = {0};
    int number = query_parse(header, value, &query, &error);
    if (!number)
        number = act(socket, &query, answer, &error);
    if (number && error.check)
        log_report(&(struct report){.peer = socket->caller,
                                    .url = span_text(socket->target),
                                    .error = &error},
                   false);
    return number;
}
