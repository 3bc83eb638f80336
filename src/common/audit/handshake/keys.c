#include "common/audit/handshake/keys.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <pthread.h>

#include "common/audit/handshake/handshake.h"

static struct algorithms fetched;

static void fetch_algorithms(void)
{
    fetched.sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    fetched.hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    fetched.hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    fetched.aead = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
}

const struct algorithms *algorithms(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_algorithms);
    return &fetched;
}

static bool fail_library(struct error *error, const char *what)
{
    ERR_clear_error();
    return fail(error, CHECK_INTERNAL, "OpenSSL could not %s", what);
}

bool ephemeral_draw(struct ephemeral *ephemeral, struct error *error)
{
    if (RAND_priv_bytes(ephemeral->key, sizeof ephemeral->key) != 1 ||
        RAND_bytes(ephemeral->nonce, sizeof ephemeral->nonce) != 1)
        return fail_library(error, "draw random bytes");
    return true;
}

bool hash_pair(struct span first, struct span second, uint8_t hash[TRANSCRIPT_SIZE],
               struct error *error)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context && EVP_DigestInit_ex2(context, algorithms()->sha256, NULL) &&
              EVP_DigestUpdate(context, first.data, first.len) &&
              EVP_DigestUpdate(context, second.data, second.len) &&
              EVP_DigestFinal_ex(context, hash, NULL);
    EVP_MD_CTX_free(context);
    return ok || fail_library(error, "compute SHA-256");
}

bool transcript_start(struct transcript *transcript, const struct hello *hello, struct error *error)
{
    struct buf bytes = {0};
    hello_write(&bytes, hello);
    bool ok = bytes.failed ? fail_memory(error)
                           : hash_pair(buf_span(&bytes), span_of(NULL, 0), transcript->hash, error);
    buf_clear(&bytes);
    return ok;
}

bool pooled_binding_context(struct buf *out, const struct hello *hello, uint32_t stream,
                            struct error *error)
{
    struct transcript start;
    if (!transcript_start(&start, hello, error))
        return false;
    buf_put(out, span_of(start.hash, TRANSCRIPT_SIZE));
    buf_put_uint(out, 4, stream);
    return !out->failed || fail_memory(error);
}

bool transcript_add(struct transcript *transcript, struct span body, struct error *error)
{
    return hash_pair(span_of(transcript->hash, TRANSCRIPT_SIZE), body, transcript->hash, error);
}

bool transcript_id(const struct transcript *final, uint8_t id[CHANNEL_ID_SIZE], struct error *error)
{
    uint8_t hash[TRANSCRIPT_SIZE];
    if (!hash_pair(span_text("hopseal/1 id"), span_of(final->hash, TRANSCRIPT_SIZE), hash, error))
        return false;
    memcpy(id, hash, CHANNEL_ID_SIZE);
    return true;
}

EVP_PKEY *share_new(const uint8_t private_key[SHARE_SIZE], uint8_t share[SHARE_SIZE],
                    struct error *error)
{
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key_ex(NULL, "X25519", NULL, private_key, SHARE_SIZE);
    size_t len = SHARE_SIZE;
    if (key && EVP_PKEY_get_raw_public_key(key, share, &len) == 1)
        return key;
    EVP_PKEY_free(key);
    fail_library(error, "make an X25519 key");
    return NULL;
}

static bool agree(EVP_PKEY *own, const uint8_t share[SHARE_SIZE], uint8_t secret[SHARE_SIZE],
                  enum check check, struct error *error)
{
    EVP_PKEY *peer = EVP_PKEY_new_raw_public_key_ex(NULL, "X25519", NULL, share, SHARE_SIZE);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, own, NULL);
    bool ready = peer && context && EVP_PKEY_derive_init(context) == 1 &&
                 EVP_PKEY_derive_set_peer_ex(context, peer, 0) == 1;
    size_t len = SHARE_SIZE;
    bool derived = ready && EVP_PKEY_derive(context, secret, &len) == 1;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(peer);
    if (!ready)
        return fail_library(error, "set up X25519");

    /* OpenSSL's own provider fails rather than give zeros; another one need not. */
    static const uint8_t zeros[SHARE_SIZE];
    if (derived && CRYPTO_memcmp(secret, zeros, SHARE_SIZE) != 0)
        return true;
    ERR_clear_error();
    return fail(error, check, "the X25519 share gives an all-zero secret");
}

static bool expand(EVP_KDF_CTX *context, const char *label, uint8_t *key)
{
    OSSL_PARAM params[] = {
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO, (void *)label, strlen(label)),
        OSSL_PARAM_END,
    };
    return !key || EVP_KDF_derive(context, key, KEY_SIZE, params) == 1;
}

bool pair_keys_derive(EVP_PKEY *own, const uint8_t share[SHARE_SIZE], const struct transcript *salt,
                      struct pair_keys keys, enum check check, struct error *error)
{
    uint8_t secret[SHARE_SIZE];
    if (!agree(own, share, secret, check, error))
        return false;
    OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", strlen("SHA256")),
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, secret, sizeof secret),
        OSSL_PARAM_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt->hash, TRANSCRIPT_SIZE),
        OSSL_PARAM_END,
    };
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(algorithms()->hkdf);
    bool ok =
        context && EVP_KDF_CTX_set_params(context, params) == 1 &&
        expand(context, "hopseal/1 request", keys.request) &&
        expand(context, "hopseal/1 response", keys.response) &&
        expand(context, "hopseal/1 confirm", keys.confirm) &&
        (!keys.seal || (expand(context, "hopseal/1 seal request", keys.seal[DIRECTION_REQUEST]) &&
                        expand(context, "hopseal/1 seal response", keys.seal[DIRECTION_RESPONSE])));
    EVP_KDF_CTX_free(context);
    explicit_bzero(secret, sizeof secret);
    return ok || fail_library(error, "compute HKDF");
}

bool confirm_mac(const uint8_t key[KEY_SIZE], struct span covered, uint8_t mac[CONFIRM_MAC_SIZE],
                 struct error *error)
{
    OSSL_PARAM params[] = {
        OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", strlen("SHA256")),
        OSSL_PARAM_END,
    };
    EVP_MAC *hmac = algorithms()->hmac;
    EVP_MAC_CTX *context = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    size_t len;
    bool ok = context && EVP_MAC_init(context, key, KEY_SIZE, params) &&
              EVP_MAC_update(context, covered.data, covered.len) &&
              EVP_MAC_final(context, mac, &len, CONFIRM_MAC_SIZE);
    EVP_MAC_CTX_free(context);
    return ok || fail_library(error, "compute HMAC");
}
