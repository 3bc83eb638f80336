/* What a receiver makes of the protocol's own fields: an answer's statement, and a gateway's
 * declaration. */
#include <stdio.h>

#include "common/audit/record/answer.h"
#include "common/audit/record/own_fields.h"
#include "common/base/text.h"
#include "support/talk.h"
#include "support/trip.h"

#define GET ":method GET\n:scheme https\n:authority origin.test\n:path /"
#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"
#define ADDED_VIA "010103766961" /* but for its label */

/* The client has sent GET, and far.test, which is current, may answer it. */
static struct trip *asked(const char *near)
{
    struct trip *trip = trip_start(DIRECTION_RESPONSE, near, "respond");
    struct buf head = talk_fields(GET);
    trip->parties.path->parties[FAR].current = true;
    assert_true(
        verifier_note_request(&trip->verifier, buf_span(&head), buf_span(&head), &trip->error));
    buf_clear(&head);
    return trip;
}

/* With the true digest, and then `changes`. */
static struct trip *answered(const char *near, const char *changes)
{
    struct trip *trip = asked(near);
    char head[256], digest[2 * RECORD_DIGEST_SIZE + 1];
    snprintf(head, sizeof head, ":status 403\nhopseal-answer %s%s",
             text_hex(span_of(trip->verifier.request_digest, RECORD_DIGEST_SIZE), digest), changes);
    trip_make(trip, FAR, PART_HEAD, head, true);
    return trip;
}

static void a_statement_is_taken_and_not_released(void **state)
{
    (void)state;
    struct trip *trip = answered("request-header:via", "01" ADDED_VIA);
    assert_true(trip_deliver(trip));
    assert_span(buf_span(&trip->heard), "[:status 403]$");
    assert_changes(&trip->verifier.findings, "1 request header via add");
    assert_true(trip->verifier.findings.changes[0].hearsay && trip->verifier.findings.answered);
}

static void a_current_responder_has_to_state_the_request(void **state)
{
    (void)state;
    static const char *const heads[] = {":status 403", ":status 403\nhopseal-answer 00",
                                        ":status 403\nhopseal-answer " ZEROS "0",
                                        ":status 403\nhopseal-answer " ZEROS "zz"};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct trip *trip = asked("");
        trip_make(trip, FAR, PART_HEAD, heads[i], true);
        assert_refused(trip, CHECK_RECORD_FORMAT, "12", "without stating");
    }
    struct trip *trip = asked("");
    trip_make(trip, FAR, PART_HEAD, ":status 403\nhopseal-answer " ZEROS, true);
    assert_refused(trip, CHECK_RECORD_DIGEST, "12", "another request");
}

static void a_stated_change_is_an_earlier_middleboxs_to_make(void **state)
{
    (void)state;
    assert_refused(answered("", "01" ADDED_VIA), CHECK_PERMISSION, "12", "by the word of far.test");
    static const char *const malformed[] = {"00" ADDED_VIA,   "02" ADDED_VIA, "03" ADDED_VIA,
                                            "01020103766961", "01030200",     "010101"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_refused(answered("request-header:* request-body", malformed[i]), CHECK_RECORD_FORMAT,
                       "12", "malformed statement");
}

static void a_log_that_cannot_be_undone_is_stated_as_zeros(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_REQUEST, "", "");
    trip_make(trip, CLIENT, PART_HEAD, GET, true);
    uint8_t digest[RECORD_DIGEST_SIZE] = {0};
    struct span stated = span_of(digest, sizeof digest);
    trip_state(trip, NEAR,
               &(struct log_entry){ENTRY_WRITE, stated, stated, .undo = span_of("\1\0\7", 3)});
    struct record record = trip_record(trip);
    struct buf statement = {0};
    assert_true(answer_write(&statement, &trip->taggers[FAR], &record, &trip->error));
    assert_true(span_equal(buf_span(&statement), stated));
    buf_clear(&statement);
}

static void no_permission_reaches_the_protocols_own_fields(void **state)
{
    (void)state;
    struct trip *trip = answered("response-header:* response-header:hopseal-answer", "");
    trip_rewrite(trip, NEAR, ":status 403");
    assert_refused(trip, CHECK_PERMISSION, "1", "removed the response header hopseal-answer");

    trip = trip_start(DIRECTION_REQUEST, "request-header:*", "");
    trip_make(trip, CLIENT, PART_HEAD, GET, true);
    trip_rewrite(trip, NEAR, GET "\nhopseal-changes 00");
    assert_refused(trip, CHECK_PERMISSION, "1", "hopseal-changes");
}

