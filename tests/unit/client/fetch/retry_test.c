#include "client/fetch/retry.h"

#include "support/unit.h"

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
        cmocka_unit_test(the_wait_before_a_retry_doubles_up_to_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
