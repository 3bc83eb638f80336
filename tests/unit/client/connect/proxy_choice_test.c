#include "client/connect/proxy_choice.h"

#include "support/unit.h"

static void no_proxy_takes_addresses_and_ranges(void **state)
{
    (void)state;
    assert_true(proxy_excludes("a.test,192.0.2.0/24", "192.0.2.7"));
    assert_true(proxy_excludes("::1", "::1"));
    assert_false(proxy_excludes("192.0.2.0/24", "198.51.100.7"));
    assert_false(proxy_excludes("2.7", "192.0.2.7"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_proxy_takes_addresses_and_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
