#include "support/unit.h"

#include "common/net/proxy_protocol.h"
#include "support/wire.h"

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V2_TCP4 "\xc0\x00\x02\x01\xc0\x00\x02\x02\x30\x39\x01\xbb"

/* Every proper prefix waits, and what follows the header is left alone. */
static void assert_header(struct span header, const char *peer, const char *local)
{
    struct endpoints ends = {0};
    struct error error;
    size_t len;
    for (size_t cut = 0; cut < header.len; cut++)
        assert_int_equal(proxy_header_parse(span_first(header, cut), &len, &ends, &error), IO_WAIT);
    struct buf bytes = {0};
    buf_put(&bytes, header);
    buf_put_text(&bytes, "\x16\x03\x01\r\n");
    assert_int_equal(proxy_header_parse(buf_span(&bytes), &len, &ends, &error), IO_OK);
    buf_clear(&bytes);
    assert_int_equal(len, header.len);
    char text[ADDRESS_TEXT_SIZE];
    assert_string_equal(ends.peer.any.sa_family ? address_text(&ends.peer, text) : "", peer);
    assert_string_equal(ends.local.any.sa_family ? address_text(&ends.local, text) : "", local);
}

static void assert_refused(struct span header, enum check check, const char *words)
{
    struct endpoints ends = {0};
    struct error error;
    size_t len;
    assert_int_equal(proxy_header_parse(header, &len, &ends, &error), IO_FAILED);
    assert_error(&error, check, words);
    assert_int_equal(ends.peer.any.sa_family, 0);
}

static void reads_both_versions(void **state)
{
    (void)state;
    assert_header(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 12345 443\r\n"), "192.0.2.1:12345",
                  "192.0.2.2:443");
    assert_header(BYTES("PROXY TCP6 2001:db8::1 ::ffff:192.0.2.2 1 65535\r\n"), "[2001:db8::1]:1",
                  "192.0.2.2:65535");
    assert_header(BYTES("PROXY UNKNOWN anything\r\n"), "", "");
    assert_header(BYTES(V2 "\x21\x11\0\x0c" V2_TCP4), "192.0.2.1:12345", "192.0.2.2:443");
    assert_header(BYTES(V2 "\x21\x11\0\x11" V2_TCP4 "\x01\0\x02h2"), "192.0.2.1:12345",
                  "192.0.2.2:443");
    assert_header(BYTES(V2 "\x20\x11\0\x0c" V2_TCP4), "", "");
    assert_header(BYTES(V2 "\x21\0\0\0"), "", "");
}

static void refuses_what_is_malformed(void **state)
{
    (void)state;
    assert_refused(BYTES("\x16"), CHECK_PROTOCOL, "is missing");
    assert_refused(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\n"), CHECK_PROTOCOL, "CRLF");
    assert_refused(BYTES("PROXY TCP4 ::1 ::1 1 2\r\n"), CHECK_PROTOCOL, "malformed");
    assert_refused(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n"), CHECK_PROTOCOL,
                   "malformed");
    assert_refused(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 1 2 3\r\n"), CHECK_PROTOCOL, "malformed");
    char endless[PROXY_V1_MAX] = "PROXY UNKNOWN";
    assert_refused(span_of(endless, sizeof endless), CHECK_PROTOCOL, "too long");
    assert_refused(BYTES(V2 "\x31\x11\0\x0c"), CHECK_PROTOCOL, "unknown version");
    assert_refused(BYTES(V2 "\x21\x12\0\x0c" V2_TCP4), CHECK_PROTOCOL, "not for a TCP");
    assert_refused(BYTES(V2 "\x21\x21\0\x0c" V2_TCP4), CHECK_PROTOCOL, "too short");
    assert_refused(BYTES(V2 "\x21\x11\xff\xff"), CHECK_LIMIT, "longer than 4096");
}

static void what_is_written_reads_back(void **state)
{
    (void)state;
    static const char *const hosts[] = {"192.0.2.1", "2001:db8::1"};
    struct error error;
    assert_true(loop_open(&error));
    for (size_t i = 0; i < 4; i++) {
        struct endpoints sent, got;
        assert_true(address_of(hosts[i / 2], 1234, &sent.peer));
        assert_true(address_of(hosts[i % 2], 443, &sent.local));
        struct pipe *a, *b;
        wire_pair(&a, &b);
        proxy_header_write(a, &sent);
        pipe_write(a, span_text("rest"));
        RUN_UNTIL(proxy_header_read(b, &got, &error) == IO_OK);
        assert_true(address_equal(&got.peer, &sent.peer) && address_equal(&got.local, &sent.local));
        uint8_t rest[8];
        size_t len;
        assert_int_equal(pipe_read(b, rest, 1, &len), IO_OK);
        assert_int_equal(rest[0], 'r');
        pipe_abort(a);
        pipe_abort(b);
    }
    loop_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_both_versions),
        cmocka_unit_test(refuses_what_is_malformed),
        cmocka_unit_test(what_is_written_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
