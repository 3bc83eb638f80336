#include "common/connect/pooled_stream.h"

#include "common/base/budget.h"
#include "common/channel/carrier.h"
#include "support/unit.h"
#include "support/wire.h"

struct ends {
    struct pipe *dialled, *accepted;
};

static struct ends open_stream(struct session *dialler, struct session *acceptor)
{
    struct error error;
    struct exchange *exchange;
    struct ends ends;
    assert_int_equal(session_open(dialler, &exchange), IO_OK);
    ends.dialled = pooled_stream_open(exchange, &(struct hello){.origin = "o.test"},
                                      &(struct trail){0}, &error);
    wire_settle();
    assert_int_equal(session_accept(acceptor, &exchange), IO_OK);
    ends.accepted = pooled_stream_accept(exchange, &error);
    return ends;
}

static void a_spent_budget_cuts_only_the_channel_that_holds_much(void **state)
{
    (void)state;
    static const uint8_t much[200 * 1024];
    const struct session_limits limits = {POOLED_CHANNELS_MAX, 1024, 0};
    struct error error;
    struct pipe *near, *far;
    wire_pair(&near, &far);
    struct session *dialler = carrier_pooled(near, SIDE_CLIENT, &limits, &error);
    struct session *acceptor = carrier_pooled(far, SIDE_SERVER, &limits, &error);
    struct ends stalled = open_stream(dialler, acceptor), other = open_stream(dialler, acceptor);
    pipe_write(stalled.accepted, span_of(much, sizeof much));
    wire_settle();
    enum io before = pipe_room(stalled.dialled);

    budget_set_limit(sizeof much / 2);
    pipe_write(other.accepted, span_text("x"));
    wire_settle();
    budget_set_limit(BUDGET_DEFAULT);
    enum check cause =
        pipe_room(stalled.accepted) == IO_FAILED ? stalled.accepted->error.check : CHECK_NONE;
    uint8_t byte = 0;
    size_t got;
    enum io passed = pipe_read(other.dialled, &byte, 1, &got);

    struct pipe *pipes[] = {stalled.dialled, stalled.accepted, other.dialled, other.accepted};
    for (size_t i = 0; i < COUNT_OF(pipes); i++)
        pipe_abort(pipes[i]);
    session_close(dialler, NULL);
    session_close(acceptor, NULL);
    wire_settle();
    assert_int_equal(before, IO_OK);
    assert_int_equal(cause, CHECK_LIMIT);
    assert_int_equal(passed, IO_OK);
    assert_int_equal(byte, 'x');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        wire_test(a_spent_budget_cuts_only_the_channel_that_holds_much),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
