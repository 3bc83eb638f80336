/* Honest handshakes, and what each end's policy makes of them. */
#include "support/parties_fixture.h"

static void assert_keys_agree(void)
{
    const struct keyring *client = &parties.client_keys, *server = &parties.server_keys;
    assert_int_equal(client->position, 0);
    assert_int_equal(server->position, parties.last);
    assert_memory_equal(client->send[DIRECTION_REQUEST], server->receive[0], KEY_SIZE);
    assert_memory_equal(server->send[DIRECTION_RESPONSE], client->receive[parties.last], KEY_SIZE);
    for (size_t i = 1; i < parties.last; i++) {
        const struct keyring *middlebox = &parties.outcomes[i].keys;
        assert_int_equal(middlebox->position, i);
        assert_memory_equal(middlebox->send[DIRECTION_REQUEST], server->receive[i], KEY_SIZE);
        assert_memory_equal(middlebox->send[DIRECTION_RESPONSE], client->receive[i], KEY_SIZE);
    }
    for (size_t i = 0; i < parties.last; i++) {
        for (size_t j = 0; j < parties.last; j++)
            assert_memory_not_equal(server->receive[i], client->receive[j + 1], KEY_SIZE);
        for (size_t j = 0; j < i; j++) {
            assert_memory_not_equal(server->receive[i], server->receive[j], KEY_SIZE);
            assert_memory_not_equal(client->receive[i + 1], client->receive[j + 1], KEY_SIZE);
        }
    }
}

static void assert_path_is_whole(const struct path *path, size_t self)
{
    assert_int_equal(path->verdict, VERDICT_AUDITED);
    assert_int_equal(path->count, parties.last + 1);
    for (size_t i = 1; i <= parties.last; i++) {
        const struct party *party = &path->parties[i];
        assert_int_equal(party->role, i == parties.last ? ROLE_SERVER : ROLE_MIDDLEBOX);
        assert_int_equal(party->trust, i == self ? TRUST_NONE : TRUST_ANCHOR);
        assert_true(span_equal(party->identity->chain, parties.credentials[i]->identity->chain));
        assert_memory_equal(&path->segments[i - 1], &parties.near[i - 1], sizeof parties.near[0]);
    }
}

static void paths_of_every_length_agree(void **state)
{
    (void)state;
    static const size_t lengths[] = {0, 1, 2, MIDDLEBOXES_MAX};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        start_path(lengths[i]);
        for (size_t j = 0; j <= parties.last; j++)
            assert_true(ephemeral_draw(&parties.ephemerals[j], &parties.error));
        assert_passes(parties_run(&parties));
        assert_keys_agree();
        assert_path_is_whole(client_handshake_path(parties.client), 0);
        assert_path_is_whole(server_handshake_path(parties.server), parties.last);
    }
}

static void every_key_type_signs_in_every_role(void **state)
{
    (void)state;
    static const enum key_type types[] = {KEY_P256, KEY_P384, KEY_ED25519, KEY_RSA};
    static const struct pki_order orders[] = {{.kind = CERT_CLIENT, .names = "alice"},
                                              {.kind = CERT_MIDDLEBOX, .names = "m1.test"},
                                              {.kind = CERT_SERVER, .names = "origin.test"}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        start_path(1);
        parties.server_policy.clients.anchors = pki->anchors;
        for (size_t j = 0; j < COUNT_OF(orders); j++) {
            struct pki_order order = orders[j];
            order.key_type = types[i];
            parties.credentials[j] = pki_issue(pki, order);
        }
        assert_passes(parties_run(&parties));
        assert_keys_agree();
    }
}

