/* What a receiver demands of records whose logs hold: permissions, sources, order and valid HTTP.
 */
#include <stdio.h>

#include "support/talk.h"
#include "support/trip.h"

#define OK ":status 200"
#define TARGET "\n:scheme https\n:authority origin.test\n:path /"
#define POST ":method POST" TARGET
#define CONNECT ":method CONNECT\n:authority db.test:5432"
#define UPGRADE ":method GET" TARGET "\n:protocol websocket"

static struct trip *response(const char *near, const char *far)
{
    return trip_start(DIRECTION_RESPONSE, near, far);
}

static struct trip *response_to(enum request_kind request, const char *far, const char *head)
{
    struct trip *trip = response("", far);
    trip->verifier.sequence.request = request;
    trip_send(trip, SERVER, PART_HEAD, head, false);
    return trip;
}

static struct trip *in_body(const char *far, const char *head)
{
    return response_to(REQUEST_ORDINARY, far, head);
}

static struct trip *rewritten(const char *far, const char *before, const char *after)
{
    struct trip *trip = response("", far);
    trip_make(trip, SERVER, PART_HEAD, before, false);
    trip_rewrite(trip, FAR, after);
    return trip;
}

static void each_field_has_its_author(void **state)
{
    (void)state;
    struct trip *trip = response("response-header:via", "response-header:*");
    trip_make(trip, SERVER, PART_HEAD, OK "\nserver x\netag 1\ndate d", false);
    trip_rewrite(trip, FAR, OK "\netag 2\ndate d");
    trip_rewrite(trip, NEAR, OK "\netag 2\ndate d\nvia near");
    assert_true(trip_deliver(trip));
    trip_make(trip, SERVER, PART_TRAILERS, "sum 1", true);
    trip_rewrite(trip, NEAR, "sum 1\nvia near");
    assert_true(trip_deliver(trip));
    assert_span(buf_span(&trip->heard), "[:status 200,etag 2,date d,via near]{sum 1,via near}$");
    assert_changes(&trip->verifier.findings,
                   "2 response header etag change; 2 response header server remove; "
                   "1 response header via add; 1 response trailer via add");
    assert_true(trip->verifier.findings.has_source);
    assert_int_equal(trip->verifier.findings.source, SERVER);
}

/* far.test's undo list deletes every field after the status, and inserts all that were there. */
static struct trip *padded(const char *before, const char *after)
{
    static struct hashed_fields lists[2];
    struct trip *trip = response("", "response-header:*");
    struct buf texts[] = {talk_fields(before), talk_fields(after)}, undo = {0};
    uint8_t digests[2][RECORD_DIGEST_SIZE];
    for (size_t i = 0; i < 2; i++)
        assert_true(
            fields_hash(&trip->taggers[FAR], buf_span(&texts[i]), &lists[i], &trip->error) &&
            fields_digest(&trip->taggers[FAR], &lists[i], digests[i], &trip->error));
    for (size_t i = 1; i < lists[1].count; i++)
        buf_put(&undo, span_of("\1\0\1", 3));
    for (size_t i = lists[0].count; i-- > 1;) {
        buf_put(&undo, span_of("\2\0\1", 3));
        buf_put_block(&undo, 1, lists[0].fields[i].name);
        buf_put(&undo, span_of(lists[0].fields[i].value_hash, RECORD_DIGEST_SIZE));
    }
    trip_make(trip, SERVER, PART_HEAD, before, false);
    trip_tamper(trip, after);
    trip_state(trip, FAR,
               &(struct log_entry){ENTRY_WRITE, span_of(digests[0], RECORD_DIGEST_SIZE),
                                   span_of(digests[1], RECORD_DIGEST_SIZE),
                                   .undo = buf_span(&undo)});
    buf_clear(&texts[0]);
    buf_clear(&texts[1]);
    buf_clear(&undo);
    return trip;
}

