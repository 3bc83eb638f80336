/* Message framing, and notices. */
#include "common/audit/handshake/message.h"
#include "common/audit/handshake/notice.h"
#include "support/unit.h"

static struct error error;

static enum scan scan(struct span bytes, enum message_type expected)
{
    size_t len;
    return message_scan(bytes, expected, &len, &error);
}

static void a_message_is_whole_at_its_last_byte(void **state)
{
    (void)state;
    struct span bytes = BYTES("\2\0\0\3xyzPRI *");
    for (size_t have = 0; have <= bytes.len; have++) {
        size_t len = 0;
        enum scan result = message_scan(span_first(bytes, have), MESSAGE_CONFIRM, &len, &error);
        assert_int_equal(result, have < 7 ? SCAN_MORE : SCAN_WHOLE);
        assert_int_equal(len, have < 7 ? 0 : 7);
        struct span body;
        error = (struct error){0};
        assert_int_equal(message_body(span_first(bytes, have), MESSAGE_CONFIRM, &body, &error),
                         have == 7);
        if (have != 7)
            assert_error(&error, CHECK_CONFIRM, "the length of confirm is wrong");
    }
}

static void a_wrong_type_or_size_is_refused_at_once(void **state)
{
    (void)state;
    assert_int_equal(scan(BYTES("P"), MESSAGE_CONFIRM), SCAN_REFUSED);
    assert_error(&error, CHECK_CONFIRM, "type 80");
    assert_int_equal(scan(BYTES("\2"), MESSAGE_ATTESTATIONS), SCAN_REFUSED);
    assert_error(&error, CHECK_ATTESTATION, "type 2");

    static const char *const headers[][2] = {
        {"\1\2\0\0", "\1\2\0\1"}, {"\2\4\0\0", "\2\4\0\1"}, {"\3\0\4\0", "\3\0\4\1"}};
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        enum message_type expected = i ? MESSAGE_CONFIRM : MESSAGE_ATTESTATIONS;
        assert_int_equal(scan(span_of(headers[i][0], 4), expected), SCAN_MORE);
        assert_int_equal(scan(span_of(headers[i][1], 4), expected), SCAN_REFUSED);
        assert_error(&error, CHECK_LIMIT, "the limit is");
    }
}

static void a_notice_keeps_its_first_reporter(void **state)
{
    (void)state;
    error = (struct error){CHECK_RECORD_TAG, 6, "a tag fails", "", 0};
    static const char *const hops[] = {"origin.test", "waf.test"};
    for (size_t i = 0; i < COUNT_OF(hops); i++) {
        struct buf notice = {0};
        notice_write(&notice, &error, hops[i]);
        error = (struct error){0};
        assert_int_equal(scan(buf_span(&notice), MESSAGE_ATTESTATIONS), SCAN_REFUSED);
        buf_clear(&notice);
        assert_error(&error, CHECK_RECORD_TAG, "a tag fails");
        assert_string_equal(error.reporter, "origin.test");
        assert_int_equal(error.suspects, 6);
    }
}

static void a_notice_is_always_a_harmless_hint(void **state)
{
    (void)state;
    assert_true(notice_read(BYTES("\3\0\0\x0b\0\xff\xff\xff\xff\0\0\3\x1b\n\xff"), &error));
    assert_error(&error, CHECK_CONNECTION, "\\x1b\\x0a\\xff");
    assert_string_equal(error.reporter, "a peer");
    assert_int_equal(error.suspects, 0x3ffff);
    assert_true(notice_read(BYTES("\3\0\0\x08\2\0\0\0\0\0\0\0"), &error));
    assert_int_equal(error.check, CHECK_CONNECTION);
}

static void other_bytes_are_not_a_notice(void **state)
{
    (void)state;
    const struct span others[] = {BYTES(""), BYTES("too many streams"), BYTES("\3\0\0\1\5"),
                                  BYTES("\1\0\0\x08\5\0\0\0\0\0\0\0"),
                                  BYTES("\3\0\0\x08\5\0\0\0\0\0\0\0x")};
    error = (struct error){0};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(notice_read(others[i], &error));
    assert_int_equal(error.check, CHECK_NONE);
    assert_int_equal(scan(others[2], MESSAGE_CONFIRM), SCAN_REFUSED);
    assert_error(&error, CHECK_CONFIRM, "malformed notice");
}

static void a_notice_is_bounded(void **state)
{
    (void)state;
    static const uint8_t zeros[NOTICE_MAX];
    for (size_t len = NOTICE_MAX; len <= NOTICE_MAX + 1; len++) {
        struct buf notice = {0};
        struct block body = message_open(&notice, MESSAGE_NOTICE);
        buf_put(&notice, span_of(zeros, 6)); /* the code, the suspects and no reporter */
        buf_put_block(&notice, 2, span_of(zeros, len - 8));
        buf_close_block(&notice, body);
        assert_int_equal(notice_read(buf_span(&notice), &error), len == NOTICE_MAX);
        buf_clear(&notice);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_is_whole_at_its_last_byte),
        cmocka_unit_test(a_wrong_type_or_size_is_refused_at_once),
        cmocka_unit_test(a_notice_keeps_its_first_reporter),
        cmocka_unit_test(a_notice_is_always_a_harmless_hint),
        cmocka_unit_test(other_bytes_are_not_a_notice),
        cmocka_unit_test(a_notice_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
