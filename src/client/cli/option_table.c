#include "client/cli/option_table.h"

#include <stdlib.h>

#include "client/connect/connect_to.h"
#include "client/policy/must_seal.h"

enum {
    SECONDS_MAX = 1000 * 1000 * 1000
};

static bool set_true(void *member, const char *value, struct error *error)
{
    (void)value, (void)error;
    *(bool *)member = true;
    return true;
}

static bool set_false(void *member, const char *value, struct error *error)
{
    (void)value, (void)error;
    *(bool *)member = false;
    return true;
}

/* For a switch of curl's that asks for what we always do. */
static bool always_holds(void *member, const char *value, struct error *error)
{
    (void)member, (void)value, (void)error;
    return true;
}

static bool set_text(void *member, const char *value, struct error *error)
{
    (void)error;
    *(const char **)member = value;
    return true;
}

static bool set_file(void *member, const char *value, struct error *error)
{
    *(const char **)member = value;
    return value[0] || fail(error, CHECK_CONFIG, "the file name is empty");
}

static bool add_text(void *member, const char *value, struct error *error)
{
    return texts_add(member, "%s", value) || fail_memory(error);
}

static bool add_file(void *member, const char *value, struct error *error)
{
    const char *path;
    return set_file(&path, value, error) && add_text(member, path, error);
}

static bool add_name(void *member, const char *value, struct error *error)
{
    char name[NAME_SIZE];
    if (!name_normalise(span_text(value), name))
        return fail(error, CHECK_CONFIG, "\"%s\" is not a host name", value);
    return add_text(member, name, error);
}

static bool add_sealed_part(void *member, const char *value, struct error *error)
{
    char part[SEAL_PART_SIZE];
    return seal_part_read(value, part, error) && must_seal_add(member, part, error);
}

static bool add_pattern(void *member, const char *value, struct error *error)
{
    char pattern[NAME_SIZE];
    if (!name_normalise_pattern(span_text(value), pattern))
        return fail(error, CHECK_CONFIG, "\"%s\" is not a host name, or *. and one", value);
    return add_text(member, pattern, error);
}

static bool add_header(void *member, const char *value, struct error *error)
{
    return headers_add(member, value, error);
}

static bool add_resolve(void *member, const char *value, struct error *error)
{
    return resolve_add(member, value, error);
}

static bool add_connect_to(void *member, const char *value, struct error *error)
{
    return connect_to_check(value, error) && add_text(member, value, error);
}

static bool set_ipv4(void *member, const char *value, struct error *error)
{
    (void)value, (void)error;
    *(sa_family_t *)member = AF_INET;
    return true;
}

static bool set_ipv6(void *member, const char *value, struct error *error)
{
    (void)value, (void)error;
    *(sa_family_t *)member = AF_INET6;
    return true;
}

/* Of curl's list, only what becomes of https matters. */
static bool set_protocols(void *member, const char *value, struct error *error)
{
    bool *barred = member;
    *barred = false;
    for (struct span list = span_text(value); list.len;) {
        struct span name = span_trim(span_split(&list, ','));
        uint8_t action = '+';
        for (; name.len && strchr("+-=", name.data[0]); name = span_after(name, 1))
            action = name.data[0];
        if (!name.len)
            return fail(error, CHECK_CONFIG, "\"%s\" is not a list such as =https or -all,https",
                        value);
        if (span_is_nocase(name, "https") || span_is_nocase(name, "all"))
            *barred = action == '-';
        else
            *barred |= action == '=';
    }
    return true;
}

static bool set_field_value(void *member, const char *value, struct error *error)
{
    if (!field_value_valid(span_trim(span_text(value))))
        return fail(error, CHECK_CONFIG, "the value holds a line break or control character");
    return set_text(member, value, error);
}

static bool add_lines(void *member, const char *value, struct error *error)
{
    return data_add(member, DATA_LINES, value, error);
}

static bool add_raw(void *member, const char *value, struct error *error)
{
    return data_add(member, DATA_RAW, value, error);
}

static bool add_binary(void *member, const char *value, struct error *error)
{
    return data_add(member, DATA_BINARY, value, error);
}

static bool add_urlencode(void *member, const char *value, struct error *error)
{
    return data_add(member, DATA_URLENCODE, value, error);
}

static bool add_json(void *member, const char *value, struct error *error)
{
    return data_add(member, DATA_JSON, value, error);
}

