#include <stdlib.h>

#include "client/cli/curl_line.h"
#include "client/cli/curl_options.h"
#include "client/cli/defaults.h"
#include "client/cli/option_table.h"
#include "client/cli/passwords.h"
#include "client/connect/revocation.h"
#include "client/policy/policy.h"
#include "common/schema/layers.h"

enum {
    DEFAULT_CONNECT_TIMEOUT_MS = 300 * 1000,
    DEFAULT_MAX_REDIRECTS = 50,
};

/* The command line is read twice: first only to learn which files it goes on top of. */
struct pass {
    struct options *options;
    char *const *arguments;
    bool scouting;
    bool wants_curl; /* it stopped at an option that curl could serve under `run` */
};

static bool is_due(const struct pass *pass, const struct option *option)
{
    return pass->scouting == ((option->traits & OPTION_READ_FIRST) != 0);
}

static bool check_suits(const struct pass *pass, const struct option *option, struct error *error)
{
    const struct command *command = pass->options->command;
    return option_suits(option, command) ||
           fail(error, CHECK_CONFIG, "--%s is not an option of %s; see --help", option->name,
                command_title(command));
}

/* Gives the option its value: `attached` if there is one, else the next argument. */
static bool apply(struct pass *pass, const struct option *option, const char *attached,
                  struct error *error)
{
    const char *value = attached;
    if (!check_suits(pass, option, error))
        return false;
    if (!option->argument && value)
        return fail(error, CHECK_CONFIG, "--%s takes no value", option->name);
    if (option->argument && !value) {
        if (!*pass->arguments)
            return fail(error, CHECK_CONFIG, "--%s needs %s", option->name, option->argument);
        value = *pass->arguments++;
    }
    if (!is_due(pass, option))
        return true;
    if (pass->scouting && option->argument && pass->options->config_path)
        return fail(error, CHECK_CONFIG, "--config is given twice; only one file is read");
    option_begin(option, pass->options);
    if (option_is_skipped(option, pass->options) || option_set(option, pass->options, value, error))
        return true;
    return fail_within(error, "--%s", option->name);
}

/* A slip or an abbreviation leaves most of what was typed at the two ends of the right name. */
static const char *nearest_name(struct span typed, const struct command *command)
{
    enum {
        SHARED_MIN = 3,
        SLIP_MAX = 2,
    };
    const char *nearest = NULL;
    size_t most = SHARED_MIN - 1;
    for (const struct option *option = option_table; option->help; option++) {
        struct span name =
            span_text(option->name && option_suits(option, command) ? option->name : "");
        size_t limit = name.len < typed.len ? name.len : typed.len, front = 0, back = 0;
        while (front < limit && name.data[front] == typed.data[front])
            front++;
        while (front + back < limit &&
               name.data[name.len - 1 - back] == typed.data[typed.len - 1 - back])
            back++;
        size_t shared = front + back;
        if (shared > most || (shared == most && nearest && name.len < strlen(nearest))) {
            nearest = option->name;
            most = shared;
        }
    }
    return most + SLIP_MAX >= typed.len ? nearest : NULL;
}

static bool fail_lacking(struct pass *pass, const char *dashes, struct span typed,
                         const struct curl_option *option, struct error *error)
{
    const struct command *command = pass->options->command;
    pass->wants_curl = !option->advice && command->takes & TAKES_FETCH;
    const char *advice = command->takes & TAKES_CONNECTION ? option->advice : NULL;
    /* The daemons' -c names their configuration. */
    if (pass->wants_curl && span_is(typed, "c"))
        advice = "has no equivalent, and a configuration is --config FILE here. For a cookie jar, "
                 "curl itself can be audited:";
    if (advice || pass->wants_curl)
        return fail(error, CHECK_CONFIG, "curl's %s%.*s %s", dashes, SPAN_ARGS(typed),
                    advice ? advice : "has no equivalent, but curl itself can be audited:");
    return fail(error, CHECK_CONFIG, "curl's %s%.*s is not an option of %s; see --help", dashes,
                SPAN_ARGS(typed), command_title(command));
}