static void the_action_comes_from_the_lists_and_not_the_steps(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {OK "\na 1\nb 1", OK "\na 1\nb 1\na 2", "2 response header a add"},
        {OK "\na 1\nb 1\na 2", OK "\nb 1\na 2", "2 response header a remove"},
        {OK "\na 1\na 1", OK "\na 1", "2 response header a remove"},
        {OK "\na 1\nb 1", OK "\na 2\nb 1", "2 response header a change"},
        {OK "\na 1\na 2", OK "\na 2\na 1", "2 response header a change"},
        {OK "\na 1\nb 1\nc 1", OK "\nb 1\na 1\nc 1",
         "2 response header b change; 2 response header a change"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trip *trip = padded(cases[i][0], cases[i][1]);
        assert_true(trip_deliver(trip));
        assert_changes(&trip->verifier.findings, cases[i][2]);
    }
}

static void whoever_led_an_honest_writer_on_is_a_suspect_too(void **state)
{
    (void)state;
    struct trip *trip = response("response-header:a", "response-header:a");
    trip->parties.path->flags = FLAG_READ_ONLY;
    trip_make(trip, SERVER, PART_HEAD, OK, false);
    trip_rewrite(trip, FAR, OK "\na 1");
    trip_rewrite(trip, NEAR, OK);
    assert_refused(trip, CHECK_READ_ONLY, "12", "near.test removed");

    trip = response("response-body", "");
    trip->verifier.sequence.request = REQUEST_HEAD;
    trip_send(trip, SERVER, PART_HEAD, OK, false);
    trip_make(trip, NEAR, PART_DATA, "", false);
    assert_refused(trip, CHECK_RECORD_SOURCE, "12", "has no body");
}

static struct trip *warned(void)
{
    struct trip *trip = in_body("response-body", OK);
    trip->parties.path->parties[FAR].current = trip->parties.path->parties[SERVER].current = true;
    trip_send(trip, FAR, PART_DATA, "at once ", false);
    trip_send(trip, FAR, PART_DATA, "", false);
    return trip;
}

static void what_follows_a_warning_waits_for_the_end(void **state)
{
    (void)state;
    struct trip *trip = warned();
    trip_send(trip, FAR, PART_DATA, "later", false);
    assert_span(buf_span(&trip->heard), "[:status 200]at once ");
    trip_send(trip, SERVER, PART_TRAILERS, "sum 1", true);
    assert_span(buf_span(&trip->heard), "[:status 200]at once later{sum 1}$");

    static char full[PART_MAX + 1];
    memset(full, 'x', PART_MAX);
    trip = warned();
    for (size_t held = 0; held < HELD_MAX; held += PART_MAX)
        trip_send(trip, FAR, PART_DATA, full, false);
    trip_make(trip, FAR, PART_DATA, "x", false);
    assert_refused(trip, CHECK_RECORD_ORDER, "2", "depend on its last record");

    /* A released source gives a writer cause for any amount. */
    trip = in_body("response-body", OK);
    trip->parties.path->parties[FAR].current = true;
    trip_send(trip, FAR, PART_DATA, "", false);
    trip_send(trip, FAR, PART_DATA, "at once", false);
    assert_span(buf_span(&trip->heard), "[:status 200]at once");
}

static void a_field_needs_its_permission(void **state)
{
    (void)state;
    assert_refused(rewritten("response-header:via", OK "\netag 1", OK "\netag 2\nvia x"),
                   CHECK_PERMISSION, "2",
                   "far.test changed the response header etag without permission");
    assert_refused(rewritten("request-header:via", OK, OK "\nvia x"), CHECK_PERMISSION, "2",
                   "added the response header via");
    assert_refused(rewritten("response-header:*", OK, ":status 201"), CHECK_PERMISSION, "2",
                   ":status");
    assert_true(trip_deliver(rewritten("response-header::status", OK, ":status 201")));
}

static void a_change_counts_though_it_was_taken_back(void **state)
{
    (void)state;
    struct trip *trip = response("response-header:*", "");
    trip_make(trip, SERVER, PART_HEAD, OK, true);
    trip_rewrite(trip, FAR, OK "\nx 1");
    trip_rewrite(trip, NEAR, OK);
    assert_refused(trip, CHECK_PERMISSION, "2", "far.test added");
}

