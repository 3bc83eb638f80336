/* What a receiver finds of inspectors: who saw the message, and whether an answer came late. */
#include <stdio.h>

#include "common/base/text.h"
#include "support/talk.h"
#include "support/trip.h"

#define POST ":method POST\n:scheme https\n:authority origin.test\n:path /"
#define ANY_CHANGE "response-header:* response-body"
#define FORWARDED "01"
#define NEAR_ADDED_VIA "01010103766961"

/* Only middleboxes count here. `names` are digits. */
static void assert_witnesses(const struct trip *trip, const char *names)
{
    uint32_t witnesses = trip->verifier.findings.witnesses;
    char text[3];
    snprintf(text, sizeof text, "%s%s", witnesses & suspect_at(NEAR) ? "1" : "",
             witnesses & suspect_at(FAR) ? "2" : "");
    assert_true(trip->verifier.findings.has_witnesses);
    assert_string_equal(text, names);
}

static void send_seen_by_both(struct trip *trip, enum part_type type, const char *text, bool end)
{
    bool request = trip->direction == DIRECTION_REQUEST;
    trip_make(trip, request ? CLIENT : SERVER, type, text, end);
    trip_witness(trip, request ? NEAR : FAR);
    trip_witness(trip, request ? FAR : NEAR);
    assert_true(trip_deliver(trip));
}

static struct trip *response_begun(void)
{
    struct trip *trip = trip_start(DIRECTION_RESPONSE, ANY_CHANGE " request-body", ANY_CHANGE);
    assert_false(trip->verifier.findings.has_witnesses);
    send_seen_by_both(trip, PART_HEAD, ":status 200", false);
    assert_witnesses(trip, "12");
    return trip;
}

static void a_witness_has_seen_every_record(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_REQUEST, "", "");
    send_seen_by_both(trip, PART_HEAD, POST, false);
    send_seen_by_both(trip, PART_DATA, "a", false);
    assert_witnesses(trip, "12");
    trip_make(trip, CLIENT, PART_DATA, "b", false);
    trip_witness(trip, NEAR);
    assert_true(trip_deliver(trip));
    send_seen_by_both(trip, PART_DATA, "c", false);
    assert_witnesses(trip, "1");
    trip_send(trip, CLIENT, PART_TRAILERS, "sum 1", true);
    assert_witnesses(trip, "");
}

static void a_change_leaves_out_whoever_came_before_it(void **state)
{
    (void)state;
    for (enum part_type type = PART_DATA; type <= PART_TRAILERS; type++) {
        struct trip *trip = response_begun();
        trip_make(trip, SERVER, type, "sum 1", true);
        trip_witness(trip, FAR);
        trip_rewrite(trip, NEAR, "sum 2");
        assert_true(trip_deliver(trip));
        assert_witnesses(trip, "1");
    }
}

static void a_change_that_is_taken_back_still_does(void **state)
{
    (void)state;
    struct trip *trip = response_begun();
    trip_make(trip, SERVER, PART_DATA, "a", true);
    trip_rewrite(trip, FAR, "b");
    trip_rewrite(trip, NEAR, "a");
    assert_true(trip_deliver(trip));
    assert_witnesses(trip, "1");
}

static void a_writer_is_a_witness_of_its_own_change(void **state)
{
    (void)state;
    struct trip *trip = response_begun();
    trip_make(trip, SERVER, PART_DATA, "a", true);
    trip_rewrite(trip, FAR, "b");
    trip_witness(trip, NEAR);
    assert_true(trip_deliver(trip));
    assert_witnesses(trip, "12");
}

static void an_insertion_leaves_out_whoever_came_before_it(void **state)
{
    (void)state;
    struct trip *trip = response_begun();
    trip_send(trip, NEAR, PART_DATA, "more", false);
    send_seen_by_both(trip, PART_DATA, "", true);
    assert_witnesses(trip, "1");
}

static void a_receipt_needs_no_witness(void **state)
{
    (void)state;
    struct trip *trip = response_begun();
    trip_make_part(trip, SERVER,
                   &(struct part){.type = PART_RECEIPT, .payload = BYTES("\1\3\2\0")});
    assert_true(trip_deliver(trip));
    assert_witnesses(trip, "12");
}

