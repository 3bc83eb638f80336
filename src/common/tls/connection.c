/* A TLS connection as a pipe. It has no task: its owner's calls drive it, and the lower pipe wakes
 * that owner. */
#include "common/tls/connection.h"

#include <openssl/err.h>
#include <pthread.h>
#include <stdio.h>

#include "common/net/socket.h"
#include "common/tls/pooled.h"

/* ---- The lower pipe as a BIO ---- */

static bool is_ticket_to_hold(const struct tls *tls)
{
    return tls->holds_tickets && !tls->written && SSL_version(tls->ssl) == TLS_1_3 &&
           SSL_get_state(tls->ssl) == TLS_ST_SW_SESSION_TICKET;
}

static int bio_write(BIO *bio, const char *bytes, size_t len, size_t *written)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (is_ticket_to_hold(tls)) {
        buf_put(&tls->held_tickets, span_of(bytes, len));
    } else if (!tls->held_tickets.failed) {
        if (tls->held_tickets.data) {
            pipe_write(tls->pipe.lower, buf_span(&tls->held_tickets));
            buf_clear(&tls->held_tickets);
        }
        pipe_write(tls->pipe.lower, span_of(bytes, len));
    }
    *written = len;
    return !tls->held_tickets.failed || fail_memory(&tls->pipe.error);
}

enum io tls_read_lower(struct tls *tls, uint8_t *into, size_t size, size_t *got)
{
    enum io result = pipe_read(tls->pipe.lower, into, size, got);
    tls->lower_ended = result == IO_END;
    if (result == IO_FAILED && !tls->pipe.error.check)
        tls->pipe.error = tls->pipe.lower->error;
    return result;
}

static int bio_read(BIO *bio, char *into, size_t size, size_t *got)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    enum io result = tls_read_lower(tls, (uint8_t *)into, size, got);
    if (result == IO_WAIT)
        BIO_set_retry_read(bio);
    return result == IO_OK;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)number;
    (void)pointer;
    const struct tls *tls = BIO_get_data(bio);
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && tls->lower_ended);
}

static BIO_METHOD *bio_method;

static void make_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "pipe");
    if (bio_method) {
        BIO_meth_set_write_ex(bio_method, bio_write);
        BIO_meth_set_read_ex(bio_method, bio_read);
        BIO_meth_set_ctrl(bio_method, bio_control);
    }
}

/* ---- Results ---- */

/* Why a peer would have sent this alert, where OpenSSL's own words do not say. */
static const char *explain(int reason)
{
    switch (reason) {
    case SSL_R_TLSV1_UNRECOGNIZED_NAME:
        return "the peer does not serve this name";
    case SSL_R_TLSV1_ALERT_ACCESS_DENIED:
        return "the peer denies access";
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
    case SSL_R_UNSUPPORTED_PROTOCOL:
        return "the two sides allow no common TLS version";
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
    case SSL_R_NO_SHARED_CIPHER:
    case SSL_R_NO_SUITABLE_KEY_SHARE:
        return "the two sides allow no common suite or group";
    case SSL_R_WRONG_VERSION_NUMBER:
        return "the peer does not speak TLS";
    default:
        return NULL;
    }
}

/* In TLS 1.3 a client hears that it was refused only after its own handshake is done. */
static const char *explain_client_refusal(const struct tls *tls, int reason)
{
    if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE ||
        reason == SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED ||
        (reason == SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE && tls->asked_in_vain))
        return "a client certificate is required";
    bool rejected = reason == SSL_R_SSLV3_ALERT_BAD_CERTIFICATE ||
                    reason == SSL_R_TLSV1_ALERT_UNKNOWN_CA ||
                    reason == SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED;
    return rejected && !tls->accepting ? "the peer refused the client certificate" : NULL;
}

static void describe_failure(struct tls *tls, bool opening, int code, const char *reason)
{
    struct error *error = &tls->pipe.error;
    const char *refusal = explain_client_refusal(tls, code);
    const char *meaning = opening ? explain(code) : NULL;
    if (error->check == CHECK_CONNECTION && opening && !error->reporter[0])
        error_set(error, CHECK_TLS, "the TLS handshake failed: %s", error->message);
    if (error->check)
        return;
    if (tls->renegotiation_refused)
        error_set(error, tls->accepting ? CHECK_TLS : CHECK_CONNECTION,
                  "the peer asked for a TLS renegotiation, which is refused");
    else if (refusal)
        error_set(error, CHECK_CLIENT_CERTIFICATE, "%s", refusal);
    else if (tls->lower_ended && opening)
        error_set(error, CHECK_TLS, "the peer closed the connection during the TLS handshake");
    else if (tls->lower_ended)
        error_set(error, CHECK_TRUNCATED, "the connection closed without a TLS close_notify");
    else if (meaning)
        error_set(error, CHECK_TLS, "the TLS handshake failed: %s (%s)", meaning, reason);
    else if (opening)
        error_set(error, CHECK_TLS, "the TLS handshake failed: %s", reason);
    else
        error_set(error, CHECK_CONNECTION, "TLS failed: %s", reason);
}

