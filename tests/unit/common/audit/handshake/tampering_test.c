/* Handshakes in which a party lies, or a message changes on the way. */
#include "common/audit/handshake/attestations.h"
#include "common/audit/handshake/message.h"
#include "common/pki/signature.h"
#include "support/parties_fixture.h"

enum {
    FLIPS = 150
};

static struct attestations read_attestations(void)
{
    struct attestations list;
    assert_passes(attestations_read(buf_span(&parties.attestations), &parties.hello,
                                    parties.credentials[1]->identity, &list, &parties.error));
    return list;
}

/* A statement as it travels: it starts with a 3-byte length, the role and the chain's length. */
static struct span bytes_of(const struct statement *statement)
{
    const uint8_t *start = statement->chain.data - 6;
    return span_of(start, (size_t)(statement->signature.data - start) + statement->signature.len);
}

static void replace_attestations(struct span first, struct span second)
{
    struct buf message = {0};
    struct block body = message_open(&message, MESSAGE_ATTESTATIONS);
    buf_put(&message, first);
    buf_put(&message, second);
    buf_close_block(&message, body);
    buf_clear(&parties.attestations);
    parties.attestations = message;
}

struct forgery {
    enum role role;
    unsigned flags;
    bool zero_share, no_chain, no_signature;
    struct span extensions;
};

/* The client's neighbour makes its attestation by hand, and signs it properly. */
static void forge_last(struct forgery forgery)
{
    assert_passes(reach_client());
    struct attestations list = read_attestations();
    size_t count = list.statements.count;
    const struct statement *last = &list.statements.items[count - 1];
    struct transcript transcript;
    assert_true(transcript_start(&transcript, &parties.hello, &parties.error));
    if (count > 1)
        transcript = list.statements.items[count - 2].transcript;

    struct buf body = {0}, forged = {0};
    buf_put_uint(&body, 1, forgery.role);
    buf_put_block(&body, 2, forgery.no_chain ? span_of(NULL, 0) : last->chain);
    buf_put(&body,
            span_of(forgery.zero_share ? (uint8_t[SHARE_SIZE]){0} : last->share, SHARE_SIZE));
    buf_put_uint(&body, 1, forgery.flags);
    for (size_t i = 0; i < (forgery.role == ROLE_MIDDLEBOX ? 2 : 1); i++) {
        buf_put_uint(&body, 2, parties.near[i].version);
        buf_put_uint(&body, 2, parties.near[i].suite);
        buf_put_uint(&body, 2, parties.near[i].group);
        buf_put(&body, span_of(parties.near[i].binding, BINDING_SIZE));
    }
    buf_put_block(&body, 2, forgery.extensions);
    assert_true(transcript_add(&transcript, buf_span(&body), &parties.error));
    buf_put_block(&forged, 3, buf_span(&body));
    struct block signature = buf_open_block(&forged, 2);
    assert_true(forgery.no_signature ||
                signature_make(parties.credentials[1], "hopseal/1 attestation",
                               span_of(transcript.hash, TRANSCRIPT_SIZE), &forged, &parties.error));
    buf_close_block(&forged, signature);
    replace_attestations(span_first(list.all, list.all.len - bytes_of(last).len),
                         buf_span(&forged));
    buf_clear(&body);
    buf_clear(&forged);
}

static void a_changed_hello_is_caught(void **state)
{
    (void)state;
    start_path(2);
    parties.client_policy.flags = FLAG_WITNESS;
    for (int change = 0; change < 3; change++) {
        parties_clear(&parties);
        assert_passes(parties_greet(&parties));
        parties.hello.nonce[0] ^= change == 0;
        parties.hello.share[0] ^= change == 1;
        parties.hello.flags ^= change == 2 ? FLAG_WITNESS : 0;
        assert_passes(parties_attest(&parties));
        assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION,
                       "server (origin.test): its signature fails", AT(1) | AT(2));
    }
}

