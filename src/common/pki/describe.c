#include "common/pki/describe.h"

#include <arpa/inet.h>
#include <openssl/ec.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "common/base/text.h"

/* False for a kind of name that is neither a DNS name nor an address. */
static bool describe_name(const GENERAL_NAME *name, char text[NAME_SIZE])
{
    int type = 0;
    const ASN1_STRING *value = GENERAL_NAME_get0_value(name, &type);
    if (type != GEN_DNS && type != GEN_IPADD)
        return false;
    struct span bytes = span_of(ASN1_STRING_get0_data(value), (size_t)ASN1_STRING_length(value));
    if (type == GEN_DNS)
        return bytes.len && text_printable(bytes, text, NAME_SIZE);
    if (bytes.len == sizeof(struct in_addr))
        return inet_ntop(AF_INET, bytes.data, text, NAME_SIZE);
    return bytes.len == sizeof(struct in6_addr) && inet_ntop(AF_INET6, bytes.data, text, NAME_SIZE);
}

const char *describe_certificate(const X509 *certificate, char text[NAME_SIZE])
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool found = false;
    for (int i = 0; !found && i < sk_GENERAL_NAME_num(names); i++)
        found = describe_name(sk_GENERAL_NAME_value(names, i), text);
    GENERAL_NAMES_free(names);
    return found ? text : describe_subject(X509_get_subject_name(certificate), text);
}

const char *describe_subject(const X509_NAME *subject, char text[NAME_SIZE])
{
    int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    uint8_t *common = NULL;
    int len = at < 0 ? 0
                     : ASN1_STRING_to_UTF8(
                           &common, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
    char whole[NAME_SIZE];
    if (len > 0)
        text_printable(span_of(common, (size_t)len), text, NAME_SIZE);
    else if (X509_NAME_oneline(subject, whole, sizeof whole) && whole[0])
        text_printable(span_text(whole), text, NAME_SIZE);
    else
        snprintf(text, NAME_SIZE, "(unnamed)");
    OPENSSL_free(common);
    return text;
}

const char *describe_names(const X509 *certificate, char *text, size_t size)
{
    static const char more[] = ", ...";
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    size_t used = 0;
    text[0] = '\0';
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        char name[NAME_SIZE];
        if (!describe_name(sk_GENERAL_NAME_value(names, i), name))
            continue;
        const char *comma = used ? ", " : "";
        if (used + strlen(comma) + strlen(name) + sizeof more > size) {
            snprintf(text + used, size - used, "%s...", comma);
            break;
        }
        used += (size_t)snprintf(text + used, size - used, "%s%s", comma, name);
    }
    GENERAL_NAMES_free(names);
    return text;
}

const char *describe_time(const ASN1_TIME *time, char text[DESCRIBE_SIZE])
{
    struct tm parts;
    if (!ASN1_TIME_to_tm(time, &parts) ||
        !strftime(text, DESCRIBE_SIZE, "%Y-%m-%d %H:%M:%S UTC", &parts))
        snprintf(text, DESCRIBE_SIZE, "(a malformed date)");
    return text;
}

const char *describe_key(const EVP_PKEY *key, char text[DESCRIBE_SIZE])
{
    char group[DESCRIBE_SIZE - sizeof "ECDSA"];
    if (EVP_PKEY_is_a(key, "ED25519")) {
        snprintf(text, DESCRIBE_SIZE, "Ed25519");
    } else if (EVP_PKEY_is_a(key, "EC") &&
               EVP_PKEY_get_group_name(key, group, sizeof group, NULL)) {
        const char *nist = EC_curve_nid2nist(OBJ_sn2nid(group));
        snprintf(text, DESCRIBE_SIZE, "ECDSA %s", nist ? nist : group);
    } else {
        const char *type = EVP_PKEY_get0_type_name(key);
        snprintf(text, DESCRIBE_SIZE, "%s %d", type ? type : "unknown", EVP_PKEY_get_bits(key));
    }
    return text;
}
