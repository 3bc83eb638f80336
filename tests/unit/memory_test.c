/* Fails each allocation in turn. Nothing may crash or leak, succeed with a wrong result, or blame a
 * party. tests/e2e/service/test_memory.py does the same to the running programs. */
#include "common/channel/channel.h"
#include "common/service/process/setup.h"
#include "middlebox/routes.h"
#include "server/sites.h"
#include "support/allocator.h"
#include "support/confirmed.h"
#include "support/parties_fixture.h"
#include "support/talk.h"

/* `attempt` sets the countdown when it is ready, and says whether it succeeded. */
static void fail_each(bool (*attempt)(size_t failing), size_t stride)
{
    assert_true(attempt(0));
    size_t spoiled = 0;
    bool ok = false;
    for (size_t failing = 1; !countdown; failing += stride) {
        ok = attempt(failing);
        spoiled += !ok;
    }
    countdown = 0;
    allocation_fails = NULL;
    assert_true(ok && spoiled > 0);
}

/* ---- Configuration ---- */

static const char SERVER_FILE[] =
    "listen: 8443\nsites:\n"
    "  - &site {names: o.test, cert: o.pem, key: o.key, root: ., middlebox-ca: ca.pem}\n"
    "  - {<<: *site, names: p.test, require: m.test, client-ca: ca.pem}\n"
    "  - {names: q.test, cert: o.pem, key: o.key, backend: 'http://127.0.0.1:1'}\n";

static const char MIDDLEBOX_FILE[] =
    "listen: 8443\ncert: m.pem\nkey: m.key\nconnect: {ports: 443, users: users}\nroutes:\n"
    "  - {names-file: names, from: '::1', mode: passthrough, next: $sni, next-proxy: 'u:p@h:1'}\n"
    "  - names: o.test\n    next: 127.0.0.1:1\n    origin-ca: ca.pem\n    filters:\n"
    "      - set-header: {in: response, name: x, value: y}\n"
    "  - {names: '*', mode: refuse}\n";

static const char *file;
static struct service service;

static bool load(size_t failing)
{
    struct error error;
    buf_release_pool();
    countdown = failing;
    const struct setup *setup = setup_load(&service, file, &error);
    if (!setup) {
        assert_error(&error, error.check, "memory");
        assert_check_among(&error, CHECK_INTERNAL, CHECK_CONFIG);
        return false;
    }
    config_release(setup->settings.config);
    assert_true(!failing || countdown);
    return true;
}

static void configuration(void **state)
{
    (void)state;
    pki_issue(pki, (struct pki_order){.names = "o.test p.test q.test", .file = "o"});
    pki_issue(pki, (struct pki_order){.kind = CERT_MIDDLEBOX,
                                      .names = "m.test",
                                      .permissions = "response-header:x",
                                      .file = "m"});
    pki_write(pki, "users", BYTES("u:$1$salt$0123456789012345678901\n"));
    pki_write(pki, "names", BYTES("0.0.0.0 a.test\n.b.test\n"));
    for (int server = 0; server <= 1; server++) {
        service.read = server ? sites_read : middlebox_read;
        file = pki_write(pki, "daemon.yaml", span_text(server ? SERVER_FILE : MIDDLEBOX_FILE));
        allocation_fails = count_down_own;
        fail_each(load, 1);
    }
}

/* ---- The handshake ---- */

static bool shake_hands(size_t failing)
{
    parties_clear(&parties);
    buf_release_pool();
    countdown = failing;
    if (!parties_run(&parties)) {
        assert_error(&parties.error, CHECK_INTERNAL, "");
        assert_int_equal(parties.error.suspects, 0);
        return false;
    }
    const struct path *path = server_handshake_path(parties.server);
    assert_true(path->parties[0].trust == TRUST_ANCHOR && path->parties[1].trust == TRUST_ANCHOR);
    assert_memory_equal(parties.client_keys.send[DIRECTION_REQUEST], parties.server_keys.receive[0],
                        KEY_SIZE);
    assert_memory_equal(parties.outcomes[1].keys.send[DIRECTION_RESPONSE],
                        parties.client_keys.receive[1], KEY_SIZE);
    return true;
}

static void handshake(void **state)
{
    (void)state;
    start_path(1);
    parties.credentials[0] = pki_client(pki, "alice");
    parties.relay_clients.anchors = parties.server_policy.clients.anchors = pki->anchors;
    parties.server_policy.accept_vouched = true;
    allocation_fails = count_down_own;
    fail_each(shake_hands, 1);
    fail_each(shake_hands, 7); /* with OpenSSL's, which are too many to try them all */
}