static void a_certificate_without_its_key_is_caught(void **state)
{
    (void)state;
    start_path(3);
    struct credential stolen = {.identity = parties.credentials[2]->identity,
                                .key = parties.credentials[1]->key};
    parties.credentials[2] = &stolen;
    assert_both_refuse(CHECK_ATTESTATION, "middlebox 2 (m2.test): its signature fails",
                       AT(1) | AT(2), AT(0) | AT(1) | AT(2));
}

static void the_last_attestation_is_the_tls_peers(void **state)
{
    (void)state;
    start_path(1);
    assert_passes(reach_client());
    struct attestations list = read_attestations();
    replace_attestations(bytes_of(&list.statements.items[0]), span_of(NULL, 0));
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "TLS peer, m1.test", AT(1));

    parties.credentials[2] = pki_server(pki, "origin.test");
    assert_refuses(parties_attest_at(&parties, 1), CHECK_ATTESTATION, "TLS peer, origin.test", 0);
}

static void a_middlebox_attests_with_the_key_and_name_that_it_showed(void **state)
{
    (void)state;
    start_path(2);
    assert_passes(reach_client());
    struct attestations list = read_attestations();
    replace_attestations(bytes_of(&list.statements.items[0]), bytes_of(&list.statements.items[1]));
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "key of the TLS peer, m1.test",
                   AT(1));
    assert_string_equal(path_party_name(client_handshake_path(parties.client), 1), "m1.test");

    /* The same key, under a name of its own choosing. */
    const struct credential *shown = parties.credentials[1];
    struct identity renamed = *shown->identity;
    strcpy(renamed.name, "other.test");
    renamed.chain = parties.credentials[2]->identity->chain;
    assert_passes(reach_client());
    assert_false(attestations_read(buf_span(&parties.attestations), &parties.hello, &renamed, &list,
                                   &parties.error));
    assert_error(&parties.error, CHECK_ATTESTATION, "name of the TLS peer, other.test");
}

static void a_stripped_neighbour_is_caught(void **state)
{
    (void)state;
    start_path(2);
    assert_passes(reach_client());
    struct attestations list = read_attestations();
    replace_attestations(bytes_of(&list.statements.items[0]), span_of(NULL, 0));
    parties.credentials[2] = parties.credentials[3];
    assert_passes(parties_attest_at(&parties, 1));
    assert_refuses(parties_confirm(&parties), CHECK_SEGMENT_REPORT,
                   "segment 2 (m1.test to origin.test)", AT(1));
}

static void the_reports_of_a_segment_have_to_match(void **state)
{
    (void)state;
    for (size_t segment = 0; segment < 3; segment++) {
        for (int lie = 0; lie < 4; lie++) {
            start_path(2);
            parties.far[segment].version ^= lie == 0;
            parties.far[segment].suite ^= lie == 1;
            parties.far[segment].group ^= lie == 2;
            parties.far[segment].binding[BINDING_SIZE - 1] ^= lie == 3;
            uint32_t ends = AT(segment) | AT(segment + 1);
            assert_both_refuse(CHECK_SEGMENT_REPORT, lie == 3 ? "bindings" : "one end reports",
                               ends & ~AT(0) & ~AT(3), ends & ~AT(3));
        }
    }
}

static void no_two_segments_share_a_binding(void **state)
{
    (void)state;
    start_path(3);
    parties.near[2] = parties.far[2] = parties.near[0];
    assert_both_refuse(CHECK_SEGMENT_REPORT, "the binding of segment 1", AT(1) | AT(2) | AT(3),
                       AT(0) | AT(1) | AT(2) | AT(3));
}

static void only_critical_extensions_have_to_be_known(void **state)
{
    (void)state;
    start_path(1);
    forge_last((struct forgery){ROLE_MIDDLEBOX, .extensions = span_of("\0\1\0\2hi\0\2\0\0", 10)});
    assert_passes(parties_confirm(&parties) && parties_accept(&parties));
    forge_last((struct forgery){ROLE_MIDDLEBOX, .extensions = span_of("\x80\1\0\0", 4)});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "extension 0x8001", AT(1));
    forge_last((struct forgery){ROLE_MIDDLEBOX, .extensions = span_of("\0\1\0\0\0\1\0\0", 8)});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "malformed", AT(1));
}

