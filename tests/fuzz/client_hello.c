/* The ClientHello, and the hello inside it. */
#include "common/tls/client_hello.h"

#include "common/audit/handshake/hello.h"
#include "fuzz/harness/fuzz.h"

void fuzz_start(void)
{
    struct buf out = {0};
    buf_put(&out, span_of("\x16\3\1", 3));
    struct block record = buf_open_block(&out, 2);
    buf_put_uint(&out, 1, 1);
    struct block message = buf_open_block(&out, 3);
    static const char front[] = "\3\3thirty-two bytes that are random\0\0\2\x13\1\1\0";
    buf_put(&out, span_of(front, sizeof front - 1));
    struct block extensions = buf_open_block(&out, 2);
    static const char named[] = "\0\0\0\x0b\0\x09\0\0\6o.test\0\x10\0\x0f\0\x0d\x09hopseal/1\2h2";
    buf_put(&out, span_of(named, sizeof named - 1));
    buf_put_uint(&out, 2, HELLO_EXTENSION);
    struct block extension = buf_open_block(&out, 2);
    hello_extension_write(&out, &(struct hello){.origin = "o.test"}, &(struct trail){1, {0x1301}});
    buf_close_block(&out, extension);
    buf_close_block(&out, extensions);
    buf_close_block(&out, message);
    buf_close_block(&out, record);
    fuzz_seed(UINT8_MAX / 2, buf_span(&out));
    buf_clear(&out);
}

/* Both ends hash the hello as they write it, so that has to give back the bytes that came. */
static void check_hello(const struct client_hello *client_hello)
{
    struct span data = span_of(client_hello->extension, client_hello->extension_len);
    struct hello hello;
    struct trail trail;
    struct error error;
    if (!hello_extension_read(data, client_hello->sni, &hello, &trail, &error)) {
        fuzz_check_error(&error);
        return;
    }
    struct buf again = {0};
    hello_extension_write(&again, &hello, &trail);
    assert_true(span_equal(buf_span(&again), data));
    buf_clear(&again);
}

void fuzz_run(struct span input)
{
    size_t share = fuzz_choice(&input);
    struct client_hello hello;
    struct error error;
    enum io early =
        client_hello_parse(span_first(input, input.len * share / UINT8_MAX), &hello, &error);
    enum io whole = client_hello_parse(input, &hello, &error);
    assert_true(early == IO_WAIT || early == whole);
    if (whole == IO_OK)
        check_hello(&hello);
    else if (whole == IO_FAILED)
        fuzz_check_error(&error);
}
