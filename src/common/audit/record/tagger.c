#include "common/audit/record/tagger.h"

#include <endian.h>
#include <openssl/core_names.h>

#include "common/audit/handshake/keys.h"

static bool fail_library(struct error *error)
{
    return fail(error, CHECK_INTERNAL, "OpenSSL cannot compute SHA-256; memory may be short");
}

static bool key_cipher(EVP_CIPHER_CTX **cipher, const uint8_t key[KEY_SIZE], bool encrypts,
                       struct error *error)
{
    *cipher = algorithms()->aead ? EVP_CIPHER_CTX_new() : NULL;
    return (*cipher &&
            EVP_CipherInit_ex2(*cipher, algorithms()->aead, key, NULL, encrypts, NULL)) ||
           fail(error, CHECK_INTERNAL, "OpenSSL cannot set up AES-GCM; memory may be short");
}

bool tagger_init(struct tagger *tagger, const struct keyring *keys, enum direction direction,
                 size_t parties, struct error *error)
{
    char digest[] = "SHA256";
    const OSSL_PARAM params[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 6),
                                 OSSL_PARAM_END};
    EVP_MAC *hmac = algorithms()->hmac;
    *tagger =
        (struct tagger){.hash = EVP_MD_CTX_new(), .send = hmac ? EVP_MAC_CTX_new(hmac) : NULL};
    if (!tagger->hash || !tagger->send ||
        !EVP_DigestInit_ex2(tagger->hash, algorithms()->sha256, NULL) ||
        !EVP_MAC_init(tagger->send, keys->send[direction], KEY_SIZE, params))
        return fail_library(error);
    for (size_t i = 0; i < parties; i++) {
        if (i == keys->position)
            continue;
        /* A copy keeps the algorithms that were fetched. */
        tagger->receive[i] = EVP_MAC_CTX_dup(tagger->send);
        if (!tagger->receive[i] ||
            !EVP_MAC_init(tagger->receive[i], keys->receive[i], KEY_SIZE, NULL))
            return fail_library(error);
    }
    return !keys->has_seal || (key_cipher(&tagger->seal, keys->seal[direction], true, error) &&
                               key_cipher(&tagger->open, keys->seal[!direction], false, error));
}

void tagger_clear(struct tagger *tagger)
{
    EVP_MD_CTX_free(tagger->hash);
    EVP_MAC_CTX_free(tagger->send);
    for (size_t i = 0; i < PARTIES_MAX; i++)
        EVP_MAC_CTX_free(tagger->receive[i]);
    EVP_CIPHER_CTX_free(tagger->seal);
    EVP_CIPHER_CTX_free(tagger->open);
    *tagger = (struct tagger){0};
}

bool tagger_hash(struct tagger *tagger, struct span bytes, uint8_t digest[RECORD_DIGEST_SIZE],
                 struct error *error)
{
    return (EVP_DigestInit_ex2(tagger->hash, NULL, NULL) &&
            EVP_DigestUpdate(tagger->hash, bytes.data, bytes.len) &&
            EVP_DigestFinal_ex(tagger->hash, digest, NULL)) ||
           fail_library(error);
}

static bool absorb(EVP_MAC_CTX *key, struct span bytes)
{
    return !bytes.len || EVP_MAC_update(key, bytes.data, bytes.len);
}

bool tag_make(EVP_MAC_CTX *key, const struct tag_input *input, uint8_t tag[RECORD_TAG_SIZE],
              struct error *error)
{
    const uint64_t place[] = {htobe64(input->number), htobe64(input->count)};
    const uint8_t kind[] = {(uint8_t)input->type, input->end};
    uint8_t mac[RECORD_DIGEST_SIZE];
    size_t len;
    if (!EVP_MAC_init(key, NULL, 0, NULL) || !absorb(key, span_of(place, sizeof place)) ||
        !absorb(key, span_of(kind, sizeof kind)) || !absorb(key, input->entry) ||
        !absorb(key, input->previous) || !EVP_MAC_final(key, mac, &len, sizeof mac))
        return fail_library(error);
    memcpy(tag, mac, RECORD_TAG_SIZE);
    return true;
}
