#include "server/tunnel/rules.h"

#include "support/unit.h"

static void a_rule_judges_name_address_and_port(void **state)
{
    (void)state;
    static const struct {
        const char *rule, *target, *address;
        bool looked_up, allowed;
    } cases[] = {
        {"db.test:5432", "DB.test:5432", "10.0.0.1", true, true},
        {"db.test:5432", "db.test:5433", "10.0.0.1", false, false},
        {"db.test:5432", "other.test:5432", "10.0.0.1", false, false},
        {"*.test:*", "a.b.test:1", "11.0.0.1", true, true},
        {"*.test:*", "a.test:1", "10.0.0.1", true, false},
        {"*:443", "[64:ff9b::a00:1]:443", "64:ff9b::a00:1", true, false},
        {"10.0.0.0/8:80-90", "a.test:90", "10.1.1.1", true, true},
        {"10.0.0.0/8:80-90", "a.test:91", "10.1.1.1", false, false},
        {"10.0.0.0/8:80-90", "a.test:80", "11.1.1.1", true, false},
        {"[::1]:22", "a.test:22", "::1", true, true},
        {"[fd00::/8]:22", "a.test:22", "fd01::1", true, true},
        {"fd00::/8:22", "a.test:22", "fe80::1", true, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tunnel_rule rule;
        struct tunnel_rules rules = {&rule, 1};
        struct host_port target;
        union address address;
        struct error error;
        assert_true(rule_parse(span_text(cases[i].rule), &rule, &error));
        assert_true(host_port_parse(span_text(cases[i].target), 0, &target, &error));
        assert_true(address_of(cases[i].address, target.port, &address));
        if (rules_may_allow(&rules, &target) != cases[i].looked_up ||
            rules_allow(&rules, &target, &address) != cases[i].allowed)
            FAIL("%s for %s\n", cases[i].rule, cases[i].target);
    }
}

static void a_bad_rule_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "is not HOST:PORT"},       {"*", "is not HOST:PORT"},
        {":1", "is not HOST:PORT"},     {"a:", "is not HOST:PORT"},
        {"a:0", "is not HOST:PORT"},    {"a:65536", "is not HOST:PORT"},
        {"a:1-", "is not HOST:PORT"},   {"a:9-8", "is not HOST:PORT"},
        {"a b:1", "is not a name"},     {"::1:2", "needs brackets"},
        {"[a]:1", "is not an address"}, {"[:1", "is not a name"},
        {"[]:1", "is not an address"},  {"a/8:1", "is not an address"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tunnel_rule rule;
        struct error error;
        if (rule_parse(span_text(cases[i][0]), &rule, &error))
            FAIL("%s\n", cases[i][0]);
        assert_error(&error, CHECK_CONFIG, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_judges_name_address_and_port),
        cmocka_unit_test(a_bad_rule_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