static void the_body_permission_may_only_drop_the_length(void **state)
{
    (void)state;
    struct trip *trip = rewritten("response-body", OK "\ncontent-length 4", OK);
    assert_true(trip_deliver(trip));
    assert_changes(&trip->verifier.findings, "2 response header content-length remove");
    assert_refused(rewritten("", OK "\ncontent-length 4", OK), CHECK_PERMISSION, "2", "removed");
    assert_refused(rewritten("response-body", OK "\netag 4", OK), CHECK_PERMISSION, "2", "etag");
    assert_refused(rewritten("response-body", OK "\ncontent-length 4", OK "\ncontent-length 2"),
                   CHECK_PERMISSION, "2", "changed");
}

static void the_body_needs_its_permission(void **state)
{
    (void)state;
    struct trip *trip = in_body("request-body response-header:*", OK);
    trip_make(trip, SERVER, PART_DATA, "true", true);
    trip_rewrite(trip, FAR, "fake");
    assert_refused(trip, CHECK_PERMISSION, "2", "changed the response body without permission");

    trip = in_body("respond", OK);
    trip_make(trip, FAR, PART_DATA, "more", false);
    assert_refused(trip, CHECK_PERMISSION, "2", "added to the response body without permission");
}

static void nobody_changes_a_tunnel(void **state)
{
    (void)state;
    struct trip *trip = response_to(REQUEST_CONNECT, "response-body", OK);
    trip_make(trip, FAR, PART_DATA, "more", false);
    assert_refused(trip, CHECK_PERMISSION, "2", "tunnel");

    trip = response_to(REQUEST_UPGRADE, "response-body", ":status 101");
    trip_make(trip, SERVER, PART_DATA, "true", false);
    trip_rewrite(trip, FAR, "fake");
    assert_refused(trip, CHECK_PERMISSION, "2", "tunnel");

    trip = response_to(REQUEST_UPGRADE, "response-body", OK);
    trip_send(trip, FAR, PART_DATA, "an ordinary response", false);

    const char *heads[] = {CONNECT, UPGRADE "\ncontent-length 0"};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        trip = trip_start(DIRECTION_REQUEST, "request-body", "");
        trip_send(trip, CLIENT, PART_HEAD, heads[i], false);
        trip_send(trip, CLIENT, PART_DATA, "bytes", false);
        trip_make(trip, NEAR, PART_DATA, "more", false);
        assert_refused(trip, CHECK_PERMISSION, "1", "tunnel");
    }
}

static void read_only_refuses_what_is_permitted(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_REQUEST, "request-header:*", "");
    trip->parties.path->flags = FLAG_READ_ONLY;
    trip_make(trip, CLIENT, PART_HEAD, POST, true);
    trip_rewrite(trip, NEAR, POST "\nvia near");
    assert_refused(trip, CHECK_READ_ONLY, "1", "added the request header via, but");
}

static struct trip *answered(const char *far, const char *head)
{
    struct trip *trip = response("response-body response-header::status", far);
    trip_make(trip, FAR, PART_HEAD, head, false);
    return trip;
}

static void a_middlebox_may_answer_with_an_error(void **state)
{
    (void)state;
    struct trip *trip = response("response-body", "respond");
    trip->parties.path->parties[NEAR].required = trip->parties.path->parties[FAR].required = true;
    trip_send(trip, SERVER, PART_HEAD, ":status 103", false);
    assert_false(trip->verifier.findings.has_source);
    trip_send(trip, FAR, PART_HEAD, ":status 300", false);
    trip_send(trip, NEAR, PART_DATA, "no ", false);
    trip_send(trip, FAR, PART_DATA, "entry", true);
    assert_span(buf_span(&trip->heard), "[:status 103][:status 300]no entry$");
    assert_int_equal(trip->verifier.findings.source, FAR);
    assert_changes(&trip->verifier.findings, "1 response body add");
}

