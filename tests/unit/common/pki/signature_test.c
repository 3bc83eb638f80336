#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/rsa.h>

#include "common/pki/signature.h"
#include "support/forge.h"
#include "support/unit.h"

#define SPACES "                                "
static const char framed[] = SPACES SPACES "one\0content";

static struct credential certify(struct pki *pki, EVP_PKEY *key)
{
    struct buf chain = {0};
    struct error error = {0};
    forge(&chain, (struct forgery){pki_server(pki, "a.test"), pki->ca, .key = key});
    struct identity *identity = identity_parse(buf_span(&chain), CHECK_CONFIG, &error);
    assert_non_null(identity);
    buf_clear(&chain);
    return (struct credential){.identity = identity, .key = key};
}

static void assert_framed_as_tls(EVP_PKEY *key, const char *digest, struct span signature)
{
    EVP_MD_CTX *operation = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    assert_true(EVP_DigestVerifyInit_ex(operation, &settings, digest, NULL, NULL, key, NULL));
    if (EVP_PKEY_is_a(key, "RSA")) {
        assert_true(EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) > 0);
        assert_true(EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, 32) > 0);
    }
    assert_int_equal(EVP_DigestVerify(operation, signature.data, signature.len,
                                      (const uint8_t *)framed, sizeof framed - 1),
                     1);
    EVP_MD_CTX_free(operation);
}

static void assert_signs(struct pki *pki, EVP_PKEY *key, const char *digest)
{
    struct credential signer = certify(pki, key);
    struct span content = span_text("content");
    struct error error = {0};
    struct buf out = {0};
    assert_true(signature_make(&signer, "one", content, &out, &error));
    struct span signature = buf_span(&out);
    assert_framed_as_tls(key, digest, signature);
    assert_true(signature_valid(signer.identity, "one", content, signature));

    assert_false(signature_valid(signer.identity, "two", content, signature));
    assert_false(signature_valid(signer.identity, "on", span_text("econtent"), signature));
    assert_false(signature_valid(pki->ca->identity, "one", content, signature));
    assert_false(signature_valid(signer.identity, "one", content, span_first(signature, 0)));
    assert_false(signature_valid(signer.identity, "one", content, span_first(signature, 40)));
    out.data[out.end - 1] ^= 1;
    assert_false(signature_valid(signer.identity, "one", content, signature));
    assert_int_equal(ERR_peek_error(), 0);
    buf_clear(&out);
    identity_release(signer.identity);
    EVP_PKEY_free(key);
}

static void every_key_type_signs(void **state)
{
    assert_signs(*state, EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"), "SHA256");
    assert_signs(*state, EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-384"), "SHA384");
    assert_signs(*state, EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-521"), "SHA512");
    assert_signs(*state, EVP_PKEY_Q_keygen(NULL, NULL, "ED25519"), NULL);
    assert_signs(*state, EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)2048), "SHA256");
}

static void assert_key_refused(struct pki *pki, EVP_PKEY *key, const char *words)
{
    struct credential weak = certify(pki, key);
    uint8_t signature[2 * SIGNATURE_MAX];
    size_t len = sizeof signature;
    EVP_MD_CTX *operation = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    assert_true(EVP_DigestSignInit_ex(operation, &settings, "SHA256", NULL, NULL, key, NULL));
    if (EVP_PKEY_is_a(key, "RSA")) {
        assert_true(EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) > 0);
        assert_true(EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, 32) > 0);
    }
    assert_true(
        EVP_DigestSign(operation, signature, &len, (const uint8_t *)framed, sizeof framed - 1));
    EVP_MD_CTX_free(operation);
    assert_false(
        signature_valid(weak.identity, "one", span_text("content"), span_of(signature, len)));

    struct error error = {0};
    assert_null(credential_new(weak.identity, key, &error));
    assert_error(&error, CHECK_CONFIG, words);
}

static void other_keys_neither_sign_nor_verify(void **state)
{
    assert_key_refused(*state, EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)1024), "is RSA 1024");
    assert_key_refused(*state, EVP_PKEY_Q_keygen(NULL, NULL, "EC", "secp256k1"), "secp256k1");
}

/* Takes `n` and `d`, which may be NULL for a public key. */
static EVP_PKEY *rsa_key(BIGNUM *n, BIGNUM *d)
{
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    assert_true(OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
                OSSL_PARAM_BLD_push_uint(builder, OSSL_PKEY_PARAM_RSA_E, RSA_F4) &&
                (!d || OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_D, d)));
    OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    EVP_PKEY *key = NULL;
    assert_int_equal(EVP_PKEY_fromdata_init(maker), 1);
    assert_int_equal(EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEYPAIR, params), 1);
    EVP_PKEY_CTX_free(maker);
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    BN_free(n);
    BN_free(d);
    return key;
}

/* Finding primes for a key this large can take minutes, so the tests use published ones. */
static EVP_PKEY *rsa_key_of_primes(BIGNUM *p, BIGNUM *q)
{
    BN_CTX *scratch = BN_CTX_new();
    BIGNUM *n = BN_new(), *totient = BN_new(), *d = BN_new();
    assert_true(BN_mul(n, p, q, scratch) && BN_sub_word(p, 1) && BN_sub_word(q, 1) &&
                BN_mul(totient, p, q, scratch) && BN_set_word(p, RSA_F4) &&
                BN_mod_inverse(d, p, totient, scratch));
    BN_free(p);
    BN_free(q);
    BN_free(totient);
    BN_CTX_free(scratch);
    return rsa_key(n, d);
}

static void rsa_keys_have_2048_to_8192_bits(void **state)
{
    (void)state;
    static const int sizes[] = {2047, 2048, 8192, 8193};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        BIGNUM *n = BN_new();
        assert_true(BN_set_bit(n, sizes[i] - 1) && BN_set_bit(n, 0));
        EVP_PKEY *key = rsa_key(n, NULL);
        struct error error = {0};
        bool allowed = signature_key_check(key, &error);
        EVP_PKEY_free(key);
        assert_int_equal(allowed, sizes[i] == 2048 || sizes[i] == 8192);
        if (!allowed)
            assert_error(&error, CHECK_CONFIG, "RSA of 2048 to 8192 bits");
    }
}

static void a_signature_has_1024_bytes(void **state)
{
    EVP_PKEY *key =
        rsa_key_of_primes(BN_get_rfc3526_prime_6144(NULL), BN_get_rfc3526_prime_2048(NULL));
    assert_int_equal(EVP_PKEY_get_size(key), 1024);
    assert_signs(*state, key, "SHA256");

    key = rsa_key_of_primes(BN_get_rfc3526_prime_8192(NULL), BN_get_rfc2409_prime_768(NULL));
    assert_key_refused(*state, key, "is RSA 8960");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_type_signs),
        cmocka_unit_test(other_keys_neither_sign_nor_verify),
        cmocka_unit_test(rsa_keys_have_2048_to_8192_bits),
        cmocka_unit_test(a_signature_has_1024_bytes),
    };
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
