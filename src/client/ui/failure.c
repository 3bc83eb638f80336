#include "client/ui/failure.h"

int exit_status(enum check check)
{
    /* No default, so that the compiler asks for each new check. */
    switch (check) {
    case CHECK_NONE:
        return 0;
    case CHECK_CONFIG:
        return 2;
    case CHECK_URL:
        return 3;
    case CHECK_RESOLVE:
        return 6;
    case CHECK_CONNECT:
        return 7;
    case CHECK_TRUNCATED:
        return 18;
    case CHECK_STATUS:
        return 22;
    case CHECK_OUTPUT:
        return 23;
    case CHECK_INPUT:
        return 26;
    case CHECK_INTERNAL:
        return 27;
    case CHECK_TIMEOUT:
        return 28;
    case CHECK_RESUME:
        return 33;
    case CHECK_TLS:
    case CHECK_ROUTE:
        return 35;
    case CHECK_REDIRECTS:
        return 47;
    case CHECK_REWIND:
        return 65;
    case CHECK_CONNECTION:
    case CHECK_PROTOCOL:
    case CHECK_LIMIT:
    case CHECK_FILTER:
        break;
    case CHECK_ORIGIN_CERTIFICATE:
        return 60;
    case CHECK_CLIENT_CERTIFICATE:
    case CHECK_MIDDLEBOX_CERTIFICATE:
    case CHECK_HELLO:
    case CHECK_ATTESTATION:
    case CHECK_CONFIRM:
    case CHECK_PATH:
    case CHECK_VERDICT:
        return 120;
    case CHECK_SEGMENT_POLICY:
    case CHECK_SEGMENT_REPORT:
    case CHECK_DISTINCT_SUITES:
    case CHECK_LAYERS:
        return 121;
    case CHECK_RECORD_FORMAT:
    case CHECK_RECORD_TAG:
    case CHECK_RECORD_DIGEST:
    case CHECK_RECORD_SOURCE:
    case CHECK_RECORD_ORDER:
    case CHECK_PERMISSION:
    case CHECK_READ_ONLY:
    case CHECK_WITNESS:
        return 122;
    case CHECK_PIN:
    case CHECK_KNOWN_ORIGIN:
        return 90;
    case CHECK_SECOND_PATH:
        return 123;
    }
    return 56;
}

/* None for a hint or a rule: what another party or the policy refuses, our options cannot allow. */
static const char *advice(const struct error *error, const struct options *options)
{
    if (!options || error->reporter[0] || error->details & ERROR_BY_RULE)
        return NULL;
    if (error->check == CHECK_MIDDLEBOX_CERTIFICATE && !options->connect.middlebox_cas.count)
        return "if you expect this middlebox, give its CA with --middlebox-ca FILE";
    /* The verdict plain has no suspect. */
    if (error->check == CHECK_VERDICT && error->suspects && !options->connect.allow_partial)
        return "to take a gateway's word for the server, add --allow-partial";
    if (error->check == CHECK_ORIGIN_CERTIFICATE && !options->connect.cacerts.count)
        return options->connect.bundle
                   ? "the anchors in CURL_CA_BUNDLE were used; give a private CA with --cacert FILE"
                   : "the system's anchors were used; give a private CA with --cacert FILE";
    return NULL;
}

static void print_suspects(uint32_t suspects, const struct path *path)
{
    bool any = false;
    for (size_t i = 0; i < path->count; i++) {
        if (suspects >> i & 1) {
            fprintf(stderr, "%s%s", any ? ", " : " (suspects: ", path_party_name(path, i));
            any = true;
        }
    }
    fputs(any ? ")" : "", stderr);
}

void failure_print(const struct error *error, const struct path *path,
                   const struct options *options)
{
    char text[ERROR_TEXT_SIZE];
    fprintf(stderr, "hopseal-client: (%d) %s", exit_status(error->check), error_text(error, text));
    if (path)
        print_suspects(error->suspects, path);
    fputc('\n', stderr);
    const char *remedy = advice(error, options);
    if (remedy)
        fprintf(stderr, "hopseal-client: %s\n", remedy);
}
