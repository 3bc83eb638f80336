#include "support/unit.h"

#include "client/cli/options.h"
#include "client/commands.h"
#include "client/connect/proxy_choice.h"
#include "client/fetch/retry.h"
#include "client/ui/failure.h"
#include "support/command_line.h"

static void options_bundle_and_mix_with_urls(void **state)
{
    (void)state;
    struct options options = command_line(WORDS("a", "-sSfo", "one", "-m0.25", "b", "--output=-",
                                                "--connect-timeout", "0.0001", "--", "-v"));
    assert_true(options.silent && options.show_error && options.fail && !options.verbose);
    assert_int_equal(options.max_time_ms, 250);
    assert_int_equal(options.connect.connect_timeout_ms, 1);
    assert_int_equal(options.urls.count, 3);
    assert_string_equal(options.urls.items[2], "-v");
    assert_int_equal(options.outputs.count, 2);
    assert_string_equal(options.outputs.items[0], "one");
    assert_string_equal(options.outputs.items[1], "-");
    options_clear(&options);
}

static void a_demand_on_the_audit_requires_one(void **state)
{
    (void)state;
    char *words[] = {"-s", "--require=a.test", "--read-only", "--witness", "--distinct-suites"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        struct options options = command_line(WORDS("a", words[i]));
        assert_int_equal(options.connect.require_audit, i > 0);
        options_clear(&options);
    }
}

static void a_mistake_is_named(void **state)
{
    (void)state;
    char *cases[][2] = {
        {"--requre", "did you mean --require?"},
        {"--middlebox_ca", "did you mean --middlebox-ca?"},
        {"--out", "did you mean --output?"},
        {"--insecure", "unknown option --insecure; see --help"},
        {"--listen=80", "--listen is not an option of a fetch"},
        {"--key=k", "--key needs --cert"},
        {"-sZ", "unknown option -Z"},
        {"-o", "--output needs FILE"},
        {"--output=", "empty"},
        {"--fail=no", "takes no value"},
        {"-m-1", "\"-1\" is not a number of seconds"},
        {"-mnan", "not a number of seconds"},
        {"-m5s", "not a number of seconds"},
        {"--via=a.test", "has no port"},
        {"--require=a b", "not a host name"},
        {"--resolve=a.test:443", "not HOST:PORT:ADDRESS"},
        {"--resolve=[::1", "not HOST:PORT:ADDRESS"},
        {"--resolve=a.test:443:b.test", "\"b.test\" is not an IP address"},
        {"--tls-max=1.1", "1.1"},
        {"-Hx", "write \"Name: value\""},
        {"-Hx; y", "write \"Name: value\""},
        {"-H:path: /", "not a field"},
        {"-Hx: a\r\ny: b", "line break"},
        {"-HHost:", "Host"},
        {"-HTransfer-Encoding: chunked", "frames the request"},
        {"-HContent-Length: 5", "frames the request"},
        {"-H@no-such-file", "cannot read no-such-file"},
        {"-H@/dev/zero", "longer than"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct options options;
        struct error error;
        assert_false(options_parse(&options, client_commands, WORDS("a", cases[i][0]), &error));
        assert_error(&error, CHECK_CONFIG, cases[i][1]);
        options_clear(&options);
    }
}

static void resolve_prefers_a_name_and_then_the_latest(void **state)
{
    (void)state;
    struct options options =
        command_line(WORDS("a", "--resolve=a.test:1:127.0.0.9",
                           "--resolve=+A.test:1:[::1],127.0.0.2", "--resolve=*:1:127.0.0.3"));
    char text[ADDRESS_TEXT_SIZE];
    struct dial_target target =
        resolve_target(options.connect.resolve, &(struct host_port){"a.test", 1});
    assert_int_equal(target.address_count, 2);
    assert_string_equal(address_text(&target.addresses[0], text), "[::1]:1");
    assert_string_equal(address_text(&target.addresses[1], text), "127.0.0.2:1");
    target = resolve_target(options.connect.resolve, &(struct host_port){"b.test", 1});
    assert_string_equal(address_text(&target.addresses[0], text), "127.0.0.3:1");
    target = resolve_target(options.connect.resolve, &(struct host_port){"a.test", 2});
    assert_int_equal(target.address_count, 0);
    options_clear(&options);
}

static void the_manual_gives_every_check_its_exit_status(void **state)
{
    (void)state;
    static char manual[32 * 1024];
    FILE *file = fopen("../docs/reference/report.md", "re");
    assert_non_null(file);
    assert_true(fread(manual, 1, sizeof manual - 1, file) > 0);
    fclose(file);
    for (unsigned check = 0; check <= UINT8_MAX; check++) {
        char row[64];
        if (!check_name(check))
            continue;
        snprintf(row, sizeof row, "| `%s` | %d |", check_name(check), exit_status(check));
        if (!strstr(manual, row))
            FAIL("docs/reference/report.md lacks %s\n", row);
    }
}

static void no_proxy_takes_addresses_and_ranges(void **state)
{
    (void)state;
    assert_true(proxy_excludes("a.test,192.0.2.0/24", "192.0.2.7"));
    assert_true(proxy_excludes("::1", "::1"));
    assert_false(proxy_excludes("192.0.2.0/24", "198.51.100.7"));
    assert_false(proxy_excludes("2.7", "192.0.2.7"));
}

static void the_wait_before_a_retry_doubles_up_to_a_limit(void **state)
{
    (void)state;
    const struct options options = {0};
    assert_int_equal(retry_delay_ms(&options, 0, span_of(NULL, 0), 0), 1000);
    assert_int_equal(retry_delay_ms(&options, 3, span_of(NULL, 0), 0), 8000);
    assert_int_equal(retry_delay_ms(&options, 99, span_of(NULL, 0), 0), RETRY_BACKOFF_MAX_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_bundle_and_mix_with_urls),
        cmocka_unit_test(a_demand_on_the_audit_requires_one),
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(no_proxy_takes_addresses_and_ranges),
        cmocka_unit_test(the_wait_before_a_retry_doubles_up_to_a_limit),
        cmocka_unit_test(resolve_prefers_a_name_and_then_the_latest),
        cmocka_unit_test(the_manual_gives_every_check_its_exit_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