static void an_ephemeral_key_serves_once(void **state)
{
    (void)state;
    struct ephemeral one, other;
    assert_true(ephemeral_draw(&one, &parties.error) && ephemeral_draw(&other, &parties.error));
    assert_memory_not_equal(one.key, other.key, SHARE_SIZE);
    assert_memory_not_equal(one.nonce, other.nonce, NONCE_SIZE);
    start_path(0);
    client_handshake_free(
        client_handshake_new(&one, "origin.test", &parties.client_policy, NULL, &parties.error));
    assert_memory_equal(&one, &(struct ephemeral){0}, sizeof one);

    assert_passes(parties_run(&parties));
    assert_refuses(parties_confirm(&parties), CHECK_INTERNAL, "twice", 0);
    assert_refuses(parties_accept(&parties), CHECK_INTERNAL, "twice", 0);
}

static void flags_of_both_ends_reach_everyone(void **state)
{
    (void)state;
    start_path(2);
    parties.client_policy.flags = FLAG_READ_ONLY;
    parties.server_policy.flags = FLAG_WITNESS;
    assert_passes(parties_run(&parties));
    unsigned both = FLAG_READ_ONLY | FLAG_WITNESS;
    assert_int_equal(client_handshake_path(parties.client)->flags, both);
    assert_int_equal(parties.outcomes[1].flags, both);
    assert_int_equal(parties.outcomes[2].flags, both);
    assert_int_equal(server_handshake_path(parties.server)->flags, both);
}

static void the_origin_needs_its_own_certificate(void **state)
{
    (void)state;
    start_path(1);
    const struct credential *wrong[] = {
        pki_server(pki, "other.test"),
        pki_server(stranger, "origin.test"),
        pki_issue(pki, (struct pki_order){.names = "origin.test", .expired = true}),
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        parties.credentials[2] = wrong[i];
        assert_client_refuses(CHECK_ORIGIN_CERTIFICATE, "server (origin.test): ", AT(1));
    }

    /* Whoever is next to a middlebox that poses as the server refuses it, and can name it. */
    parties.credentials[2] = pki_middlebox(pki, "origin.test", "gateway");
    assert_refuses(reach_client(), CHECK_ORIGIN_CERTIFICATE, "attests as the server", 0);
    start_path(0);
    parties.credentials[1] = pki_middlebox(pki, "origin.test", "gateway");
    assert_client_refuses(CHECK_ORIGIN_CERTIFICATE, "attests as the server", AT(1));
}

static void a_middlebox_needs_a_certificate_for_the_origin(void **state)
{
    (void)state;
    start_path(2);
    const struct credential *wrong[] = {
        pki_server(pki, "cdn.test"),
        pki_middlebox(stranger, "cdn.test", ""),
        pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "cdn.test", .expired = true}),
        pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "cdn.test", .origins = "other.test"}),
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        parties.credentials[2] = wrong[i];
        assert_client_refuses(CHECK_MIDDLEBOX_CERTIFICATE,
                              "middlebox 2 (cdn.test): ", AT(1) | AT(2));
    }

    const struct path *path = client_handshake_path(parties.client);
    assert_int_equal(path->count, 4);
    assert_string_equal(path_party_name(path, 1), "m1.test");
    assert_int_equal(path->parties[1].trust, TRUST_NONE);
    assert_int_equal(path->parties[2].trust, TRUST_NONE);
    assert_int_equal(path->parties[3].trust, TRUST_ANCHOR);
}

static void origin_anchors_do_not_admit_middleboxes(void **state)
{
    (void)state;
    start_path(1);
    parties.client_policy.middlebox_anchors = NULL;
    parties.client_policy.accept_vouched = true;
    assert_client_refuses(CHECK_MIDDLEBOX_CERTIFICATE, "middlebox 1 (m1.test)", AT(1));
}

static void the_server_takes_vouched_middleboxes_only_if_told_to(void **state)
{
    (void)state;
    start_path(1);
    parties.server_policy.middlebox_anchors = stranger->anchors;
    assert_server_refuses(CHECK_PATH, "middlebox 1 (m1.test): unknown middleboxes", AT(0) | AT(1));
    parties.server_policy.accept_vouched = true;
    assert_passes(parties_run(&parties));
    assert_int_equal(server_handshake_path(parties.server)->parties[1].trust, TRUST_VOUCHED);
    assert_keys_agree();

    parties.credentials[1] = pki_server(pki, "m1.test");
    assert_both_refuse(CHECK_MIDDLEBOX_CERTIFICATE, "middlebox 1", AT(1), AT(0) | AT(1));
    parties.credentials[1] =
        pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "m1.test", .origins = "other.test"});
    assert_both_refuse(CHECK_MIDDLEBOX_CERTIFICATE, "middlebox 1", AT(1), AT(0) | AT(1));
}

