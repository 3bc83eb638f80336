#include <inttypes.h>

#include "server/files/conditions.h"
#include "support/talk.h"

#define BEFORE "Sun, 06 Nov 1994 08:49:36 GMT"
#define THEN "Sun, 06 Nov 1994 08:49:37 GMT"

enum {
    MODIFIED = 784111777,
    NOW = 1767225600, /* the start of 2026 */
};

static const struct validators file = {"\"v1\"", MODIFIED, NOW};

static void checks_conditions_in_order(void **state)
{
    (void)state;
    static const struct {
        const char *fields;
        unsigned status;
    } cases[] = {
        {"if-match *", 200},
        {"if-match \"a,b\", \"v1\"", 200},
        {"if-match \"a\"\nif-match \"v1\"", 200},
        {"if-match W/\"v1\"", 412},
        {"if-match \"a,*,b\"", 412},
        {"if-unmodified-since " THEN, 200},
        {"if-unmodified-since " BEFORE, 412},
        {"if-unmodified-since never", 200},
        {"if-unmodified-since " BEFORE "\nif-match \"v1\"", 200},
        {"if-none-match \"v1\"\nif-match \"v0\"", 412},
        {"if-none-match *", 304},
        {"if-none-match \"v0\" ,W/\"v1\"", 304},
        {"if-none-match \"v0\"\nif-modified-since " THEN, 200},
        {"if-modified-since " THEN, 304},
        {"if-modified-since " BEFORE, 200},
        {"if-modified-since " THEN "\nif-modified-since " THEN, 200},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf request = talk_fields(cases[i].fields);
        if (conditions_check(buf_span(&request), &file) != cases[i].status)
            FAIL("%s should give %u\n", cases[i].fields, cases[i].status);
        buf_clear(&request);
    }
}

static void assert_selected(const char *fields, const struct validators *validators,
                            const char *wanted)
{
    struct buf request = talk_fields(fields), got = {0};
    struct ranges ranges;
    unsigned status = conditions_select(buf_span(&request), validators, 100, &ranges);
    buf_printf(&got, "%u", status);
    for (size_t i = 0; status == 206 && i < ranges.count; i++)
        buf_printf(&got, " %" PRIu64 "+%" PRIu64, ranges.items[i].offset, ranges.items[i].len);
    assert_span(buf_span(&got), wanted);
    buf_clear(&request);
    buf_clear(&got);
}

static void selects_ranges(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"range bytes=0-0", "206 0+1"},
        {"range BYTES=90-", "206 90+10"},
        {"range bytes=90-99999999999999999999999", "206 90+10"},
        {"range bytes=-10", "206 90+10"},
        {"range bytes=-101", "206 0+100"},
        {"range bytes=5-6, ,200-,0-1", "206 5+2 0+2"},
        {"range bytes=100-", "416"},
        {"range bytes=-0", "416"},
        {"range bytes=99999999999999999999999-", "416"},
        {"range bytes=5-4", "200"},
        {"range bytes=5", "200"},
        {"range bytes=-", "200"},
        {"range bytes=", "200"},
        {"range bytes=0-1,x-", "200"},
        {"range lines=0-1", "200"},
        {"range bytes=0-,0-", "200"},
        {"range bytes=-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1,-1", "200"},
        {"range bytes=0-0\nif-range \"v1\"", "206 0+1"},
        {"range bytes=0-0\nif-range " THEN, "206 0+1"},
        {"range bytes=0-0\nif-range W/\"v1\"", "200"},
        {"range bytes=0-0\nif-range Sun, 06 Nov 1994 08:49:38 GMT", "200"},
        {"range bytes=200-\nif-range \"v0\"", "200"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_selected(cases[i][0], &file, cases[i][1]);
    const struct validators just_written = {"\"v1\"", MODIFIED, MODIFIED};
    assert_selected("range bytes=0-0\nif-range " THEN, &just_written, "200");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checks_conditions_in_order),
        cmocka_unit_test(selects_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
