/* Lists of seals that no honest server would attest. */
#include <stdio.h>

#include "support/parties_fixture.h"

static struct buf list;

static void start_listing(const char *first, const char *second)
{
    start_path(1);
    buf_clear(&list);
    buf_put_block(&list, 1, span_text(first));
    buf_put_block(&list, 1, span_text(second));
    parties.server_policy.seals = buf_span(&list);
}

static void assert_malformed(void)
{
    assert_false(parties_run(&parties));
    assert_error(&parties.error, CHECK_ATTESTATION, "malformed attestation");
}

static void a_gateway_cannot_list_seals(void **state)
{
    (void)state;
    start_listing("request-body", "request-header:cookie");
    assert_passes(parties_run(&parties));
    parties.beyond = &(struct hearsay){
        .present = true, .segment = parties.near[0], .identity = parties.credentials[2]->identity};
    parties.credentials[2] = pki_middlebox(pki, "gateway.test", "gateway");
    assert_malformed();
    buf_clear(&list);
}

static void a_list_has_only_parts_that_can_be_sealed(void **state)
{
    (void)state;
    static const char *const parts[] = {"request-header::path",
                                        "request-header:content-type",
                                        "request-header:*",
                                        "request-header:Cookie",
                                        "respond",
                                        "request-body",
                                        ""};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        start_listing("request-body", parts[i]);
        assert_malformed();
    }
    buf_clear(&list);
}

static void a_list_has_32_parts(void **state)
{
    (void)state;
    start_listing("request-body", "response-body");
    for (int count = 3; count <= 33; count++) {
        if (count == 33)
            assert_passes(parties_run(&parties));
        char part[32];
        snprintf(part, sizeof part, "request-header:x-%d", count);
        buf_put_block(&list, 1, span_text(part));
        parties.server_policy.seals = buf_span(&list);
    }
    assert_malformed();
    buf_clear(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gateway_cannot_list_seals),
        cmocka_unit_test(a_list_has_only_parts_that_can_be_sealed),
        cmocka_unit_test(a_list_has_32_parts),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
