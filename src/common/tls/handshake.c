/* Starting and running a TLS handshake, on either side. */
#include <openssl/err.h>
#include <stdio.h>

#include "common/base/reader.h"
#include "common/tls/catalog.h"
#include "common/tls/connection.h"
#include "common/tls/pooled.h"

/* ---- The peer's certificate ---- */

enum protocol selected_protocol(const SSL *ssl)
{
    const unsigned char *alpn;
    unsigned len;
    SSL_get0_alpn_selected(ssl, &alpn, &len);
    return protocol_of_alpn(span_of(alpn, len));
}

/* Before 3.0.15, OpenSSL lets a server choose a protocol that was never offered. */
static bool check_choice(struct tls *tls)
{
    const unsigned char *alpn;
    unsigned len;
    SSL_get0_alpn_selected(tls->ssl, &alpn, &len);
    struct span chosen = span_of(alpn, len);
    struct reader offers = reader_of(tls->guest ? tls->guest->alpn : span_of(NULL, 0));
    bool known = !len || protocol_of_alpn(chosen) & tls->protocols;
    while (!known && reader_more(&offers))
        known = span_equal(read_block(&offers, 1), chosen);
    return known ||
           fail(&tls->pipe.error, CHECK_TLS, "the peer chose a protocol that was not offered");
}

static struct identity *verify_peeler(struct tls *tls, struct span chain)
{
    struct error *error = &tls->pipe.error;
    struct identity *peeler = anchors_verify(tls->middlebox_anchors, chain, USAGE_MIDDLEBOX,
                                             tls->peeler_of, time(NULL), error);
    if (!peeler || identity_has_name(peeler, tls->name))
        return peeler;
    error_set(error, CHECK_MIDDLEBOX_CERTIFICATE, "the certificate is for %s, and not for %s",
              peeler->name, tls->name);
    identity_release(peeler);
    return NULL;
}

static struct identity *verify_middlebox(struct tls *tls, struct identity *claimed)
{
    struct error error = {0};
    struct identity *anchored = anchors_verify(tls->middlebox_anchors, claimed->chain,
                                               USAGE_MIDDLEBOX, tls->name, time(NULL), &error);
    tls->facts.unanchored = !anchored && tls->defers && check_is_refusal(error.check) &&
                            grant_covers(claimed->grant, tls->name) &&
                            !anchors_disown(tls->middlebox_anchors, claimed, time(NULL));
    if (tls->facts.unanchored)
        return identity_hold(claimed);
    if (!anchored)
        tls->pipe.error = error;
    return anchored;
}

static struct identity *verify_chain(struct tls *tls, struct span chain)
{
    struct error *error = &tls->pipe.error;
    if (SSL_is_server(tls->ssl))
        return client_policy_verify(tls->clients, chain, span_of(NULL, 0), time(NULL), error);
    if (!check_choice(tls))
        return NULL;
    if (tls->peeler_of)
        return verify_peeler(tls, chain);
    if (selected_protocol(tls->ssl) & PROTOCOLS_OF_SEGMENTS) {
        struct identity *claimed = identity_parse(chain, CHECK_ORIGIN_CERTIFICATE, error);
        if (!claimed)
            return NULL;
        bool is_middlebox = claimed->grant;
        struct identity *middlebox = is_middlebox ? verify_middlebox(tls, claimed) : NULL;
        identity_release(claimed);
        if (is_middlebox)
            return middlebox;
    }
    return anchors_verify(tls->origin_anchors, chain, USAGE_ORIGIN, tls->name, time(NULL), error);
}

static int on_peer_chain(X509_STORE_CTX *store, void *unused)
{
    (void)unused;
    const SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct tls *tls = SSL_get_app_data(ssl);
    struct buf chain = {0};
    chain_write(&chain, X509_STORE_CTX_get0_cert(store), X509_STORE_CTX_get0_untrusted(store));
    identity_release(tls->facts.peer);
    tls->facts.peer = NULL;
    if (chain.failed)
        fail_memory(&tls->pipe.error);
    else
        tls->facts.peer = verify_chain(tls, buf_span(&chain));
    buf_clear(&chain);
    if (SSL_is_server(ssl) && !is_worth_a_ticket(tls->facts.peer))
        SSL_set_num_tickets(tls->ssl, 0);
    X509_STORE_CTX_set_error(store, tls->facts.peer ? X509_V_OK : X509_V_ERR_CERT_REJECTED);
    return tls->facts.peer != NULL;
}

