/* Lists of cipher suites stay within the arrays that hold them. */
#include "common/tls/client_hello.h"
#include "common/tls/params.h"
#include "support/unit.h"

enum {
    UNASSIGNED = 0xe000, /* the first of many numbers that are no suite's */
    AES_128_GCM = 0x1301,
};

/* No OpenSSL has enough suites to fill a policy, so this one starts nearly full. */
static void a_policy_holds_128_suites(void **state)
{
    (void)state;
    struct tls_policy policy = {0};
    struct error error = {0};
    for (uint16_t i = 0; i < 127; i++)
        policy.suites[policy.suite_count++] = UNASSIGNED + i;

    const char *twice = "TLS_AES_128_GCM_SHA256:TLS_AES_128_GCM_SHA256";
    assert_true(tls_policy_set_suites(&policy, TLS_1_3, twice, &error));
    assert_int_equal(policy.suite_count, 128);
    assert_int_equal(policy.suites[127], AES_128_GCM);

    const char *two = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384";
    assert_false(tls_policy_set_suites(&policy, TLS_1_3, two, &error));
    assert_error(&error, CHECK_CONFIG, "more than 128 cipher suites");
}

static struct buf client_hello_offering(size_t suites)
{
    struct buf out = {0};
    buf_put_text(&out, "\x16\x03\x01");
    struct block record = buf_open_block(&out, 2);
    buf_put_uint(&out, 1, 1);
    struct block body = buf_open_block(&out, 3);
    buf_put_uint(&out, 2, TLS_1_2);
    buf_put(&out, span_of((uint8_t[32]){0}, 32));
    buf_put_uint(&out, 1, 0); /* no session */
    struct block list = buf_open_block(&out, 2);
    for (size_t i = 0; i < suites; i++)
        buf_put_uint(&out, 2, UNASSIGNED + i);
    buf_close_block(&out, list);
    buf_put_block(&out, 1, span_of("", 1)); /* no compression */
    struct block extensions = buf_open_block(&out, 2);
    buf_put_uint(&out, 2, HELLO_EXTENSION);
    buf_put_block(&out, 2, span_text("hello"));
    buf_close_block(&out, extensions);
    buf_close_block(&out, body);
    buf_close_block(&out, record);
    return out;
}

static void the_first_192_suites_of_a_client_hello_are_noted(void **state)
{
    (void)state;
    static const size_t offered[] = {192, 193, 4000};
    for (size_t i = 0; i < COUNT_OF(offered); i++) {
        struct buf records = client_hello_offering(offered[i]);
        struct client_hello hello;
        struct error error;
        assert_int_equal(client_hello_parse(buf_span(&records), &hello, &error), IO_OK);
        buf_clear(&records);
        assert_int_equal(hello.suite_count, 192);
        assert_int_equal(hello.suites[191], UNASSIGNED + 191);
        assert_span(span_of(hello.extension, hello.extension_len), "hello");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_policy_holds_128_suites),
        cmocka_unit_test(the_first_192_suites_of_a_client_hello_are_noted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
