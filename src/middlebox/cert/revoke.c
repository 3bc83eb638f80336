#include "middlebox/cert/command.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/x509v3.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/pki/pem.h"
#include "common/pki/revocation.h"
#include "common/pki/save.h"
#include "common/pki/signature.h"

static struct identity *load_subject(const char *path, const struct identity *ca,
                                     struct error *error)
{
    struct identity *subject = identity_load(path, error);
    if (!subject)
        return NULL;
    if (X509_cmp(subject->leaf, ca->leaf) == 0)
        error_set(error, CHECK_CONFIG,
                  "%s is the CA itself; revoke it at its own issuer, or stop trusting it", path);
    else if (X509_check_issued(ca->leaf, subject->leaf) != X509_V_OK ||
             X509_verify(subject->leaf, ca->key) != 1)
        error_set(error, CHECK_CONFIG, "%s was not issued by \"%s\"; give its issuer as --ca", path,
                  ca->name);
    else
        return subject;
    identity_release(subject);
    return NULL;
}

/* Leaves `*old` NULL if there is no list yet. Signing again must not bless what another wrote. */
static bool load_old(const char *path, const struct identity *ca, X509_CRL **old,
                     struct error *error)
{
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    STACK_OF(X509_CRL) *lists = pem_load_crls(path, error);
    if (!lists)
        return false;
    *old = sk_X509_CRL_pop(lists);
    bool alone = sk_X509_CRL_num(lists) == 0;
    crls_free(lists);
    if (!alone || !crl_names_issuer(*old, ca->leaf) || X509_CRL_verify(*old, ca->key) != 1)
        return fail(error, CHECK_CONFIG, "%s is not one list signed by \"%s\", so it is left alone",
                    path, ca->name);
    return true;
}

static bool add_entry(X509_CRL *list, X509_REVOKED *entry)
{
    if (entry && X509_CRL_add0_revoked(list, entry))
        return true;
    X509_REVOKED_free(entry);
    return false;
}

static bool copy_entries(X509_CRL *list, X509_CRL *old)
{
    STACK_OF(X509_REVOKED) *entries = old ? X509_CRL_get_REVOKED(old) : NULL;
    bool ok = true;
    for (int i = 0; ok && i < sk_X509_REVOKED_num(entries); i++)
        ok = add_entry(list, X509_REVOKED_dup(sk_X509_REVOKED_value(entries, i)));
    return ok;
}

/* A certificate that is listed already keeps its date, and its reason unless one is given. */
static bool list_subject(X509_CRL *list, X509 *subject, long reason, time_t now)
{
    ASN1_INTEGER *serial = X509_get_serialNumber(subject);
    X509_REVOKED *entry = NULL;
    bool ok = true;
    if (!X509_CRL_get0_by_serial(list, &entry, serial)) {
        ASN1_TIME *date = ASN1_TIME_set(NULL, now);
        entry = X509_REVOKED_new();
        ok = add_entry(list, entry) && date && X509_REVOKED_set_serialNumber(entry, serial) &&
             X509_REVOKED_set_revocationDate(entry, date);
        ASN1_TIME_free(date);
    }
    if (!ok || reason == 0) /* RFC 5280 leaves "unspecified" out */
        return ok;
    ASN1_ENUMERATED *code = ASN1_ENUMERATED_new();
    ok = code && ASN1_ENUMERATED_set(code, reason) &&
         X509_REVOKED_add1_ext_i2d(entry, NID_crl_reason, code, 0, X509V3_ADD_REPLACE) == 1;
    ASN1_ENUMERATED_free(code);
    return ok;
}

static bool set_number(X509_CRL *list, const X509_CRL *old)
{
    ASN1_INTEGER *last = old ? X509_CRL_get_ext_d2i(old, NID_crl_number, NULL, NULL) : NULL;
    BIGNUM *count = last ? ASN1_INTEGER_to_BN(last, NULL) : BN_new();
    ASN1_INTEGER *number = count && BN_add_word(count, 1) ? BN_to_ASN1_INTEGER(count, NULL) : NULL;
    bool ok = number && X509_CRL_add1_ext_i2d(list, NID_crl_number, number, 0, 0) == 1;
    ASN1_INTEGER_free(last);
    BN_free(count);
    ASN1_INTEGER_free(number);
    return ok;
}

static bool set_issuer(X509_CRL *list, X509 *ca)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, ca, NULL, NULL, list, 0);
    X509_EXTENSION *key =
        X509V3_EXT_nconf_nid(NULL, &context, NID_authority_key_identifier, "keyid,issuer");
    bool ok = key && X509_CRL_add_ext(list, key, -1) &&
              X509_CRL_set_issuer_name(list, X509_get_subject_name(ca));
    X509_EXTENSION_free(key);
    return ok;
}

static bool set_dates(X509_CRL *list, time_t now, unsigned days)
{
    ASN1_TIME *from = ASN1_TIME_set(NULL, now - CERT_BACKDATING);
    ASN1_TIME *until = ASN1_TIME_adj(NULL, now, (int)days, 0);
    bool ok = from && until && X509_CRL_set1_lastUpdate(list, from) &&
              X509_CRL_set1_nextUpdate(list, until);
    ASN1_TIME_free(from);
    ASN1_TIME_free(until);
    return ok;
}

static bool sign(X509_CRL *list, EVP_PKEY *key)
{
    const char *digest = signature_digest(key);
    return X509_CRL_sort(list) &&
           X509_CRL_sign(list, key, digest ? EVP_get_digestbyname(digest) : NULL) > 0;
}

static bool renew(const struct cert_options *options, const struct credential *ca,
                  const struct identity *subject, const char *path, struct error *error)
{
    X509_CRL *old = NULL, *list = X509_CRL_new();
    time_t now = time(NULL);
    bool ok = load_old(path, ca->identity, &old, error);
    if (ok && !(list && X509_CRL_set_version(list, X509_CRL_VERSION_2) &&
                set_issuer(list, ca->identity->leaf) && set_number(list, old) &&
                set_dates(list, now, options->days) && copy_entries(list, old) &&
                (!subject || list_subject(list, subject->leaf, options->reason, now)) &&
                sign(list, ca->key)))
        ok = fail(error, CHECK_INTERNAL, "cannot make the CRL");
    ok = ok && save_crl(list, path, error);
    X509_CRL_free(old);
    X509_CRL_free(list);
    return ok;
}

bool cert_revoke(const struct cert_options *options, const struct credential *ca,
                 const char *key_path, const char *path, struct error *error)
{
    if (!(X509_get_key_usage(ca->identity->leaf) & KU_CRL_SIGN))
        return fail(error, CHECK_CONFIG, "the CA \"%s\" lacks the key usage cRLSign",
                    ca->identity->name);
    struct identity *subject = NULL;
    if (options->name_count && !(subject = load_subject(options->names[0], ca->identity, error)))
        return false;
    /* The list itself is replaced, so a lock on it would not hold the next run back. */
    int lock = open(key_path, O_RDONLY | O_CLOEXEC);
    bool ok = lock >= 0 && flock(lock, LOCK_EX) == 0
                  ? renew(options, ca, subject, path, error)
                  : fail(error, CHECK_OUTPUT, "cannot lock %s: %s", key_path, strerror(errno));
    if (lock >= 0)
        close(lock);
    identity_release(subject);
    return ok;
}
