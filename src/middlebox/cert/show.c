#include "middlebox/cert/command.h"

#include <openssl/x509v3.h>
#include <stdio.h>

#include "common/base/text.h"
#include "common/pki/describe.h"
#include "common/pki/identity.h"
#include "common/pki/pem.h"
#include "common/pki/revocation.h"

static void row(const char *label, const char *value)
{
    if (value[0])
        printf("  %-13s %s\n", label, value);
}

static void rows(const char *label, char *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        row(i ? "" : label, values[i]);
}

static const char *kind_of(const struct identity *identity)
{
    if (identity->grant)
        return "middlebox";
    if (X509_check_ca(identity->leaf))
        return "certificate authority";
    uint32_t purposes = X509_get_extended_key_usage(identity->leaf);
    if (purposes & XKU_SSL_SERVER)
        return purposes & XKU_SSL_CLIENT ? "server or client" : "server";
    return purposes & XKU_SSL_CLIENT ? "client" : "not for TLS";
}

static void show_date(const char *label, const ASN1_TIME *date, const char *remark)
{
    char text[DESCRIBE_SIZE];
    printf("  %-13s %s%s\n", label, describe_time(date, text), remark);
}

static void show_number(const char *label, const ASN1_INTEGER *number,
                        char *(*print)(const BIGNUM *), const char *remark)
{
    BIGNUM *value = number ? ASN1_INTEGER_to_BN(number, NULL) : NULL;
    char *digits = value ? print(value) : NULL;
    if (digits)
        printf("  %-13s %s%s%s\n", label, digits, remark[0] ? " on " : "", remark);
    OPENSSL_free(digits);
    BN_free(value);
}

static void show_key(const struct identity *identity)
{
    char text[2 * SPKI_HASH_SIZE + 1];
    row("key", describe_key(identity->key, text));
    row("spki sha256", text_hex(span_of(identity->spki_sha256, SPKI_HASH_SIZE), text));
}

static void show_grant(const struct grant *grant)
{
    row("service", grant->service);
    row("url", grant->url);
    rows("origins", grant->origins, grant->origin_count);
    rows("permissions", grant->permissions, grant->permission_count);
    if (grant->permission_count == 0)
        row("permissions", "none: it may only read and forward");
}

static void show_identity(const struct identity *identity)
{
    char text[CHAIN_MAX_BYTES];
    const ASN1_TIME *from = X509_get0_notBefore(identity->leaf);
    const ASN1_TIME *until = X509_get0_notAfter(identity->leaf);
    printf("%s\n", identity->name);
    row("kind", kind_of(identity));
    row("names", describe_names(identity->leaf, text, sizeof text));
    row("issuer", describe_subject(X509_get_issuer_name(identity->leaf), text));
    show_number("serial", X509_get0_serialNumber(identity->leaf), BN_bn2hex, "");
    show_date("valid from", from, X509_cmp_current_time(from) > 0 ? " (not yet valid)" : "");
    show_date("valid until", until, X509_cmp_current_time(until) < 0 ? " (expired)" : "");
    show_key(identity);
    if (identity->grant)
        show_grant(identity->grant);
}

static void show_crl(X509_CRL *list)
{
    char text[NAME_SIZE];
    const ASN1_TIME *from = X509_CRL_get0_lastUpdate(list), *until = X509_CRL_get0_nextUpdate(list);
    printf("%s\n", describe_subject(X509_CRL_get_issuer(list), text));
    row("kind", "revocation list");
    ASN1_INTEGER *number = X509_CRL_get_ext_d2i(list, NID_crl_number, NULL, NULL);
    show_number("number", number, BN_bn2dec, "");
    ASN1_INTEGER_free(number);
    show_date("valid from", from, X509_cmp_current_time(from) > 0 ? " (not yet valid)" : "");
    if (until)
        show_date("valid until", until, X509_cmp_current_time(until) < 0 ? " (stale)" : "");
    STACK_OF(X509_REVOKED) *entries = X509_CRL_get_REVOKED(list);
    if (sk_X509_REVOKED_num(entries) <= 0)
        row("revoked", "none");
    for (int i = 0; i < sk_X509_REVOKED_num(entries); i++) {
        const X509_REVOKED *entry = sk_X509_REVOKED_value(entries, i);
        show_number(i ? "" : "revoked", X509_REVOKED_get0_serialNumber(entry), BN_bn2hex,
                    crl_entry_text(entry, text));
    }
}

/* False if the file has none. */
static bool show_crls(const char *path)
{
    struct error ignored;
    STACK_OF(X509_CRL) *lists = pem_load_crls(path, &ignored);
    bool found = lists != NULL;
    for (int i = 0; i < sk_X509_CRL_num(lists); i++) {
        if (i > 0)
            putchar('\n');
        show_crl(sk_X509_CRL_value(lists, i));
    }
    crls_free(lists);
    return found;
}

bool cert_show(const char *path, struct error *error)
{
    STACK_OF(X509) *certificates = pem_load_certificates(path, error);
    if (!certificates)
        return show_crls(path);
    bool ok = true;
    for (int i = 0; ok && i < sk_X509_num(certificates); i++) {
        struct identity *identity = identity_of(sk_X509_value(certificates, i), NULL, error);
        ok = identity != NULL;
        if (ok && i > 0)
            putchar('\n');
        if (ok)
            show_identity(identity);
        else
            error_prefix(error, "%s", path);
        identity_release(identity);
    }
    sk_X509_pop_free(certificates, X509_free);
    return ok;
}
