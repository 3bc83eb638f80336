/* Certificates, keys, requests, CRLs and OCSP responses from files. Each function returns NULL with
 * CHECK_CONFIG and the file's name on failure, and wipes what it read. */
#pragma once

#include <openssl/x509.h>

#include "common/base/buf.h"
#include "common/base/error.h"

enum {
    PEM_FILE_MAX = 8 * 1024 * 1024,
    CRL_FILE_MAX = 64 * 1024 * 1024,
};

/* At least one, in the file's order. Free with sk_X509_pop_free(). */
STACK_OF(X509) * pem_load_certificates(const char *path, struct error *error);

/* The same as chain_arrange() leaves them, without a key. */
STACK_OF(X509) * pem_load_chain(const char *path, struct error *error);

/* Where the password of a key comes from. `get` is called only for an encrypted one, and gives NULL
 * on failure. */
struct password_source {
    const char *(*get)(const struct password_source *source, struct error *error);
};

/* The first in the file. With a NULL `source`, an encrypted key is refused. */
EVP_PKEY *pem_unlock_key(const char *path, const struct password_source *source,
                         struct error *error);

/* The first in the file. */
X509_REQ *pem_load_request(const char *path, struct error *error);
X509_PUBKEY *pem_load_public_key(const char *path, struct error *error);

/* At least one, in the file's order. Free with sk_X509_CRL_pop_free(). */
STACK_OF(X509_CRL) * pem_load_crls(const char *path, struct error *error);

/* Appends the first one's DER, which is not decoded here. */
MUST_CHECK bool pem_load_ocsp(const char *path, struct buf *der, struct error *error);

/* The same from the bytes of a file, which errors call `name`. */
STACK_OF(X509) * pem_parse_certificates(const char *name, struct span bytes, struct error *error);
STACK_OF(X509) * pem_parse_chain(const char *name, struct span bytes, struct error *error);
EVP_PKEY *pem_parse_key(const char *name, struct span bytes, struct error *error);