/* The responder states the true digest, and then `rest`. */
static struct trip *answered(int responder, const char *rest)
{
    struct trip *trip = trip_start(DIRECTION_RESPONSE, "respond request-header:via", "respond");
    struct buf request = talk_fields(POST);
    char head[256], digest[2 * RECORD_DIGEST_SIZE + 1];
    trip->parties.path->parties[responder].current = true;
    assert_true(verifier_note_request(&trip->verifier, buf_span(&request), buf_span(&request),
                                      &trip->error));
    buf_clear(&request);
    snprintf(head, sizeof head, ":status 403\nhopseal-answer %s%s",
             text_hex(span_of(trip->verifier.request_digest, RECORD_DIGEST_SIZE), digest), rest);
    trip_make(trip, responder, PART_HEAD, head, true);
    return trip;
}

static void an_answer_says_whether_the_request_went_on(void **state)
{
    (void)state;
    static const struct {
        const char *rest, *changes;
        bool forwarded;
    } cases[] = {
        {"", "", false},
        {FORWARDED, "", true},
        {NEAR_ADDED_VIA, "1 request header via add", false},
        {NEAR_ADDED_VIA FORWARDED, "1 request header via add", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trip *trip = answered(FAR, cases[i].rest);
        assert_true(trip_deliver(trip) && trip->verifier.findings.answered);
        assert_int_equal(trip->verifier.findings.forwarded, cases[i].forwarded);
        assert_changes(&trip->verifier.findings, cases[i].changes);
        assert_witnesses(trip, "2");
    }
}

static void only_a_last_byte_of_1_says_so(void **state)
{
    (void)state;
    static const char *const rests[] = {"00", "02", FORWARDED FORWARDED,
                                        (FORWARDED NEAR_ADDED_VIA)};
    for (size_t i = 0; i < COUNT_OF(rests); i++)
        assert_refused(answered(FAR, rests[i]), CHECK_RECORD_FORMAT, "12", "malformed statement");
}

static void whoever_could_provoke_a_late_answer_is_a_suspect(void **state)
{
    (void)state;
    for (int late = 0; late <= 1; late++) {
        struct trip *trip = answered(NEAR, late ? FORWARDED : "");
        trip->parties.path->parties[FAR].required = true;
        assert_refused(trip, CHECK_RECORD_SOURCE, late ? "12" : "1", "left out far.test");

        trip = answered(NEAR, late ? FORWARDED : "");
        trip->parties.path->flags |= FLAG_READ_ONLY;
        assert_refused(trip, CHECK_READ_ONLY, late ? "12" : "1", "read-only");
    }
}

static void a_gateway_says_so_only_of_its_own_answer(void **state)
{
    (void)state;
    static const char *const heads[] = {":status 403\nhopseal-changes 01",
                                        ":status 403\nhopseal-changes 04",
                                        ":status 403\nhopseal-changes 05"};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct trip *trip = trip_start(DIRECTION_RESPONSE, "", "");
        trip->parties.path->parties[SERVER] = (struct party){ROLE_GATEWAY, .current = true};
        trip_restart(trip);
        trip_send(trip, SERVER, PART_HEAD, heads[i], true);
        assert_int_equal(trip->verifier.findings.forwarded, i == 2);
        assert_int_equal(trip->verifier.findings.witnesses, suspect_at(SERVER));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trip_test(a_witness_has_seen_every_record),
        trip_test(a_change_leaves_out_whoever_came_before_it),
        trip_test(a_change_that_is_taken_back_still_does),
        trip_test(a_writer_is_a_witness_of_its_own_change),
        trip_test(an_insertion_leaves_out_whoever_came_before_it),
        trip_test(a_receipt_needs_no_witness),
        trip_test(an_answer_says_whether_the_request_went_on),
        trip_test(only_a_last_byte_of_1_says_so),
        trip_test(whoever_could_provoke_a_late_answer_is_a_suspect),
        trip_test(a_gateway_says_so_only_of_its_own_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