static void a_field_of_the_protocols_own_counts_toward_the_limits(void **state)
{
    (void)state;
    struct buf list = {0}, value = {0};
    struct error error;
    buf_put_text(&value, "x");
    for (size_t i = 1; i < FIELDS_MAX; i++)
        fields_add_text(&list, "a", "b");
    assert_true(own_field_add(&list, ANSWER_FIELD, &value, &error));
    assert_false(own_field_add(&list, ANSWER_FIELD, &value, &error));
    assert_error(&error, CHECK_LIMIT, "no room for hopseal-answer");
    buf_clear(&list);
    while (buf_len(&value) <= UINT16_MAX / 2)
        buf_put_text(&value, "x");
    assert_false(own_field_add(&list, ANSWER_FIELD, &value, &error));
    assert_error(&error, CHECK_LIMIT, "hopseal-answer would have more than");
    buf_clear(&value);
}

/* The party in the server's place is a gateway. */
static struct trip *from_gateway(bool current, const char *head)
{
    struct trip *trip = trip_start(DIRECTION_RESPONSE, "", "");
    trip->parties.path->parties[SERVER] = (struct party){ROLE_GATEWAY, .current = current};
    trip_restart(trip);
    trip_make(trip, SERVER, PART_HEAD, head, false);
    return trip;
}

static void a_declaration_is_whole_only_at_the_end(void **state)
{
    (void)state;
    struct trip *trip = from_gateway(true, ":status 200\nhopseal-changes 0000" ADDED_VIA);
    const struct findings *findings = &trip->verifier.findings;
    assert_true(trip_deliver(trip) && findings->incomplete);
    trip_send(trip, SERVER, PART_DATA, "body", false);
    trip_send(trip, SERVER, PART_TRAILERS, "hopseal-changes 0101030200", true);
    assert_span(buf_span(&trip->heard), "[:status 200]body$");
    assert_changes(findings, "3 request header via add; 3 response body change");
    assert_false(findings->incomplete || findings->answered);
}

static void a_declaration_counts_only_from_a_gateway_that_announced_it(void **state)
{
    (void)state;
    struct trip *trip = from_gateway(false, ":status 200\nhopseal-changes 0100" ADDED_VIA);
    assert_true(trip_deliver(trip));
    trip_send(trip, SERVER, PART_DATA, "", true);
    assert_span(buf_span(&trip->heard), "[:status 200]$");
    assert_changes(&trip->verifier.findings, "");
    assert_true(trip->verifier.findings.incomplete && !trip->verifier.findings.answered);
}

static void a_gateway_is_a_suspect_like_any_middlebox(void **state)
{
    (void)state;
    static const char *const heads[] = {
        ":status 200\nhopseal-changes ", ":status 200\nhopseal-changes 0",
        ":status 200\nhopseal-changes 0002010103766961", ":status 200\nhopseal-changes 00010101"};
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        assert_refused(from_gateway(true, heads[i]), CHECK_RECORD_FORMAT, "3", "declaration");

    struct trip *trip = from_gateway(true, ":status 200");
    trip_tamper(trip, ":status 500");
    assert_refused(trip, CHECK_RECORD_DIGEST, "123", "");

    trip = from_gateway(true, ":status 200");
    assert_true(trip_deliver(trip));
    trip_make(trip, SERVER, PART_RECEIPT, "\1\1\1\3via", false);
    assert_refused(trip, CHECK_PERMISSION, "13", "near.test added");

    assert_refused(from_gateway(false, ":status 206"), CHECK_RECORD_FORMAT, "3", "no range");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trip_test(a_statement_is_taken_and_not_released),
        trip_test(a_current_responder_has_to_state_the_request),
        trip_test(a_stated_change_is_an_earlier_middleboxs_to_make),
        trip_test(a_log_that_cannot_be_undone_is_stated_as_zeros),
        trip_test(no_permission_reaches_the_protocols_own_fields),
        trip_test(a_field_of_the_protocols_own_counts_toward_the_limits),
        trip_test(a_declaration_is_whole_only_at_the_end),
        trip_test(a_declaration_counts_only_from_a_gateway_that_announced_it),
        trip_test(a_gateway_is_a_suspect_like_any_middlebox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
