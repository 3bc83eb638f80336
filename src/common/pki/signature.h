/* Signatures framed as TLS 1.3 frames CertificateVerify: over 64 spaces, a context string, a zero
 * byte and the content. The key's type fixes the scheme, so there is nothing to negotiate. */
#pragma once

#include "common/pki/credential.h"

enum {
    SIGNATURE_MAX = 1024
}; /* RSA-8192 */

/* ECDSA on P-256, P-384 or P-521, Ed25519, or RSA of 2048 to 8192 bits. Fails with CHECK_CONFIG. */
MUST_CHECK bool signature_key_check(const EVP_PKEY *key, struct error *error);

/* The hash that goes with a key which passed that check; NULL for Ed25519, which has its own. */
const char *signature_digest(const EVP_PKEY *key);

/* Appends the bare signature to `out`. */
MUST_CHECK bool signature_make(const struct credential *signer, const char *context,
                               struct span content, struct buf *out, struct error *error);

MUST_CHECK bool signature_valid(const struct identity *signer, const char *context,
                                struct span content, struct span signature);