static bool set_host_port(void *member, const char *value, struct error *error)
{
    return host_port_parse(span_text(value), 0, member, error);
}

/* A listener lends out the client's certificate, so a bare port is loopback's. */
static bool set_listen(void *member, const char *value, struct error *error)
{
    char text[HOST_PORT_TEXT_SIZE];
    uint64_t port;
    if (span_to_number(span_text(value), &port)) {
        snprintf(text, sizeof text, "127.0.0.1:%s", value);
        value = text;
    }
    struct host_port where;
    if (!host_port_parse(span_text(value), 0, &where, error))
        return false;
    const char *host = strcmp(where.host, "localhost") == 0 ? "127.0.0.1" : where.host;
    return address_of(host, where.port, member) ||
           fail(error, CHECK_CONFIG, "\"%s\" is not an IP address", host);
}

static bool set_seconds(void *member, const char *value, struct error *error)
{
    char *end;
    double seconds = strtod(value, &end);
    if (end == value || *end || !(seconds >= 0 && seconds <= SECONDS_MAX))
        return fail(error, CHECK_CONFIG, "\"%s\" is not a number of seconds, such as 30 or 0.5",
                    value);
    /* 0 means no limit, which a tiny one must not round to. */
    uint64_t milliseconds = (uint64_t)(seconds * 1000);
    *(uint64_t *)member = seconds > 0 && milliseconds == 0 ? 1 : milliseconds;
    return true;
}

static bool add_remote_name(void *member, const char *value, struct error *error)
{
    (void)value;
    return add_text(member, "", error);
}

