#include "common/connect/backoff.h"

#include "support/unit.h"

static void the_pause_grows_to_its_bound(void **state)
{
    (void)state;
    struct backoff backoff = {0};
    assert_in_range(backoff_next(&backoff), BACKOFF_FIRST_MS / 2, BACKOFF_FIRST_MS);
    for (int i = 0; i < 100; i++)
        assert_in_range(backoff_next(&backoff), i < 6 ? 1 : BACKOFF_MAX_MS / 2, BACKOFF_MAX_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pause_grows_to_its_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
