#include "common/tls/context.h"

#include <errno.h>
#include <openssl/err.h>

#include "common/tls/catalog.h"
#include "common/tls/connection.h"
#include "common/tls/keylog.h"
#include "common/tls/system.h"

const char *openssl_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : errno == ENOMEM ? "out of memory" : "unknown cause";
}

void suites_write(struct buf *out, const uint16_t *suites, size_t count, uint16_t version)
{
    for (size_t i = 0; i < count; i++) {
        const SSL_CIPHER *cipher = suite_by_id(suites[i]);
        if (!cipher || suite_version(suites[i]) != version)
            continue;
        buf_put_text(out, buf_len(out) ? ":" : "");
        buf_put_text(out, SSL_CIPHER_get_name(cipher));
    }
    buf_put_uint(out, 1, 0);
}

static bool set_suites(SSL_CTX *ssl, const struct tls_policy *policy)
{
    struct buf old = {0};
    struct buf new = {0};
    suites_write(&old, policy->suites, policy->suite_count, TLS_1_2);
    suites_write(&new, policy->suites, policy->suite_count, TLS_1_3);
    bool ok =
        !old.failed &&
        !new.failed &&SSL_CTX_set_ciphersuites(ssl, (const char *)buf_span(&new).data) &&
        (policy->min > TLS_1_2 || SSL_CTX_set_cipher_list(ssl, (const char *)buf_span(&old).data));
    buf_clear(&old);
    buf_clear(&new);
    return ok;
}

static bool set_groups(SSL_CTX *ssl, const struct tls_policy *policy)
{
    struct buf list = {0};
    /* From 3.5 a star asks for a key share. A share for the first classical group too spares a
     * HelloRetryRequest from a peer that has no hybrid one. */
    bool wants_share = OpenSSL_version_num() >= 0x30500000;
    for (size_t i = 0; i < policy->group_count; i++) {
        const struct group *group = group_by_id(policy->groups[i]);
        if (!group_available(group))
            continue;
        buf_printf(&list, "%s%s%s", buf_len(&list) ? ":" : "", wants_share ? "*" : "", group->name);
        wants_share = wants_share && group->nid == 0;
    }
    buf_put_uint(&list, 1, 0);
    bool ok = !list.failed && SSL_CTX_set1_groups_list(ssl, (const char *)buf_span(&list).data);
    buf_clear(&list);
    return ok;
}

static struct tls_context *context_new(const struct tls_policy *policy, struct error *error)
{
    struct tls_context *context = calloc(1, sizeof *context);
    if (!context)
        return fail_memory_null(error);
    context->policy = context->usable = *policy;
    context->records_per_key = RECORDS_PER_KEY;
    if (system_narrow(&context->usable, error))
        return context;
    free(context);
    return NULL;
}

static bool start_openssl(struct tls_context *context, const SSL_METHOD *method)
{
    const struct tls_policy *policy = &context->usable;
    ERR_clear_error();
    SSL_CTX *ssl = context->ssl = SSL_CTX_new(method);
    if (!ssl || !SSL_CTX_set_min_proto_version(ssl, policy->min) ||
        !SSL_CTX_set_max_proto_version(ssl, policy->max) || !set_suites(ssl, policy) ||
        !set_groups(ssl, policy))
        return false;
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION |
                                 SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_clear_options(ssl,
                          SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TLSv1_2 | SSL_OP_NO_TLSv1_3);
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(ssl, 0);
    SSL_CTX_set_max_cert_list(ssl, CHAIN_SENT_MAX_BYTES);
    SSL_CTX_set_info_callback(ssl, tls_note_renegotiation);
    keylog_attach(ssl);
    return true;
}

static struct tls_context *refuse(struct tls_context *context, struct error *error)
{
    error_set(error, CHECK_CONFIG, "this system's OpenSSL refuses the TLS settings: %s",
              openssl_reason());
    tls_context_free(context);
    return NULL;
}

struct tls_context *tls_context_on_engine(const struct engine *engine,
                                          const struct tls_policy *policy,
                                          const struct credential *credential, struct error *error)
{
    struct tls_context *context = context_new(policy, error);
    if (!context)
        return NULL;
    context->engine = engine;
    context->credentials = credential;
    if (!credential || (context->shared = engine->share(credential, error)))
        return context;
    free(context);
    return NULL;
}

struct tls_context *tls_context_client(const struct tls_policy *policy, struct error *error)
{
    struct tls_context *context = context_new(policy, error);
    if (!context)
        return NULL;
    bool ok = start_openssl(context, TLS_client_method()) && tls_prepare_client(context->ssl) &&
              stapling_ask(context->ssl);
    return ok ? context : refuse(context, error);
}

struct tls_context *tls_context_server(const struct tls_policy *policy,
                                       const struct credential *credential, struct error *error)
{
    struct tls_context *context = context_new(policy, error);
    if (!context)
        return NULL;
    context->credentials = credential;
    bool ok = start_openssl(context, TLS_server_method()) && tls_prepare_server(context->ssl) &&
              stapling_offer(context->ssl) && SSL_CTX_set_dh_auto(context->ssl, 1);
    for (const struct credential *each = credential; ok && each; each = each->next)
        ok = SSL_CTX_use_cert_and_key(context->ssl, each->identity->leaf, each->key,
                                      each->identity->intermediates, 1);
    return ok ? context : refuse(context, error);
}

const struct tls_policy *tls_context_policy(const struct tls_context *context)
{
    return &context->policy;
}

const struct tls_policy *tls_context_usable(const struct tls_context *context)
{
    return &context->usable;
}

const struct credential *tls_context_credentials(const struct tls_context *context)
{
    return context->credentials;
}

const char *tls_context_subject(const struct tls_context *context)
{
    return context->credentials->identity->name;
}

void tls_context_free(struct tls_context *context)
{
    if (!context)
        return;
    if (context->shared)
        context->engine->unshare(context->shared);
    SSL_CTX_free(context->ssl);
    if (context->free_tickets)
        context->free_tickets(context);
    free(context);
}
