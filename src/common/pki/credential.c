#include "common/pki/credential.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "common/base/renewable.h"
#include "common/pki/describe.h"
#include "common/pki/ocsp.h"
#include "common/pki/pem.h"
#include "common/pki/revocation.h"
#include "common/pki/signature.h"

static bool check_pair(const struct identity *identity, const EVP_PKEY *key, struct error *error)
{
    ERR_set_mark();
    bool same = EVP_PKEY_eq(identity->key, key) == 1;
    ERR_pop_to_mark();
    if (!same)
        return fail(error, CHECK_CONFIG,
                    "the key does not match the certificate of %s; was only one of them renewed?",
                    identity->name);
    return signature_key_check(key, error);
}

struct credential *credential_new(struct identity *identity, EVP_PKEY *key, struct error *error)
{
    if (check_pair(identity, key, error)) {
        struct credential *credential = malloc(sizeof *credential);
        if (credential) {
            *credential = (struct credential){.identity = identity, .key = key};
            return credential;
        }
        fail_memory(error);
    }
    identity_release(identity);
    EVP_PKEY_free(key);
    return NULL;
}

/* A renewal must not put a certificate that every peer refuses in the place of one that works. */
static bool check_dates(const struct identity *identity, const char *path, time_t now,
                        struct error *error)
{
    const ASN1_TIME *from = X509_get0_notBefore(identity->leaf);
    const ASN1_TIME *until = X509_get0_notAfter(identity->leaf);
    char date[DESCRIBE_SIZE];
    if (seconds_of(from) > now)
        return fail(error, CHECK_CONFIG,
                    "%s: the certificate of %s is not valid until %s; is the clock right?", path,
                    identity->name, describe_time(from, date));
    return seconds_of(until) > now ||
           fail(error, CHECK_CONFIG, "%s: the certificate of %s expired on %s", path,
                identity->name, describe_time(until, date));
}

bool credential_is_current(const struct credential *credential, time_t now)
{
    struct error ignored;
    return check_dates(credential->identity, "", now, &ignored);
}

struct credential *credential_load(const char *cert_path, const char *key_path, struct error *error)
{
    return credential_unlock(cert_path, key_path, NULL, error);
}

/* Takes `certificates`. */
static struct identity *identity_for(STACK_OF(X509) * certificates, const EVP_PKEY *key,
                                     const char *path, struct error *error)
{
    struct identity *identity =
        identity_of_file(chain_arrange(certificates, key, path, error), path, error);
    if (!identity || !renewable_file_is_new(path, NULL) ||
        check_dates(identity, path, renewable_now(), error))
        return identity;
    identity_release(identity);
    return NULL;
}

struct credential *credential_unlock(const char *cert_path, const char *key_path,
                                     const struct password_source *source, struct error *error)
{
    STACK_OF(X509) *certificates = pem_load_certificates(cert_path, error);
    EVP_PKEY *key = certificates ? pem_unlock_key(key_path, source, error) : NULL;
    if (!key) {
        sk_X509_pop_free(certificates, X509_free);
        return NULL;
    }
    struct identity *identity = identity_for(certificates, key, cert_path, error);
    if (!identity) {
        EVP_PKEY_free(key);
        return NULL;
    }
    struct credential *credential = credential_new(identity, key, error);
    if (!credential)
        error_prefix(error, "%s with %s", key_path, cert_path);
    return credential;
}

/* In the order in which OpenSSL prefers them. It has one place for each, whatever the curve. */
static int type_rank(const struct credential *credential)
{
    int type = EVP_PKEY_get_base_id(credential->key);
    return type == EVP_PKEY_EC ? 0 : type == EVP_PKEY_ED25519 ? 1 : 2;
}

bool credential_add(struct credential **list, struct credential *credential, struct error *error)
{
    static const char *const types[] = {"ECDSA", "Ed25519", "RSA"};
    int rank = type_rank(credential);
    while (*list && type_rank(*list) < rank)
        list = &(*list)->next;
    if (*list && type_rank(*list) == rank) {
        credential_free(credential);
        return fail(
            error, CHECK_CONFIG,
            "two certificates have an %s key; list at most one each of ECDSA, Ed25519 and RSA",
            types[rank]);
    }
    credential->next = *list;
    *list = credential;
    return true;
}

bool credential_load_staple(struct credential *credential, const char *path, struct error *error)
{
    if (!pem_load_ocsp(path, &credential->staple, error))
        return false;
    if (staple_check_subject(buf_span(&credential->staple), credential->identity, error))
        return true;
    return fail_within(error, "%s", path);
}

void credential_free(struct credential *credential)
{
    while (credential) {
        struct credential *next = credential->next;
        identity_release(credential->identity);
        EVP_PKEY_free(credential->key);
        buf_clear(&credential->staple);
        free(credential);
        credential = next;
    }
}
