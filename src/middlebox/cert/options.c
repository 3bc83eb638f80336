#include "middlebox/cert/options.h"

#include <ctype.h>
#include <getopt.h>

#include "common/pki/revocation.h"

enum {
    OPTION_NAME = 1, /* what getopt_long() returns for an operand */
    OPTION_HELP = 'h',
    OPTION_CA = 256,
    OPTION_DAYS,
    OPTION_REASON,
    /* From here on, only for making a certificate. */
    OPTION_OUT,
    OPTION_KEY_TYPE,
    OPTION_CSR,
    /* From here on, only for a middlebox. */
    OPTION_FOR,
    OPTION_ALLOW,
    OPTION_SERVICE,
    OPTION_URL,
};

static const struct option table[] = {
    {"help", no_argument, NULL, OPTION_HELP},
    {"ca", required_argument, NULL, OPTION_CA},
    {"out", required_argument, NULL, OPTION_OUT},
    {"days", required_argument, NULL, OPTION_DAYS},
    {"reason", required_argument, NULL, OPTION_REASON},
    {"key-type", required_argument, NULL, OPTION_KEY_TYPE},
    {"csr", required_argument, NULL, OPTION_CSR},
    {"for", required_argument, NULL, OPTION_FOR},
    {"allow", required_argument, NULL, OPTION_ALLOW},
    {"service", required_argument, NULL, OPTION_SERVICE},
    {"url", required_argument, NULL, OPTION_URL},
    {0},
};

static bool take_name(struct cert_options *options, const char *name, struct error *error)
{
    if (options->name_count == 1 && options->revokes)
        return fail(error, CHECK_CONFIG, "\"%s\" is a second CERT; revoke one at a time", name);
    if (options->name_count == 1 && options->kind != CERT_SERVER)
        return fail(error, CHECK_CONFIG, "\"%s\" is a second NAME; only a server has several",
                    name);
    if (options->name_count == CERT_NAMES_MAX)
        return fail(error, CHECK_CONFIG, "a certificate has at most %d names", CERT_NAMES_MAX);
    options->names[options->name_count++] = name;
    return true;
}

static bool take_days(struct cert_options *options, const char *text, struct error *error)
{
    uint64_t days = 0;
    if (!span_to_number(span_text(text), &days) || days == 0 || days > CERT_DAYS_MAX)
        return fail(error, CHECK_CONFIG, "--days \"%s\" is not a number from 1 to %d", text,
                    CERT_DAYS_MAX);
    options->days = (unsigned)days;
    return true;
}

static bool take_key_type(struct cert_options *options, const char *text, struct error *error)
{
    static const char *const names[] = {
        [KEY_P256] = "p256", [KEY_P384] = "p384", [KEY_ED25519] = "ed25519", [KEY_RSA] = "rsa"};
    for (enum key_type type = 0; type < COUNT_OF(names); type++) {
        if (span_is_nocase(span_text(text), names[type])) {
            options->key_type = type;
            options->key_type_given = true;
            return true;
        }
    }
    return fail(error, CHECK_CONFIG, "--key-type \"%s\" is not p256, p384, ed25519 or rsa", text);
}

static bool take_reason(struct cert_options *options, const char *text, struct error *error)
{
    struct buf names = {0};
    for (options->reason = 0; options->reason <= REVOCATION_REASON_MAX; options->reason++) {
        const char *name = revocation_reason_name(options->reason);
        if (name && span_is_nocase(span_text(text), name))
            break;
        if (name)
            buf_printf(&names, "%s%s", buf_len(&names) ? ", " : "", name);
    }
    bool ok = options->reason <= REVOCATION_REASON_MAX ||
              fail(error, CHECK_CONFIG, "--reason \"%.40s\" is not one of %.*s", text,
                   SPAN_ARGS(buf_span(&names)));
    buf_clear(&names);
    return ok;
}

static bool take_origin(struct cert_options *options, const char *text, struct error *error)
{
    struct grant *grant = &options->grant;
    char pattern[NAME_SIZE];
    if (!name_normalise_pattern(span_text(text), pattern))
        return fail(error, CHECK_CONFIG,
                    "--for \"%s\" is not a host name, an address, *.NAME or * (no scheme or port; "
                    "repeat --for to give several)",
                    text);
    if (grant->origin_count == GRANT_ORIGINS_MAX)
        return fail(error, CHECK_CONFIG, "--for can be given at most %d times", GRANT_ORIGINS_MAX);
    char *origin = options->patterns[grant->origin_count];
    grant->origins[grant->origin_count++] = memcpy(origin, pattern, strlen(pattern) + 1);
    return true;
}

