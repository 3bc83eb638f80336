/* SOCKS5, whole and a byte at a time. */
#include "client/local/socks.h"

#include "fuzz/harness/fuzz.h"

struct outcome {
    struct socks socks;
    enum io result;
    struct buf answers, rest;
};

void fuzz_start(void)
{
    fuzz_seed_literal(0, "\5\2\2\0\5\1\0\3\6A.test\1\xbbtunnel");
    fuzz_seed_literal(0, "\5\1\0\5\1\0\1\x7f\0\0\1\0\x16");
    fuzz_seed_literal(0, "\5\1\0\5\1\0\4sixteen bytes ok\0\x16");
}

static struct outcome parse(struct span input, size_t piece)
{
    struct outcome outcome = {.result = IO_WAIT};
    struct error error;
    for (; outcome.result == IO_WAIT && input.len; input = span_after(input, piece)) {
        assert_true(buf_len(&outcome.rest) < SOCKS_MESSAGE_MAX);
        buf_put(&outcome.rest, span_first(input, piece));
        outcome.result = socks_parse(&outcome.socks, &outcome.rest, &outcome.answers, &error);
    }
    buf_put(&outcome.rest, input);
    if (outcome.result == IO_FAILED)
        fuzz_check_error(&error);
    return outcome;
}

void fuzz_run(struct span input)
{
    fuzz_choice(&input);
    struct outcome whole = parse(input, input.len), split = parse(input, 1);
    assert_int_equal(whole.result, split.result);
    assert_true(span_equal(buf_span(&whole.answers), buf_span(&split.answers)));
    if (whole.result == IO_OK) {
        assert_string_equal(whole.socks.target.host, split.socks.target.host);
        assert_int_equal(whole.socks.target.port, split.socks.target.port);
        assert_true(span_equal(buf_span(&whole.rest), buf_span(&split.rest)));
    }
    buf_clear(&whole.answers);
    buf_clear(&whole.rest);
    buf_clear(&split.answers);
    buf_clear(&split.rest);
}
