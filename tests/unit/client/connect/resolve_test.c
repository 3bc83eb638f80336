#include "client/connect/resolve.h"

#include "support/command_line.h"
#include "support/unit.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resolve_prefers_a_name_and_then_the_latest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
