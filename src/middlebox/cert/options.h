/* The command line of `cert ca`, `server`, `client`, `middlebox` and `revoke`. */
#pragma once

#include "common/pki/issue.h"

enum {
    CERT_NAMES_MAX = 256,
    CERT_DAYS_MAX = 36500,
    CERT_DAYS_CA = 3650,
    CERT_DAYS_LEAF = 365,
    CERT_DAYS_CRL = 30,
    CERT_BACKDATING = 60 * 60, /* seconds, for peers whose clocks are behind */
};

/* It points into argv and into itself, so it cannot be copied. */
struct cert_options {
    enum cert_kind kind;
    bool revokes; /* then `kind` is not used, and the one name is a file */
    long reason;
    bool help;
    const char *names[CERT_NAMES_MAX];
    size_t name_count;
    const char *ca, *out, *csr;
    unsigned days;
    enum key_type key_type;
    bool key_type_given;
    struct grant grant;
    char *origins[GRANT_ORIGINS_MAX], *permissions[GRANT_PERMISSIONS_MAX];
    char patterns[GRANT_ORIGINS_MAX][NAME_SIZE];
};

/* `argv[0]` is the command, which is of this `kind`. Normalises permissions in place.
 * Fails with CHECK_CONFIG. */
MUST_CHECK bool cert_options_parse(enum cert_kind kind, int argc, char **argv,
                                   struct cert_options *options, struct error *error);

/* The same for `cert revoke`. */
MUST_CHECK bool revoke_options_parse(int argc, char **argv, struct cert_options *options,
                                     struct error *error);