static void require(const char *const *names, size_t count)
{
    parties.client_policy.required = parties.server_policy.required = names;
    parties.client_policy.required_count = parties.server_policy.required_count = count;
}

static void required_middleboxes_come_in_order(void **state)
{
    (void)state;
    start_path(3);
    require((const char *[]){"m1.test", "m3.test"}, 2);
    assert_passes(parties_run(&parties));
    const struct path *paths[] = {client_handshake_path(parties.client),
                                  server_handshake_path(parties.server)};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        for (size_t j = 0; j < paths[i]->count; j++)
            assert_int_equal(paths[i]->parties[j].required, j == 1 || j == 3);

    require((const char *[]){"m3.test", "m1.test"}, 2);
    assert_both_refuse(CHECK_PATH, "out of order", 0, 0);
    require((const char *[]){"m2.test", "m2.test"}, 2);
    assert_both_refuse(CHECK_PATH, "m2.test is missing", 0, 0);
    require((const char *[]){"waf.test"}, 1);
    assert_both_refuse(CHECK_PATH, "waf.test is not on the path", 0, 0);
}

static void an_endpoint_is_not_a_required_middlebox(void **state)
{
    (void)state;
    start_path(0);
    parties.credentials[0] = pki_client(pki, "origin.test");
    parties.server_policy.clients.anchors = pki->anchors;
    require((const char *[]){"origin.test"}, 1);
    assert_both_refuse(CHECK_PATH, "not on the path", 0, 0);
}

static void a_vouched_middlebox_neither_is_nor_follows_a_required_one(void **state)
{
    (void)state;
    start_path(2);
    parties.server_policy.accept_vouched = true;
    require((const char *[]){"waf.test"}, 1);
    const struct credential *waf = pki_middlebox(pki, "waf.test", "");
    const struct credential *impostor = pki_middlebox(stranger, "waf.test", "");

    parties.credentials[1] = impostor;
    parties.credentials[2] = waf;
    assert_passes(reach_client() && parties_confirm_blindly(&parties) && parties_accept(&parties));

    parties.credentials[1] = waf;
    parties.credentials[2] = impostor;
    assert_passes(reach_client() && parties_confirm_blindly(&parties));
    assert_refuses(parties_accept(&parties), CHECK_PATH, "only vouched for", AT(2));
}

static void every_segment_meets_both_policies(void **state)
{
    (void)state;
    static const struct tls_params weak[] = {{TLS_1_2, 0xc02b, 29, {1}, false},
                                             {TLS_1_3, 0x1305, 29, {1}, false},
                                             {TLS_1_3, 0x1301, 19, {1}, false}};
    for (size_t i = 0; i < COUNT_OF(weak); i++) {
        start_path(2);
        parties.client_policy.tls.min = parties.server_policy.tls.min = TLS_1_3;
        parties.near[i] = parties.far[i] = weak[i];
        static const char *const words[] = {"segment 1 (client to m1.test): TLS 1.2",
                                            "segment 2 (m1.test to m2.test): the suite",
                                            "segment 3 (m2.test to origin.test): the group"};
        assert_both_refuse(CHECK_SEGMENT_POLICY, words[i], 0, 0);
    }
}

static void suites_differ_if_asked(void **state)
{
    (void)state;
    start_path(2);
    parties.client_policy.distinct_suites = true;
    assert_passes(parties_run(&parties));
    parties.near[2].suite = parties.far[2].suite = parties.near[0].suite;
    assert_client_refuses(CHECK_DISTINCT_SUITES, "TLS_AES_128_GCM_SHA256 with segment 1", 0);
}