static void a_middlebox_may_answer_in_no_other_way(void **state)
{
    (void)state;
    assert_refused(answered("", ":status 403"), CHECK_RECORD_SOURCE, "2", "without permission");
    assert_refused(answered("respond", ":status 299"), CHECK_RECORD_SOURCE, "2", "status 299");
    assert_refused(answered("respond", ":status 103"), CHECK_RECORD_SOURCE, "2", "status 103");

    struct trip *trip = answered("respond", ":status 403");
    trip_rewrite(trip, NEAR, OK);
    assert_refused(trip, CHECK_RECORD_SOURCE, "12", "status 200");

    trip = answered("respond", ":status 403");
    trip->parties.path->flags = FLAG_READ_ONLY;
    assert_refused(trip, CHECK_READ_ONLY, "12", "answered");

    trip = response("respond", "");
    trip->parties.path->parties[FAR].required = true;
    trip_make(trip, NEAR, PART_HEAD, ":status 403", true);
    assert_refused(trip, CHECK_RECORD_SOURCE, "1", "left out far.test");
}

static void only_the_client_makes_a_request(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_REQUEST, "respond request-header:* request-body", "");
    trip_make(trip, NEAR, PART_HEAD, POST, true);
    assert_refused(trip, CHECK_RECORD_SOURCE, "1", "in the client's place");
}

static void a_message_has_one_source(void **state)
{
    (void)state;
    struct trip *trip = in_body("response-body", OK);
    trip_make(trip, FAR, PART_DATA, "cut", true);
    assert_refused(trip, CHECK_RECORD_SOURCE, "2", "made the end");

    trip = in_body("response-body response-header:*", OK);
    trip_make(trip, FAR, PART_TRAILERS, "grpc-status 0", true);
    assert_refused(trip, CHECK_RECORD_SOURCE, "2", "made the end");

    trip = in_body("response-body", ":status 204");
    trip_make(trip, FAR, PART_DATA, "", false);
    assert_refused(trip, CHECK_RECORD_SOURCE, "2", "has no body");

    trip = response("respond", "response-body");
    trip_send(trip, NEAR, PART_HEAD, ":status 403", false);
    trip_make(trip, FAR, PART_DATA, "from before the responder", false);
    assert_refused(trip, CHECK_RECORD_SOURCE, "1", "goes on with a record of far.test");
}

struct step {
    enum part_type type;
    const char *text;
    bool end;
};

static void the_last_record_is_out_of_place(void **state)
{
    (void)state;
    const struct step head = {PART_HEAD, OK, false}, data = {PART_DATA, "x", false};
    const struct {
        struct step first, second;
        const char *words;
    } cases[] = {
        {{0}, data, "no final head"},
        {{PART_HEAD, ":status 100", false}, data, "no final head"},
        {{0}, {PART_HEAD, ":status 100", true}, "no final head"},
        {{0}, {PART_TRAILERS, "a 1", true}, "no final head"},
        {head, head, "a head after"},
        {head, {PART_TRAILERS, "a 1", false}, "do not end"},
        {{PART_HEAD, OK, true}, data, "after its end"},
        {head, {PART_RECEIPT, "\1\1\1\1a", true}, "receipt"},
    };
    struct trip *trip = response("", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct step *first = &cases[i].first, *second = &cases[i].second;
        trip_restart(trip);
        if (first->type)
            trip_send(trip, SERVER, first->type, first->text, first->end);
        trip_make(trip, SERVER, second->type, second->text, second->end);
        assert_refused(trip, CHECK_RECORD_ORDER, "", cases[i].words);
    }
    trip = response_to(REQUEST_CONNECT, "", OK);
    trip_make(trip, SERVER, PART_TRAILERS, "a 1", true);
    assert_refused(trip, CHECK_RECORD_ORDER, "", "trailers in a tunnel");

    trip = trip_start(DIRECTION_REQUEST, "", "");
    trip_make(trip, CLIENT, PART_RECEIPT, "\1\1\1\1a", false);
    assert_refused(trip, CHECK_RECORD_ORDER, "0", "receipt");
}

static void interim_heads_are_counted(void **state)
{
    (void)state;
    struct trip *trip = response("", "");
    for (int i = 0; i < INTERIM_HEADS_MAX; i++)
        trip_send(trip, SERVER, PART_HEAD, ":status 103", false);
    trip_make(trip, SERVER, PART_HEAD, ":status 103", false);
    assert_refused(trip, CHECK_RECORD_ORDER, "", "interim");
}

