#include "support/unit.h"

#include "client/cli/curl_options.h"
#include "client/cli/option_table.h"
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
    char *words[] = {"-s",        "--require=a.test",  "--read-only",
                     "--witness", "--distinct-suites", "--require-sealed=request-body"};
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
        {"--frobnicate", "unknown option --frobnicate; see --help"},
        {"--prot", "did you mean --proto?"},
        {"--listn", "unknown option --listn; see --help"},
        {"--proxy-user", "-x http://USER:PASSWORD@"},
        {"-sk", "curl's -k has no equivalent: an audit rests on"},
        {"--no-keepalive", "even under run"},
        {"--pass=p", "--pass needs --cert"},
        {"--connect-to=a.test:443:b.test", "not HOST:PORT:HOST:PORT"},
        {"--connect-to=::[::1]:0", "not HOST:PORT:HOST:PORT"},
        {"--proto==", "not a list"},
        {"-Aa\r\nb: c", "line break"},
        {"--listen=80", "--listen is not an option of a fetch"},
        {"--key=k", "--key needs --cert"},
        {"-sW", "unknown option -W"},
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

static void what_only_curl_has_is_shown_under_run(void **state)
{
    (void)state;
    const struct {
        char *const *words;
        const char *line;
    } cases[] = {
        {WORDS("-sSLb", "jar", "--cacert=my ca.pem", "--require", "waf.test", "a.test/?a&b"),
         "-s -S --cacert 'my ca.pem' --require waf.test -- curl -s -S -L -b jar "
         "'https://a.test/?a&b'"},
        {WORDS("-Fa=it's", "-HX-A: \033", "--no-verbose", "--", "https://a.test"),
         "--no-verbose -- curl -F 'a=it'\\''s' -H $'X-A: \\x1b' https://a.test"},
        {WORDS("--digest", "-uann:one", "-E", "a.pem:two", "--pass=three", "-x", "u:four@p.test",
               "https://u:five@a.test/", "-H", "Authorization: six", "-da=b&password=seven",
               "-bid=eight", "-unine:"),
         "-E 'a.pem:***' --pass '***' -x '***@p.test' -- curl --digest -u 'ann:***' "
         "'https://***@a.test/' -H 'Authorization:***' -d 'a=b&password=***' -b 'id=***' -u "
         "'***:'"},
        {WORDS("-n", "a.test/@scope/x", "a.test/?to=https://b.test", "a.test/?a=b@c&token=one",
               "u:two@a.test/?token=three", "u:fo/ur@a.test/?token=fi@ve", "-xu:6/six@p.test",
               "-dpassword=@seven", "-Fkey=@file"),
         "-x '***@p.test' -- curl -n https://a.test/@scope/x 'https://a.test/?to=https://b.test' "
         "'https://a.test/?a=b@c&token=***' 'https://***@a.test/?token=***' 'https://***' "
         "-d 'password=***' -F key=@file"},
        /* It would not help, since the certificate is ours to check. */
        {WORDS("--netrc", "-k", "a.test"), NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct options options;
        struct error error;
        assert_false(options_parse(&options, client_commands, cases[i].words, &error));
        assert_error(&error, CHECK_CONFIG, cases[i].line ? "curl itself" : "curl's -k");
        char shown[512];
        struct span line = span_after(buf_span(&options.curl_line), strlen("hopseal-client run "));
        assert_true(span_to_text(line, shown, sizeof shown));
        assert_string_equal(shown, cases[i].line ? cases[i].line : "");
        options_clear(&options);
    }
}

/* Without a process for each, which is why this is not an end-to-end test. */
static void each_option_of_the_installed_curl_is_ours_or_has_advice(void **state)
{
    (void)state;
    FILE *help = popen("curl --help all", "r"); /* NOLINT(cert-env33-c) */
    assert_non_null(help);
    size_t count = 0;
    for (char line[256]; fgets(line, sizeof line, help);) {
        const char *dashes = strstr(line, "--");
        if (line[0] != ' ' || !dashes)
            continue;
        struct span name = span_of(dashes + 2, strcspn(dashes + 2, " \n"));
        const char *next = dashes + 2 + name.len + 1;
        bool takes_value = *next == '<' || *next == '[';
        const struct option *own = option_named(name, client_commands);
        struct curl_option lacking;
        if (own)
            assert_true(line[1] != '-' || own->letter == line[2] || span_is(name, "config"));
        else if (curl_option_named(name, &lacking))
            assert_true(lacking.takes_value == takes_value);
        else
            continue; /* a later curl's */
        count++;
    }
    assert_int_equal(pclose(help), 0);
    assert_true(count >= 240);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_bundle_and_mix_with_urls),
        cmocka_unit_test(a_demand_on_the_audit_requires_one),
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(what_only_curl_has_is_shown_under_run),
        cmocka_unit_test(each_option_of_the_installed_curl_is_ours_or_has_advice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
