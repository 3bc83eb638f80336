#include "support/unit.h"

#include "common/tls/client_hello.h"

static void put_sni(struct buf *out, const char *name)
{
    buf_put_uint(out, 2, 0);
    struct block data = buf_open_block(out, 2);
    struct block list = buf_open_block(out, 2);
    buf_put_uint(out, 1, 0);
    buf_put_block(out, 2, span_text(name));
    buf_close_block(out, list);
    buf_close_block(out, data);
}

/* `second_name` may be NULL. */
static struct buf message_for(const char *name, const char *second_name)
{
    static const uint8_t zeros[32];
    struct buf out = {0};
    buf_put_uint(&out, 1, 1);
    struct block body = buf_open_block(&out, 3);
    buf_put_uint(&out, 2, 0x0303);
    buf_put(&out, span_of(zeros, sizeof zeros));
    buf_put_block(&out, 1, span_of(zeros, sizeof zeros));
    buf_put_block(&out, 2, span_text("\x13\x01"));
    buf_put_block(&out, 1, span_of(zeros, 1));
    struct block extensions = buf_open_block(&out, 2);
    put_sni(&out, name);
    if (second_name)
        put_sni(&out, second_name);
    buf_put_uint(&out, 2, 16);
    struct block data = buf_open_block(&out, 2);
    buf_put_block(&out, 2, span_text("\4spdy\2h2\11hopseal/1"));
    buf_close_block(&out, data);
    buf_put_uint(&out, 2, HELLO_EXTENSION);
    buf_put_block(&out, 2, span_text("hello"));
    buf_close_block(&out, extensions);
    buf_close_block(&out, body);
    return out;
}

/* Consumes `message`, in records of 1 to `most` bytes. */
static struct buf in_records(struct buf message, uint64_t seed, size_t most)
{
    struct buf out = {0};
    while (buf_len(&message)) {
        struct span piece = span_first(buf_span(&message), 1 + random_below(&seed, most));
        buf_put_text(&out, "\x16\x03\x01");
        buf_put_block(&out, 2, piece);
        buf_consume(&message, piece.len);
    }
    return out;
}

static void any_split_gives_the_same_result(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 50; seed++) {
        struct buf records = in_records(message_for("Origin.TEST.", NULL), seed, 4 * seed);
        struct client_hello hello;
        struct error error;
        for (size_t len = 0; len < buf_len(&records); len++)
            assert_int_equal(
                client_hello_parse(span_first(buf_span(&records), len), &hello, &error), IO_WAIT);
        buf_put_text(&records, "\x17 whatever follows");
        assert_int_equal(client_hello_parse(buf_span(&records), &hello, &error), IO_OK);
        assert_string_equal(hello.sni, "origin.test");
        assert_int_equal(hello.protocols, PROTOCOL_HTTP2 | PROTOCOL_CHANNEL);
        assert_span(span_of(hello.extension, hello.extension_len), "hello");
        buf_clear(&records);
    }
}

static void assert_refused(struct buf message, size_t most, enum check check, const char *words)
{
    struct buf records = in_records(message, 1, most);
    struct client_hello hello;
    struct error error;
    assert_int_equal(client_hello_parse(buf_span(&records), &hello, &error), IO_FAILED);
    assert_error(&error, check, words);
    buf_clear(&records);
}

static void an_ambiguous_or_unprintable_name_is_refused(void **state)
{
    (void)state;
    assert_refused(message_for("a.test", "b.test"), 1000, CHECK_TLS, "SNI");
    assert_refused(message_for("a.test\n\x1b[2J", NULL), 1000, CHECK_TLS, "SNI");
}

static void tiny_records_cannot_pass_the_limit(void **state)
{
    (void)state;
    static const uint8_t zeros[8000];
    struct buf message = {0};
    buf_put_uint(&message, 1, 1);
    buf_put_block(&message, 3, span_of(zeros, sizeof zeros));
    assert_refused(message, 1, CHECK_LIMIT, "longer than");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_same_result),
        cmocka_unit_test(an_ambiguous_or_unprintable_name_is_refused),
        cmocka_unit_test(tiny_records_cannot_pass_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
