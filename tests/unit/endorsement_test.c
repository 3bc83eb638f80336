/* The rules of endorsement that no honest program would break. */
#include "common/audit/endorsement.h"

#include "support/parties_fixture.h"

static const struct identity *endorsed[1];

/* A path through one middlebox, which only its endorsement can speak for. */
static void start_endorsed(bool expired)
{
    start_path(1);
    struct pki_order order = {.kind = CERT_MIDDLEBOX, .names = "cdn.test", .expired = expired};
    parties.credentials[1] = pki_issue(stranger, order);
    endorsed[0] = parties.credentials[1]->identity;
    parties.server_policy.endorsed = endorsed;
    parties.server_policy.endorsed_count = 1;
    parties.server_policy.accept_vouched = false;
}

static bool settles(void)
{
    return endorsement_settle(buf_span(&parties.attestations), &parties.hello, endorsed[0],
                              pki->anchors, &parties.error);
}

static void it_ends_with_the_endorsed_certificate(void **state)
{
    (void)state;
    start_endorsed(false);
    assert_passes(parties_run(&parties));
    start_endorsed(true);
    assert_client_refuses(CHECK_MIDDLEBOX_CERTIFICATE, "endorses has expired", AT(1));
    assert_false(settles());
    assert_passes(parties_confirm_blindly(&parties));
    assert_refuses(parties_accept(&parties), CHECK_PATH, "endorses has expired", AT(0) | AT(1));
}

static void settling_needs_the_servers_signature_for_this_hello(void **state)
{
    (void)state;
    start_endorsed(false);
    assert_passes(reach_client() && settles());
    parties.hello.nonce[0] ^= 1;
    assert_false(settles());
    assert_error(&parties.error, CHECK_ATTESTATION, "its signature fails");
}

static void it_holds_only_for_a_middlebox_of_the_origin(void **state)
{
    (void)state;
    const struct pki_order orders[] = {{CERT_MIDDLEBOX, "cdn.test", .origins = "other.test"},
                                       {.names = "cdn.test"}};
    const struct endorsement endorsement = {.name = span_text("cdn.test"), .until = UINT64_MAX};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        const struct identity *claimed = pki_issue(stranger, orders[i])->identity;
        assert_int_equal(endorsement_check(&endorsement, claimed, "other.test", &error), i == 0);
        assert_false(endorsement_check(&endorsement, claimed, "origin.test", &error));
        assert_error(&error, CHECK_MIDDLEBOX_CERTIFICATE,
                     "not that of a middlebox for origin.test");
    }
}

static void a_gateway_cannot_endorse(void **state)
{
    (void)state;
    start_endorsed(false);
    parties.beyond = &(struct hearsay){
        .present = true, .segment = parties.near[0], .identity = parties.credentials[2]->identity};
    parties.credentials[2] = pki_middlebox(pki, "gateway.test", "gateway");
    assert_false(reach_client());
    assert_error(&parties.error, CHECK_ATTESTATION, "malformed attestation");
}

static void a_cap_leaves_what_both_allow(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"response-header:*", "response-header:via respond", "response-header:via "},
        {"response-header:via respond", "response-header:*", "response-header:via "},
        {"request-header:*", "request-header::path response-header:*", ""},
        {"request-header:* gateway", "gateway request-header:*", "request-header:* gateway "},
        {"request-body", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct identity *own = pki_middlebox(pki, "a.test", cases[i][0])->identity;
        const struct identity *listed = pki_middlebox(pki, "a.test", cases[i][1])->identity;
        struct buf list = {0}, left = {0};
        struct endorsement endorsement;
        endorsement_write(&list, listed);
        assert_true(endorsement_find(buf_span(&list), listed, &endorsement));
        assert_false(endorsements_are_well_formed(span_first(buf_span(&list), buf_len(&list) - 1)));
        struct grant *capped = endorsement_cap(&endorsement, own->grant);
        for (size_t k = 0; k < capped->permission_count; k++)
            buf_printf(&left, "%s ", capped->permissions[k]);
        assert_span(buf_span(&left), cases[i][2]);
        free(capped);
        buf_clear(&list);
        buf_clear(&left);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_ends_with_the_endorsed_certificate),
        cmocka_unit_test(settling_needs_the_servers_signature_for_this_hello),
        cmocka_unit_test(it_holds_only_for_a_middlebox_of_the_origin),
        cmocka_unit_test(a_gateway_cannot_endorse),
        cmocka_unit_test(a_cap_leaves_what_both_allow),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
