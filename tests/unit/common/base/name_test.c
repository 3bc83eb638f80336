#include "support/unit.h"

#include <stdio.h>

#include "common/base/name.h"

static const char *normal(const char *raw)
{
    static char pattern[NAME_SIZE];
    return name_normalise_pattern(span_text(raw), pattern) ? pattern : "refused";
}

static void gives_each_name_one_form(void **state)
{
    (void)state;
    assert_string_equal(normal("WWW.Origin.test."), "www.origin.test");
    assert_string_equal(normal("[2001:DB8:0::1]"), "2001:db8::1");
    assert_string_equal(normal("*.A.test"), "*.a.test");
    assert_string_equal(normal("*"), "*");
    static const char *const bad[] = {"",    ".",    "a..b", ".a",          "a b",   "a/b",
                                      "a.*", "*a.b", "*.",   "*.192.0.2.1", "[a.b]", "\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_string_equal(normal(bad[i]), "refused");
    char name[NAME_SIZE];
    assert_false(name_normalise(span_of("a\0b", 3), name));
    assert_false(name_normalise(span_text("*.a"), name));
}

static void limits_labels_and_names(void **state)
{
    (void)state;
    char raw[300];
    snprintf(raw, sizeof raw, "%063d.%063d.%063d.%061d", 0, 0, 0, 0);
    assert_string_equal(normal(raw), raw);
    snprintf(raw, sizeof raw, "%063d.%063d.%063d.%062d", 0, 0, 0, 0);
    assert_string_equal(normal(raw), "refused");
    snprintf(raw, sizeof raw, "%064d.a", 0);
    assert_string_equal(normal(raw), "refused");
}

static void ranks_the_longest_match_highest(void **state)
{
    (void)state;
    assert_true(name_match("a.b.c", "a.b.c") > name_match("*.b.c", "a.b.c"));
    assert_true(name_match("*.b.c", "a.b.c") > name_match("*.c", "a.b.c"));
    assert_true(name_match("*.c", "a.b.c") > name_match("*", "a.b.c"));
    assert_true(name_match("*", "") > 0);
    assert_int_equal(name_match("*.b.c", "b.c"), 0);
    assert_int_equal(name_match("*.b.c", "ab.c"), 0);
    assert_int_equal(name_match("*.1", "192.0.2.1"), 0);
}

static void parses_hosts_with_ports(void **state)
{
    (void)state;
    struct host_port where;
    struct error error;
    char text[HOST_PORT_TEXT_SIZE];
    assert_true(host_port_parse(span_text("A.test:65535"), 0, &where, &error));
    assert_string_equal(host_port_text(&where, text), "a.test:65535");
    assert_true(host_port_parse(span_text("[::1]"), 443, &where, &error));
    assert_string_equal(host_port_text(&where, text), "[::1]:443");
    static const char *const bad[][2] = {
        {"a", "has no port"},
        {"a:0", "1 to 65535"},
        {"a:65536", "1 to 65535"},
        {"a:", "1 to 65535"},
        {"::1:80", "needs [ ]"},
        {":80", "host name"},
        {"a:18446744073709551617", "1 to 65535"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(host_port_parse(span_text(bad[i][0]), 0, &where, &error));
        assert_error(&error, CHECK_CONFIG, bad[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_each_name_one_form),
        cmocka_unit_test(limits_labels_and_names),
        cmocka_unit_test(ranks_the_longest_match_highest),
        cmocka_unit_test(parses_hosts_with_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