/* ---- A conversation through two relays ---- */

static struct confirmed confirmed;
static struct buf request, changed, response;

struct station {
    struct session *down, *up; /* toward the client, and toward the server */
    struct exchange *accepted, *opened;
};

static void connect_all(struct station stations[PARTY_COUNT], size_t failing)
{
    struct pipe *down[PARTY_COUNT], *up[PARTY_COUNT];
    const struct session_limits *limits = &SESSION_LIMITS_DEFAULT;
    const struct keyring *keys = confirmed.keys;
    struct error error;
    for (int i = CLIENT; i < SERVER; i++)
        wire_pair(&up[i], &down[i + 1]);
    buf_release_pool();
    countdown = failing;
    stations[CLIENT].up = channel_endpoint(up[CLIENT], SIDE_CLIENT, confirmed.path, &keys[CLIENT],
                                           limits, "client", &error);
    stations[SERVER].down = channel_endpoint(down[SERVER], SIDE_SERVER, confirmed.path,
                                             &keys[SERVER], limits, "server", &error);
    for (int i = NEAR; i <= FAR; i++)
        (void)!channel_relay(down[i], up[i], confirmed.path, &keys[i], limits, "relay",
                             &stations[i].down, &stations[i].up, &error);
}

static void say(struct exchange *exchange, const struct buf *head)
{
    exchange_write(exchange, &(struct part){.type = PART_HEAD, .payload = buf_span(head)});
    exchange_write(exchange,
                   &(struct part){.type = PART_DATA, .end = true, .payload = span_text("body")});
    wire_settle();
}

static void relay(struct exchange *from, struct exchange *to, const struct buf *head)
{
    for (struct part part; from && to && exchange_read(from, &part) == IO_OK;) {
        if (head && part.type == PART_HEAD)
            part.payload = buf_span(head);
        exchange_write(to, &part);
    }
    wire_settle();
}

/* True if the message came to its end, and then it has to be whole, and the change known. */
static bool hear(struct exchange *exchange, const struct buf *head)
{
    struct part part;
    size_t len = 0;
    enum io result;
    while ((result = exchange_read(exchange, &part)) == IO_OK)
        len += part.payload.len;
    assert_false(result == IO_FAILED && check_is_refusal(exchange->error.check));
    if (result == IO_FAILED)
        assert_check_among(&exchange->error, CHECK_INTERNAL, CHECK_CONNECTION);
    if (result != IO_END)
        return false;
    assert_int_equal(len, buf_len(head) + strlen("body"));
    assert_int_equal(exchange_findings(exchange)->change_count, 1);
    assert_string_equal(exchange_findings(exchange)->changes[0].field, "via");
    return true;
}

static bool converse(size_t failing)
{
    struct station stations[PARTY_COUNT] = {0};
    struct station *client = &stations[CLIENT], *server = &stations[SERVER];
    connect_all(stations, failing);
    if (client->up && session_open(client->up, &client->opened) == IO_OK)
        say(client->opened, &request);
    for (struct station *at = &stations[NEAR]; at < server; at++)
        if (at->down && session_accept(at->down, &at->accepted) == IO_OK &&
            channel_continue(at->up, at->accepted, &at->opened) == IO_OK)
            relay(at->accepted, at->opened, &changed);
    if (server->down && session_accept(server->down, &server->accepted) == IO_OK &&
        hear(server->accepted, &changed))
        say(server->accepted, &response);
    for (struct station *at = &stations[FAR]; at > client; at--)
        relay(at->opened, at->accepted, NULL);
    bool whole = client->opened && hear(client->opened, &response);
    for (struct station *at = client; at <= server; at++) {
        exchange_close(at->accepted, NULL);
        exchange_close(at->opened, NULL);
        session_close(at->down, NULL);
        session_close(at->up, NULL);
    }
    wire_settle();
    return whole;
}

static void conversation(void **state)
{
    (void)state;
    confirmed = confirmed_new("request-header:via", "");
    request = talk_fields(":method POST\n:scheme https\n:authority origin.test\n:path /");
    changed = talk_fields(":method POST\n:scheme https\n:authority origin.test\n:path /\nvia near");
    response = talk_fields(":status 200\ncontent-length 4");
    fail_each(converse, 1);
    buf_clear(&request);
    buf_clear(&changed);
    buf_clear(&response);
    path_release(confirmed.path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(configuration), cmocka_unit_test(handshake),
                                       wire_test(conversation)};
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
