#include "support/unit.h"

#include "common/base/buf.h"
#include "common/base/reader.h"

static void is_a_queue_that_holds_nothing_when_empty(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct buf buf = {0};
    size_t written = 0, consumed = 0;
    for (int round = 0; round < 200; round++) {
        size_t len = 1 + random_below(&seed, round % 10 ? 300 : 200000);
        uint8_t *room = buf_reserve(&buf, len + 7);
        for (size_t i = 0; i < len; i++)
            room[i] = written++ % 251;
        buf_commit(&buf, len);
        struct span front = span_first(buf_span(&buf), random_below(&seed, buf_len(&buf) + 1));
        for (size_t i = 0; front.data && i < front.len; i++)
            if (front.data[i] != consumed++ % 251)
                FAIL("byte %zu changed\n", consumed);
        buf_consume(&buf, front.len);
        assert_int_equal(buf_len(&buf), written - consumed);
    }
    buf_consume(&buf, buf_len(&buf));
    assert_null(buf.data);
}

static void prints_at_any_length(void **state)
{
    (void)state;
    struct buf buf = {0};
    buf_printf(&buf, "%d", 12);
    buf_printf(&buf, "%100000s", "end");
    struct buf taken = buf_take(&buf);
    assert_int_equal(buf_len(&buf), 0);
    assert_span(span_first(buf_span(&taken), 3), "12 ");
    assert_span(span_after(buf_span(&taken), 99998), " end");
    buf_wipe(&taken);
    assert_null(taken.data);
}

static void stays_failed_after_a_value_that_does_not_fit(void **state)
{
    (void)state;
    struct buf buf = {0};
    buf_put_uint(&buf, 1, 256);
    size_t len = buf_len(&buf);
    buf_put_text(&buf, "ignored");
    assert_true(buf.failed);
    assert_int_equal(buf_len(&buf), len);
    buf_clear(&buf);
    assert_false(buf.failed);

    struct block block = buf_open_block(&buf, 1);
    buf_printf(&buf, "%256s", "");
    buf_close_block(&buf, block);
    assert_true(buf.failed);
    buf_clear(&buf);
    assert_null(buf_reserve(&buf, SIZE_MAX));
    buf_clear(&buf);
}

static bool read_message(struct span bytes)
{
    struct reader reader = reader_of(bytes);
    uint64_t number = read_uint(&reader, 8);
    struct reader inner = reader_of(read_block(&reader, 2));
    return span_is(read_block(&inner, 1), "abc") && reader_done(&inner) && reader_done(&reader) &&
           number == UINT64_MAX - 1;
}

static void reads_back_a_message_and_no_other_length_of_it(void **state)
{
    (void)state;
    struct buf buf = {0};
    buf_put_uint(&buf, 8, UINT64_MAX - 1);
    struct block block = buf_open_block(&buf, 2);
    buf_put_block(&buf, 1, span_text("abc"));
    buf_close_block(&buf, block);
    assert_memory_equal(buf_span(&buf).data + 7, "\376\0\4\3abc", 7);
    buf_put_text(&buf, "x");
    for (size_t len = 0; len <= buf_len(&buf); len++)
        assert_int_equal(read_message(span_first(buf_span(&buf), len)), len == buf_len(&buf) - 1);
    buf_clear(&buf);
}

static void reads_zeros_after_a_failure(void **state)
{
    (void)state;
    struct reader reader = reader_of(span_text("\5ab"));
    assert_int_equal(read_block(&reader, 1).len, 0);
    assert_int_equal(read_uint(&reader, 1), 0);
    uint8_t into[2] = {1, 1};
    read_into(&reader, into, sizeof into);
    assert_memory_equal(into, "\0", 2);
    assert_false(reader_more(&reader));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_a_queue_that_holds_nothing_when_empty),
        cmocka_unit_test(prints_at_any_length),
        cmocka_unit_test(stays_failed_after_a_value_that_does_not_fit),
        cmocka_unit_test(reads_back_a_message_and_no_other_length_of_it),
        cmocka_unit_test(reads_zeros_after_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