static bool parse_long(struct pass *pass, const char *word, struct error *error)
{
    const struct command *command = pass->options->command;
    struct span name = span_of(word, strcspn(word, "="));
    const struct option *option = option_named(name, command);
    if (option)
        return apply(pass, option, word[name.len] ? word + name.len + 1 : NULL, error);
    if ((option = option_negated(name, command))) {
        if (is_due(pass, option))
            option_turn_off(option, pass->options);
        return check_suits(pass, option, error);
    }
    struct curl_option lacking;
    if (curl_option_named(name, &lacking))
        return fail_lacking(pass, "--", name, &lacking, error);
    const char *nearest = nearest_name(name, command);
    if (nearest)
        return fail(error, CHECK_CONFIG, "unknown option --%.*s; did you mean --%s?",
                    SPAN_ARGS(name), nearest);
    return fail(error, CHECK_CONFIG, "unknown option --%.*s; see --help", SPAN_ARGS(name));
}

static bool parse_letters(struct pass *pass, const char *letters, struct error *error)
{
    for (; *letters; letters++) {
        const struct option *option = option_lettered(*letters);
        struct curl_option lacking;
        if (!option && curl_option_lettered(*letters, &lacking))
            return fail_lacking(pass, "-", span_of(letters, 1), &lacking, error);
        if (!option)
            return fail(error, CHECK_CONFIG, "unknown option -%c; see --help", *letters);
        if (option->argument)
            return apply(pass, option, letters[1] ? letters + 1 : NULL, error);
        if (!apply(pass, option, NULL, error))
            return false;
    }
    return true;
}

static bool add_operand(struct pass *pass, const char *word, struct error *error)
{
    if (!(pass->options->command->takes & TAKES_RUN))
        return pass->scouting || option_set(option_named(span_text("url"), pass->options->command),
                                            pass->options, word, error);
    /* All that follows is the program's. */
    pass->options->program_arguments = pass->arguments - 1;
    while (*pass->arguments)
        pass->arguments++;
    return true;
}

static bool parse_words(struct options *options, char *const *arguments, bool scouting,
                        struct error *error)
{
    struct pass pass = {options, arguments, .scouting = scouting};
    bool only_urls = false, ok = true;
    while (ok && *pass.arguments) {
        const char *word = *pass.arguments++;
        if (only_urls || word[0] != '-' || !word[1])
            ok = add_operand(&pass, word, error);
        else if (word[1] != '-')
            ok = parse_letters(&pass, word + 1, error);
        else if (word[2])
            ok = parse_long(&pass, word + 2, error);
        else
            only_urls = true;
    }
    /* If no line would work, the error becomes the reason for that. */
    if (pass.wants_curl)
        (void)!curl_line_put(&options->curl_line, arguments, error);
    return ok;
}

static void fall_back(struct texts *texts, struct texts *fallback)
{
    bool given = texts->count;
    texts_clear(given ? fallback : texts);
    if (!given)
        *texts = *fallback;
}

/* Layers are read last, because none may use the key of --cert. */
static bool finish_file(struct options *options, struct config *config, struct error *error)
{
    struct node layers = node_get(config_root(config), "layers");
    if (node_present(layers))
        layers_read_client(layers, options->connect.credential, &options->connect.layers);
    return config_finish(config, error);
}

static bool read_file(struct options *options, enum option_level level, struct error *error)
{
    char found[PATH_MAX];
    bool skips = options->skip_defaults || options->help || options->version ||
                 !(options->command->takes & TAKES_CONNECTION);
    const char *path = level == LEVEL_CONFIG                   ? options->config_path
                       : !skips && defaults_find(level, found) ? found
                                                               : NULL;
    if (!path)
        return true;
    struct config *config = options->configs[level] = config_open(path, error);
    if (!config)
        return false;
    renewable_file_waits(path);
    options_read_file(options, level);
    return config_ok(config) || finish_file(options, config, error);
}

/* Other lists add up, so that no demand in a file is lost. In these an item's place has a meaning,
 * so they are replaced. */
