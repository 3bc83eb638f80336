#include "common/tls/gnutls/certificates.h"

#include <openssl/pem.h>
#include <stdlib.h>

#include "common/pki/verify.h"

static gnutls_datum_t datum_of(BIO *memory)
{
    char *data = NULL;
    long len = BIO_get_mem_data(memory, &data);
    return (gnutls_datum_t){(unsigned char *)data, (unsigned)len};
}

static bool write_certificates(BIO *out, STACK_OF(X509) * certificates)
{
    for (int i = 0; i < sk_X509_num(certificates); i++)
        if (!PEM_write_bio_X509(out, sk_X509_value(certificates, i)))
            return false;
    return true;
}

static int give_staple(gnutls_session_t handle, void *context, gnutls_datum_t *response)
{
    (void)handle;
    const struct credential *credential = context;
    struct span staple = buf_span(&credential->staple);
    if (!staple.len)
        return GNUTLS_E_NO_CERTIFICATE_STATUS;
    *response = (gnutls_datum_t){malloc(staple.len), (unsigned)staple.len};
    if (!response->data)
        return GNUTLS_E_MEMORY_ERROR;
    memcpy(response->data, staple.data, staple.len);
    return 0;
}

static int add_credential(gnutls_certificate_credentials_t to, const struct credential *credential)
{
    BIO *chain = BIO_new(BIO_s_mem());
    BIO *key = BIO_new(BIO_s_secmem()); /* wiped when freed */
    int result = GNUTLS_E_MEMORY_ERROR;
    if (chain && key && PEM_write_bio_X509(chain, credential->identity->leaf) &&
        write_certificates(chain, credential->identity->intermediates) &&
        PEM_write_bio_PrivateKey(key, credential->key, NULL, NULL, 0, NULL, NULL)) {
        gnutls_datum_t chain_pem = datum_of(chain);
        gnutls_datum_t key_pem = datum_of(key);
        result = gnu.certificate_set_x509_key_mem2(to, &chain_pem, &key_pem, GNUTLS_X509_FMT_PEM,
                                                   NULL, 0);
    }
    if (result >= 0 && buf_len(&credential->staple))
        gnu.certificate_set_ocsp_status_request_function(to, give_staple, (void *)credential);
    BIO_free(chain);
    BIO_free(key);
    return result;
}

gnutls_certificate_credentials_t gnu_credentials(const struct credential *credential,
                                                 struct error *error)
{
    gnutls_certificate_credentials_t credentials;
    if (gnu.certificate_allocate_credentials(&credentials) < 0)
        return fail_memory_null(error);
    int result = credential ? add_credential(credentials, credential) : 0;
    if (result >= 0)
        return credentials;
    error_set(error, CHECK_CONFIG, "GnuTLS refuses the certificate of %s or its key: %s",
              credential->identity->name, gnu.strerror(result));
    gnu.certificate_free_credentials(credentials);
    return NULL;
}

static int add_anchors(gnutls_x509_trust_list_t list, struct anchors *anchors,
                       const struct identity *peer)
{
    STACK_OF(X509) *candidates = anchors_candidates(anchors, peer);
    BIO *text = BIO_new(BIO_s_mem());
    int result = GNUTLS_E_MEMORY_ERROR;
    if (candidates && text && write_certificates(text, candidates)) {
        gnutls_datum_t pem = datum_of(text);
        result = gnu.x509_trust_list_add_trust_mem(list, &pem, NULL, GNUTLS_X509_FMT_PEM, 0, 0);
    }
    sk_X509_pop_free(candidates, X509_free);
    BIO_free(text);
    return result;
}

/* GnuTLS parses the peer's own bytes. Returns its error, or 0 with `status` set. */
static int judge(struct tls *tls, gnutls_x509_trust_list_t list, const gnutls_datum_t *certificates,
                 unsigned count, unsigned *status)
{
    gnutls_x509_crt_t chain[CHAIN_MAX_CERTIFICATES] = {0};
    int result = count <= COUNT_OF(chain) ? 0 : GNUTLS_E_CONSTRAINT_ERROR;
    for (unsigned i = 0; result >= 0 && i < count; i++) {
        result = gnu.x509_crt_init(&chain[i]);
        if (result >= 0)
            result = gnu.x509_crt_import(chain[i], &certificates[i], GNUTLS_X509_FMT_DER);
    }
    char server[] = GNUTLS_KP_TLS_WWW_SERVER;
    char client[] = GNUTLS_KP_TLS_WWW_CLIENT;
    gnutls_typed_vdata_st demands[] = {
        {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)(tls->accepting ? client : server), 0},
        {GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)tls->name, 0}, /* it takes an address too */
    };
    if (result >= 0)
        result = gnu.x509_trust_list_verify_crt2(
            list, chain, count, demands, tls->accepting ? 1 : 2,
            GNUTLS_PROFILE_TO_VFLAGS(GNUTLS_PROFILE_MEDIUM), status, NULL);
    for (size_t i = 0; i < COUNT_OF(chain) && chain[i]; i++)
        gnu.x509_crt_deinit(chain[i]);
    return result;
}

static const char *explain(unsigned status)
{
    static const struct {
        unsigned bits;
        const char *text;
    } causes[] = {
        {GNUTLS_CERT_UNKNOWN_CRIT_EXTENSIONS, "it has a critical extension that is not known"},
        {GNUTLS_CERT_INSECURE_ALGORITHM, "a key or a signature is too weak"},
        {GNUTLS_CERT_UNEXPECTED_OWNER, "it is for another name"},
        {GNUTLS_CERT_PURPOSE_MISMATCH, "it is for another purpose"},
        {GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED, "it is not valid now"},
    };
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (status & causes[i].bits)
            return causes[i].text;
    return "it has no valid chain to an anchor";
}

static bool second_opinion(struct tls *tls, const struct identity *peer,
                           const gnutls_datum_t *certificates, unsigned count)
{
    struct error *error = &tls->pipe.error;
    gnutls_x509_trust_list_t list;
    if (gnu.x509_trust_list_init(&list, CHAIN_MAX_CERTIFICATES) < 0)
        return fail_memory(error);
    unsigned status = GNUTLS_CERT_INVALID;
    int result =
        add_anchors(list, tls->accepting ? tls->clients->anchors : tls->origin_anchors, peer);
    if (result >= 0)
        result = judge(tls, list, certificates, count, &status);
    gnu.x509_trust_list_deinit(list, 1);
    return (result >= 0 && status == 0) ||
           fail(error, usage_check(tls->accepting ? USAGE_CLIENT : USAGE_ORIGIN),
                "GnuTLS refuses the certificate of %s: %s", peer->name,
                result < 0 ? gnu.strerror(result) : explain(status));
}

struct identity *gnu_verify(struct tls *tls, const gnutls_datum_t *certificates, unsigned count)
{
    struct error *error = &tls->pipe.error;
    struct buf chain = {0};
    for (unsigned i = 0; i < count; i++)
        buf_put_block(&chain, 2, span_of(certificates[i].data, certificates[i].size));
    struct identity *peer = NULL;
    if (chain.failed)
        fail_memory(error);
    else if (tls->accepting)
        peer = client_policy_verify(tls->clients, buf_span(&chain), span_of(NULL, 0), time(NULL),
                                    error);
    else
        peer = anchors_verify(tls->origin_anchors, buf_span(&chain), USAGE_ORIGIN, tls->name,
                              time(NULL), error);
    buf_clear(&chain);
    if (peer && second_opinion(tls, peer, certificates, count))
        return peer;
    identity_release(peer);
    return NULL;
}