static void a_client_certificate_reaches_the_server(void **state)
{
    (void)state;
    start_path(2);
    struct client_policy clients = {pki->anchors, false, (const char *[]){"bob", "alice"}, 2};
    parties.server_policy.clients = parties.relay_clients = clients;
    parties.credentials[0] = pki_client(pki, "alice");
    assert_passes(parties_run(&parties));
    const struct party *client = &server_handshake_path(parties.server)->parties[0];
    assert_int_equal(client->trust, TRUST_ANCHOR);
    assert_string_equal(client->identity->name, "alice");
    assert_string_equal(parties.outcomes[1].client->name, "alice");
    assert_string_equal(parties.outcomes[2].client->name, "alice");

    parties.server_policy.clients = parties.relay_clients = (struct client_policy){0};
    assert_passes(parties_run(&parties));
    assert_null(server_handshake_path(parties.server)->parties[0].identity);
    assert_null(parties.outcomes[1].client);
}

static void assert_client_is_refused(enum check check, const char *words)
{
    assert_passes(reach_client() && parties_confirm(&parties));
    assert_refuses(parties_relay(&parties), check, words, 0);
    assert_refuses(parties_accept(&parties), check, words, AT(0));
}

static void a_client_certificate_is_checked(void **state)
{
    (void)state;
    start_path(1);
    struct client_policy clients = {pki->anchors, false, (const char *[]){"alice"}, 1};
    parties.server_policy.clients = parties.relay_clients = clients;
    assert_client_is_refused(CHECK_CLIENT_CERTIFICATE, "is required");

    parties.server_policy.clients.optional = parties.relay_clients.optional = true;
    assert_passes(parties_run(&parties));
    parties.credentials[0] = pki_client(pki, "bob");
    assert_client_is_refused(CHECK_CLIENT_CERTIFICATE, "bob is not among");
    parties.credentials[0] = pki_client(stranger, "alice");
    assert_client_is_refused(CHECK_CLIENT_CERTIFICATE, "alice");
    parties.credentials[0] = pki_middlebox(pki, "alice", "");
    assert_client_is_refused(CHECK_CLIENT_CERTIFICATE, "alice");
    struct credential stolen = {.identity = pki_client(pki, "alice")->identity,
                                .key = pki_client(pki, "eve")->key};
    parties.credentials[0] = &stolen;
    assert_client_is_refused(CHECK_CONFIRM, "signature fails");
}

static void a_gateway_stands_for_a_stock_server(void **state)
{
    (void)state;
    start_path(1);
    struct hearsay stock = {.present = true,
                            .segment = {.version = TLS_1_2, .suite = 0xc02b, .group = 23},
                            .identity = parties.credentials[2]->identity};
    parties.beyond = &stock;
    parties.credentials[2] = pki_middlebox(pki, "gw.test", "gateway");
    assert_client_refuses(CHECK_VERDICT, "gateway (gw.test): ", AT(2));

    parties.client_policy.allow_partial = true;
    parties.client_policy.required = (const char *[]){"gw.test"};
    parties.client_policy.required_count = 1;
    assert_passes(parties_run(&parties));
    assert_keys_agree();
    const struct path *path = client_handshake_path(parties.client);
    assert_int_equal(path->verdict, VERDICT_PARTIAL);
    assert_int_equal(parties.outcomes[1].verdict, VERDICT_PARTIAL);
    assert_int_equal(server_handshake_path(parties.server)->verdict, VERDICT_PARTIAL);
    assert_string_equal(path->beyond.identity->name, "origin.test");
    assert_memory_equal(&path->beyond.segment, &stock.segment, sizeof stock.segment);

    parties.client_policy.tls.min = TLS_1_3;
    assert_client_refuses(CHECK_SEGMENT_POLICY, "gw.test and the stock server", 0);
    stock.segment = parties.near[0];
    parties.client_policy.distinct_suites = true;
    assert_client_refuses(CHECK_DISTINCT_SUITES, "the stock server", 0);
    stock.identity = pki_server(stranger, "origin.test")->identity;
    assert_client_refuses(CHECK_ORIGIN_CERTIFICATE, "gateway (gw.test)", AT(2));
    stock.identity = NULL;
    assert_client_refuses(CHECK_ORIGIN_CERTIFICATE, "gateway (gw.test)", AT(2));
    parties.client_policy.flags = FLAG_READ_ONLY;
    assert_client_refuses(CHECK_VERDICT, "read-only", AT(2));
    parties.credentials[2] = pki_middlebox(pki, "gw.test", "respond");
    assert_client_refuses(CHECK_MIDDLEBOX_CERTIFICATE, "lacks the permission", AT(1) | AT(2));
}

