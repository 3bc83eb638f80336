#include "common/net/tun.h"

#include <sys/socket.h>
#include <unistd.h>

#include "support/unit.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_packets_from_the_source_are_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
