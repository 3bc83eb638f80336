/* The load generator. It compares every body with a file, goes on after failures, and prints what
 * happened as one line of JSON. The exit status is 1 if any request failed. */
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "common/base/budget.h"
#include "common/base/fields.h"
#include "load.h"

static const char usage[] =
    "usage: bench-load --connect HOST:PORT --ca FILE --body FILE [OPTION...]\n"
    "  --origin NAME       default origin.test\n"
    "  --proxy HOST:PORT   ask this proxy for --connect, by CONNECT\n"
    "  --path PATH         default /\n"
    "  --field NAME:VALUE  add this to each request; may be repeated\n"
    "  --form TEXT         POST this URL-encoded form\n"
    "  --protocol NAME     audited (the default), or as a stock client h2 or http/1.1\n"
    "  --witness           every middlebox must hash what it relays\n"
    "  --ciphers LIST      TLS 1.3 suites\n"
    "  --connections N     at once; default 1\n"
    "  --streams N         at once on each connection; default 1\n"
    "  --requests N        in all; default 1, or no limit with --seconds\n"
    "  --seconds N         start no request after this long\n"
    "  --patience N        seconds of silence after which a connection fails; default 30\n"
    "  --per-connection N  replace a connection after this many requests\n"
    "  --hold              replace none: report, then keep them idle until standard input ends\n"
    "  --stall KIND        as --hold, with streams that are never read: downloads, or uploads\n";

struct options {
    const char *connect, *proxy_address, *ca, *body, *path, *protocol, *ciphers;
    uint64_t seconds;
    struct buf fields;
    struct audit_policy policy;
    struct forward_proxy proxy;
    struct load load;
};

static bool count(const char *text, uint64_t max, uint64_t *number)
{
    return span_to_number(span_text(text), number) && *number >= 1 && *number <= max;
}

static bool add_field(struct buf *fields, const char *text)
{
    const char *colon = strchr(text, ':');
    if (colon)
        fields_add(fields, span_of(text, (size_t)(colon - text)), span_text(colon + 1));
    return colon && !fields->failed;
}

static bool take_option(struct options *options, int key, const char *value)
{
    struct load *load = &options->load;
    switch (key) {
    case 'a':
        options->connect = value;
        return true;
    case 'x':
        options->proxy_address = value;
        return true;
    case 'A':
        options->ca = value;
        return true;
    case 'b':
        options->body = value;
        return true;
    case 'o':
        load->settings.origin = value;
        return true;
    case 'p':
        options->path = value;
        return true;
    case 'F':
        return add_field(&options->fields, value);
    case 'f':
        load->form = span_text(value);
        return load->form.len >= 1 && load->form.len <= PART_MAX;
    case 'P':
        options->protocol = value;
        return true;
    case 'C':
        options->ciphers = value;
        return true;
    case 'w':
        options->policy.flags |= FLAG_WITNESS;
        return true;
    case 'h':
        load->hold = true;
        return true;
    case 'S':
        load->hold = load->stall = true;
        load->upload = strcmp(value, "uploads") == 0;
        return load->upload || strcmp(value, "downloads") == 0;
    case 'c':
        return count(value, LOAD_CONNECTIONS_MAX, &load->connections);
    case 's':
        return count(value, LOAD_STREAMS_MAX, &load->streams);
    case 'n':
        return count(value, UINT64_MAX, &load->requests);
    case 'k':
        return count(value, UINT64_MAX, &load->per_connection);
    case 't':
        return count(value, UINT32_MAX, &options->seconds);
    case 'T':
        return count(value, UINT32_MAX / 1000, &load->patience);
    default:
        return false;
    }
}

static bool parse(struct options *options, int argc, char **argv)
{
    static const struct option known[] = {
        {"connect", 1, NULL, 'a'},        {"ca", 1, NULL, 'A'},
        {"body", 1, NULL, 'b'},           {"origin", 1, NULL, 'o'},
        {"path", 1, NULL, 'p'},           {"protocol", 1, NULL, 'P'},
        {"ciphers", 1, NULL, 'C'},        {"witness", 0, NULL, 'w'},
        {"hold", 0, NULL, 'h'},           {"connections", 1, NULL, 'c'},
        {"streams", 1, NULL, 's'},        {"requests", 1, NULL, 'n'},
        {"per-connection", 1, NULL, 'k'}, {"seconds", 1, NULL, 't'},
        {"stall", 1, NULL, 'S'},          {"field", 1, NULL, 'F'},
        {"form", 1, NULL, 'f'},           {"patience", 1, NULL, 'T'},
        {"proxy", 1, NULL, 'x'},          {0},
    };
    struct load *load = &options->load;
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread. */
    for (int key; (key = getopt_long(argc, argv, "", known, NULL)) != -1;)
        if (!take_option(options, key, optarg))
            return false;
    if (!load->requests)
        load->requests = options->seconds || load->stall ? UINT64_MAX : 1;
    options->policy.require_audit = strcmp(options->protocol, "audited") == 0;
    load->settings.stock_only = !options->policy.require_audit;
    load->settings.http1_only = strcmp(options->protocol, "http/1.1") == 0;
    return optind == argc && options->connect && options->ca && options->body &&
           !(load->stall && load->form.len) &&
           (options->policy.require_audit || load->settings.http1_only ||
            strcmp(options->protocol, "h2") == 0);
}

