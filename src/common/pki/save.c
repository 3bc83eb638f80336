#include "common/pki/save.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/file.h"

enum {
    CERT_MODE = 0644,
    KEY_MODE = 0600,
};

/* O_EXCL also refuses a symbolic link, so the bytes cannot be led elsewhere. */
static bool create(const char *path, mode_t mode, BIO *text, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 && errno == EEXIST)
        return fail(error, CHECK_CONFIG, "%s already exists; remove it or choose another --out",
                    path);
    if (fd < 0)
        return fail(error, CHECK_CONFIG, "cannot create %s: %s", path, strerror(errno));
    char *bytes = NULL;
    long len = BIO_get_mem_data(text, &bytes);
    int cause = file_write_out(fd, span_of(bytes, (size_t)len)) ? 0 : errno;
    if (close(fd) != 0 && !cause)
        cause = errno;
    if (!cause)
        return true;
    unlink(path);
    return fail(error, CHECK_OUTPUT, "cannot write %s: %s", path, strerror(cause));
}

static bool encode_chain(BIO *text, const struct identity *identity)
{
    bool ok = PEM_write_bio_X509(text, identity->leaf);
    for (int i = 0; ok && i < sk_X509_num(identity->intermediates); i++)
        ok = PEM_write_bio_X509(text, sk_X509_value(identity->intermediates, i));
    return ok;
}

bool save_pair(const struct identity *identity, const char *cert_path, const EVP_PKEY *key,
               const char *key_path, struct error *error)
{
    BIO *chain = BIO_new(BIO_s_mem());
    BIO *secret = BIO_new(BIO_s_secmem()); /* wiped when freed */
    bool encoded = chain && secret && encode_chain(chain, identity) &&
                   (!key || PEM_write_bio_PrivateKey(secret, key, NULL, NULL, 0, NULL, NULL));
    bool ok = encoded ? create(cert_path, CERT_MODE, chain, error) : fail_memory(error);
    if (ok && key && !create(key_path, KEY_MODE, secret, error)) {
        unlink(cert_path);
        ok = false;
    }
    BIO_free(chain);
    BIO_free(secret);
    return ok;
}

bool save_crl(const X509_CRL *list, const char *path, struct error *error)
{
    BIO *text = BIO_new(BIO_s_mem());
    bool ok = (text && PEM_write_bio_X509_CRL(text, list)) || fail_memory(error);
    char *bytes = NULL;
    long len = ok ? BIO_get_mem_data(text, &bytes) : 0;
    ok = ok && file_replace(path, span_of(bytes, (size_t)len), error);
    BIO_free(text);
    return ok;
}
