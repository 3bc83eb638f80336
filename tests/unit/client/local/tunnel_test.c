/* The parts of tunnels that do no I/O of their own: rules, SOCKS, packets and the back-off. */
#include "support/unit.h"

#include <sys/socket.h>
#include <unistd.h>

#include "client/local/socks.h"
#include "common/connect/backoff.h"
#include "common/net/tun.h"
#include "server/tunnel/rules.h"

static void a_rule_judges_name_address_and_port(void **state)
{
    (void)state;
    static const struct {
        const char *rule, *target, *address;
        bool looked_up, allowed;
    } cases[] = {
        {"db.test:5432", "DB.test:5432", "10.0.0.1", true, true},
        {"db.test:5432", "db.test:5433", "10.0.0.1", false, false},
        {"db.test:5432", "other.test:5432", "10.0.0.1", false, false},
        {"*.test:*", "a.b.test:1", "11.0.0.1", true, true},
        {"*.test:*", "a.test:1", "10.0.0.1", true, false},
        {"*:443", "[64:ff9b::a00:1]:443", "64:ff9b::a00:1", true, false},
        {"10.0.0.0/8:80-90", "a.test:90", "10.1.1.1", true, true},
        {"10.0.0.0/8:80-90", "a.test:91", "10.1.1.1", false, false},
        {"10.0.0.0/8:80-90", "a.test:80", "11.1.1.1", true, false},
        {"[::1]:22", "a.test:22", "::1", true, true},
        {"[fd00::/8]:22", "a.test:22", "fd01::1", true, true},
        {"fd00::/8:22", "a.test:22", "fe80::1", true, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tunnel_rule rule;
        struct tunnel_rules rules = {&rule, 1};
        struct host_port target;
        union address address;
        struct error error;
        assert_true(rule_parse(span_text(cases[i].rule), &rule, &error));
        assert_true(host_port_parse(span_text(cases[i].target), 0, &target, &error));
        assert_true(address_of(cases[i].address, target.port, &address));
        if (rules_may_allow(&rules, &target) != cases[i].looked_up ||
            rules_allow(&rules, &target, &address) != cases[i].allowed)
            FAIL("%s for %s\n", cases[i].rule, cases[i].target);
    }
}

static void a_bad_rule_is_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {"",        "*",    ":1",    "a:",    "a:0",
                                        "a:65536", "a:1-", "a:9-8", "a b:1", "::1:2",
                                        "[a]:1",   "[:1",  "[]:1",  "a/8:1"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tunnel_rule rule;
        struct error error;
        if (rule_parse(span_text(cases[i]), &rule, &error))
            FAIL("%s\n", cases[i]);
    }
}

/* Feeds `bytes` one at a time. */
static enum io talk_socks(struct span bytes, struct socks *socks, struct buf *output)
{
    struct buf input = {0};
    struct error error;
    enum io result = IO_WAIT;
    *socks = (struct socks){0};
    for (size_t i = 0; i < bytes.len && result == IO_WAIT; i++) {
        buf_put(&input, span_of(bytes.data + i, 1));
        result = socks_parse(socks, &input, output, &error);
        assert_true(buf_len(&input) <= SOCKS_MESSAGE_MAX);
    }
    buf_clear(&input);
    return result;
}

static void expect_target(struct span bytes, const char *expected)
{
    struct socks socks;
    struct buf output = {0};
    char text[HOST_PORT_TEXT_SIZE];
    assert_int_equal(talk_socks(bytes, &socks, &output), IO_OK);
    assert_string_equal(host_port_text(&socks.target, text), expected);
    assert_true(span_equal(buf_span(&output), BYTES("\5\0")));
    buf_clear(&output);
}

static void expect_refusal(struct span bytes, struct span answer)
{
    struct socks socks;
    struct buf output = {0};
    assert_int_equal(talk_socks(bytes, &socks, &output), IO_FAILED);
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
    expect_refusal(BYTES("GET / "), BYTES(""));
    expect_refusal(BYTES("\5\1\2"), BYTES("\5\377"));
    expect_refusal(BYTES("\5\0"), BYTES("\5\377"));
    expect_refusal(BYTES("\5\1\0\5\3\0\1\0\0\0\0\0\1"), BYTES("\5\0\5\7"));
    expect_refusal(BYTES("\5\1\0\5\1\0\11"), BYTES("\5\0\5\10"));
    expect_refusal(BYTES("\5\1\0\5\1\0\3\3a\r\n\0\1"), BYTES("\5\0\5\4"));
    expect_refusal(BYTES("\5\1\0\5\1\0\1\300\0\2\2\0\0"), BYTES("\5\0\5\2"));
    assert_int_equal(socks_code_of(503), SOCKS_HOST_UNREACHABLE);
    assert_int_equal(socks_code_of(504), SOCKS_HOST_UNREACHABLE);
}

static void only_whole_packets_from_the_source_are_written(void **state)
{
    (void)state;
    uint8_t own[20] = {0x45, [12] = 192, 0, 2, 2};
    uint8_t other[20] = {0x45, [12] = 192, 0, 2, 3};
    uint8_t unknown[40] = {0x55, [12] = 192, 0, 2, 2};
    const struct span packets[] = {{other, 20}, {own, 19}, {own, 0}, {unknown, 40}, {own, 20}};
    struct buf all = {0};
    for (size_t i = 0; i < COUNT_OF(packets); i++)
        buf_put_block(&all, 2, packets[i]);
    int ends[2];
    union address source;
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends), 0);
    assert_true(address_of("192.0.2.2", 0, &source));
    for (size_t cut = 0; cut <= buf_len(&all); cut++) {
        struct buf stream = {0};
        uint8_t got[64];
        buf_put(&stream, span_first(buf_span(&all), cut));
        tun_write(&(struct tun){.fd = ends[0]}, &stream, &source);
        buf_put(&stream, span_after(buf_span(&all), cut));
        tun_write(&(struct tun){.fd = ends[0]}, &stream, &source);
        assert_int_equal(buf_len(&stream), 0);
        assert_int_equal(read(ends[1], got, sizeof got), sizeof own);
        assert_memory_equal(got, own, sizeof own);
        assert_int_equal(read(ends[1], got, sizeof got), -1);
    }
    buf_clear(&all);
    close(ends[0]);
    close(ends[1]);
}

static void the_pause_grows_to_its_bound(void **state)
{
    (void)state;
    struct backoff backoff = {0};
    assert_in_range(backoff_next(&backoff), BACKOFF_FIRST_MS / 2, BACKOFF_FIRST_MS);
    for (int i = 0; i < 100; i++)
        assert_in_range(backoff_next(&backoff), i < 6 ? 1 : BACKOFF_MAX_MS / 2, BACKOFF_MAX_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_judges_name_address_and_port),
        cmocka_unit_test(a_bad_rule_is_refused),
        cmocka_unit_test(socks_takes_each_type_of_address),
        cmocka_unit_test(socks_refuses_with_the_right_code),
        cmocka_unit_test(only_whole_packets_from_the_source_are_written),
        cmocka_unit_test(the_pause_grows_to_its_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
