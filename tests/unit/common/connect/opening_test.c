/* What an opening shows of the client to a peer that it is going to refuse. */
#include "common/connect/opening.h"

#include <unistd.h>

#include "common/channel/handshake_io.h"
#include "common/net/listener.h"
#include "common/net/socket.h"
#include "common/service/connection/greeting.h"
#include "support/parties_fixture.h"
#include "support/wire.h"

static struct {
    struct task task;
    struct listener *listener;
    struct tls_context *client_tls, *server_tls;
    struct opening *opening;
    enum io opened;
    struct error client_error, error;
    struct greeting greeting;
    struct pipe *pipe; /* the server's */
} net;

static void poll_opening(struct task *task)
{
    (void)task;
    struct session *session = NULL;
    if (net.opened == IO_WAIT)
        net.opened = opening_poll(net.opening, &session, &net.client_error);
    session_close(session, NULL);
}

static bool disapprove(const void *context, const struct path *path, struct error *error)
{
    (void)context;
    error_set(error, CHECK_PATH, "not %s", path->origin);
    return false;
}

/* Leaves the server's side at the start of its TLS handshake. */
static void meet(unsigned protocols)
{
    union address address;
    uint16_t port = 20000 + (uint16_t)(getpid() % 10000);
    while (!net.listener && address_of("127.0.0.1", ++port, &address))
        net.listener = listener_open(&address, NULL, &net.error);
    parties.client_policy.credential = pki_client(pki, "alice");
    net.client_tls = tls_context_client(&parties.client_policy.tls, &net.error);
    net.server_tls =
        tls_context_server(&parties.server_policy.tls, parties.credentials[1], &net.error);
    net.task.run = poll_opening;
    net.opened = IO_WAIT;
    net.opening = opening_start(&(struct opening_settings){.origin = "origin.test",
                                                           .first_hop.where = {"127.0.0.1", port},
                                                           .tls = net.client_tls,
                                                           .policy = &parties.client_policy,
                                                           .approves = disapprove},
                                &net.task);
    task_wake(&net.task);
    int fd;
    RUN_UNTIL(listener_accept(net.listener, &fd, &address, &net.error) == IO_OK);
    net.pipe = socket_pipe(fd, &net.error);
    RUN_UNTIL(greeting_peek(&net.greeting, net.pipe, &net.error) == IO_OK);
    net.pipe = greeting_answer(&net.greeting, net.pipe, net.server_tls, protocols,
                               &parties.server_policy.clients, &net.error);
    RUN_UNTIL(tls_handshake(net.pipe) == IO_OK);
}

static int teardown(void **state)
{
    opening_free(net.opening);
    task_cancel(&net.task);
    pipe_abort(net.pipe);
    listener_close(net.listener);
    tls_context_free(net.client_tls);
    tls_context_free(net.server_tls);
    memset(&net, 0, sizeof net);
    return wire_teardown(state);
}

static void confirm_waits_for_approval(void **state)
{
    (void)state;
    start_path(0);
    meet(PROTOCOL_CHANNEL);
    parties.hello = net.greeting.hello;
    parties.far[0] = tls_facts(net.pipe)->params;
    assert_passes(parties_attest(&parties));
    pipe_write(net.pipe, buf_span(&parties.attestations));
    enum io result;
    RUN_UNTIL((result = handshake_io_read(net.pipe, MESSAGE_CONFIRM, &parties.confirm,
                                          &net.error)) != IO_WAIT);
    assert_int_equal(result, IO_FAILED);
    assert_error(&net.error, CHECK_PATH, "not origin.test");
    assert_int_equal(net.opened, IO_FAILED);
    assert_error(&net.client_error, CHECK_PATH, "not origin.test");
}

static void a_stock_peer_gets_no_certificate_if_an_audit_is_required(void **state)
{
    (void)state;
    start_path(0);
    parties.client_policy.require_audit = true;
    parties.server_policy.clients = (struct client_policy){pki->anchors, true, NULL, 0};
    meet(PROTOCOLS_HTTP);
    assert_null(tls_facts(net.pipe)->peer);
    assert_error(&net.client_error, CHECK_VERDICT, "an audit is required");
}

static void missing_tls_settings_are_not_taken_for_cleartext(void **state)
{
    (void)state;
    net.task.run = poll_opening;
    net.opened = IO_WAIT;
    net.opening = opening_start(&(struct opening_settings){.origin = "origin.test",
                                                           .first_hop.where = {"127.0.0.1", 1},
                                                           .policy = &parties.client_policy},
                                &net.task);
    RUN_UNTIL(net.opened != IO_WAIT);
    assert_error(&net.client_error, CHECK_INTERNAL, "no TLS settings");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(confirm_waits_for_approval, wire_setup, teardown),
        cmocka_unit_test_setup_teardown(a_stock_peer_gets_no_certificate_if_an_audit_is_required,
                                        wire_setup, teardown),
        cmocka_unit_test_setup_teardown(missing_tls_settings_are_not_taken_for_cleartext,
                                        wire_setup, teardown),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