static void fields_have_to_be_valid_http(void **state)
{
    (void)state;
    assert_refused(rewritten("response-header:*", OK, OK "\nx a\rb"), CHECK_RECORD_FORMAT, "2",
                   "not valid HTTP");
    assert_refused(rewritten("response-header:*", OK, OK "\ntransfer-encoding chunked"),
                   CHECK_RECORD_FORMAT, "2", "connection-specific");
    assert_refused(rewritten("", ":status 101", ":status 101"), CHECK_RECORD_FORMAT, "", "upgrade");
    struct trip *trip = in_body("", OK);
    trip_make(trip, SERVER, PART_TRAILERS, OK, true);
    assert_refused(trip, CHECK_RECORD_FORMAT, "", "not valid HTTP");

    trip = trip_start(DIRECTION_REQUEST, "", "");
    trip_make(trip, CLIENT, PART_HEAD, UPGRADE "\ncontent-length 1", false);
    assert_refused(trip, CHECK_RECORD_FORMAT, "0", "cannot have a body");
}

static void the_authority_names_the_origin(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_REQUEST, "request-header::authority", "");
    trip_send(trip, CLIENT, PART_HEAD,
              ":method GET\n:scheme https\n:authority Origin.Test:8443\n:path /", true);
    trip_restart(trip);
    trip_make(trip, CLIENT, PART_HEAD, POST, true);
    trip_rewrite(trip, NEAR, ":method POST\n:scheme https\n:authority admin.test\n:path /");
    assert_refused(trip, CHECK_RECORD_FORMAT, "01", "admin.test");
    trip_restart(trip);
    trip_make(trip, CLIENT, PART_HEAD, ":method GET\n:scheme https\n:path /", true);
    assert_refused(trip, CHECK_RECORD_FORMAT, "0", "on a channel to origin.test");
}

static void content_length_is_kept_to(void **state)
{
    (void)state;
    struct trip *trip = in_body("response-body", OK "\ncontent-length 4");
    trip_make(trip, SERVER, PART_DATA, "four", false);
    trip_rewrite(trip, FAR, "seven");
    assert_refused(trip, CHECK_RECORD_FORMAT, "2", "more body");

    trip = in_body("", OK "\ncontent-length 4");
    trip_make(trip, SERVER, PART_DATA, "two", true);
    assert_refused(trip, CHECK_RECORD_FORMAT, "", "1 bytes short");

    trip = response_to(REQUEST_HEAD, "", OK "\ncontent-length 4");
    trip_make(trip, SERVER, PART_DATA, "four", true);
    assert_refused(trip, CHECK_RECORD_FORMAT, "", "more body");
}

static void what_would_look_whole_waits_for_the_end(void **state)
{
    (void)state;
    struct trip *trip = in_body("", OK "\ncontent-length 4");
    trip_send(trip, SERVER, PART_DATA, "four", false);
    trip_send(trip, SERVER, PART_DATA, "", false);
    assert_span(buf_span(&trip->heard), "[:status 200,content-length 4]fou");
    trip_send(trip, SERVER, PART_TRAILERS, "a 1", true);
    assert_span(buf_span(&trip->heard), "[:status 200,content-length 4]four{a 1}$");

    trip = in_body("", OK "\ncontent-length 0");
    assert_span(buf_span(&trip->heard), "");
    trip_send(trip, SERVER, PART_DATA, "", true);
    assert_span(buf_span(&trip->heard), "[:status 200,content-length 0]$");

    trip = response_to(REQUEST_HEAD, "", OK "\ncontent-length 4");
    assert_span(buf_span(&trip->heard), "");
    trip_send(trip, SERVER, PART_DATA, "", true);
    assert_span(buf_span(&trip->heard), "[:status 200,content-length 4]$");
}

static struct trip *receipt(const char *near, int source, struct span payload)
{
    struct trip *trip = response(near, "respond response-body");
    trip_make_part(trip, source, &(struct part){.type = PART_RECEIPT, .payload = payload});
    return trip;
}

