#include "common/pki/issue.h"

#include <openssl/x509v3.h>

#include "common/base/text.h"
#include "common/pki/signature.h"

enum {
    RSA_BITS = 2048,
    SERIAL_BITS = 127,
    COMMON_NAME_MAX = 64, /* RFC 5280's ub-common-name */
};

EVP_PKEY *issue_key(enum key_type type, struct error *error)
{
    EVP_PKEY *key = NULL;
    if (type == KEY_RSA)
        key = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)RSA_BITS);
    else if (type == KEY_ED25519)
        key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    else
        key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", type == KEY_P384 ? "P-384" : "P-256");
    if (!key)
        error_set(error, CHECK_INTERNAL, "cannot make a key");
    return key;
}

/* Sets `host` to the alternative name that `raw` gives, or to "" if it is only text. */
static bool read_name(enum cert_kind kind, const char *raw, char host[NAME_SIZE],
                      struct error *error)
{
    struct span text = span_text(raw);
    if (kind == CERT_SERVER)
        return (name_normalise_pattern(text, host) && strcmp(host, "*") != 0) ||
               fail(error, CHECK_CONFIG,
                    "\"%s\" is not a host name, *.NAME or an address (no port; xn-- for non-ASCII)",
                    raw);
    if (kind == CERT_MIDDLEBOX)
        return (name_normalise(text, host) && !name_is_address(host)) ||
               fail(error, CHECK_CONFIG,
                    "\"%s\" cannot name a middlebox; give a host name without a wildcard", raw);
    if (kind == CERT_CLIENT && name_normalise(text, host))
        return true;
    host[0] = '\0';
    char printable[COMMON_NAME_MAX + 1];
    return (text.len && strcmp(text_printable(text, printable, sizeof printable), raw) == 0) ||
           fail(error, CHECK_CONFIG, "the name \"%s\" is not 1 to %d bytes of printable UTF-8", raw,
                COMMON_NAME_MAX);
}

static bool add_to_subject(X509_NAME *subject, int nid, const char *text)
{
    return X509_NAME_add_entry_by_NID(subject, nid, MBSTRING_UTF8, (const uint8_t *)text, -1, -1,
                                      0);
}

/* The unit keeps the subject from being empty when the name is too long for it, and from being the
 * issuer's when a CA has the same name. */
static bool set_subject(X509 *certificate, enum cert_kind kind, const char *name)
{
    static const char *const units[] = {
        [CERT_SERVER] = "server",
        [CERT_CLIENT] = "client",
        [CERT_MIDDLEBOX] = "middlebox",
        [CERT_CA] = "certificate authority",
    };
    X509_NAME *subject = X509_NAME_new();
    bool ok = subject && add_to_subject(subject, NID_organizationalUnitName, units[kind]) &&
              (strlen(name) > COMMON_NAME_MAX || add_to_subject(subject, NID_commonName, name)) &&
              X509_set_subject_name(certificate, subject);
    X509_NAME_free(subject);
    return ok;
}

static bool add_alternative(GENERAL_NAMES *names, const char *host)
{
    int type = name_is_address(host) ? GEN_IPADD : GEN_DNS;
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, host, 0);
    if (name && sk_GENERAL_NAME_push(names, name))
        return true;
    GENERAL_NAME_free(name);
    return false;
}

static bool set_names(X509 *certificate, const struct cert_order *order, struct error *error)
{
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool ok = names || fail_memory(error);
    for (size_t i = 0; ok && i < order->name_count; i++) {
        char host[NAME_SIZE];
        ok = read_name(order->kind, order->names[i], host, error);
        if (ok && i == 0)
            ok = set_subject(certificate, order->kind, host[0] ? host : order->names[0]) ||
                 fail_memory(error);
        if (ok && host[0])
            ok = add_alternative(names, host) || fail_memory(error);
    }
    if (ok && sk_GENERAL_NAME_num(names) > 0)
        ok = X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0) == 1 ||
             fail_memory(error);
    GENERAL_NAMES_free(names);
    return ok;
}

static bool set_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool ok = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return ok;
}

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct cert_order *order)
{
    bool is_ca = order->kind == CERT_CA;
    /* Stock servers still use an RSA key for TLS 1.2's key transport. */
    bool enciphers = order->kind == CERT_SERVER && EVP_PKEY_is_a(order->key, "RSA");
    const char *key_usage = is_ca       ? "critical,keyCertSign,cRLSign"
                            : enciphers ? "critical,digitalSignature,keyEncipherment"
                                        : "critical,digitalSignature";
    const char *purpose = order->kind == CERT_CLIENT ? "clientAuth" : "serverAuth";
    return add_extension(certificate, issuer, NID_basic_constraints,
                         is_ca ? "critical,CA:TRUE" : "critical,CA:FALSE") &&
           add_extension(certificate, issuer, NID_key_usage, key_usage) &&
           (is_ca || add_extension(certificate, issuer, NID_ext_key_usage, purpose)) &&
           add_extension(certificate, issuer, NID_subject_key_identifier, "hash") &&
           (issuer == certificate ||
            add_extension(certificate, issuer, NID_authority_key_identifier, "keyid,issuer"));
}

static bool sign(X509 *certificate, EVP_PKEY *key)
{
    EVP_MD_CTX *operation = EVP_MD_CTX_new();
    bool ok =
        operation &&
        EVP_DigestSignInit_ex(operation, NULL, signature_digest(key), NULL, NULL, key, NULL) == 1 &&
        X509_sign_ctx(certificate, operation) > 0;
    EVP_MD_CTX_free(operation);
    return ok;
}

static bool fill(X509 *certificate, const struct cert_order *order, const struct credential *issuer,
                 struct error *error)
{
    if (!signature_key_check(order->key, error) || !set_names(certificate, order, error) ||
        (order->grant && !grant_write(certificate, order->grant, error)))
        return false;
    X509 *above = issuer ? issuer->identity->leaf : certificate;
    bool ok = X509_set_version(certificate, X509_VERSION_3) && set_serial(certificate) &&
              X509_set_issuer_name(certificate, X509_get_subject_name(above)) &&
              ASN1_TIME_set(X509_getm_notBefore(certificate), order->not_before) &&
              ASN1_TIME_set(X509_getm_notAfter(certificate), order->not_after) &&
              X509_set_pubkey(certificate, order->key) &&
              add_extensions(certificate, above, order) &&
              sign(certificate, issuer ? issuer->key : order->key);
    return ok || fail(error, CHECK_INTERNAL, "cannot make the certificate");
}

/* Peers have the root already, so it would only lengthen every handshake. */
static bool add_unless_root(STACK_OF(X509) * chain, X509 *certificate)
{
    return X509_self_signed(certificate, 0) == 1 || sk_X509_push(chain, certificate);
}

static bool add_issuers(STACK_OF(X509) * chain, const struct identity *issuer)
{
    bool ok = add_unless_root(chain, issuer->leaf);
    for (int i = 0; ok && i < sk_X509_num(issuer->intermediates); i++)
        ok = add_unless_root(chain, sk_X509_value(issuer->intermediates, i));
    return ok;
}

struct identity *issue_certificate(const struct cert_order *order, const struct credential *issuer,
                                   struct error *error)
{
    X509 *certificate = X509_new();
    STACK_OF(X509) *chain = sk_X509_new_null();
    struct identity *identity = NULL;
    if (!certificate || !chain || (issuer && !add_issuers(chain, issuer->identity)))
        fail_memory(error);
    else if (fill(certificate, order, issuer, error))
        identity = identity_of(certificate, chain, error);
    sk_X509_free(chain);
    X509_free(certificate);
    return identity;
}
