/* An HTTP/2 client and server on one socket pair, with the exchange under way between them. Each
 * test program includes this once. */
#pragma once

#include "common/channel/carrier.h"
#include "support/talk.h"

#define GET ":method GET\n:scheme https\n:authority a.test\n:path /"
#define GET_HEARD "[:method GET,:scheme https,:authority a.test,:path /]"

static struct session *client, *server;
static struct exchange *opened, *accepted;

static inline void connect_with(struct session_limits limits, bool carrier)
{
    struct pipe *a, *b;
    struct error error;
    wire_pair(&a, &b);
    client = carrier ? carrier_session(a, SIDE_CLIENT, &limits, "client", &error)
                     : http2_session(a, SIDE_CLIENT, &limits, &error);
    server = carrier ? carrier_session(b, SIDE_SERVER, &limits, "a.test", &error)
                     : http2_session(b, SIDE_SERVER, &limits, &error);
    assert_true(client && server);
}

static inline void request(const char *lines, bool end)
{
    if (!client)
        connect_with(SESSION_LIMITS_DEFAULT, false);
    opened = talk_open(client);
    talk_head(opened, lines, end);
    accepted = talk_accept(server);
}

static inline int teardown(void **state)
{
    session_close(client, NULL);
    session_close(server, NULL);
    client = server = NULL;
    talk_close(&opened, NULL);
    talk_close(&accepted, NULL);
    return wire_teardown(state);
}

#define http2_test(function) cmocka_unit_test_setup_teardown(function, wire_setup, teardown)
