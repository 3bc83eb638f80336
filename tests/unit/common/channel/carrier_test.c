/* How failures travel on the session that carries a channel. */
#include "support/http2_fixture.h"

static void a_notice_follows_the_output_and_is_the_error(void **state)
{
    (void)state;
    connect_with(SESSION_LIMITS_DEFAULT, true);
    request(GET, true);
    talk_head(accepted, ":status 200", false);
    talk_data(accepted, "some", false);
    struct error why;
    error_set(&why, CHECK_RECORD_TAG, "a tag fails");
    talk_close(&accepted, &why);
    session_close(server, &why);
    server = NULL;
    assert_heard(opened, "[:status 200]some!record-tag");
    assert_error(&opened->error, CHECK_RECORD_TAG, "a tag fails");
    assert_string_equal(opened->error.reporter, "a.test");
    assert_int_equal(session_state(client), IO_FAILED);
    assert_error(&client->error, CHECK_RECORD_TAG, "a tag fails");
}

static void a_carrier_passes_the_check_of_a_reset_as_a_hint(void **state)
{
    (void)state;
    connect_with(SESSION_LIMITS_DEFAULT, true);
    request(GET, true);
    struct error why;
    error_set(&why, CHECK_FILTER, "it broke");
    talk_close(&accepted, &why);
    assert_heard(opened, "!filter");
    assert_true(opened->error.reporter[0]);
}

static void a_reset_cannot_claim_a_local_check(void **state)
{
    (void)state;
    connect_with(SESSION_LIMITS_DEFAULT, true);
    request(GET, true);
    struct error why;
    error_set(&why, CHECK_OUTPUT, "your disk is full");
    talk_close(&accepted, &why);
    assert_heard(opened, "!connection");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        http2_test(a_notice_follows_the_output_and_is_the_error),
        http2_test(a_carrier_passes_the_check_of_a_reset_as_a_hint),
        http2_test(a_reset_cannot_claim_a_local_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
