#include "common/pki/pem.h"

#include <openssl/err.h>
#include <openssl/pkcs12.h>

#include "common/base/file.h"
#include "common/pki/chain.h"
#include "common/pki/pem_text.h"

/* One kind of object that a file may hold among others. */
struct pem_kind {
    const char *name;
    const char *label_end[2]; /* how the labels of its blocks end */
    bool (*take)(const struct pem_text_block *block, const struct pem_kind *kind, void *result,
                 struct error *error);
    size_t file_max;
    ASN1_ITEM_EXP *type; /* for take_first() and take_each() */
};

static bool is_of_kind(const struct pem_text_block *block, const struct pem_kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(kind->label_end) && kind->label_end[i]; i++) {
        size_t len = strlen(kind->label_end[i]);
        if (block->label.len >= len &&
            span_is(span_after(block->label, block->label.len - len), kind->label_end[i]))
            return true;
    }
    return block->label.len == 0;
}

static bool fail_undecodable(const struct pem_text_block *block, const char *name,
                             struct error *error)
{
    if (block->label.len)
        return fail(error, CHECK_CONFIG, "the %.*s at line %u is damaged, or is not a %s for TLS",
                    SPAN_ARGS(block->label), block->line, name);
    const uint8_t *cursor = block->der.data;
    PKCS12 *archive = d2i_PKCS12(NULL, &cursor, (long)block->der.len);
    if (!archive)
        return fail(error, CHECK_CONFIG, "holds DER that is not a %s, or is cut off", name);
    PKCS12_free(archive);
    return fail(error, CHECK_CONFIG,
                "is a PKCS#12 archive; convert it with: openssl pkcs12 -noenc -in FILE");
}

static bool take_all(struct pem_text pem, const struct pem_kind *kind, void *result,
                     struct error *error)
{
    struct pem_text_block block;
    struct span other = {0};
    enum pem_text_result next;
    bool found = false;
    while ((next = pem_text_next(&pem, &block, error)) == PEM_TEXT_BLOCK) {
        if (!is_of_kind(&block, kind))
            other = block.label;
        else if (kind->take(&block, kind, result, error))
            found = true;
        else
            return false;
    }
    if (next == PEM_TEXT_DAMAGED || found)
        return next == PEM_TEXT_END;
    if (span_is(other, "PKCS7"))
        return fail(error, CHECK_CONFIG,
                    "is a PKCS#7 bundle; convert it with: openssl pkcs7 -print_certs -in FILE");
    if (other.len)
        return fail(error, CHECK_CONFIG, "holds no %s, only a block labelled %.*s", kind->name,
                    SPAN_ARGS(other));
    return fail(error, CHECK_CONFIG, "holds no %s in PEM or DER", kind->name);
}

/* Reads the file, unless there are `bytes`. */
static bool load(const char *path, struct span bytes, const struct pem_kind *kind, void *result,
                 struct error *error)
{
    struct buf file = {0};
    buf_put(&file, bytes);
    bool ok = bytes.len ? !file.failed || fail_memory(error)
                        : file_read(path, kind->file_max, &file, error);
    ERR_set_mark();
    if (ok && !(ok = take_all(pem_text_of(file.data, buf_len(&file)), kind, result, error)))
        error_prefix(error, "%s", path);
    ERR_pop_to_mark();
    buf_wipe(&file);
    return ok;
}

static bool has_bytes(const char *name, struct span bytes, struct error *error)
{
    return bytes.len || fail(error, CHECK_CONFIG, "%s: is empty", name);
}

/* Consumes one object from `der`. */
static ASN1_VALUE *decode(const struct pem_text_block *block, const struct pem_kind *kind,
                          struct span *der, struct error *error)
{
    const uint8_t *end = der->data;
    bool has_trust = kind->type == X509_it && span_starts(block->label, "TRUSTED ");
    ASN1_VALUE *object = !der->len   ? NULL
                         : has_trust ? (ASN1_VALUE *)d2i_X509_AUX(NULL, &end, (long)der->len)
                                     : ASN1_item_d2i(NULL, &end, (long)der->len, kind->type());
    if (object)
        *der = span_after(*der, (size_t)(end - der->data));
    else
        fail_undecodable(block, kind->name, error);
    return object;
}

static bool take_first(const struct pem_text_block *block, const struct pem_kind *kind,
                       void *result, struct error *error)
{
    ASN1_VALUE **first = result;
    struct span der = block->der;
    return *first || (*first = decode(block, kind, &der, error));
}

static void *load_first(const char *path, const struct pem_kind *kind, struct error *error)
{
    ASN1_VALUE *first = NULL;
    if (load(path, span_of(NULL, 0), kind, &first, error))
        return first;
    ASN1_item_free(first, kind->type());
    return NULL;
}

/* Bare DER may be several objects in a row. */
static bool take_each(const struct pem_text_block *block, const struct pem_kind *kind, void *stack,
                      struct error *error)
{
    struct span der = block->der;
    do {
        ASN1_VALUE *object = decode(block, kind, &der, error);
        if (!object)
            return false;
        if (!OPENSSL_sk_push(stack, object)) {
            ASN1_item_free(object, kind->type());
            return fail_memory(error);
        }
    } while (der.len && block->label.len == 0);
    return true;
}

