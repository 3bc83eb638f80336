#include "support/unit.h"

#include "client/cli/options.h"
#include "client/commands.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_bundle_and_mix_with_urls),
        cmocka_unit_test(a_demand_on_the_audit_requires_one),
        cmocka_unit_test(a_mistake_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
