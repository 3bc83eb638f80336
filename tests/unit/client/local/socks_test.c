#include "client/local/socks.h"

#include "support/unit.h"

/* Feeds `bytes` one at a time. */
static enum io talk_socks(struct span bytes, struct socks *socks, struct buf *output,
                          struct error *error)
{
    struct buf input = {0};
    enum io result = IO_WAIT;
    *socks = (struct socks){0};
    for (size_t i = 0; i < bytes.len && result == IO_WAIT; i++) {
        buf_put(&input, span_of(bytes.data + i, 1));
        result = socks_parse(socks, &input, output, error);
        assert_true(buf_len(&input) <= SOCKS_MESSAGE_MAX);
    }
    buf_clear(&input);
    return result;
}

static void expect_target(struct span bytes, const char *expected)
{
    struct socks socks;
    struct buf output = {0};
    struct error error = {0};
    char text[HOST_PORT_TEXT_SIZE];
    assert_int_equal(talk_socks(bytes, &socks, &output, &error), IO_OK);
    assert_string_equal(host_port_text(&socks.target, text), expected);
    assert_true(span_equal(buf_span(&output), BYTES("\5\0")));
    buf_clear(&output);
}

static void expect_refusal(struct span bytes, struct span answer, const char *words)
{
    struct socks socks;
    struct buf output = {0};
    struct error error = {0};
    assert_int_equal(talk_socks(bytes, &socks, &output, &error), IO_FAILED);
    assert_error(&error, CHECK_PROTOCOL, words);
    assert_true(span_equal(span_first(buf_span(&output), 4), answer));
    buf_clear(&output);
}

static void socks_takes_each_type_of_address(void **state)
{
    (void)state;
    expect_target(BYTES("\5\2\2\0\5\1\0\1\177\0\0\1\0\120"), "127.0.0.1:80");
    expect_target(BYTES("\5\1\0\5\1\0\3\6A.test\1\273"), "a.test:443");
    expect_target(BYTES("\5\1\0\5\1\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0\26"), "[::1]:22");
}

static void socks_refuses_with_the_right_code(void **state)
{
    (void)state;
    expect_refusal(BYTES("GET / "), BYTES(""), "does not speak SOCKS5");
    expect_refusal(BYTES("\5\1\2"), BYTES("\5\377"), "insists on authentication");
    expect_refusal(BYTES("\5\0"), BYTES("\5\377"), "insists on authentication");
    expect_refusal(BYTES("\5\1\0\5\3\0\1\0\0\0\0\0\1"), BYTES("\5\0\5\7"), "other than CONNECT");
    expect_refusal(BYTES("\5\1\0\5\1\0\11"), BYTES("\5\0\5\10"), "unknown type of address");
    expect_refusal(BYTES("\5\1\0\5\1\0\3\3a\r\n\0\1"), BYTES("\5\0\5\4"), "not a host name");
    expect_refusal(BYTES("\5\1\0\5\1\0\1\300\0\2\2\0\0"), BYTES("\5\0\5\2"), "port 0");
    assert_int_equal(socks_code_of(503), SOCKS_HOST_UNREACHABLE);
    assert_int_equal(socks_code_of(504), SOCKS_HOST_UNREACHABLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(socks_takes_each_type_of_address),
        cmocka_unit_test(socks_refuses_with_the_right_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