static bool read_on_top(struct options *options, enum option_level level, char *const *arguments,
                        struct error *error)
{
    struct texts *lists[] = {&options->urls, &options->outputs, &options->uploads,
                             &options->connect.connect_to};
    struct texts below[COUNT_OF(lists)];
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        below[i] = *lists[i];
        *lists[i] = (struct texts){0};
    }
    bool ok = level == LEVEL_COMMAND_LINE ? parse_words(options, arguments, false, error)
                                          : read_file(options, level, error);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        fall_back(lists[i], &below[i]);
    return ok;
}

static bool check_any_origin(const struct options *options, struct error *error)
{
    if (!options->urls.count && !options->local_ca)
        return fail(error, CHECK_CONFIG, "proxy needs a URL, or --local-ca PREFIX for any origin");
    if (options->urls.count &&
        (options->local_ca || options->passthrough.count > options->default_passthrough ||
         options->allowed_users.count || options->allowed_networks.count))
        return fail(error, CHECK_CONFIG,
                    "--local-ca, --passthrough, --allow-user and --allow-from are for a proxy "
                    "without a URL");
    return true;
}

static bool check_needs(const struct options *options, struct error *error)
{
    const struct command *command = options->command;
    const char *missing = NULL;
    if (command->takes & TAKES_LISTEN && !options->listen.any.sa_family)
        missing = "--listen [ADDR:]PORT";
    else if (command->takes & TAKES_TO && !options->to.port)
        missing = "--to HOST:PORT";
    else if (command->takes & TAKES_ADDRESS && !options->address)
        missing = "--address CIDR";
    else if (command->takes & TAKES_RUN && !options->program_arguments)
        missing = "a program, as in: hopseal-client run -- git clone URL";
    else if (command->takes & TAKES_SUMMARY && !options->urls.count)
        missing = "a file of reports, or - for stdin";
    if (missing)
        return fail(error, CHECK_CONFIG, "%s needs %s", command->name, missing);
    if (command->takes & TAKES_LOCAL_CA && !check_any_origin(options, error))
        return false;
    if (command->takes & (TAKES_SOCKET | TAKES_RUN) || options->local_ca)
        return !options->urls.count || fail(error, CHECK_CONFIG, "%s takes no URL", command->name);
    if (!options->urls.count)
        return fail(error, CHECK_CONFIG, "no URL given; see --help");
    if (options->urls.count > 1 && !(command->takes & (TAKES_FETCH | TAKES_SUMMARY)))
        return fail(error, CHECK_CONFIG, "%s takes one URL", command->name);
    return true;
}

static bool check_conflicts(const struct options *options, struct error *error)
{
    const char *data = options->data.count ? data_option(options->data.items) : NULL;
    const char *body = options->uploads.count ? "--upload-file" : data;
    if (data && options->uploads.count)
        return fail(error, CHECK_CONFIG, "--upload-file is the body, so it excludes %s", data);
    if (options->head && body)
        return fail(error, CHECK_CONFIG, "--head sends no body, so it excludes %s", body);
    if (options_continue(options) && (options->range || body))
        return fail(error, CHECK_CONFIG, "--continue-at excludes %s", body ? body : "--range");
    if (options->uploads.count > options->urls.count)
        return fail(error, CHECK_CONFIG, "each --upload-file needs a URL of its own");
    return true;
}

static bool load_policy(struct options *options, struct error *error)
{
    options->connect.policy =
        policy_load(options->policy_files.items, options->policy_files.count, error);
    return options->connect.policy;
}

static bool settle(struct options *options, struct error *error)
{
    if (!(options->command->takes & TAKES_CONNECTION))
        return check_needs(options, error);
    options->include |= options->head;
    if (options->get) {
        options->query = options->data;
        options->data = (struct data){0};
    }
    options->connect.require_audit |=
        options->connect.required.count || options->connect.must_seal.count ||
        options->connect.require_current || options->connect.read_only ||
        options->connect.witness || options->connect.distinct_suites ||
        second_route_given(&options->connect.second);
    options->connect.known.second_path_counts = true;
    options->connect.known.quiet = !options_show_errors(options);
    if (!options->connect.known.file &&
        (options->connect.known.remember || options->connect.known.accept_changes))
        return fail(error, CHECK_CONFIG, "--remember and --accept-changes need --known-origins");
    return check_needs(options, error) && check_conflicts(options, error) &&
           tls_policy_settle(&options->connect.tls, error) && load_policy(options, error) &&
           passwords_load_user(options, error);
}