/* ---- Connecting ---- */

static int on_certificate_request(SSL *ssl, void *unused)
{
    (void)unused;
    struct tls *tls = SSL_get_app_data(ssl);
    if (selected_protocol(ssl) & PROTOCOLS_OF_SEGMENTS)
        return fail(&tls->pipe.error, CHECK_TLS,
                    "a channel's segment may not ask for a certificate");
    if (tls->state == TLS_OPEN && !tls_allow_late_request(tls))
        return 0;
    const struct identity *own = tls->own_identity;
    tls->asked_in_vain = !own;
    return !own || SSL_use_cert_and_key(ssl, own->leaf, tls->own_key, own->intermediates, 1);
}

static int add_extension(SSL *ssl, unsigned type, unsigned where, const unsigned char **data,
                         size_t *len, X509 *certificate, size_t index, int *alert, void *unused)
{
    (void)type, (void)where, (void)certificate, (void)index, (void)alert, (void)unused;
    const struct tls *tls = SSL_get_app_data(ssl);
    struct span extension = buf_span(&tls->extension);
    *data = extension.data;
    *len = extension.len;
    return extension.len > 0;
}

bool tls_prepare_client(SSL_CTX *ssl)
{
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(ssl, on_peer_chain, NULL);
    SSL_CTX_set_cert_cb(ssl, on_certificate_request, NULL);
    SSL_CTX_set_post_handshake_auth(ssl, 1);
    return SSL_CTX_add_custom_ext(ssl, HELLO_EXTENSION, SSL_EXT_CLIENT_HELLO, add_extension, NULL,
                                  NULL, NULL, NULL);
}

/* ---- Accepting ---- */

static struct span offered(SSL *ssl, unsigned type)
{
    struct span data = {0};
    SSL_client_hello_get0_ext(ssl, type, &data.data, &data.len);
    return data;
}

/* We routed on the first ClientHello, so one sent after a HelloRetryRequest may not differ. */
static int on_client_hello(SSL *ssl, int *alert, void *unused)
{
    (void)unused;
    struct tls *tls = SSL_get_app_data(ssl);
    char sni[NAME_SIZE] = "";
    struct span name = offered(ssl, TLSEXT_TYPE_server_name);
    bool channel = tls->facts.protocol == PROTOCOL_CHANNEL;
    if ((!name.len || server_name_read(name, sni)) && strcmp(sni, tls->name) == 0 &&
        (!channel || span_equal(offered(ssl, HELLO_EXTENSION), buf_span(&tls->extension))))
        return SSL_CLIENT_HELLO_SUCCESS;
    error_set(&tls->pipe.error, channel ? CHECK_HELLO : CHECK_TLS,
              "the ClientHello changed after a HelloRetryRequest");
    *alert = SSL_AD_ILLEGAL_PARAMETER;
    return SSL_CLIENT_HELLO_ERROR;
}

