#include "support/unit.h"

#include "common/base/text.h"

static const char *printable(const char *raw, size_t size)
{
    static char text[64];
    return text_printable(span_text(raw), text, size);
}

static void escapes_what_could_steer_a_terminal(void **state)
{
    (void)state;
    assert_string_equal(printable("caf\xc3\xa9 \xf0\x9f\x94\x92", 64),
                        "caf\xc3\xa9 \xf0\x9f\x94\x92");
    assert_string_equal(printable("\x1b[0m\r\n\x7f", 64), "\\x1b[0m\\x0d\\x0a\\x7f");
    assert_string_equal(printable("\xc2\x9b", 64), "\\xc2\\x9b");
    assert_string_equal(printable("\xe2\x80\x8f", 64), "\\xe2\\x80\\x8f");
}

static void escapes_what_is_not_utf8(void **state)
{
    (void)state;
    assert_string_equal(printable("\xc0\xaf", 64), "\\xc0\\xaf");
    assert_string_equal(printable("\xed\xa0\x80", 64), "\\xed\\xa0\\x80");
    assert_string_equal(printable("\xf4\x90\x80\x80", 64), "\\xf4\\x90\\x80\\x80");
    assert_string_equal(printable("a\xc3", 64), "a\\xc3");
}

static void cuts_between_characters(void **state)
{
    (void)state;
    assert_string_equal(printable("a\xc3\xa9", 3), "a");
    assert_string_equal(printable("a\n", 5), "a");
}

static void changes_nothing_the_second_time(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        uint8_t raw[12];
        for (size_t i = 0; i < sizeof raw; i++)
            raw[i] = (uint8_t)random_below(&seed, 256);
        char once[40];
        text_printable(span_of(raw, sizeof raw), once, sizeof once);
        assert_string_equal(printable(once, 64), once);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(escapes_what_could_steer_a_terminal),
        cmocka_unit_test(escapes_what_is_not_utf8),
        cmocka_unit_test(cuts_between_characters),
        cmocka_unit_test(changes_nothing_the_second_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