static void an_attestation_is_whole_and_signed(void **state)
{
    (void)state;
    /* One endorsement, whose only permission is cut short. */
    uint8_t endorsement[4 + SPKI_HASH_SIZE + 1 + 8 + 3] = {0x80, 0x10, 0, sizeof endorsement - 4};
    memcpy(endorsement + sizeof endorsement - 3, (uint8_t[]){0, 1, 5}, 3);
    const struct forgery forgeries[] = {
        {ROLE_SERVER, .no_signature = true},
        {ROLE_SERVER, .no_signature = true, .no_chain = true},
        {ROLE_SERVER, .extensions = span_of("\0\1\0\2h", 5)},
        {ROLE_SERVER, .extensions = span_of(endorsement, sizeof endorsement)},
    };
    start_path(0);
    for (size_t i = 0; i < COUNT_OF(forgeries); i++) {
        forge_last(forgeries[i]);
        assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "malformed", 0);
    }
    endorsement[sizeof endorsement - 1] = 0;
    forge_last(forgeries[3]);
    assert_passes(parties_confirm(&parties));
}

static void roles_and_flags_have_their_places(void **state)
{
    (void)state;
    start_path(1);
    forge_last((struct forgery){.role = ROLE_SERVER});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "other than the first", AT(1));
    forge_last((struct forgery){.role = ROLE_CLIENT});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "malformed", AT(1));
    forge_last((struct forgery){ROLE_MIDDLEBOX, .flags = FLAG_WITNESS});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "malformed", AT(1));

    start_path(0);
    forge_last((struct forgery){ROLE_SERVER, .flags = FLAG_READ_ONLY});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "malformed", 0);
    forge_last((struct forgery){.role = ROLE_MIDDLEBOX});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "lack the server's", 0);
}

static void an_all_zero_secret_is_refused(void **state)
{
    (void)state;
    start_path(1);
    forge_last((struct forgery){ROLE_MIDDLEBOX, .zero_share = true});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "all-zero", AT(1));
    assert_memory_equal(&parties.client_keys, &(struct keyring){0}, sizeof parties.client_keys);

    parties_clear(&parties);
    assert_passes(parties_greet(&parties));
    memset(parties.hello.share, 0, SHARE_SIZE);
    assert_refuses(parties_attest(&parties), CHECK_HELLO, "all-zero", 0);
    assert_int_equal(buf_len(&parties.attestations), 0);

    start_path(0);
    forge_last((struct forgery){ROLE_SERVER, .zero_share = true});
    assert_refuses(parties_confirm(&parties), CHECK_ATTESTATION, "all-zero", 0);
}

static void a_seventeenth_middlebox_is_refused(void **state)
{
    (void)state;
    start_path(MIDDLEBOXES_MAX);
    assert_passes(reach_client());
    struct attestations list = read_attestations();
    replace_attestations(list.all, bytes_of(&list.statements.items[MIDDLEBOXES_MAX]));
    assert_refuses(parties_confirm(&parties), CHECK_LIMIT, "more than 16", AT(1));

    assert_passes(reach_client());
    parties.credentials[2] = parties.credentials[1];
    assert_refuses(parties_attest_at(&parties, 1), CHECK_LIMIT, "more than 16", 0);
}

static void a_middlebox_relays_only_a_confirm_that_holds_it(void **state)
{
    (void)state;
    start_path(1);
    assert_passes(reach_client());
    struct middlebox_handshake *first = parties.middleboxes[1];
    parties.middleboxes[1] = NULL;
    parties.ephemerals[1].key[1] ^= 1;
    assert_passes(parties_run(&parties));
    middlebox_handshake_free(parties.middleboxes[1]);
    parties.middleboxes[1] = first;
    assert_refuses(parties_relay(&parties), CHECK_CONFIRM, "does not hold", 0);
}

