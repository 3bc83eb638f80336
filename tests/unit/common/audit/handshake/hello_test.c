#include "common/audit/handshake/hello.h"
#include "support/unit.h"

static struct hello got;
static struct trail got_trail;
static struct error error;

static bool round_trip(struct hello hello, struct trail trail, const char *sni)
{
    struct buf bytes = {0};
    hello_extension_write(&bytes, &hello, &trail);
    bool ok = hello_extension_read(buf_span(&bytes), sni, &got, &got_trail, &error);
    buf_clear(&bytes);
    return ok;
}

static bool accepts(const char *origin, const char *sni, unsigned flags)
{
    struct hello hello = {.flags = flags};
    memcpy(hello.origin, origin, strlen(origin) + 1);
    return round_trip(hello, (struct trail){0}, sni);
}

static void the_extension_round_trips(void **state)
{
    (void)state;
    struct hello hello = {"origin.test", {1, 2}, {3, 4}, FLAG_WITNESS | FLAG_READ_ONLY};
    struct trail trail = {2, {0x1301, 0xc02b}};
    assert_true(round_trip(hello, trail, "origin.test"));
    assert_string_equal(got.origin, hello.origin);
    assert_memory_equal(got.nonce, hello.nonce, NONCE_SIZE);
    assert_memory_equal(got.share, hello.share, SHARE_SIZE);
    assert_int_equal(got.flags, hello.flags);
    assert_memory_equal(&got_trail, &trail, sizeof trail);
}

static void the_sni_is_the_origin(void **state)
{
    (void)state;
    assert_false(accepts("origin.test", "other.test", 0));
    assert_error(&error, CHECK_HELLO, "the SNI is other.test");
    assert_false(accepts("origin.test", "", 0));
    assert_error(&error, CHECK_HELLO, "no SNI");
    assert_true(accepts("127.0.0.1", "", 0));
    assert_true(accepts("::1", "", 0));
    assert_false(accepts("127.0.0.1", "127.0.0.1", 0));
    assert_error(&error, CHECK_HELLO, "the SNI is 127.0.0.1");
}

static void names_and_flags_have_one_form(void **state)
{
    (void)state;
    static const char *const names[] = {"Origin.test", "origin.test.", "", "[::1]", "a b"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_false(accepts(names[i], "origin.test", 0));
        assert_error(&error, CHECK_HELLO, "not a normalised name");
    }
    assert_false(accepts("origin.test", "origin.test", 4));
    assert_error(&error, CHECK_HELLO, "unknown flags");
}

static void other_lengths_and_versions_are_refused(void **state)
{
    (void)state;
    struct buf bytes = {0};
    hello_extension_write(&bytes, &(struct hello){.origin = "::1"}, &(struct trail){1, {0x1301}});
    size_t whole = buf_len(&bytes);
    buf_put_uint(&bytes, 1, 0);
    for (size_t len = 0; len <= whole + 1; len++) {
        struct span data = span_first(buf_span(&bytes), len);
        assert_int_equal(hello_extension_read(data, "", &got, &got_trail, &error), len == whole);
        assert_error(&error, CHECK_HELLO, len ? "malformed" : "without a hello");
    }
    bytes.data[0] = 2;
    assert_false(hello_extension_read(buf_span(&bytes), "", &got, &got_trail, &error));
    assert_error(&error, CHECK_HELLO, "version 2");
    buf_clear(&bytes);
}

static void the_trail_holds_sixteen_hops(void **state)
{
    (void)state;
    struct hello hello = {.origin = "::1"};
    struct trail trail = {0};
    for (int i = 0; i < MIDDLEBOXES_MAX; i++)
        assert_true(trail_add(&trail, 0x1301, &error));
    assert_true(round_trip(hello, trail, ""));
    assert_false(trail_add(&trail, 0x1301, &error));
    assert_error(&error, CHECK_LIMIT, "more than 16");

    struct buf bytes = {0};
    hello_write(&bytes, &hello);
    buf_put_uint(&bytes, 1, MIDDLEBOXES_MAX + 1);
    buf_put(&bytes, span_of((uint16_t[MIDDLEBOXES_MAX + 1]){0}, 2 * (MIDDLEBOXES_MAX + 1)));
    assert_false(hello_extension_read(buf_span(&bytes), "", &got, &got_trail, &error));
    assert_error(&error, CHECK_LIMIT, "more than 16");
    buf_clear(&bytes);
}

static void picking_the_first_suite_takes_each_in_turn(void **state)
{
    (void)state;
    static const uint16_t preferred[] = {0x1302, 0x1301, 0x1303};
    struct trail trail = {0};
    for (size_t i = 0; i < MIDDLEBOXES_MAX; i++) {
        uint16_t suites[COUNT_OF(preferred)];
        memcpy(suites, preferred, sizeof suites);
        trail_sort_suites(&trail, suites, COUNT_OF(suites));
        for (size_t j = 0; j < COUNT_OF(suites); j++)
            assert_int_equal(suites[j], preferred[(i + j) % COUNT_OF(preferred)]);
        assert_true(trail_add(&trail, suites[0], &error));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_extension_round_trips),
        cmocka_unit_test(the_sni_is_the_origin),
        cmocka_unit_test(names_and_flags_have_one_form),
        cmocka_unit_test(other_lengths_and_versions_are_refused),
        cmocka_unit_test(the_trail_holds_sixteen_hops),
        cmocka_unit_test(picking_the_first_suite_takes_each_in_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
