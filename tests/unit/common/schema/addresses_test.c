#include "common/schema/addresses.h"

#include "support/unit.h"

static void a_list_is_read_with_positions(void **state)
{
    (void)state;
    struct error error;
    struct config *config =
        config_parse("f", span_text("a: [10.0.0.0/8, '::1']\nb: [10.0.0.0/99]\n"), &error);
    struct cidrs list = node_cidrs(node_get(config_root(config), "a"));
    union address inside, outside;
    assert_true(address_of("::1", 0, &inside) && address_of("11.0.0.1", 0, &outside));
    assert_true(cidrs_contain(&list, &inside));
    assert_false(cidrs_contain(&list, &outside));
    node_cidrs(node_get(config_root(config), "b"));
    assert_false(config_finish(config, &error));
    assert_error(&error, CHECK_CONFIG, "f:2:5:");
    config_release(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_is_read_with_positions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