static void confirm_cannot_be_replayed(void **state)
{
    (void)state;
    start_path(1);
    assert_passes(parties_run(&parties));
    struct buf old = buf_take(&parties.confirm);
    parties.ephemerals[2].key[1] ^= 1;
    assert_passes(reach_client());
    parties.confirm = old;
    assert_refuses(parties_accept(&parties), CHECK_CONFIRM, "MAC", AT(0) | AT(1));
    assert_string_equal(path_party_name(server_handshake_path(parties.server), 1), "m1.test");
    assert_memory_equal(&parties.server_keys, &(struct keyring){0}, sizeof parties.server_keys);
}

static void a_short_confirm_is_refused(void **state)
{
    (void)state;
    start_path(1);
    for (size_t len = 0; len < CONFIRM_MAC_SIZE + 10; len++) {
        assert_passes(reach_client());
        buf_put_uint(&parties.confirm, 1, MESSAGE_CONFIRM);
        buf_put_block(&parties.confirm, 3, span_of((uint8_t[64]){0}, len));
        assert_refuses(parties_relay(&parties), CHECK_CONFIRM, "confirm", 0);
        assert_refuses(parties_accept(&parties), CHECK_CONFIRM, "malformed", 0);
    }
}

static void nothing_follows_the_clients_statement(void **state)
{
    (void)state;
    start_path(1);
    assert_passes(reach_client() && parties_confirm(&parties));
    lengthen(&parties.confirm, MESSAGE_CONFIRM);
    assert_refuses(parties_relay(&parties), CHECK_CONFIRM, "malformed", 0);
    assert_refuses(parties_accept(&parties), CHECK_CONFIRM, "malformed", 0);
}

static size_t flip_a_bit(struct buf *message, uint64_t *seed)
{
    size_t bit = random_below(seed, buf_len(message) * 8);
    message->data[message->start + bit / 8] ^= (uint8_t)(1U << bit % 8);
    return bit;
}

static void any_changed_bit_is_refused(void **state)
{
    (void)state;
    uint64_t seed = 1;
    start_path(1);
    parties.credentials[0] = pki_client(pki, "alice");
    parties.server_policy.accept_vouched = true;
    for (int i = 0; i < FLIPS; i++) {
        assert_passes(reach_client());
        size_t bit = flip_a_bit(&parties.attestations, &seed);
        if (parties_confirm(&parties) || parties.error.check == CHECK_INTERNAL)
            FAIL("bit %zu of the attestations: %s\n", bit, parties.error.message);
        assert_check_among(&parties.error, CHECK_ATTESTATION, CHECK_ORIGIN_CERTIFICATE,
                           CHECK_MIDDLEBOX_CERTIFICATE, CHECK_LIMIT);

        assert_passes(reach_client() && parties_confirm(&parties));
        bit = flip_a_bit(&parties.confirm, &seed);
        if (parties_accept(&parties) || parties.error.check == CHECK_INTERNAL)
            FAIL("bit %zu of confirm: %s\n", bit, parties.error.message);
        assert_check_among(&parties.error, CHECK_CONFIRM, CHECK_LIMIT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_hello_is_caught),
        cmocka_unit_test(a_certificate_without_its_key_is_caught),
        cmocka_unit_test(the_last_attestation_is_the_tls_peers),
        cmocka_unit_test(a_middlebox_attests_with_the_key_and_name_that_it_showed),
        cmocka_unit_test(a_stripped_neighbour_is_caught),
        cmocka_unit_test(the_reports_of_a_segment_have_to_match),
        cmocka_unit_test(no_two_segments_share_a_binding),
        cmocka_unit_test(only_critical_extensions_have_to_be_known),
        cmocka_unit_test(an_attestation_is_whole_and_signed),
        cmocka_unit_test(roles_and_flags_have_their_places),
        cmocka_unit_test(an_all_zero_secret_is_refused),
        cmocka_unit_test(a_seventeenth_middlebox_is_refused),
        cmocka_unit_test(a_middlebox_relays_only_a_confirm_that_holds_it),
        cmocka_unit_test(confirm_cannot_be_replayed),
        cmocka_unit_test(a_short_confirm_is_refused),
        cmocka_unit_test(nothing_follows_the_clients_statement),
        cmocka_unit_test(any_changed_bit_is_refused),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