static bool read_body(const char *path, struct buf *body, struct error *error)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail(error, CHECK_CONFIG, "cannot open %s", path);
    uint8_t *room;
    while (!feof(file) && !ferror(file) && (room = buf_reserve(body, PART_MAX)))
        buf_commit(body, fread(room, 1, PART_MAX, file));
    bool ok = feof(file);
    fclose(file);
    return ok || fail(error, CHECK_CONFIG, "cannot read %s", path);
}

static bool prepare(struct options *options, struct buf *head, struct buf *body,
                    struct error *error)
{
    struct audit_policy *policy = &options->policy;
    struct opening_settings *settings = &options->load.settings;
    settings->policy = policy;
    tls_policy_default(&policy->tls);
    if (options->ciphers && !tls_policy_set_suites(&policy->tls, TLS_1_3, options->ciphers, error))
        return false;
    if (!tls_policy_settle(&policy->tls, error) || !read_body(options->body, body, error) ||
        !host_port_parse(span_text(options->connect), 0, &settings->first_hop.where, error))
        return false;
    if (options->proxy_address) {
        if (!host_port_parse(span_text(options->proxy_address), 0, &options->proxy.hop.where,
                             error))
            return false;
        settings->proxy = &options->proxy;
    }
    size_t form_size = options->load.form.len;
    fields_add_text(head, ":method", options->load.upload || form_size ? "POST" : "GET");
    fields_add_text(head, ":scheme", "https");
    fields_add_text(head, ":authority", settings->origin);
    fields_add_text(head, ":path", options->path);
    buf_put(head, buf_span(&options->fields));
    if (form_size) {
        char length[24];
        snprintf(length, sizeof length, "%zu", form_size);
        fields_add_text(head, "content-type", "application/x-www-form-urlencoded");
        fields_add_text(head, "content-length", length);
    }
    if (head->failed)
        return fail_memory(error);
    options->load.head = buf_span(head);
    options->load.body = buf_span(body);
    policy->middlebox_anchors = policy->origin_anchors = anchors_load(options->ca, error);
    settings->tls = policy->origin_anchors ? tls_context_client(&policy->tls, error) : NULL;
    return settings->tls;
}

static void report(const struct load *load, uint64_t nanoseconds, clock_t cpu)
{
    char text[ERROR_TEXT_SIZE];
    if (load->failed)
        fprintf(stderr, "bench-load: first failure: %s\n", error_text(&load->first_failure, text));
    printf("{\"succeeded\": %" PRIu64 ", \"failed\": %" PRIu64 ", \"connections\": %" PRIu64
           ", \"seconds\": %.6f, \"cpu_seconds\": %.6f}\n",
           load->succeeded, load->failed, load->opened, (double)nanoseconds / 1e9,
           (double)cpu / CLOCKS_PER_SEC);
    fflush(stdout);
}

static void stop_loop(struct task *task)
{
    (void)task;
    loop_stop();
}

static void settle(void)
{
    struct task stop = {.run = stop_loop};
    struct deadline deadline = {0};
    deadline_set(&deadline, &stop, LOAD_SETTLE_MS);
    loop_run();
    deadline_clear(&deadline);
}

static bool run(struct load *load, uint64_t seconds, struct error *error)
{
    if (!loop_open(error))
        return false;
    load->stop_at = seconds ? loop_now() + seconds * 1000 : UINT64_MAX;
    bool ok = true;
    for (uint64_t i = 0; ok && i < load->connections; i++)
        ok = caller_start(load) || fail_memory(error);
    if (ok) {
        uint64_t start = uv_hrtime();
        clock_t cpu_before = clock();
        loop_run();
        if (load->stall)
            settle();
        report(load, uv_hrtime() - start, clock() - cpu_before);
        while (load->hold && getchar() != EOF)
            continue;
    }
    loop_close();
    return ok;
}

int main(int argc, char **argv)
{
    struct options options = {.path = "/", .protocol = "audited"};
    struct load *load = &options.load;
    *load = (struct load){.connections = 1, .streams = 1, .per_connection = UINT64_MAX};
    load->settings.origin = "origin.test";
    load->patience = LOAD_PATIENCE_SECONDS;
    if (!parse(&options, argc, argv)) {
        fputs(usage, stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    descriptors_raise_limit();
    budget_set_limit(PTRDIFF_MAX); /* so that it never spares the peer */
    struct error error = {0};
    struct buf head = {0}, body = {0};
    bool ok = prepare(&options, &head, &body, &error) && run(load, options.seconds, &error);
    if (!ok)
        fprintf(stderr, "bench-load: %s\n", error.message);
    tls_context_free(load->settings.tls);
    anchors_free(options.policy.origin_anchors);
    buf_clear(&options.fields);
    buf_clear(&head);
    buf_clear(&body);
    buf_release_pool();
    return ok ? load->failed > 0 : 2;
}