static void the_client_checks_receipts(void **state)
{
    (void)state;
    const struct span via = span_text("\1\1\1\3via"), body = span_of("\1\3\2\0", 4);
    struct trip *trip = receipt("request-header:via", SERVER, via);
    assert_true(trip_deliver(trip));
    assert_span(buf_span(&trip->heard), "");
    assert_changes(&trip->verifier.findings, "1 request header via add");
    trip_make_part(trip, SERVER, &(struct part){.type = PART_RECEIPT, .payload = via});
    assert_refused(trip, CHECK_RECORD_FORMAT, "", "twice");

    assert_refused(receipt("response-header:via", SERVER, via), CHECK_PERMISSION, "1",
                   "near.test added the request header via without permission");
    assert_refused(receipt("request-header:via", FAR, via), CHECK_RECORD_SOURCE, "2", "receipt");

    trip = receipt("request-body", SERVER, body);
    trip->parties.path->flags = FLAG_READ_ONLY;
    assert_refused(trip, CHECK_READ_ONLY, "1", "request body");

    trip = receipt("request-body", SERVER, body);
    trip->verifier.sequence.request = REQUEST_CONNECT;
    assert_refused(trip, CHECK_PERMISSION, "1", "tunnel");

    trip = receipt("request-header:*", SERVER, via);
    trip_rewrite(trip, FAR, "\1\1\1\3age");
    assert_refused(trip, CHECK_PERMISSION, "2", "changed a receipt");

    const char *zeroed[] = {"\0\1\1\1a", "\1\0\1\1a", "\1\1\0\1a"};
    for (size_t i = 0; i < COUNT_OF(zeroed); i++)
        assert_refused(receipt("request-header:*", SERVER, span_of(zeroed[i], 5)),
                       CHECK_RECORD_FORMAT, "", "malformed receipt");
    const char *malformed[] = {"",          "\3\1\1\1a", "\1\4\1\1a", "\1\1\4\1a",
                               "\1\3\1\1a", "\1\1\1\1A", "\1\1\1\2a"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_refused(receipt("request-header:* request-body", SERVER, span_text(malformed[i])),
                       CHECK_RECORD_FORMAT, "", "malformed receipt");
}

static void a_change_to_the_request_hides_none_to_the_response(void **state)
{
    (void)state;
    struct trip *trip =
        receipt("request-header:via response-header:via", SERVER, span_text("\1\1\1\3via"));
    assert_true(trip_deliver(trip));
    trip_make(trip, SERVER, PART_HEAD, OK, true);
    trip_rewrite(trip, NEAR, OK "\nvia near");
    assert_true(trip_deliver(trip));
    assert_changes(&trip->verifier.findings, "1 request header via add; 1 response header via add");
}

static void kinds_of_change_are_counted(void **state)
{
    (void)state;
    struct trip *trip = response("request-header:*", "");
    char change[32];
    for (int i = 0; i < CHANGES_MAX; i++) {
        snprintf(change, sizeof change, "\1\1\1\4x%03d", i);
        trip_send(trip, SERVER, PART_RECEIPT, change, false);
    }
    trip_make(trip, SERVER, PART_RECEIPT, "\1\1\1\1y", false);
    assert_refused(trip, CHECK_LIMIT, "1", "kinds of change");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trip_test(each_field_has_its_author),
        trip_test(the_action_comes_from_the_lists_and_not_the_steps),
        trip_test(whoever_led_an_honest_writer_on_is_a_suspect_too),
        trip_test(what_follows_a_warning_waits_for_the_end),
        trip_test(a_field_needs_its_permission),
        trip_test(a_change_counts_though_it_was_taken_back),
        trip_test(the_body_permission_may_only_drop_the_length),
        trip_test(the_body_needs_its_permission),
        trip_test(nobody_changes_a_tunnel),
        trip_test(read_only_refuses_what_is_permitted),
        trip_test(a_middlebox_may_answer_with_an_error),
        trip_test(a_middlebox_may_answer_in_no_other_way),
        trip_test(only_the_client_makes_a_request),
        trip_test(a_message_has_one_source),
        trip_test(the_last_record_is_out_of_place),
        trip_test(interim_heads_are_counted),
        trip_test(fields_have_to_be_valid_http),
        trip_test(the_authority_names_the_origin),
        trip_test(content_length_is_kept_to),
        trip_test(what_would_look_whole_waits_for_the_end),
        trip_test(the_client_checks_receipts),
        trip_test(a_change_to_the_request_hides_none_to_the_response),
        trip_test(kinds_of_change_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
