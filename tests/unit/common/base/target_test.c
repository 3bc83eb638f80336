#include "support/unit.h"

#include "common/base/target.h"

static void decodes_and_normalises(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/", "/"},
        {"/a/b?x=/../%zz#", "/a/b"},
        {"//a///b//", "/a/b/"},
        {"/a/./b/.", "/a/b/"},
        {"/a/b/..", "/a/"},
        {"/a/../b", "/b"},
        {"/a/%2e%2E%2fb", "/b"},
        {"/.../..a/a..", "/.../..a/a.."},
        {"/%252e%252e/", "/%2e%2e/"},
        {"/caf%C3%a9+%20%3F%23", "/caf\xc3\xa9+ ?#"},
    };
    char path[TARGET_PATH_SIZE];
    struct error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(target_path(span_text(cases[i][0]), path, &error));
        assert_string_equal(path, cases[i][1]);
    }
    assert_span(target_query(span_text("/a?b?c")), "?b?c");
    assert_span(target_query(span_text("/a")), "");
}

static void refuses_what_has_no_one_meaning(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "start"},   {"*", "start"},       {"/..", "climbs"}, {"/a/..%2f..%2fb", "climbs"},
        {"/%", "hex"},   {"/%4", "hex"},       {"/%4g", "hex"},   {"/%4?1", "hex"},
        {"/%00", "NUL"}, {"/a#b", "fragment"},
    };
    char path[TARGET_PATH_SIZE], longest[TARGET_PATH_SIZE];
    struct error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(target_path(span_text(cases[i][0]), path, &error));
        assert_error(&error, CHECK_PROTOCOL, cases[i][1]);
    }
    memset(longest, 'a', sizeof longest);
    longest[0] = '/';
    assert_true(target_path(span_of(longest, sizeof longest - 1), path, &error));
    assert_false(target_path(span_of(longest, sizeof longest), path, &error));
    assert_error(&error, CHECK_LIMIT, "4095");
}

static void any_result_is_normal_and_survives_encoding(void **state)
{
    (void)state;
    static const char *const pieces[] = {"/",   "/",   ".",   "..", "a",
                                         "%2f", "%2e", "%25", "\\", "%ff"};
    uint64_t seed = 1;
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        struct buf target = {0}, encoded = {0};
        buf_put_text(&target, "/");
        for (size_t n = random_below(&seed, 14); n > 0; n--)
            buf_put_text(&target, pieces[random_below(&seed, COUNT_OF(pieces))]);
        char path[TARGET_PATH_SIZE], again[TARGET_PATH_SIZE];
        struct error error;
        if (target_path(buf_span(&target), path, &error)) {
            accepted++;
            assert_int_equal(path[0], '/');
            assert_false(strstr(path, "//") || strstr(path, "/./") || strstr(path, "/../"));
            assert_string_not_equal(strrchr(path, '/'), "/..");
            target_encode(&encoded, path);
            assert_true(target_path(buf_span(&encoded), again, &error));
            assert_string_equal(again, path);
        } else {
            assert_error(&error, CHECK_PROTOCOL, "climbs");
        }
        buf_clear(&target);
        buf_clear(&encoded);
    }
    assert_true(accepted > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_and_normalises),
        cmocka_unit_test(refuses_what_has_no_one_meaning),
        cmocka_unit_test(any_result_is_normal_and_survives_encoding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
