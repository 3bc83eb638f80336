#include "common/pki/signature.h"

#include <openssl/err.h>
#include <openssl/rsa.h>

#include "common/pki/describe.h"

enum {
    PADDING_SIZE = 64,
    RSA_BITS_MIN = 2048,
    RSA_BITS_MAX = SIGNATURE_MAX * 8,
};

struct signature_scheme {
    int type;
    const char *group, *digest;
};

/* As TLS 1.3's ecdsa_secp*, ed25519 and rsa_pss_rsae_sha256. */
static const struct signature_scheme schemes[] = {
    {EVP_PKEY_EC, SN_X9_62_prime256v1, "SHA256"},
    {EVP_PKEY_EC, SN_secp384r1, "SHA384"},
    {EVP_PKEY_EC, SN_secp521r1, "SHA512"},
    {EVP_PKEY_ED25519, "", NULL},
    {EVP_PKEY_RSA, "", "SHA256"},
};

static const struct signature_scheme *scheme_of(const EVP_PKEY *key)
{
    int type = EVP_PKEY_get_base_id(key);
    int bits = EVP_PKEY_get_bits(key);
    char group[DESCRIBE_SIZE] = "";
    if (type == EVP_PKEY_RSA && (bits < RSA_BITS_MIN || bits > RSA_BITS_MAX))
        return NULL;
    if (type == EVP_PKEY_EC && !EVP_PKEY_get_group_name(key, group, sizeof group, NULL))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (schemes[i].type == type && strcmp(schemes[i].group, group) == 0)
            return &schemes[i];
    return NULL;
}

bool signature_key_check(const EVP_PKEY *key, struct error *error)
{
    char type[DESCRIBE_SIZE];
    return scheme_of(key) ||
           fail(error, CHECK_CONFIG,
                "the key is %s; use ECDSA P-256, P-384 or P-521, Ed25519, or RSA of %d to %d bits",
                describe_key(key, type), RSA_BITS_MIN, RSA_BITS_MAX);
}

const char *signature_digest(const EVP_PKEY *key)
{
    const struct signature_scheme *scheme = scheme_of(key);
    return scheme ? scheme->digest : NULL;
}

/* Ed25519 cannot stream, so the whole message is put together first. */
static bool frame(struct buf *message, const char *context, struct span content)
{
    uint8_t padding[PADDING_SIZE];
    memset(padding, ' ', sizeof padding);
    buf_put(message, span_of(padding, sizeof padding));
    buf_put(message, span_of(context, strlen(context) + 1));
    buf_put(message, content);
    return !message->failed;
}

typedef int init_function(EVP_MD_CTX *, EVP_PKEY_CTX **, const char *, OSSL_LIB_CTX *, const char *,
                          EVP_PKEY *, const OSSL_PARAM *);

static EVP_MD_CTX *start(init_function *init, EVP_PKEY *key)
{
    const struct signature_scheme *scheme = scheme_of(key);
    EVP_MD_CTX *operation = scheme ? EVP_MD_CTX_new() : NULL;
    EVP_PKEY_CTX *settings = NULL;
    bool ok = operation && init(operation, &settings, scheme->digest, NULL, NULL, key, NULL) == 1;
    if (ok && scheme->type == EVP_PKEY_RSA)
        ok = EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) > 0 &&
             EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST) > 0;
    if (!ok) {
        EVP_MD_CTX_free(operation);
        return NULL;
    }
    /* It is used once, so OpenSSL need not copy it before finishing. */
    EVP_MD_CTX_set_flags(operation, EVP_MD_CTX_FLAG_FINALISE);
    return operation;
}

bool signature_make(const struct credential *signer, const char *context, struct span content,
                    struct buf *out, struct error *error)
{
    struct buf message = {0};
    uint8_t signature[SIGNATURE_MAX];
    size_t len = sizeof signature;
    ERR_set_mark();
    EVP_MD_CTX *operation = start(EVP_DigestSignInit_ex, signer->key);
    bool ok =
        operation && frame(&message, context, content) &&
        EVP_DigestSign(operation, signature, &len, buf_span(&message).data, buf_len(&message)) == 1;
    EVP_MD_CTX_free(operation);
    ERR_pop_to_mark();
    buf_clear(&message);
    /* Out of memory, OpenSSL 3.0's ECDSA can report success with a length of (unsigned)-1. */
    if (!ok || len == 0 || len > sizeof signature)
        return fail(error, CHECK_INTERNAL, "cannot sign with the key of %s",
                    signer->identity->name);
    buf_put(out, span_of(signature, len));
    return !out->failed || fail_memory(error);
}

bool signature_valid(const struct identity *signer, const char *context, struct span content,
                     struct span signature)
{
    if (signature.len == 0 || signature.len > SIGNATURE_MAX)
        return false;
    struct buf message = {0};
    ERR_set_mark();
    EVP_MD_CTX *operation = start(EVP_DigestVerifyInit_ex, signer->key);
    bool ok = operation && frame(&message, context, content) &&
              EVP_DigestVerify(operation, signature.data, signature.len, buf_span(&message).data,
                               buf_len(&message)) == 1;
    EVP_MD_CTX_free(operation);
    ERR_pop_to_mark();
    buf_clear(&message);
    return ok;
}