enum io tls_fail(struct tls *tls, bool opening, int reason, const char *text)
{
    bool from_below = tls->pipe.error.check;
    describe_failure(tls, opening, reason, text);
    if (tls->label[0] && !from_below) {
        error_prefix(&tls->pipe.error, "%s", tls->label);
        tls->pipe.error.details |= ERROR_IN_LAYER;
    }
    tls->state = TLS_FAILED;
    return IO_FAILED;
}

enum io tls_outcome(struct tls *tls, int result)
{
    /* A server may do without the renegotiation that it asked for. A client has no cause to ask. */
    if (tls->renegotiation_refused && tls->accepting)
        return tls_fail(tls, false, 0, "");
    if (result > 0)
        return IO_OK;
    int kind = SSL_get_error(tls->ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return IO_WAIT;
    if (kind == SSL_ERROR_ZERO_RETURN && tls->state == TLS_OPEN)
        return IO_END;
    bool opening = !SSL_is_init_finished(tls->ssl) && tls->state != TLS_OPEN;
    int reason = ERR_GET_REASON(ERR_peek_error());
    return tls_fail(tls, opening, reason, openssl_reason());
}

/* ---- The end of a handshake that was used early ---- */

static void write_held_output(struct tls *tls)
{
    struct buf held = buf_take(&tls->held_output);
    pipe_write(&tls->pipe, buf_span(&held));
    buf_clear(&held);
}

static enum io read_early_data(struct tls *tls)
{
    for (;;) {
        uint8_t piece[4096];
        size_t len = 0;
        int result = SSL_read_early_data(tls->ssl, piece, sizeof piece, &len);
        if (result == SSL_READ_EARLY_DATA_ERROR)
            return tls_outcome(tls, 0);
        if (result == SSL_READ_EARLY_DATA_FINISH) {
            tls->state = TLS_HALF_OPEN;
            return IO_OK;
        }
        buf_put(&tls->early_input, span_of(piece, len));
    }
}

enum io tls_finish(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    if (tls->state != TLS_EARLY && tls->state != TLS_HALF_OPEN)
        return tls->state == TLS_FAILED ? IO_FAILED : IO_OK;
    ERR_clear_error();
    enum io result = tls->state == TLS_EARLY ? read_early_data(tls) : IO_OK;
    if (result == IO_OK)
        result = tls_outcome(tls, SSL_do_handshake(tls->ssl));
    if (tls->early_input.failed || tls->held_output.failed) {
        fail_memory(&pipe->error);
        tls->state = TLS_FAILED;
        result = IO_FAILED;
    }
    if (result == IO_OK) {
        tls->state = TLS_OPEN;
        write_held_output(tls);
    }
    if (result != IO_WAIT && tls->facts.early)
        task_wake(pipe->owner);
    return result;
}

/* ---- The pipe ---- */

/* The queue is nearly always empty, and looking costs far less than clearing. */
static void clear_errors(void)
{
    if (ERR_peek_error())
        ERR_clear_error();
}

static bool tls_is_dry(struct pipe *pipe)
{
    const struct tls *tls = tls_of(pipe);
    return tls->state == TLS_OPEN && !tls->engine && !tls->read_ended && !tls->early_input.data &&
           pipe_is_dry(pipe->lower) && !SSL_has_pending(tls->ssl);
}

/* To read a ticket OpenSSL 3.0 sets up its write buffer too, and keeps it until the next write. An
 * empty one sends nothing. */
static void release_write_buffer(struct tls *tls)
{
    size_t written;
    tls->got_ticket = false;
    if (tls->state == TLS_OPEN && !tls->write_ended && !SSL_in_init(tls->ssl))
        SSL_write_ex(tls->ssl, "", 0, &written);
}

static enum io tls_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    struct tls *tls = tls_of(pipe);
    enum io result = tls_finish(pipe);
    if (result == IO_OK && tls->read_ended)
        return IO_END;
    struct span early = span_first(buf_span(&tls->early_input), size);
    if (early.len && result != IO_FAILED) {
        memcpy(into, early.data, early.len);
        buf_consume(&tls->early_input, early.len);
        *got = early.len;
    }
    clear_errors();
    while (result == IO_OK && *got < size) {
        size_t len = 0;
        result = tls->engine
                     ? tls->engine->read(tls, into + *got, size - *got, &len)
                     : tls_outcome(tls, SSL_read_ex(tls->ssl, into + *got, size - *got, &len));
        *got += len;
        tls->records_read += len > 0;
        if (result == IO_OK && tls_is_dry(pipe))
            result = IO_WAIT;
    }
    tls->read_ended = result == IO_END;
    if (tls->got_ticket && (result == IO_OK || result == IO_WAIT))
        release_write_buffer(tls);
    if (tls->state == TLS_OPEN && tls->held_output.data && !SSL_in_init(tls->ssl)) {
        write_held_output(tls);
        task_wake(pipe->owner);
    }
    if (tls_keep_keys_fresh(tls) == IO_FAILED)
        result = IO_FAILED;
    return *got ? IO_OK : result;
}

