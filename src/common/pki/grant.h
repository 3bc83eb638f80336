/* A grant: the contents of the extension that makes a certificate a middlebox's. */
#pragma once

#include <openssl/x509.h>

#include "common/base/error.h"
#include "common/base/part.h"

#define GRANT_OID "1.2.840.113556.1.8000.2554.15798.2247.61405.18132.37828.16683403.15945838.1"

enum {
    GRANT_VERSION = 1,
    GRANT_SERVICE_MAX = 128, /* bytes */
    GRANT_URL_MAX = 512,
    GRANT_PERMISSION_MAX = 128,
    GRANT_ORIGINS_MAX = 256, /* items */
    GRANT_PERMISSIONS_MAX = 64,
};

struct grant {
    char *service, *url; /* printable UTF-8; "" if not given */
    char **origins;      /* normalised name patterns */
    size_t origin_count;
    char **permissions; /* as users write them, such as "response-header:via" */
    size_t permission_count;
};

/* The protocol's own fields, in which a record's source speaks to the far end. */
#define ANSWER_FIELD "hopseal-answer"
#define DECLARATION_FIELD "hopseal-changes"
#define SEAL_FIELD "hopseal-sealed"

static inline bool field_is_protocols_own(struct span name)
{
    return span_is(name, ANSWER_FIELD) || span_is(name, DECLARATION_FIELD) ||
           span_is(name, SEAL_FIELD);
}

/* The field that a header permission of that direction names. Empty for any other permission. */
struct span permission_field(struct span permission, enum direction direction);
bool permission_is_body(struct span permission, enum direction direction);

bool grant_covers(const struct grant *grant, const char *origin);

/* "*" covers every regular field; a pseudo-field has to be named. Nothing covers the protocol's own
 * fields. */
bool grant_allows_field(const struct grant *grant, enum direction direction, struct span name);
bool grant_allows_body(const struct grant *grant, enum direction direction);
bool grant_allows_respond(const struct grant *grant);
bool grant_allows_gateway(const struct grant *grant);

/* Whether it allows all that the permission does. */
bool grant_implies(const struct grant *grant, const char *permission);

/* Whether every part is well formed and within its limit. Fails with `check`, quoting the part. */
MUST_CHECK bool grant_check(const struct grant *grant, enum check check, struct error *error);

/* The rest is the encoding, in grant_extension.c. */

X509_EXTENSION *extension_at(const X509 *certificate, int index);
bool extension_is_grant(X509_EXTENSION *extension);

/* Sets `*grant` to the certificate's, or to NULL if it has none. Fails with `check` if the
 * extension is there and anything about it is wrong. */
MUST_CHECK bool grant_read(X509 *certificate, struct grant **grant, enum check check,
                           struct error *error);
void grant_free(struct grant *grant); /* for what grant_read() made; NULL is allowed */

/* Adds the extension to a certificate that is not signed yet. Fails with CHECK_CONFIG. */
MUST_CHECK bool grant_write(X509 *certificate, const struct grant *grant, struct error *error);
