/* The protocol by itself: this program links audit, pki, base and libcrypto, and nothing else. It
 * has no socket, no loop, no TLS library and no trust store of the system's. */
#include "common/audit/handshake/handshake.h"
#include "common/audit/record/verifier.h"
#include "common/audit/record/writer.h"
#include "common/base/fields.h"
#include "support/pki.h"
#include "support/unit.h"

enum {
    CLIENT,
    MIDDLEBOX,
    SERVER,
    PARTIES
};

static bool always(uint16_t suite)
{
    (void)suite;
    return true;
}

struct channel {
    struct path *paths[PARTIES]; /* of the two ends */
    struct keyring keys[PARTIES];
    struct error error;
};

static bool shake_hands(struct pki *pki, time_t now, struct channel *channel)
{
    static const struct tls_catalog catalog = {tls_number_name, tls_number_name, always};
    const struct tls_params near = {TLS_1_3, 0x1301, 29, {1}, false},
                            far = {TLS_1_3, 0x1301, 29, {2}, false};
    const struct audit_policy policy = {
        .tls = {.catalog = &catalog,
                .min = TLS_1_3,
                .max = TLS_1_3,
                .suites = {0x1301},
                .suite_count = 1,
                .groups = {29},
                .group_count = 1},
        .origin_anchors = pki->anchors,
        .middlebox_anchors = pki->anchors,
    };
    struct credential *origin = pki_server(pki, "origin.test");
    struct credential *waf = pki_middlebox(pki, "waf.test", "response-header:via");
    struct error *error = &channel->error;
    struct ephemeral drawn[PARTIES];
    for (int i = 0; i < PARTIES; i++)
        assert_true(ephemeral_draw(&drawn[i], error));

    struct buf from_server = {0}, from_middlebox = {0}, confirm = {0};
    struct client_handshake *client =
        client_handshake_new(&drawn[CLIENT], "origin.test", &policy, NULL, error);
    const struct hello *hello = client_handshake_hello(client);
    struct server_handshake *server = server_handshake_attest(
        &drawn[SERVER], origin, hello, &policy, &far, NULL, &from_server, error);
    struct middlebox_view view = {
        hello, buf_span(&from_server), origin->identity, &near, &far, false, false};
    struct middlebox_handshake *middlebox =
        middlebox_handshake_attest(&drawn[MIDDLEBOX], waf, &view, &from_middlebox, error);

    struct middlebox_outcome outcome = {0};
    bool ok =
        client_handshake_finish(client, buf_span(&from_middlebox), &near, waf->identity, &confirm,
                                &channel->keys[CLIENT], now, error) &&
        middlebox_handshake_finish(middlebox, buf_span(&confirm), NULL, &outcome, now, error) &&
        server_handshake_finish(server, buf_span(&confirm), &channel->keys[SERVER], now, error);
    if (ok) {
        channel->keys[MIDDLEBOX] = outcome.keys;
        channel->paths[CLIENT] = path_hold(client_handshake_path(client));
        channel->paths[SERVER] = path_hold(server_handshake_path(server));
    }
    client_handshake_free(client);
    middlebox_handshake_free(middlebox);
    server_handshake_free(server);
    buf_clear(&from_server);
    buf_clear(&from_middlebox);
    buf_clear(&confirm);
    return ok;
}

/* One party makes the record for `part` in `wire`. */
static struct record send_part(struct channel *channel, int party, enum direction direction,
                               const struct part *part, struct buf *wire)
{
    struct tagger tagger;
    assert_true(tagger_init(&tagger, &channel->keys[party], direction, 0, &channel->error));
    assert_true(
        record_write(&(struct record_writer){.tagger = &tagger}, part, wire, &channel->error));
    buf_put(wire, part->payload);
    tagger_clear(&tagger);

    struct record record;
    struct record_reader reader = {.input = buf_span(wire)};
    assert_int_equal(record_read(&reader, &record, &channel->error), RECORD_READY);
    return record;
}

/* Sends a message without a body, to which the middlebox adds the field `added` unless that is
 * NULL. Returns how many changes the far end finds, or -1 if it refuses. */
static int carry(struct channel *channel, enum direction direction, const struct buf *head,
                 const char *added)
{
    int from = direction == DIRECTION_REQUEST ? CLIENT : SERVER, to = SERVER - from;
    struct buf first = {0}, second = {0}, changed = {0};
    struct record sent = send_part(
        channel, from, direction,
        &(struct part){.type = PART_HEAD, .end = true, .payload = buf_span(head)}, &first);
    buf_put(&changed, sent.payload);
    if (added)
        fields_add_text(&changed, added, "waf");
    struct part part = record_part(&sent);
    part.payload = buf_span(&changed);
    struct record relayed = send_part(channel, MIDDLEBOX, direction, &part, &second);

    struct tagger tagger;
    struct verifier verifier;
    struct release release;
    assert_true(tagger_init(&tagger, &channel->keys[to], direction, PARTIES, &channel->error));
    verifier_init(&verifier, channel->paths[to], &tagger, direction, 0);
    int changes = -1;
    if (verifier_check(&verifier, &relayed, &release, &channel->error)) {
        assert_int_equal(release.count, 1);
        assert_true(span_equal(release.parts[0].payload, buf_span(&changed)));
        changes = (int)verifier.findings.change_count;
    }
    verifier_clear(&verifier);
    tagger_clear(&tagger);
    buf_clear(&first);
    buf_clear(&second);
    buf_clear(&changed);
    return changes;
}

static void runs_a_handshake_and_an_exchange(void **state)
{
    struct channel channel = {0};
    assert_true(shake_hands(*state, time(NULL), &channel));
    assert_int_equal(channel.paths[CLIENT]->verdict, VERDICT_AUDITED);
    assert_string_equal(path_party_name(channel.paths[SERVER], MIDDLEBOX), "waf.test");

    struct buf request = {0}, response = {0};
    fields_add_text(&request, ":method", "GET");
    fields_add_text(&request, ":scheme", "https");
    fields_add_text(&request, ":authority", "origin.test");
    fields_add_text(&request, ":path", "/");
    fields_add_text(&response, ":status", "204");
    assert_int_equal(carry(&channel, DIRECTION_REQUEST, &request, NULL), 0);
    assert_int_equal(carry(&channel, DIRECTION_RESPONSE, &response, "via"), 1);
    assert_int_equal(carry(&channel, DIRECTION_RESPONSE, &response, "server"), -1);
    assert_error(&channel.error, CHECK_PERMISSION, "waf.test");

    buf_clear(&request);
    buf_clear(&response);
    path_release(channel.paths[CLIENT]);
    path_release(channel.paths[SERVER]);
}

static void goes_by_the_time_that_it_is_given(void **state)
{
    struct channel channel = {0};
    assert_false(shake_hands(*state, time(NULL) + (time_t)31 * 24 * 60 * 60, &channel));
    assert_error(&channel.error, CHECK_ORIGIN_CERTIFICATE, "expired");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_a_handshake_and_an_exchange),
        cmocka_unit_test(goes_by_the_time_that_it_is_given),
    };
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