static bool set_method(void *member, const char *value, struct error *error)
{
    static const char token[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
    if (!value[0] || value[strspn(value, token)])
        return fail(error, CHECK_CONFIG, "\"%s\" is not a method", value);
    if (strcmp(value, "CONNECT") == 0)
        return fail(error, CHECK_CONFIG, "for a tunnel, use the command forward");
    return set_text(member, value, error);
}

static bool set_range(void *member, const char *value, struct error *error)
{
    if (!strpbrk(value, "0123456789") || value[strspn(value, "0123456789-, ")])
        return fail(error, CHECK_CONFIG, "\"%s\" is not a range, such as 0-499, 500- or -500",
                    value);
    return set_text(member, value, error);
}

static bool set_count(void *member, const char *value, struct error *error)
{
    return (span_to_number(span_text(value), member) && *(uint64_t *)member <= INT64_MAX) ||
           fail(error, CHECK_CONFIG, "\"%s\" is not a whole number from 0", value);
}

static bool set_limit(void *member, const char *value, struct error *error)
{
    *(uint64_t *)member = UINT64_MAX;
    return strcmp(value, "-1") == 0 || set_count(member, value, error);
}

static bool set_continuation(void *member, const char *value, struct error *error)
{
    struct continuation *continuation = member;
    *continuation = (struct continuation){.automatic = strcmp(value, "-") == 0};
    return continuation->automatic || set_count(&continuation->offset, value, error);
}

static bool set_tls12(void *member, const char *value, struct error *error)
{
    (void)value;
    return tls_policy_set_version(member, POLICY_MIN, "1.2", error);
}

static bool set_tls13(void *member, const char *value, struct error *error)
{
    (void)value;
    return tls_policy_set_version(member, POLICY_MIN, "1.3", error);
}

static bool set_tls_max(void *member, const char *value, struct error *error)
{
    return tls_policy_set_version(member, POLICY_MAX, strcmp(value, "default") == 0 ? "1.3" : value,
                                  error);
}

static bool set_suites12(void *member, const char *value, struct error *error)
{
    return tls_policy_set_suites(member, TLS_1_2, value, error);
}

static bool set_suites13(void *member, const char *value, struct error *error)
{
    return tls_policy_set_suites(member, TLS_1_3, value, error);
}

static bool set_groups(void *member, const char *value, struct error *error)
{
    return tls_policy_set_groups(member, value, error);
}

static bool set_pins(void *member, const char *value, struct error *error)
{
    return pins_parse(member, value, error);
}

static bool set_remember(void *member, const char *value, struct error *error)
{
    *(enum remember *)member = strcmp(value, "key") == 0 ? REMEMBER_KEY : REMEMBER_PATH;
    return strcmp(value, "key") == 0 || strcmp(value, "path") == 0 ||
           fail(error, CHECK_CONFIG, "\"%s\" is not key or path", value);
}

#define OPTION_WITH(traits, name, letter, argument, set, member, help)                             \
    {                                                                                              \
        name, letter, 0, traits, argument, set, offsetof(struct options, member), help             \
    }
#define OPTION(...) OPTION_WITH(0, __VA_ARGS__)
#define SWITCH(name, letter, ...)                                                                  \
    OPTION_WITH(OPTION_TOGGLES, name, letter, NULL, set_true, __VA_ARGS__)
#define FILE_OPTION(name, letter, ...)                                                             \
    OPTION_WITH(OPTION_FILE, name, letter, "FILE", set_file, __VA_ARGS__)
#define DATA_OPTION(traits, name, letter, add, help)                                               \
    OPTION_WITH(OPTION_REPEATS | OPTION_NO_DEFAULT | (traits), name, letter, "DATA", add, data,    \
                help)
#define ALWAYS(name, letter, help)                                                                 \
    OPTION_WITH(OPTION_NOT_A_KEY, name, letter, NULL, always_holds, command, help)

const struct option option_table[] = {
    {.help = "Where from", .group = TAKES_CONNECTION},
    OPTION_WITH(OPTION_REPEATS | OPTION_NO_DEFAULT, "url", 0, "URL", add_text, urls,
                "the same as a URL by itself"),
    OPTION_WITH(OPTION_NOT_A_KEY | OPTION_READ_FIRST | OPTION_FILE, "config", 0, "FILE", set_file,
                config_path, "YAML: long option names as keys, and layers"),
    OPTION_WITH(OPTION_NOT_A_KEY | OPTION_READ_FIRST | OPTION_TOGGLES, "disable", 'q', NULL,
                set_true, skip_defaults, "skip the system's and your own client.yaml"),
    OPTION_WITH(OPTION_REPEATS | OPTION_FILE, "policy", 0, "FILE", add_file, policy_files,
                "a further policy on top of the machine's"),

    {.help = "For whom", .group = TAKES_PROGRAM},
    OPTION_WITH(OPTION_FILE | OPTION_NO_DEFAULT, "program", 0, "FILE", set_file, program,
                "show the rules for this program"),

    {.help = "Local side", .group = TAKES_LISTEN},
    OPTION_WITH(OPTION_NO_DEFAULT, "listen", 0, "[ADDR:]PORT", set_listen, listen,
                "listen here; a bare port is loopback's"),

    {.help = "For any origin", .group = TAKES_LOCAL_CA},
    OPTION_WITH(OPTION_FILE | OPTION_NO_DEFAULT, "local-ca", 0, "PREFIX", set_file, local_ca,
                "sign with PREFIX.pem and PREFIX.key"),
    OPTION_WITH(OPTION_REPEATS | OPTION_NO_DEFAULT, "allow-user", 0, "USER", add_text,
                allowed_users, "serve this user too; may be repeated"),
    OPTION_WITH(OPTION_REPEATS | OPTION_NO_DEFAULT, "allow-from", 0, "CIDR", add_text,
                allowed_networks, "serve anyone there too; may be repeated"),

    {.help = "Programs that pin", .group = TAKES_LOCAL_CA | TAKES_RUN},
    OPTION_WITH(OPTION_REPEATS, "passthrough", 0, "NAME", add_pattern, passthrough,
                "tunnel NAME or *.NAME unopened, unaudited"),

    {.help = "Program", .group = TAKES_RUN},
    SWITCH("confine", 0, confine, "give it no other way to the network"),

    {.help = "Summary", .group = TAKES_SUMMARY},
    OPTION_WITH(OPTION_NOT_A_KEY, "since", 0, "TIME", set_text, since,
                "from this date or time, or this long ago"),
    OPTION_WITH(OPTION_NOT_A_KEY | OPTION_TOGGLES, "json", 0, NULL, set_true, as_json,
                "print JSON"),
    OPTION_WITH(OPTION_NOT_A_KEY, "html", 0, "FILE", set_file, html,
                "write one page that needs no other file"),

    {.help = "Far side", .group = TAKES_TO},
    OPTION_WITH(OPTION_NO_DEFAULT, "to", 0, "HOST:PORT", set_host_port, to,
                "what the server connects each tunnel to"),

    {.help = "Device", .group = TAKES_ADDRESS},
    OPTION_WITH(OPTION_NO_DEFAULT, "address", 0, "CIDR", set_text, address,
                "the address and network of the TUN device"),

    {.help = "Socket library", .group = TAKES_SOCKET},
    OPTION("socket", 0, "PATH", set_file, socket, "listen here (default: /run/hopseal/socket)"),

    {.help = "Fields", .group = TAKES_FIELDS},
    OPTION_WITH(OPTION_REPEATS | OPTION_FILE_AFTER_AT, "header", 'H', "FIELD", add_header, headers,
                "send \"Name: value\", or those in @FILE"),

    {.help = "Request", .group = TAKES_FETCH},
    OPTION_WITH(OPTION_NO_DEFAULT, "request", 'X', "METHOD", set_method, method,
                "send this method"),
    OPTION_WITH(OPTION_TOGGLES | OPTION_NO_DEFAULT, "head", 'I', NULL, set_true, head,
                "send HEAD, and print the response's head"),
    OPTION_WITH(OPTION_NO_DEFAULT, "user", 'u', "USER:PASSWORD", set_text, user,
                "send Basic authorization; asks for a password"),
    OPTION("user-agent", 'A', "NAME", set_field_value, user_agent, "send this User-Agent"),
    OPTION("referer", 'e', "URL", set_field_value, referer, "send this Referer; ;auto follows -L"),
    OPTION_WITH(OPTION_NO_DEFAULT, "range", 'r', "RANGE", set_range, range,
                "ask for these bytes, as in 0-499"),
    OPTION_WITH(OPTION_NO_DEFAULT, "continue-at", 'C', "OFFSET", set_continuation, continuation,
                "resume there; - resumes FILE.part"),
    SWITCH("compressed", 0, compressed, "ask for gzip, br or zstd, and decode it"),
    ALWAYS("globoff", 'g', "send [] and {} as typed, as always"),
    OPTION("max-time", 'm', "SECONDS", set_seconds, max_time_ms, "time limit for each transfer"),

    {.help = "Body", .group = TAKES_FETCH},
    DATA_OPTION(OPTION_FILE_AFTER_AT, "data", 'd', add_lines,
                "POST this text, or @FILE without line ends"),
    DATA_OPTION(0, "data-raw", 0, add_raw, "POST this text, even if it starts with @"),
    DATA_OPTION(OPTION_FILE_AFTER_AT, "data-binary", 0, add_binary,
                "POST this text, @FILE, or stdin for @-"),
    DATA_OPTION(OPTION_FILE_AFTER_NAME, "data-urlencode", 0, add_urlencode,
                "POST [NAME=]TEXT or [NAME]@FILE, encoded"),
    DATA_OPTION(OPTION_FILE_AFTER_AT, "json", 0, add_json, "POST this text or @FILE as JSON"),
    OPTION_WITH(OPTION_TOGGLES | OPTION_NO_DEFAULT, "get", 'G', NULL, set_true, get,
                "put that data in the URL's query instead"),
    OPTION_WITH(OPTION_REPEATS | OPTION_FILE | OPTION_NO_DEFAULT, "upload-file", 'T', "FILE",
                add_text, uploads, "PUT this to the next URL; - is stdin"),

    {.help = "Output", .group = TAKES_FETCH},
    OPTION_WITH(OPTION_REPEATS | OPTION_FILE | OPTION_NO_DEFAULT, "output", 'o', "FILE", add_file,
                outputs, "write the next URL's body here; - is stdout"),
    OPTION_WITH(OPTION_NO_DEFAULT, "remote-name", 'O', NULL, add_remote_name, outputs,
                "the same, with the name that ends the URL"),
    SWITCH("create-dirs", 0, create_dirs, "make the folders that -o and -D need"),
    SWITCH("include", 'i', include, "print the response's head before its body"),
    FILE_OPTION("dump-header", 'D', dump_header, "write the heads here; - is stdout"),
    OPTION_WITH(OPTION_FILE_AFTER_AT, "write-out", 'w', "FORMAT", set_text, write_out,
                "print this or @FILE after each transfer"),
    SWITCH("fail", 'f', fail, "exit 22 on 400 and up, or a middlebox's answer"),
    SWITCH("fail-with-body", 0, fail_with_body, "the same, but write the body"),
    ALWAYS("no-buffer", 'N', "write bytes as they arrive, as always"),
    SWITCH("progress-bar", '#', progress_bar, "show the bar even if stderr is no terminal"),
    SWITCH("no-progress-meter", 0, no_progress_meter, "show no bar, but still errors"),

    {.help = "Redirects and retries", .group = TAKES_FETCH},
    SWITCH("location", 'L', follow, "follow redirects"),
    OPTION("max-redirs", 0, "COUNT", set_limit, max_redirects,
           "at most so many (default 50; -1 is any)"),
    OPTION("retry", 0, "COUNT", set_count, retries, "try again after a transient failure"),
    OPTION("retry-delay", 0, "SECONDS", set_seconds, retry_delay_ms,
           "wait so long, not 1, 2, 4... seconds"),
    SWITCH("retry-connrefused", 0, retry_refused, "a failure to connect is transient too"),

    {.help = "A middlebox's redirects", .group = TAKES_FETCH | TAKES_RUN | TAKES_LOCAL_CA},
    SWITCH("follow-middlebox", 0, follow_middlebox, "may lead to another origin"),

    {.help = "Connection", .group = TAKES_CONNECTION},
    OPTION("via", 0, "HOST:PORT", set_host_port, connect.via,
           "connect here first; SNI stays the origin"),
    OPTION_WITH(OPTION_REPEATS, "resolve", 0, "HOST:PORT:ADDR", add_resolve, connect.resolve,
                "use ADDR[,ADDR] for HOST:PORT"),
    OPTION_WITH(OPTION_REPEATS, "connect-to", 0, "FROM:TO", add_connect_to, connect.connect_to,
                "dial the second HOST:PORT for the first"),
    OPTION("ipv4", '4', NULL, set_ipv4, connect.family, "dial only IPv4 addresses"),
    OPTION("ipv6", '6', NULL, set_ipv6, connect.family, "dial only IPv6 addresses"),
    OPTION("proxy", 'x', "URL", set_text, connect.proxy,
           "go through this http:// or socks5h:// proxy"),
    OPTION("noproxy", 0, "LIST", set_text, connect.noproxy, "but not for these hosts"),
    OPTION("connect-timeout", 0, "SECONDS", set_seconds, connect.connect_timeout_ms,
           "time limit for connecting and all handshakes"),
    SWITCH("http1.1", 0, connect.http1_only, "offer a stock server only HTTP/1.1"),
    OPTION("http2", 0, NULL, set_false, connect.http1_only, "offer HTTP/2 too; undoes --http1.1"),
    OPTION("proto", 0, "LIST", set_protocols, connect.https_barred,
           "connect only if this list allows https"),

    {.help = "Trust", .group = TAKES_CONNECTION},
    OPTION_WITH(OPTION_REPLACES | OPTION_FILE, "cacert", 0, "FILE", add_file, connect.cacerts,
                "anchors for origins (default: the system's)"),
    OPTION_WITH(OPTION_REPEATS | OPTION_FILE, "middlebox-ca", 0, "FILE", add_file,
                connect.middlebox_cas, "anchors for middleboxes; may be repeated"),
    OPTION_WITH(OPTION_REPEATS | OPTION_FILE, "crlfile", 0, "FILE", add_file, connect.crl_files,
                "refuse what these CRLs revoke; may be repeated"),
    SWITCH("cert-status", 0, connect.cert_status, "require a stapled OCSP response of the origin"),
    SWITCH("allow-partial", 0, connect.allow_partial, "accept a gateway's word for a stock server"),
    FILE_OPTION("cert", 'E', key.cert, "our certificate chain; or FILE:PASSWORD"),
    FILE_OPTION("key", 0, key.key, "its key (default: in the same file)"),
    OPTION("pass", 0, "PASSWORD", set_text, key.pass, "that key's password (default: ask)"),

    {.help = "Beyond the certificate authority", .group = TAKES_CONNECTION},
    OPTION_WITH(OPTION_FILE_OR_PINS, "pinnedpubkey", 0, "PINS", set_pins, connect.pins,
                "sha256//BASE64[;...], or a public key's file"),
    FILE_OPTION("known-origins", 0, connect.known.file, "refuse a change since first use"),
    OPTION("remember", 0, "WHAT", set_remember, connect.known.remember,
           "compare only the key, or the path"),
    SWITCH("accept-changes", 0, connect.known.accept_changes, "update the known origins instead"),
    OPTION("second-path", 0, "HOST:PORT", set_host_port, connect.second.address,
           "confirm the handshake by this address,"),
    OPTION("second-path-interface", 0, "NAME", set_text, connect.second.interface,
           "from this device or local address,"),
    OPTION("second-path-proxy", 0, "URL", set_text, connect.second.proxy, "or through this proxy"),

    {.help = "Audit (each implies --require-audit)", .group = TAKES_CONNECTION},
    SWITCH("require-audit", 0, connect.require_audit, "refuse ordinary, unaudited TLS"),
    OPTION_WITH(OPTION_REPEATS, "require", 0, "NAME", add_name, connect.required,
                "demand this middlebox; repeat in path order"),
    SWITCH("require-current", 0, connect.require_current,
           "refuse a middlebox without the current rules"),
    OPTION_WITH(OPTION_REPEATS, "require-sealed", 0, "PART", add_sealed_part, connect.must_seal,
                "the site must seal this; may be repeated"),
    SWITCH("read-only", 0, connect.read_only, "refuse any change, permitted or not"),
    SWITCH("witness", 0, connect.witness, "every middlebox must hash what it relays"),
    SWITCH("distinct-suites", 0, connect.distinct_suites,
           "refuse two segments with the same suite"),

    {.help = "TLS, for every segment of the path", .group = TAKES_CONNECTION},
    OPTION("tlsv1.2", 0, NULL, set_tls12, connect.tls, "TLS 1.2 or later (the usual default)"),
    OPTION("tlsv1.3", 0, NULL, set_tls13, connect.tls, "TLS 1.3 or later"),
    OPTION("tls-max", 0, "VERSION", set_tls_max, connect.tls, "at most TLS 1.2 or 1.3"),
    OPTION("ciphers", 0, "LIST", set_suites12, connect.tls, "the TLS 1.2 suites to allow"),
    OPTION("tls13-ciphers", 0, "LIST", set_suites13, connect.tls, "the TLS 1.3 suites to allow"),
    OPTION("curves", 0, "LIST", set_groups, connect.tls, "the key exchange groups to allow"),

    {.help = "Messages", .group = TAKES_CONNECTION},
    SWITCH("verbose", 'v', verbose, "draw the path, and who changed what"),
    FILE_OPTION("report", 0, report, "append a JSON line per exchange; - is stderr"),
    SWITCH("silent", 's', silent, "no progress bar and no error messages"),
    SWITCH("show-error", 'S', show_error, "error messages even with -s"),

    {.help = "About"},
    OPTION_WITH(OPTION_TOGGLES | OPTION_NOT_A_KEY | OPTION_READ_FIRST, "help", 'h', NULL, set_true,
                help, "print this text"),
    OPTION_WITH(OPTION_TOGGLES | OPTION_NOT_A_KEY | OPTION_READ_FIRST, "version", 'V', NULL,
                set_true, version, "print the versions"),
    {0},
};

bool option_suits(const struct option *option, const struct command *command)
{
    while (option->name)
        option--;
    return !option->group || option->group & command->takes;
}

const struct option *option_named(struct span name, const struct command *command)
{
    const struct option *found = NULL;
    for (const struct option *option = option_table; option->help; option++)
        if (option->name && span_is(name, option->name) && !(found && option_suits(found, command)))
            found = option;
    return found;
}

const struct option *option_lettered(char letter)
{
    for (const struct option *option = option_table; option->help; option++)
        if (option->letter == letter)
            return option;
    return NULL;
}

const struct option *option_negated(struct span name, const struct command *command)
{
    char other[NAME_SIZE];
    snprintf(other, sizeof other, "no-%.*s", SPAN_ARGS(name));
    const struct option *option = option_named(
        span_starts(name, "no-") ? span_after(name, strlen("no-")) : span_text(other), command);
    return option && option->traits & OPTION_TOGGLES ? option : NULL;
}

bool option_set(const struct option *option, struct options *options, const char *value,
                struct error *error)
{
    return option->set((char *)options + option->offset, value, error);
}

void option_begin(const struct option *option, struct options *options)
{
    if (option->traits & OPTION_REPLACES)
        texts_clear((struct texts *)((char *)options + option->offset));
}

void option_turn_off(const struct option *option, struct options *options)
{
    *(bool *)((char *)options + option->offset) = false;
}
