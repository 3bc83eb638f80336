/* A grant as an X.509 extension. docs/reference/certificates.md has the ASN.1. */
#include <openssl/asn1t.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "common/pki/grant.h"

typedef STACK_OF(ASN1_UTF8STRING) text_list;

typedef struct {
    int32_t version;
    ASN1_UTF8STRING *service, *url;
    text_list *origins, *permissions;
} GRANT;

// clang-format off
ASN1_SEQUENCE(GRANT) = {
    ASN1_EMBED(GRANT, version, INT32),
    ASN1_SIMPLE(GRANT, service, ASN1_UTF8STRING),
    ASN1_SIMPLE(GRANT, url, ASN1_UTF8STRING),
    ASN1_SEQUENCE_OF(GRANT, origins, ASN1_UTF8STRING),
    ASN1_SEQUENCE_OF(GRANT, permissions, ASN1_UTF8STRING),
} static_ASN1_SEQUENCE_END(GRANT)

static void encoded_free(GRANT *encoded)
// clang-format on
{
    ASN1_item_free((ASN1_VALUE *)encoded, ASN1_ITEM_rptr(GRANT));
}

X509_EXTENSION *extension_at(const X509 *certificate, int index)
{
    /* OpenSSL 4 returns it const, and the getters of OpenSSL 3 do not take that. */
    return (X509_EXTENSION *)X509_get_ext(certificate, index);
}

bool extension_is_grant(X509_EXTENSION *extension)
{
    /* GRANT_OID in DER, so that the comparison allocates nothing and cannot fail. */
    static const uint8_t oid[] = {0x2a, 0x86, 0x48, 0x86, 0xf7, 0x14, 0x01, 0xbe, 0x40, 0x93, 0x7a,
                                  0xfb, 0x36, 0x91, 0x47, 0x83, 0xdf, 0x5d, 0x81, 0x8d, 0x54, 0x82,
                                  0xa7, 0x44, 0x87, 0xfa, 0xa3, 0x0b, 0x87, 0xcd, 0xa0, 0x6e, 0x01};
    const ASN1_OBJECT *object = X509_EXTENSION_get_object(extension);
    return span_equal(span_of(OBJ_get0_data(object), OBJ_length(object)), span_of(oid, sizeof oid));
}

static struct span span_of_string(const ASN1_STRING *string)
{
    return span_of(ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string));
}

/* Every version starts with its number, whatever follows. */
static bool read_version(struct span der, int64_t *version)
{
    ASN1_SEQUENCE_ANY *items = d2i_ASN1_SEQUENCE_ANY(NULL, &der.data, (long)der.len);
    const ASN1_TYPE *first = sk_ASN1_TYPE_value(items, 0);
    bool ok = first && ASN1_TYPE_get(first) == V_ASN1_INTEGER &&
              ASN1_INTEGER_get_int64(version, first->value.integer);
    sk_ASN1_TYPE_pop_free(items, ASN1_TYPE_free);
    return ok;
}

/* OpenSSL reads BER and ignores what trails, so only encoding it again shows that it was DER. */
static GRANT *decode(struct span der)
{
    const uint8_t *cursor = der.data;
    ASN1_VALUE *value = ASN1_item_d2i(NULL, &cursor, (long)der.len, ASN1_ITEM_rptr(GRANT));
    uint8_t *again = NULL;
    int len = value ? ASN1_item_i2d(value, &again, ASN1_ITEM_rptr(GRANT)) : 0;
    bool same = len > 0 && span_equal(span_of(again, (size_t)len), der);
    OPENSSL_free(again);
    if (same)
        return (GRANT *)value;
    encoded_free((GRANT *)value);
    return NULL;
}

static bool read_text(const ASN1_UTF8STRING *string, char **text, enum check check,
                      struct error *error)
{
    struct span bytes = span_of_string(string);
    *text = malloc(bytes.len + 1);
    if (!*text)
        return fail_memory(error);
    return span_to_text(bytes, *text, bytes.len + 1) ||
           fail(error, check, "its grant holds a NUL character");
}

