#include "common/tls/tickets/ticket_keys.h"

#include "support/unit.h"

static void test_a_key_seals_for_one_lifetime_and_opens_for_two(void **state)
{
    (void)state;
    struct ticket_keys *keys = ticket_keys_new(1000, false);
    struct ticket_key first, second, found;
    assert_true(ticket_keys_sealing(keys, 5000, &first));
    assert_true(ticket_keys_sealing(keys, 5999, &second));
    assert_memory_equal(&first, &second, sizeof first);
    assert_true(ticket_keys_sealing(keys, 6000, &second));
    assert_memory_not_equal(first.cipher, second.cipher, sizeof first.cipher);
    assert_true(ticket_keys_opening(keys, 6999, first.name, &found));
    assert_memory_equal(&first, &found, sizeof first);
    assert_false(ticket_keys_opening(keys, 7000, first.name, &found));

    /* Asked at an earlier time, a key that had only expired would still be found. */
    ticket_keys_sweep(8000);
    assert_false(ticket_keys_opening(keys, 7000, second.name, &found));
    assert_false(ticket_keys_opening(keys, 0, (uint8_t[TICKET_KEY_NAME_SIZE]){0}, &found));
    ticket_keys_free(keys);
}

static void test_a_ticket_is_spent_once_and_only_within_the_window(void **state)
{
    (void)state;
    struct ticket_keys *keys = ticket_keys_new(1000, true);
    assert_false(ticket_keys_spend(keys, 0));
    uint64_t first = ticket_keys_number(keys);
    assert_true(ticket_keys_spend(keys, first));
    assert_false(ticket_keys_spend(keys, first));
    uint64_t last = first;
    while (last < first + TICKET_WINDOW)
        last = ticket_keys_number(keys);
    assert_false(ticket_keys_spend(keys, first));
    assert_true(ticket_keys_spend(keys, first + 1));
    assert_true(ticket_keys_spend(keys, last));
    ticket_keys_free(keys);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_key_seals_for_one_lifetime_and_opens_for_two),
        cmocka_unit_test(test_a_ticket_is_spent_once_and_only_within_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
