/* How a server reads the number of an exchange, from a neighbour that spells it as it likes. */
#include <stdio.h>

#include "common/channel/carrier.h"
#include "common/channel/channel.h"
#include "support/confirmed.h"
#include "support/talk.h"

static struct confirmed parties;
static struct session *neighbour, *server;
static struct exchange *stream;

static int connect_neighbour(void **state)
{
    struct pipe *near, *far;
    struct error error;
    if (wire_setup(state) != 0)
        return -1;
    wire_pair(&near, &far);
    parties = confirmed_new("", "");
    neighbour = carrier_session(near, SIDE_CLIENT, &SESSION_LIMITS_DEFAULT, "far.test", &error);
    server = channel_endpoint(far, SIDE_SERVER, parties.path, &parties.keys[SERVER],
                              &SESSION_LIMITS_DEFAULT, "origin.test", &error);
    return neighbour && server ? 0 : -1;
}

static int disconnect(void **state)
{
    talk_close(&stream, NULL);
    session_close(neighbour, NULL);
    session_close(server, NULL);
    path_release(parties.path);
    return wire_teardown(state);
}

#define number_test(function)                                                                      \
    cmocka_unit_test_setup_teardown(function, connect_neighbour, disconnect)

/* Opens a stream with this path, and gives the server's answer to accepting it. */
static enum io offer(const char *path)
{
    char head[128];
    snprintf(head, sizeof head, ":method POST\n:scheme https\n:authority hopseal\n:path %s", path);
    return talk_offer(neighbour, server, head, &stream);
}

static void assert_ends_the_channel(const char *path, enum check check, const char *words)
{
    assert_int_equal(offer(path), IO_FAILED);
    assert_error(&server->error, check, words);
    assert_true(server->error.suspects & 1U << FAR);
}

static void leading_zeros_make_no_new_number(void **state)
{
    (void)state;
    assert_int_equal(offer("/7"), IO_OK);
    assert_ends_the_channel("/007", CHECK_RECORD_ORDER, "exchange 7 was replayed");
}

static void a_number_with_leading_zeros_is_decimal_and_is_used_up(void **state)
{
    (void)state;
    assert_int_equal(offer("/0000000000000000000000010"), IO_OK);
    assert_int_equal(offer("/8"), IO_OK);
    assert_ends_the_channel("/10", CHECK_RECORD_ORDER, "exchange 10 was replayed");
}

static void zeros_alone_are_no_number(void **state)
{
    (void)state;
    assert_ends_the_channel("/000", CHECK_RECORD_FORMAT, "no number");
}

static void a_number_has_64_bits(void **state)
{
    (void)state;
    assert_int_equal(offer("/18446744073709551615"), IO_OK);
    /* One less would wrap around to 0, which is refused for another reason. */
    assert_ends_the_channel("/18446744073709551617", CHECK_RECORD_FORMAT, "no number");
}

static void the_window_holds_4096_numbers(void **state)
{
    (void)state;
    assert_int_equal(offer("/4097"), IO_OK);
    assert_int_equal(offer("/2"), IO_OK);
    assert_int_equal(offer("/1"), IO_WAIT);
    assert_heard(stream, "!limit");
    assert_int_equal(offer("/3"), IO_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        number_test(leading_zeros_make_no_new_number),
        number_test(a_number_with_leading_zeros_is_decimal_and_is_used_up),
        number_test(zeros_alone_are_no_number),
        number_test(a_number_has_64_bits),
        number_test(the_window_holds_4096_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