static struct options initial_options(const struct command *command)
{
    struct options options = {
        .command = command,
        .connect.connect_timeout_ms = DEFAULT_CONNECT_TIMEOUT_MS,
        .max_redirects = DEFAULT_MAX_REDIRECTS,
    };
    tls_policy_default(&options.connect.tls);
    return options;
}

static bool parse(struct options *options, char *const *arguments, struct error *error)
{
    struct defaults defaults = {0};
    if (!parse_words(options, arguments, true, error))
        return false;
    for (enum option_level level = LEVEL_SYSTEM; level <= LEVEL_COMMAND_LINE; level++) {
        if (!read_on_top(options, level, arguments, error))
            return false;
        if (level < LEVEL_CONFIG)
            defaults_take(&defaults, options);
    }
    defaults_fill_in(&defaults, options);
    if (options->help || options->version)
        return true;
    bool ok = passwords_load_credential(options, error);
    for (size_t i = 0; ok && i < COUNT_OF(options->configs); i++)
        ok = !options->configs[i] || finish_file(options, options->configs[i], error);
    return ok && settle(options, error) &&
           revocation_apply_layers(&options->connect, &options->connect.layers, error);
}

static bool parse_source(struct renewable *renewable, struct error *error)
{
    const struct options_source *source = CONTAINER_OF(renewable, struct options_source, renewable);
    return parse(source->context, source->arguments, error);
}

bool options_parse(struct options *options, const struct command *commands, char *const *arguments,
                   struct error *error)
{
    *options = initial_options(command_named(commands, *arguments));
    arguments += options->command->name != NULL;
    if (!command_serves(options->command))
        return parse(options, arguments, error);
    struct options_source *source = options->source = malloc(sizeof *source);
    if (!source)
        return fail_memory(error);
    *source = (struct options_source){
        .arguments = arguments, .renewable.load = parse_source, .context = options};
    return renewable_load(&source->renewable, &source->files, error);
}

bool options_parse_again(struct options *options, const struct options *first, struct error *error)
{
    *options = initial_options(first->command);
    options->first = first;
    return parse(options, first->source->arguments, error);
}

void options_clear(struct options *options)
{
    if (options->source)
        renewable_forget(&options->source->renewable);
    free(options->source);
    texts_clear(&options->urls);
    texts_clear(&options->outputs);
    texts_clear(&options->uploads);
    data_clear(&options->data);
    data_clear(&options->query);
    buf_wipe(&options->userinfo);
    buf_wipe(&options->typed_password);
    buf_clear(&options->curl_line);
    texts_clear(&options->connect.connect_to);
    texts_clear(&options->passthrough);
    texts_clear(&options->allowed_users);
    texts_clear(&options->allowed_networks);
    texts_clear(&options->connect.required);
    texts_clear(&options->connect.must_seal);
    texts_clear(&options->connect.cacerts);
    texts_clear(&options->connect.middlebox_cas);
    texts_clear(&options->connect.crl_files);
    texts_clear(&options->policy_files);
    policy_free(options->connect.policy);
    headers_clear(&options->headers);
    resolve_free(options->connect.resolve);
    for (size_t i = 0; i < COUNT_OF(options->configs); i++)
        config_release(options->configs[i]);
    credential_free(options->connect.credential);
    *options = (struct options){0};
}

void options_print_help(FILE *to, const struct command *commands, const struct command *command)
{
    enum {
        HELP_COLUMN = 33
    };
    command_print_usage(to, commands, command);
    for (const struct option *option = option_table; option->help; option++) {
        if (!option_suits(option, command))
            continue;
        if (!option->name) {
            fprintf(to, "\n%s:\n", option->help);
            continue;
        }
        int used = option->letter ? fprintf(to, "  -%c, ", option->letter) : fprintf(to, "      ");
        used += fprintf(to, "--%s %s", option->name, option->argument ? option->argument : "");
        fprintf(to, "%*s%s\n", HELP_COLUMN - used, "", option->help);
    }
    fputs("\nExit status: as curl's, and 120 path refused, 121 a segment's parameters\n"
          "refused, 122 a modification or record refused, 123 the second path failed.\n",
          to);
}