static bool take_permission(struct grant *grant, char *text, struct error *error)
{
    if (grant->permission_count == GRANT_PERMISSIONS_MAX)
        return fail(error, CHECK_CONFIG, "--allow can be given at most %d times",
                    GRANT_PERMISSIONS_MAX);
    /* Field names have no case, and people write them as in "X-Forwarded-For". */
    for (char *c = strchr(text, ':'); c && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    grant->permissions[grant->permission_count++] = text;
    return true;
}

static bool take(struct cert_options *options, int option, char *value, struct error *error)
{
    switch (option) {
    case OPTION_NAME:
        return take_name(options, value, error);
    case OPTION_DAYS:
        return take_days(options, value, error);
    case OPTION_REASON:
        return take_reason(options, value, error);
    case OPTION_KEY_TYPE:
        return take_key_type(options, value, error);
    case OPTION_FOR:
        return take_origin(options, value, error);
    case OPTION_ALLOW:
        return take_permission(&options->grant, value, error);
    case OPTION_CA:
        options->ca = value;
        break;
    case OPTION_OUT:
        options->out = value;
        break;
    case OPTION_CSR:
        options->csr = value;
        break;
    case OPTION_SERVICE:
        options->grant.service = value;
        break;
    case OPTION_URL:
        options->grant.url = value;
        break;
    default:
        options->help = true;
    }
    return true;
}

static bool check_complete(const struct cert_options *options, struct error *error)
{
    if (options->name_count == 0)
        return fail(error, CHECK_CONFIG, "NAME is missing");
    if (!options->out)
        return fail(error, CHECK_CONFIG, "--out PREFIX is missing");
    if (!options->out[0] || options->out[strlen(options->out) - 1] == '/')
        return fail(error, CHECK_CONFIG, "--out \"%s\" does not end in a file name", options->out);
    if (!options->ca && (options->kind != CERT_CA || options->csr))
        return fail(error, CHECK_CONFIG, "--ca PREFIX is missing; \"cert ca\" makes a CA");
    if (options->csr && options->key_type_given)
        return fail(error, CHECK_CONFIG, "--key-type cannot go with --csr, which brings its key");
    if (options->kind != CERT_MIDDLEBOX)
        return true;
    if (options->grant.origin_count == 0)
        return fail(error, CHECK_CONFIG, "--for ORIGIN is missing; '*' stands for every origin");
    return grant_check(&options->grant, CHECK_CONFIG, error);
}

static bool parse(int argc, char **argv, struct cert_options *options, struct error *error)
{
    optind = 0;
    while (!options->help) {
        const char *word = argv[optind ? optind : 1];
        int index = 0;
        int option = getopt_long(argc, argv, "-:h", table, &index);
        if (option == -1)
            break;
        if (option == ':')
            return fail(error, CHECK_CONFIG, "%s needs a value", word);
        if (option == '?')
            return fail(error, CHECK_CONFIG, "unknown option \"%s\"; see cert --help", word);
        if (options->revokes ? option >= OPTION_OUT : option == OPTION_REASON)
            return fail(error, CHECK_CONFIG, "--%s is %s for \"cert revoke\"", table[index].name,
                        options->revokes ? "not" : "only");
        if (option >= OPTION_FOR && options->kind != CERT_MIDDLEBOX)
            return fail(error, CHECK_CONFIG, "--%s is only for \"cert middlebox\"",
                        table[index].name);
        if (!take(options, option, optarg, error))
            return false;
    }
    while (!options->help && optind < argc) /* after "--" */
        if (!take_name(options, argv[optind++], error))
            return false;
    return true;
}

bool cert_options_parse(enum cert_kind kind, int argc, char **argv, struct cert_options *options,
                        struct error *error)
{
    *options = (struct cert_options){
        .kind = kind,
        .days = kind == CERT_CA ? CERT_DAYS_CA : CERT_DAYS_LEAF,
        .grant = {"", "", .origins = options->origins, .permissions = options->permissions},
    };
    return parse(argc, argv, options, error) && (options->help || check_complete(options, error));
}

bool revoke_options_parse(int argc, char **argv, struct cert_options *options, struct error *error)
{
    *options = (struct cert_options){.revokes = true, .days = CERT_DAYS_CRL};
    if (!parse(argc, argv, options, error))
        return false;
    if (!options->help && !options->ca)
        return fail(error, CHECK_CONFIG, "--ca PREFIX is missing; give the certificate's issuer");
    return options->help || options->name_count || !options->reason ||
           fail(error, CHECK_CONFIG, "--reason needs a CERT to revoke");
}
