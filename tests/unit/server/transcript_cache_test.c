#include "support/unit.h"

#include "server/transcript_cache.h"

static void the_first_entry_for_a_nonce_stays_until_it_expires(void **state)
{
    (void)state;
    const uint8_t nonce[NONCE_SIZE] = {1};
    struct transcript found;
    assert_false(transcript_cache_find(nonce, &found, 0));
    transcript_cache_note(nonce, &(struct transcript){{7}}, 1000);
    transcript_cache_note(nonce, &(struct transcript){{8}}, 2000);
    assert_true(transcript_cache_find(nonce, &found, 999 + TRANSCRIPT_CACHE_MS));
    assert_int_equal(found.hash[0], 7);
    assert_false(transcript_cache_find(nonce, &found, 1000 + TRANSCRIPT_CACHE_MS));
}

static void a_full_bucket_forgets_its_oldest(void **state)
{
    (void)state;
    uint8_t nonce[NONCE_SIZE] = {2};
    struct transcript found;
    for (nonce[9] = 0; nonce[9] <= TRANSCRIPT_CACHE_WAYS; nonce[9]++)
        transcript_cache_note(nonce, &(struct transcript){{nonce[9]}}, 0);
    for (nonce[9] = 0; nonce[9] <= TRANSCRIPT_CACHE_WAYS; nonce[9]++)
        assert_int_equal(transcript_cache_find(nonce, &found, 0), nonce[9] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_entry_for_a_nonce_stays_until_it_expires),
        cmocka_unit_test(a_full_bucket_forgets_its_oldest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