static int select_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *len,
                           const unsigned char *list, unsigned list_len, void *unused)
{
    (void)unused;
    const struct tls *tls = SSL_get_app_data(ssl);
    if (tls->guest && tls->guest->alpn.len)
        return SSL_select_next_proto((unsigned char **)chosen, len, tls->guest->alpn.data,
                                     (unsigned)tls->guest->alpn.len, list,
                                     list_len) == OPENSSL_NPN_NEGOTIATED
                   ? SSL_TLSEXT_ERR_OK
                   : SSL_TLSEXT_ERR_ALERT_FATAL;
    const char *alpn = protocol_alpn(tls->facts.protocol);
    *chosen = (const unsigned char *)alpn;
    *len = (unsigned char)strlen(alpn);
    return *len ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

const struct credential *tls_own_credential(const struct tls *tls)
{
    if (SSL_session_reused(tls->ssl))
        return tls->ticket.own;
    const struct credential *own = tls->credentials;
    while (own->next && own->key != SSL_get_privatekey(tls->ssl))
        own = own->next;
    return own;
}

static bool ask_for_certificate(struct tls *tls, const struct client_policy *clients)
{
    tls->clients = clients;
    int if_absent = clients->optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
    SSL_set_verify(tls->ssl, SSL_VERIFY_PEER | if_absent, NULL);
    STACK_OF(X509) *authorities = client_policy_authorities(clients);
    bool ok = authorities != NULL;
    for (int i = 0; ok && i < sk_X509_num(authorities); i++)
        ok = SSL_add_client_CA(tls->ssl, sk_X509_value(authorities, i));
    sk_X509_pop_free(authorities, X509_free);
    return ok;
}

bool tls_prepare_server(SSL_CTX *ssl)
{
    SSL_CTX_set_client_hello_cb(ssl, on_client_hello, NULL);
    SSL_CTX_set_cert_verify_callback(ssl, on_peer_chain, NULL);
    SSL_CTX_set_alpn_select_cb(ssl, select_protocol, NULL);
    /* OpenSSL hides an extension that was never registered. */
    return SSL_CTX_add_custom_ext(ssl, HELLO_EXTENSION, SSL_EXT_CLIENT_HELLO, NULL, NULL, NULL,
                                  NULL, NULL);
}

/* ---- Starting ---- */

static bool reorder(SSL *ssl, const struct tls_policy *policy, const struct suite_order *order,
                    uint16_t version)
{
    struct buf usual = {0};
    struct buf wanted = {0};
    suites_write(&usual, policy->suites, policy->suite_count, version);
    suites_write(&wanted, order->suites, order->count, version);
    const char *list = (const char *)buf_span(&wanted).data;
    bool ok = !usual.failed && !wanted.failed;
    if (ok && !span_equal(buf_span(&usual), buf_span(&wanted))) {
        if (buf_len(&wanted) > 1) /* more than its NUL */
            ok = (version == TLS_1_3 ? SSL_set_ciphersuites : SSL_set_cipher_list)(ssl, list);
        else if (version == TLS_1_3)
            ok = SSL_set_max_proto_version(ssl, TLS_1_2);
        else
            ok = SSL_set_min_proto_version(ssl, TLS_1_3);
    }
    buf_clear(&usual);
    buf_clear(&wanted);
    return ok;
}

static struct pipe *start(struct tls *tls, bool ok, const struct tls_context *context,
                          const struct suite_order *order, struct error *error)
{
    const struct tls_policy *policy = &context->usable;
    struct suite_order usable = {0};
    for (size_t i = 0; i < order->count; i++)
        if (numbers_hold(policy->suites, policy->suite_count, order->suites[i]))
            usable.suites[usable.count++] = order->suites[i];
    if (ok && !tls->extension.failed &&
        (!order->count || (reorder(tls->ssl, policy, &usable, TLS_1_3) &&
                           reorder(tls->ssl, policy, &usable, TLS_1_2))))
        return &tls->pipe;
    error_set(error, CHECK_INTERNAL, "cannot start TLS: %s", openssl_reason());
    pipe_abort(&tls->pipe);
    return NULL;
}

static struct pipe *start_engine(struct tls *tls, bool ok)
{
    if (!ok)
        pipe_abort(&tls->pipe);
    return ok ? &tls->pipe : NULL;
}

struct pipe *tls_connect(struct pipe *lower, struct tls_context *context,
                         const struct tls_request *request, struct error *error)
{
    struct tls *tls = tls_new(lower, context, error);
    if (!tls)
        return NULL;
    snprintf(tls->name, sizeof tls->name, "%s", request->name);
    buf_put(&tls->extension, request->extension);
    tls->origin_anchors = request->origin_anchors;
    tls->middlebox_anchors = request->middlebox_anchors;
    tls->peeler_of = request->peeler_of;
    tls->defers = request->defers;
    if (request->credential && EVP_PKEY_up_ref(request->credential->key)) {
        tls->own_key = request->credential->key;
        tls->own_identity = identity_hold(request->credential->identity);
    }
    if (tls->engine)
        return start_engine(tls, tls->engine->connect(tls, context, request, error));
    SSL_set_connect_state(tls->ssl);
    tls->guest = request->guest;
    tls->protocols = tls->guest ? 0 : request->protocols;
    bool of_daemons = request->protocols & PROTOCOLS_OF_DAEMONS;
    bool ready =
        !context->resume || of_daemons || context->resume(tls, context, request->resume_suite);

    struct buf alpn = {0};
    if (tls->guest)
        buf_put(&alpn, tls->guest->alpn);
    else
        protocols_write(&alpn, request->protocols);
    bool unnamed = name_is_address(tls->name) && !of_daemons;
    bool ok = ready && !alpn.failed &&
              SSL_set_alpn_protos(tls->ssl, buf_span(&alpn).data, (unsigned)buf_len(&alpn)) == 0 &&
              (unnamed || SSL_set_tlsext_host_name(tls->ssl, tls->name));
    buf_clear(&alpn);
    return start(tls, ok, context, &request->order, error);
}

struct pipe *tls_accept(struct pipe *lower, struct tls_context *context,
                        const struct tls_answer *answer, struct error *error)
{
    struct tls *tls = tls_new(lower, context, error);
    if (!tls)
        return NULL;
    tls->accepting = true;
    tls->credentials = tls->facts.own = context->credentials;
    tls->first_turn = answer->is_layer || lower->lower ? TURN_UNDER_WAY : TURN_NEW;
    if (tls->engine)
        return start_engine(tls, tls->engine->accept(tls, context, answer, error));
    SSL_set_accept_state(tls->ssl);
    tls->guest = answer->guest;
    tls->holds_tickets = tls->guest;
    memcpy(tls->name, answer->hello->sni, sizeof tls->name);
    tls->facts.protocol = answer->protocol;
    if (answer->protocol == PROTOCOL_CHANNEL) {
        buf_put(&tls->extension, span_of(answer->hello->extension, answer->hello->extension_len));
        tls->state = TLS_FIRST_FLIGHT;
        return start(tls, true, context, &answer->order, error);
    }
    bool asks = answer->clients && answer->clients->anchors;
    bool resumes = context->resume && !(answer->protocol & PROTOCOLS_OF_DAEMONS);
    bool ok = (!asks || ask_for_certificate(tls, answer->clients)) &&
              (!resumes || context->resume(tls, context, 0));
    return start(tls, ok, context, &answer->order, error);
}

/* ---- Running ---- */

bool tls_export_binding(struct tls *tls, struct span context, uint8_t binding[BINDING_SIZE],
                        struct error *error)
{
    return SSL_export_keying_material(tls->ssl, binding, BINDING_SIZE, BINDING_LABEL,
                                      strlen(BINDING_LABEL), context.data, context.len, 1) == 1 ||
           fail(error, CHECK_INTERNAL, "the TLS exporter failed: %s", openssl_reason());
}

static bool take_binding(struct tls *tls)
{
    struct error *error = &tls->pipe.error;
    /* Without it, two TLS 1.2 connections can be made to share their exporter's value. */
    if (tls->facts.params.version == TLS_1_2 && SSL_get_extms_support(tls->ssl) != 1)
        return fail(error, CHECK_SEGMENT_POLICY,
                    "a TLS 1.2 segment needs the extended master secret");
    return tls_export_binding(tls, span_text(""), tls->facts.params.binding, error);
}

static bool take_resumed_peer(struct tls *tls)
{
    if (!SSL_session_reused(tls->ssl))
        return true;
    if (tls->facts.protocol == PROTOCOL_CHANNEL)
        return fail(&tls->pipe.error, CHECK_TLS, "a channel's segment may not be resumed");
    tls->facts.peer = tls->ticket.peer ? identity_hold(tls->ticket.peer) : NULL;
    return true;
}

static bool tell_guest(struct tls *tls)
{
    const unsigned char *alpn;
    unsigned len;
    SSL_get0_alpn_selected(tls->ssl, &alpn, &len);
    return span_to_text(span_of(alpn, len), tls->guest->chosen, sizeof tls->guest->chosen) ||
           fail(&tls->pipe.error, CHECK_TLS, "the chosen protocol's name is no text");
}

static enum io become(struct tls *tls, enum tls_state state)
{
    struct tls_facts *facts = &tls->facts;
    facts->protocol = selected_protocol(tls->ssl);
    facts->params.version = (uint16_t)SSL_version(tls->ssl);
    facts->params.suite = SSL_CIPHER_get_protocol_id(SSL_get_current_cipher(tls->ssl));
    facts->params.group = group_id_of((int)SSL_get_negotiated_group(tls->ssl));
    facts->own = tls->accepting ? tls_own_credential(tls) : NULL;
    buf_clear(&tls->extension);
    bool ok = (tls->accepting || check_choice(tls)) && take_resumed_peer(tls) &&
              (!tls->guest || tell_guest(tls)) &&
              (facts->protocol != PROTOCOL_CHANNEL || take_binding(tls));
    tls->state = ok ? state : TLS_FAILED;
    return ok ? IO_OK : IO_FAILED;
}

static enum io send_first_flight(struct tls *tls)
{
    uint8_t first;
    size_t len = 0;
    int result = SSL_read_early_data(tls->ssl, &first, 1, &len);
    if (SSL_get_early_data_status(tls->ssl) == SSL_EARLY_DATA_ACCEPTED) {
        if (result == SSL_READ_EARLY_DATA_ERROR && tls_outcome(tls, 0) == IO_FAILED)
            return IO_FAILED;
        buf_put(&tls->early_input, span_of(&first, len));
        tls->facts.early = true;
        return become(tls, result == SSL_READ_EARLY_DATA_FINISH ? TLS_HALF_OPEN : TLS_EARLY);
    }
    if (result != SSL_READ_EARLY_DATA_FINISH)
        return tls_outcome(tls, 0);
    /* FINISH also follows a HelloRetryRequest, when there are no keys yet. */
    if (tls->facts.protocol == PROTOCOL_CHANNEL && SSL_version(tls->ssl) == TLS_1_3 &&
        SSL_get_finished(tls->ssl, &first, 1) > 0 && !SSL_is_init_finished(tls->ssl))
        return become(tls, TLS_HALF_OPEN);
    tls->state = TLS_HANDSHAKING;
    return IO_WAIT;
}

static bool take_turn(struct tls *tls)
{
    struct task *owner = tls->pipe.owner;
    if (tls->begun)
        return !pipe_is_dry(tls->pipe.lower) && task_take_turn(owner, TURN_UNDER_WAY);
    tls->begun = !tls->accepting || task_take_turn(owner, tls->first_turn);
    return tls->begun;
}

enum io tls_handshake(struct pipe *pipe)
{
    if (tls_pooled_facts(pipe))
        return IO_OK;
    struct tls *tls = tls_of(pipe);
    if (tls->state != TLS_FIRST_FLIGHT && tls->state != TLS_HANDSHAKING)
        return tls->state == TLS_FAILED ? IO_FAILED : IO_OK;
    if (!take_turn(tls))
        return IO_WAIT;
    if (tls->engine)
        return tls->engine->handshake(tls);
    enum io result = IO_WAIT;
    ERR_clear_error();
    if (tls->state == TLS_FIRST_FLIGHT)
        result = send_first_flight(tls);
    if (tls->state == TLS_HANDSHAKING) {
        result = tls_outcome(tls, SSL_do_handshake(tls->ssl));
        if (result == IO_OK)
            result = become(tls, TLS_OPEN);
    }
    const SSL_CIPHER *chosen = result == IO_WAIT ? SSL_get_pending_cipher(tls->ssl) : NULL;
    if (chosen)
        tls->facts.params.suite = SSL_CIPHER_get_protocol_id(chosen);
    return result;
}