static STACK_OF(X509) * certificates_of(const char *path, struct span bytes, struct error *error)
{
    static const struct pem_kind kind = {
        "certificate", {"CERTIFICATE"}, take_each, PEM_FILE_MAX, X509_it};
    STACK_OF(X509) *certificates = sk_X509_new_null();
    if (certificates ? load(path, bytes, &kind, certificates, error) : fail_memory(error))
        return certificates;
    sk_X509_pop_free(certificates, X509_free);
    return NULL;
}

STACK_OF(X509) * pem_load_certificates(const char *path, struct error *error)
{
    return certificates_of(path, span_of(NULL, 0), error);
}

STACK_OF(X509) * pem_parse_certificates(const char *name, struct span bytes, struct error *error)
{
    return has_bytes(name, bytes, error) ? certificates_of(name, bytes, error) : NULL;
}

struct key_reading {
    EVP_PKEY *key;
    const struct password_source *source;
};

static EVP_PKEY *decode_key(struct span der)
{
    return d2i_AutoPrivateKey(NULL, &der.data, (long)der.len);
}

/* `envelope` is NULL for the traditional form. */
static EVP_PKEY *decrypt_key(const struct pem_text_block *block, const X509_SIG *envelope,
                             const struct password_source *source, struct error *error)
{
    if (!source)
        return fail_null(error, CHECK_CONFIG,
                         "the key is encrypted; decrypt it with: openssl pkey -in FILE -out NEW");
    const char *password = source->get(source, error);
    if (!password)
        return NULL;
    EVP_PKEY *key = NULL;
    struct span der;
    if (envelope) {
        PKCS8_PRIV_KEY_INFO *info = PKCS8_decrypt(envelope, password, (int)strlen(password));
        key = info ? EVP_PKCS82PKEY(info) : NULL;
        PKCS8_PRIV_KEY_INFO_free(info);
    } else if (pem_text_decrypt(block, password, &der)) {
        key = decode_key(der);
    }
    if (!key)
        error_set(error, CHECK_CONFIG,
                  "cannot decrypt the key: the password is wrong, or OpenSSL lacks its cipher");
    return key;
}

static bool take_key(const struct pem_text_block *block, const struct pem_kind *kind, void *result,
                     struct error *error)
{
    struct key_reading *reading = result;
    if (reading->key)
        return true;
    const uint8_t *cursor = block->der.data;
    X509_SIG *envelope =
        block->encrypted ? NULL : d2i_X509_SIG(NULL, &cursor, (long)block->der.len);
    if (!block->encrypted && !envelope)
        return (reading->key = decode_key(block->der)) ||
               fail_undecodable(block, kind->name, error);
    reading->key = decrypt_key(block, envelope, reading->source, error);
    X509_SIG_free(envelope);
    return reading->key;
}

static EVP_PKEY *key_of(const char *path, struct span bytes, const struct password_source *source,
                        struct error *error)
{
    static const struct pem_kind kind = {
        "private key", {"PRIVATE KEY"}, take_key, PEM_FILE_MAX, NULL};
    struct key_reading reading = {.source = source};
    if (load(path, bytes, &kind, &reading, error))
        return reading.key;
    EVP_PKEY_free(reading.key);
    return NULL;
}

EVP_PKEY *pem_unlock_key(const char *path, const struct password_source *source,
                         struct error *error)
{
    return key_of(path, span_of(NULL, 0), source, error);
}

EVP_PKEY *pem_parse_key(const char *name, struct span bytes, struct error *error)
{
    return has_bytes(name, bytes, error) ? key_of(name, bytes, NULL, error) : NULL;
}

X509_REQ *pem_load_request(const char *path, struct error *error)
{
    static const struct pem_kind kind = {
        "certificate request", {"CERTIFICATE REQUEST"}, take_first, PEM_FILE_MAX, X509_REQ_it};
    return load_first(path, &kind, error);
}

X509_PUBKEY *pem_load_public_key(const char *path, struct error *error)
{
    static const struct pem_kind kind = {
        "public key", {"PUBLIC KEY"}, take_first, PEM_FILE_MAX, X509_PUBKEY_it};
    return load_first(path, &kind, error);
}

STACK_OF(X509_CRL) * pem_load_crls(const char *path, struct error *error)
{
    static const struct pem_kind kind = {"CRL", {"CRL"}, take_each, CRL_FILE_MAX, X509_CRL_it};
    STACK_OF(X509_CRL) *lists = sk_X509_CRL_new_null();
    if (lists ? load(path, span_of(NULL, 0), &kind, lists, error) : fail_memory(error))
        return lists;
    sk_X509_CRL_pop_free(lists, X509_CRL_free);
    return NULL;
}

static bool take_ocsp(const struct pem_text_block *block, const struct pem_kind *kind, void *result,
                      struct error *error)
{
    (void)kind;
    struct buf *der = result;
    if (!buf_len(der))
        buf_put(der, block->der);
    return !der->failed || fail_memory(error);
}

bool pem_load_ocsp(const char *path, struct buf *der, struct error *error)
{
    static const struct pem_kind kind = {
        "OCSP response", {"OCSP RESPONSE"}, take_ocsp, PEM_FILE_MAX, NULL};
    return load(path, span_of(NULL, 0), &kind, der, error);
}

STACK_OF(X509) * pem_load_chain(const char *path, struct error *error)
{
    return chain_arrange(pem_load_certificates(path, error), NULL, path, error);
}

STACK_OF(X509) * pem_parse_chain(const char *name, struct span bytes, struct error *error)
{
    return chain_arrange(pem_parse_certificates(name, bytes, error), NULL, name, error);
}