static bool can_write(const struct tls *tls)
{
    return (tls->state == TLS_OPEN || tls->state == TLS_HALF_OPEN || tls->state == TLS_EARLY) &&
           !tls->write_ended;
}

static enum io openssl_write(struct tls *tls, struct span bytes)
{
    if ((tls->facts.early || tls->state == TLS_OPEN) && SSL_in_init(tls->ssl)) {
        buf_put(&tls->held_output, bytes);
        return tls->held_output.failed ? fail_io_memory(&tls->pipe.error) : IO_OK;
    }
    clear_errors();
    size_t written;
    int result = tls->state != TLS_OPEN
                     ? SSL_write_early_data(tls->ssl, bytes.data, bytes.len, &written)
                     : SSL_write_ex(tls->ssl, bytes.data, bytes.len, &written);
    return tls_outcome(tls, result);
}

static void tls_write(struct pipe *pipe, struct span bytes)
{
    struct tls *tls = tls_of(pipe);
    tls->written = true;
    tls->late_requests = 0;
    tls->records_written += (bytes.len + RECORD_MAX - 1) / RECORD_MAX;
    if (!can_write(tls) ||
        ((tls->engine ? tls->engine->write : openssl_write)(tls, bytes) == IO_OK &&
         tls_keep_keys_fresh(tls) == IO_OK))
        return;
    /* The BIO takes everything, so a write that did not finish can never be taken up again. */
    if (!pipe->error.check)
        error_set(&pipe->error, CHECK_TLS, "the peer did not finish the TLS handshake");
    tls->state = TLS_FAILED;
    task_wake(pipe->owner);
}

static enum io tls_room(struct pipe *pipe)
{
    if (tls_of(pipe)->state == TLS_FAILED)
        return IO_FAILED;
    if (buf_len(&tls_of(pipe)->held_output))
        return IO_WAIT;
    return io_outcome(pipe_room(pipe->lower), &pipe->lower->error, &pipe->error);
}

static void tls_shutdown(struct pipe *pipe)
{
    struct tls *tls = tls_of(pipe);
    if (can_write(tls) && tls->engine) {
        tls->engine->notify_close(tls);
    } else if (can_write(tls)) {
        ERR_clear_error();
        SSL_shutdown(tls->ssl);
        ERR_clear_error();
    }
    tls->write_ended = true;
    pipe_shutdown(pipe->lower);
}

static void tls_close(struct pipe *pipe, bool clean)
{
    struct tls *tls = tls_of(pipe);
    if (clean)
        tls_shutdown(pipe);
    /* After a TLS failure the queue ends in an alert, which is how the peer learns the cause. */
    (clean || tls->state == TLS_FAILED ? pipe_close : pipe_abort)(pipe->lower);
    if (tls->engine)
        tls->engine->close(tls);
    SSL_free(tls->ssl);
    identity_release(tls->facts.peer);
    identity_release(tls->ticket.peer);
    identity_release(tls->own_identity);
    EVP_PKEY_free(tls->own_key);
    buf_clear(&tls->early_input);
    buf_clear(&tls->held_output);
    buf_clear(&tls->held_tickets);
    buf_clear(&tls->extension);
    free(tls);
}

static const struct pipe_ops tls_ops = {tls_read,     tls_write, tls_room,
                                        tls_shutdown, tls_close, tls_is_dry};

static bool attach_openssl(struct tls *tls, SSL_CTX *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_bio_method);
    tls->ssl = bio_method ? SSL_new(context) : NULL;
    BIO *bio = tls->ssl ? BIO_new(bio_method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    return SSL_set_app_data(tls->ssl, tls);
}

struct tls *tls_new(struct pipe *lower, struct tls_context *context, struct error *error)
{
    /* OpenSSL's own read-ahead moves all that it holds for each record that it takes. */
    socket_read_ahead(lower);
    struct tls *tls = calloc(1, sizeof *tls);
    if (tls) {
        tls->pipe = (struct pipe){.ops = &tls_ops, .owner = lower->owner, .lower = lower};
        tls->engine = context->engine;
        tls->records_per_key = context->records_per_key;
        tls->state = TLS_HANDSHAKING;
        if (tls->engine || attach_openssl(tls, context->ssl))
            return tls;
    }
    pipe_abort(tls ? &tls->pipe : lower);
    return fail_memory_null(error);
}

void tls_hold_tickets(struct pipe *pipe)
{
    tls_of(pipe)->holds_tickets = true;
}

void tls_set_label(struct pipe *pipe, const char *label)
{
    snprintf(tls_of(pipe)->label, TLS_LABEL_SIZE, "%s", label);
}

const struct tls_facts *tls_facts(struct pipe *pipe)
{
    const struct tls_facts *pooled = tls_pooled_facts(pipe);
    return pooled ? pooled : &tls_of(pipe)->facts;
}
