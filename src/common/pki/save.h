/* Writes a certificate chain and its key, or a CRL, to files. */
#pragma once

#include "common/pki/identity.h"

/* Writes both as PEM, or on failure neither, and never overwrites. With no `key`, `key_path` is not
 * used. Fails with CHECK_CONFIG if a file cannot be made, or CHECK_OUTPUT if it cannot be filled.
 */
MUST_CHECK bool save_pair(const struct identity *identity, const char *cert_path,
                          const EVP_PKEY *key, const char *key_path, struct error *error);

/* Puts the list in the file's place, as PEM, in one step. Fails with CHECK_OUTPUT. */
MUST_CHECK bool save_crl(const X509_CRL *list, const char *path, struct error *error);