static bool read_list(const text_list *list, char ***items, size_t *count, enum check check,
                      struct error *error)
{
    int total = sk_ASN1_UTF8STRING_num(list);
    *items = calloc((size_t)total + 1, sizeof **items);
    if (!*items)
        return fail_memory(error);
    *count = (size_t)total;
    for (int i = 0; i < total; i++)
        if (!read_text(sk_ASN1_UTF8STRING_value(list, i), &(*items)[i], check, error))
            return false;
    return true;
}

static bool parse(struct span der, struct grant *grant, enum check check, struct error *error)
{
    int64_t version = 0;
    if (!read_version(der, &version))
        return fail(error, check, "its grant is malformed");
    if (version != GRANT_VERSION)
        return fail(error, check, "its grant has version %lld, and this program reads version %d",
                    (long long)version, GRANT_VERSION);
    GRANT *encoded = decode(der);
    if (!encoded)
        return fail(error, check, "its grant is malformed");
    bool ok = read_text(encoded->service, &grant->service, check, error) &&
              read_text(encoded->url, &grant->url, check, error) &&
              read_list(encoded->origins, &grant->origins, &grant->origin_count, check, error) &&
              read_list(encoded->permissions, &grant->permissions, &grant->permission_count, check,
                        error);
    encoded_free(encoded);
    return ok && grant_check(grant, check, error);
}

bool grant_read(X509 *certificate, struct grant **grant, enum check check, struct error *error)
{
    *grant = NULL;
    X509_EXTENSION *found = NULL;
    for (int i = 0; i < X509_get_ext_count(certificate); i++) {
        X509_EXTENSION *extension = extension_at(certificate, i);
        if (!extension_is_grant(extension))
            continue;
        if (found)
            return fail(error, check, "it has two grants");
        found = extension;
    }
    if (!found)
        return true;
    if (!X509_EXTENSION_get_critical(found))
        return fail(error, check, "its grant is not marked critical");
    if (X509_get_extension_flags(certificate) & EXFLAG_CA)
        return fail(error, check, "it is a CA certificate with a grant");

    struct grant *parsed = calloc(1, sizeof *parsed);
    if (!parsed)
        return fail_memory(error);
    if (!parse(span_of_string(X509_EXTENSION_get_data(found)), parsed, check, error)) {
        grant_free(parsed);
        return false;
    }
    *grant = parsed;
    return true;
}

static void free_list(char **items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(items[i]);
    free(items);
}

void grant_free(struct grant *grant)
{
    if (!grant)
        return;
    free(grant->service);
    free(grant->url);
    free_list(grant->origins, grant->origin_count);
    free_list(grant->permissions, grant->permission_count);
    free(grant);
}

static bool write_list(text_list *list, char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ASN1_UTF8STRING *string = ASN1_UTF8STRING_new();
        if (!string || !ASN1_STRING_set(string, items[i], -1) ||
            !sk_ASN1_UTF8STRING_push(list, string)) {
            ASN1_UTF8STRING_free(string);
            return false;
        }
    }
    return true;
}

static ASN1_OCTET_STRING *encode(const struct grant *grant)
{
    GRANT *encoded = (GRANT *)ASN1_item_new(ASN1_ITEM_rptr(GRANT));
    if (!encoded)
        return NULL;
    encoded->version = GRANT_VERSION;
    bool ok = ASN1_STRING_set(encoded->service, grant->service, -1) &&
              ASN1_STRING_set(encoded->url, grant->url, -1) &&
              write_list(encoded->origins, grant->origins, grant->origin_count) &&
              write_list(encoded->permissions, grant->permissions, grant->permission_count);
    ASN1_OCTET_STRING *der = ok ? ASN1_item_pack(encoded, ASN1_ITEM_rptr(GRANT), NULL) : NULL;
    encoded_free(encoded);
    return der;
}

bool grant_write(X509 *certificate, const struct grant *grant, struct error *error)
{
    if (!grant_check(grant, CHECK_CONFIG, error))
        return false;
    ASN1_OBJECT *oid = OBJ_txt2obj(GRANT_OID, 1);
    ASN1_OCTET_STRING *der = encode(grant);
    X509_EXTENSION *extension = oid && der ? X509_EXTENSION_create_by_OBJ(NULL, oid, 1, der) : NULL;
    bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    ASN1_OCTET_STRING_free(der);
    ASN1_OBJECT_free(oid);
    return ok || fail_memory(error);
}