static void a_gateway_stands_for_a_stock_client(void **state)
{
    (void)state;
    start_path(1);
    struct hearsay stock = {.present = true,
                            .segment = {.version = TLS_1_2, .suite = 0xc02b, .group = 23},
                            .identity = pki_client(pki, "alice")->identity};
    parties.before = &stock;
    parties.credentials[0] = pki_middlebox(pki, "gw.test", "gateway");
    assert_server_refuses(CHECK_VERDICT, "gateway (gw.test): ", AT(0));

    struct audit_policy *policy = &parties.server_policy;
    policy->allow_partial = policy->accept_vouched = true;
    policy->required = (const char *[]){"gw.test"};
    policy->required_count = 1;
    policy->clients = (struct client_policy){pki->anchors, .optional = true};
    assert_passes(parties_run(&parties));
    assert_keys_agree();
    const struct path *path = server_handshake_path(parties.server);
    assert_int_equal(path->verdict, VERDICT_PARTIAL);
    assert_int_equal(parties.outcomes[1].verdict, VERDICT_PARTIAL);
    assert_int_equal(path->parties[0].role, ROLE_GATEWAY);
    assert_string_equal(path->before.identity->name, "alice");

    policy->tls.min = TLS_1_3;
    assert_server_refuses(CHECK_SEGMENT_POLICY, "gw.test and the stock client", 0);
    policy->clients.optional = false;
    assert_server_refuses(CHECK_CLIENT_CERTIFICATE, "a gateway's word", AT(0));
    struct credential stolen = {.identity = parties.credentials[0]->identity,
                                .key = parties.credentials[1]->key};
    parties.credentials[0] = &stolen;
    assert_server_refuses(CHECK_CONFIRM, "signature fails", AT(0));
    parties.credentials[0] = pki_middlebox(pki, "gw.test", "");
    assert_server_refuses(CHECK_MIDDLEBOX_CERTIFICATE, "lacks the permission", AT(0));
    parties.credentials[0] = pki_middlebox(stranger, "gw.test", "gateway");
    assert_server_refuses(CHECK_MIDDLEBOX_CERTIFICATE, "gateway (gw.test)", AT(0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_of_every_length_agree),
        cmocka_unit_test(every_key_type_signs_in_every_role),
        cmocka_unit_test(an_ephemeral_key_serves_once),
        cmocka_unit_test(flags_of_both_ends_reach_everyone),
        cmocka_unit_test(the_origin_needs_its_own_certificate),
        cmocka_unit_test(a_middlebox_needs_a_certificate_for_the_origin),
        cmocka_unit_test(origin_anchors_do_not_admit_middleboxes),
        cmocka_unit_test(the_server_takes_vouched_middleboxes_only_if_told_to),
        cmocka_unit_test(required_middleboxes_come_in_order),
        cmocka_unit_test(an_endpoint_is_not_a_required_middlebox),
        cmocka_unit_test(a_vouched_middlebox_neither_is_nor_follows_a_required_one),
        cmocka_unit_test(every_segment_meets_both_policies),
        cmocka_unit_test(suites_differ_if_asked),
        cmocka_unit_test(a_client_certificate_reaches_the_server),
        cmocka_unit_test(a_client_certificate_is_checked),
        cmocka_unit_test(a_gateway_stands_for_a_stock_server),
        cmocka_unit_test(a_gateway_stands_for_a_stock_client),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
