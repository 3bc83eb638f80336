#include "common/pki/identity.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/base/reader.h"
#include "common/pki/cache.h"
#include "common/pki/describe.h"
#include "common/pki/names.h"
#include "common/pki/pem.h"

struct owned_identity {
    struct identity identity;
    atomic_uint references;
    struct grant *grant;
    uint8_t chain[];
};

/* Decoding a certificate costs more than checking a signature, and the same few chains come on
 * every channel. Parsing does not depend on the time, so all entries hold at time 0. */
static struct cache parsed = CACHE_EMPTY;

static EVP_MD *sha256;
static pthread_once_t sha256_once = PTHREAD_ONCE_INIT;

static void fetch_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

static struct owned_identity *owner_of(struct identity *identity)
{
    return CONTAINER_OF(identity, struct owned_identity, identity);
}

static bool check_framing(struct span chain, enum check check, struct error *error)
{
    if (chain.len > CHAIN_MAX_BYTES)
        return fail(error, check, "the certificate chain is longer than %d bytes", CHAIN_MAX_BYTES);
    struct reader reader = reader_of(chain);
    size_t count = 0;
    for (; reader_more(&reader); count++)
        read_block(&reader, 2);
    if (!reader_done(&reader))
        return fail(error, check, "the certificate chain is malformed");
    if (count > CHAIN_MAX_CERTIFICATES)
        return fail(error, check, "the chain has more than %d certificates",
                    CHAIN_MAX_CERTIFICATES);
    return true;
}

static bool decode_chain(struct identity *identity, enum check check, struct error *error)
{
    identity->intermediates = sk_X509_new_reserve(NULL, CHAIN_MAX_CERTIFICATES);
    if (!identity->intermediates)
        return fail_memory(error);
    struct reader reader = reader_of(identity->chain);
    for (int position = 1; reader_more(&reader); position++) {
        struct span der = read_block(&reader, 2);
        const uint8_t *end = der.data;
        X509 *certificate = der.len ? d2i_X509(NULL, &end, (long)der.len) : NULL;
        if (!certificate || end != der.data + der.len) {
            X509_free(certificate);
            return fail(error, check, "certificate %d of the chain is malformed", position);
        }
        if (identity->leaf)
            sk_X509_push(identity->intermediates, certificate); /* there is room */
        else
            identity->leaf = certificate;
    }
    return true;
}

static bool read_key(struct identity *identity, enum check check, struct error *error)
{
    identity->key = X509_get0_pubkey(identity->leaf);
    if (!identity->key)
        return fail(error, check, "its public key is malformed or of an unknown type");
    pthread_once(&sha256_once, fetch_sha256);
    uint8_t *spki = NULL;
    int len = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(identity->leaf), &spki);
    bool ok = len > 0 && EVP_Digest(spki, (size_t)len, identity->spki_sha256, NULL,
                                    sha256 ? sha256 : EVP_sha256(), NULL);
    OPENSSL_free(spki);
    return ok || fail_memory(error);
}

/* Reports show this name and policies ask for it, so it has to be one that the issuer vouched for
 * as a host name, and to stand for one host. */
static bool settle_middlebox_name(struct identity *identity, enum check check, struct error *error)
{
    char name[NAME_SIZE];
    if (!name_normalise(span_text(identity->name), name) || name_is_address(name) ||
        !identity_has_name(identity, name))
        return fail(error, check,
                    "a middlebox's first subject alternative name must be a DNS name, "
                    "without a wildcard");
    memcpy(identity->name, name, strlen(name) + 1);
    return true;
}

static bool read_leaf(struct identity *identity, enum check check, struct error *error)
{
    struct grant **grant = &owner_of(identity)->grant;
    describe_certificate(identity->leaf, identity->name);
    bool ok = read_key(identity, check, error) && grant_read(identity->leaf, grant, check, error);
    identity->grant = *grant;
    if (ok && X509_get_extension_flags(identity->leaf) & EXFLAG_INVALID)
        ok = fail(error, check, "one of its extensions is malformed");
    if (ok && identity->grant)
        ok = settle_middlebox_name(identity, check, error);
    if (!ok)
        error_prefix(error, "the certificate of %s", identity->name);
    return ok;
}

struct identity *identity_parse(struct span chain, enum check check, struct error *error)
{
    if (!chain.data || chain.len == 0)
        return fail_null(error, check, "no certificate was presented");
    if (!check_framing(chain, check, error))
        return NULL;
    struct identity *identity = cache_find(&parsed, chain, 0);
    if (identity)
        return identity;

    struct owned_identity *owned = calloc(1, sizeof *owned + chain.len);
    if (!owned)
        return fail_memory_null(error);
    atomic_init(&owned->references, 1);
    memcpy(owned->chain, chain.data, chain.len);
    identity = &owned->identity;
    identity->chain = span_of(owned->chain, chain.len);

    /* This may run inside a handshake, which would take our leftovers for its own errors. */
    ERR_set_mark();
    bool ok = decode_chain(identity, check, error) && read_leaf(identity, check, error);
    ERR_pop_to_mark();
    if (!ok) {
        identity_release(identity);
        return NULL;
    }
    cache_add(&parsed, (struct cache_entry){identity, .from = 0, .until = 1});
    return identity;
}

struct identity *identity_of(X509 *leaf, STACK_OF(X509) * rest, struct error *error)
{
    struct buf chain = {0};
    chain_write(&chain, leaf, rest);
    struct identity *identity = NULL;
    if (chain.failed)
        error_set(error, CHECK_CONFIG, "a certificate is too large, or memory ran out");
    else
        identity = identity_parse(buf_span(&chain), CHECK_CONFIG, error);
    buf_clear(&chain);
    return identity;
}

struct identity *identity_of_file(STACK_OF(X509) * chain, const char *path, struct error *error)
{
    if (!chain)
        return NULL;
    struct identity *identity = identity_of(sk_X509_value(chain, 0), chain, error);
    sk_X509_pop_free(chain, X509_free);
    if (!identity)
        error_prefix(error, "%s", path);
    return identity;
}

struct identity *identity_load(const char *path, struct error *error)
{
    return identity_of_file(pem_load_chain(path, error), path, error);
}

struct identity *identity_hold(struct identity *identity)
{
    atomic_fetch_add_explicit(&owner_of(identity)->references, 1, memory_order_relaxed);
    return identity;
}

void identity_release(struct identity *identity)
{
    if (!identity || atomic_fetch_sub(&owner_of(identity)->references, 1) != 1)
        return;
    X509_free(identity->leaf);
    sk_X509_pop_free(identity->intermediates, X509_free);
    grant_free(owner_of(identity)->grant);
    free(owner_of(identity));
}

bool identity_has_name(const struct identity *identity, const char *name)
{
    /* OpenSSL takes a leading dot for "anything below", and would match a wildcard to itself. */
    if (!name[0] || name[0] == '.' || strchr(name, '*'))
        return false;
    if (name_is_address(name))
        return X509_check_ip_asc(identity->leaf, name, 0) == 1;
    if (!identity->grant)
        return names_cover_host(identity->leaf, name);
    return X509_check_host(identity->leaf, name, strlen(name),
                           X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS,
                           NULL) == 1;
}
