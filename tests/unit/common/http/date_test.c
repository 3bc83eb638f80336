#include "common/http/date.h"

#include "support/unit.h"

#define THEN "Sun, 06 Nov 1994 08:49:37 GMT"

enum {
    MODIFIED = 784111777,
    NOW = 1767225600, /* the start of 2026 */
};

static void reads_all_three_date_forms(void **state)
{
    (void)state;
    static const char *const good[] = {THEN, "Sunday, 06-Nov-94 08:49:37 GMT",
                                       "Sun Nov  6 08:49:37 1994"};
    static const char *const bad[] = {"",
                                      "784111777",
                                      THEN "x",
                                      "Sun, 31 Feb 1994 08:49:37 GMT",
                                      "Sun, 06 Nov 1994 08:49:37 CET",
                                      THEN ", " THEN};
    time_t time;
    char text[DATE_SIZE];
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(date_parse(span_text(good[i]), NOW, &time));
        assert_string_equal(date_format(time, text), THEN);
        assert_int_equal(time, MODIFIED);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(date_parse(span_text(bad[i]), NOW, &time));
    assert_true(date_parse(span_text("Wednesday, 01-Jan-76 00:00:00 GMT"), NOW, &time));
    assert_non_null(strstr(date_format(time, text), "2076"));
    assert_true(date_parse(span_text("Saturday, 01-Jan-77 00:00:00 GMT"), NOW, &time));
    assert_non_null(strstr(date_format(time, text), "1977"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_all_three_date_forms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
