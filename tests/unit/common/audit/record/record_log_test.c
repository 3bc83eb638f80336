/* The rules of the modification log: tags, digests and undo lists. */
#include "support/trip.h"

#define OK ":status 200"
#define GET ":method GET\n:scheme https\n:authority origin.test\n:path /"

static struct trip *in_body(const char *near, const char *far)
{
    struct trip *trip = trip_start(DIRECTION_RESPONSE, near, far);
    trip_send(trip, SERVER, PART_HEAD, OK, false);
    return trip;
}

static struct log_entry entry_at(const struct trip *trip, size_t index)
{
    struct reader log = reader_of(trip_record(trip).log);
    struct log_entry entry;
    for (size_t i = 0; i <= index; i++)
        assert_true(entry_read(&log, &entry));
    return entry;
}

static void a_middlebox_logs_what_it_did(void **state)
{
    (void)state;
    struct trip *trip = in_body("response-body", "response-body");
    trip_make(trip, SERVER, PART_DATA, "one", false);
    trip_rewrite(trip, FAR, "one");
    trip_witness(trip, NEAR);
    assert_int_equal(entry_at(trip, 0).kind, ENTRY_SOURCE);
    assert_int_equal(entry_at(trip, 1).kind, ENTRY_PASS);
    assert_int_equal(entry_at(trip, 2).kind, ENTRY_WITNESS);
    assert_true(trip_deliver(trip));
    assert_changes(&trip->verifier.findings, "");

    trip_make(trip, SERVER, PART_DATA, "two", true);
    trip_rewrite(trip, FAR, "");
    trip_rewrite(trip, NEAR, "2");
    assert_true(trip_deliver(trip));
    assert_span(buf_span(&trip->heard), "[:status 200]one2$");
    assert_changes(&trip->verifier.findings, "2 response body change; 1 response body change");
}

static void passing_hashes_nothing(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "");
    EVP_MD_CTX_free(trip->taggers[FAR].hash);
    trip->taggers[FAR].hash = NULL;
    trip_send(trip, SERVER, PART_DATA, "body", true);
}

static void a_dropped_record_is_noticed(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "");
    trip_make(trip, SERVER, PART_DATA, "lost", false);
    trip_make(trip, SERVER, PART_DATA, "next", true);
    assert_refused(trip, CHECK_RECORD_TAG, "12", "the tag of origin.test");
}

static void a_dropped_insertion_is_noticed(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "response-body");
    trip_make(trip, FAR, PART_DATA, "lost", false);
    trip_make(trip, SERVER, PART_DATA, "next", true);
    assert_refused(trip, CHECK_RECORD_TAG, "12", "the tag of far.test");
}

static void a_replayed_record_is_noticed(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "");
    trip_send(trip, SERVER, PART_DATA, "again", false);
    assert_refused(trip, CHECK_RECORD_TAG, "12", "replayed");
}

static void a_tag_holds_for_one_exchange(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "");
    trip->writers[NEAR].number++;
    trip_make(trip, SERVER, PART_DATA, "body", true);
    trip->parties.path->parties[NEAR].current = true;
    assert_refused(trip, CHECK_RECORD_TAG, "1", "the tag of near.test");
}

static void an_unfinished_entry_frames_no_released_middlebox(void **state)
{
    (void)state;
    static const uint8_t digests[2 * RECORD_DIGEST_SIZE];
    for (int in_place_of_its_own = 0; in_place_of_its_own <= 1; in_place_of_its_own++) {
        struct trip *trip = in_body("", "");
        trip_make(trip, SERVER, PART_DATA, "body", true);
        trip_pass(trip, FAR);
        struct record record = trip_record(trip);
        struct buf log = {0};
        buf_put(&log, span_first(record.log, record.log.len - (in_place_of_its_own ? 17 : 0)));

        /* A WRITE whose undo list and tag are to be the PASS of near.test. */
        buf_put_uint(&log, 1, ENTRY_WRITE);
        buf_put(&log, span_of(digests, sizeof digests));
        buf_put_uint(&log, 3, 1);
        record.log = buf_span(&log);
        trip_replace(trip, record);
        buf_clear(&log);
        assert_refused(trip, CHECK_RECORD_TAG, "12",
                       in_place_of_its_own ? "the tag of far.test" : "the tag of near.test");
    }
}

static void a_tag_covers_type_and_flags(void **state)
{
    (void)state;
    for (int change_type = 0; change_type < 2; change_type++) {
        struct trip *trip = in_body("", "");
        trip_make(trip, SERVER, PART_DATA, "", change_type);
        struct record record = trip_record(trip);
        record.end = true;
        record.type = change_type ? PART_TRAILERS : PART_DATA;
        trip_replace(trip, record);
        assert_refused(trip, CHECK_RECORD_TAG, "12", "the tag of origin.test");
    }
}

static void a_tag_covers_the_one_before(void **state)
{
    (void)state;
    /* far.test passed one version of the record, and its entry is put on another. */
    struct trip *trip = in_body("", "");
    trip_make(trip, SERVER, PART_DATA, "first", true);
    trip_pass(trip, FAR);
    uint8_t tag[RECORD_TAG_SIZE];
    memcpy(tag, entry_at(trip, 1).tag.data, sizeof tag);
    trip->writers[SERVER].count--;
    trip->writers[FAR].count--;
    trip_make(trip, SERVER, PART_DATA, "other", true);
    trip_pass(trip, FAR);
    memcpy((void *)entry_at(trip, 1).tag.data, tag, sizeof tag);
    assert_refused(trip, CHECK_RECORD_TAG, "12", "the tag of far.test");
}

static void no_party_can_be_left_out(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_RESPONSE, "", "respond");
    trip_make(trip, SERVER, PART_HEAD, ":status 404", true);
    trip->sender = FAR;
    assert_refused(trip, CHECK_RECORD_TAG, "12", "skipped");
}

static void no_party_can_be_added(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "");
    trip_make(trip, SERVER, PART_DATA, "body", true);
    trip_pass(trip, FAR);
    trip->sender = SERVER;
    assert_refused(trip, CHECK_RECORD_FORMAT, "12", "malformed log");
}

static void exactly_the_first_entry_is_the_source(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "");
    trip_make(trip, SERVER, PART_DATA, "body", true);
    struct log_entry source = entry_at(trip, 0);
    trip_state(trip, FAR, &source);
    assert_refused(trip, CHECK_RECORD_FORMAT, "12", "malformed log");

    trip = in_body("", "");
    trip_make(trip, SERVER, PART_DATA, "body", true);
    trip->wire.data[trip->wire.start + RECORD_HEADER_SIZE] = ENTRY_WITNESS;
    assert_refused(trip, CHECK_RECORD_FORMAT, "12", "malformed log");
}

static void witness_refuses_a_pass(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_RESPONSE, "", "");
    trip->parties.path->flags = FLAG_WITNESS;
    trip->writers[NEAR].witness = trip->writers[FAR].witness = true;
    trip_send(trip, SERVER, PART_HEAD, OK, false);
    trip->writers[FAR].witness = false;
    trip_make(trip, SERVER, PART_DATA, "body", true);
    assert_refused(trip, CHECK_WITNESS, "2", "far.test passed on");
}

static void a_hidden_change_lies_between_two_digests(void **state)
{
    (void)state;
    struct trip *trip = in_body("", "");
    trip_make(trip, SERVER, PART_DATA, "true", true);
    trip_tamper(trip, "fake");
    assert_refused(trip, CHECK_RECORD_DIGEST, "12", "response body is not what origin.test says");

    trip = in_body("", "");
    trip_make(trip, SERVER, PART_DATA, "true", true);
    trip_tamper(trip, "fake");
    trip_witness(trip, FAR);
    assert_refused(trip, CHECK_RECORD_DIGEST, "2", "nobody logged");

    trip = trip_start(DIRECTION_REQUEST, "", "");
    trip_make(trip, CLIENT, PART_HEAD, GET, true);
    trip_tamper(trip, GET "\nx 1");
    trip_witness(trip, NEAR);
    assert_refused(trip, CHECK_RECORD_DIGEST, "01", "request head is not what client says");
}

static void a_writer_cannot_cover_for_a_hidden_change(void **state)
{
    (void)state;
    struct trip *trip = in_body("response-body", "");
    trip_make(trip, SERVER, PART_DATA, "true", true);
    trip_tamper(trip, "fake");
    trip_rewrite(trip, NEAR, "mine");
    assert_refused(trip, CHECK_RECORD_DIGEST, "12", "nobody logged");
}

/* far.test turns one head into another, and gives `undo` as its account. */
static struct trip *account(const char *before, const char *after, struct span undo)
{
    struct trip *trip = trip_start(DIRECTION_RESPONSE, "", "response-header:*");
    uint8_t output[RECORD_DIGEST_SIZE];
    trip_make(trip, SERVER, PART_HEAD, after, true);
    memcpy(output, entry_at(trip, 0).output.data, sizeof output);
    trip_restart(trip);
    trip_make(trip, SERVER, PART_HEAD, before, true);
    trip_tamper(trip, after);
    trip_state(trip, FAR,
               &(struct log_entry){.kind = ENTRY_WRITE,
                                   .input = entry_at(trip, 0).output,
                                   .output = span_of(output, sizeof output),
                                   .undo = undo});
    return trip;
}

static void an_undo_list_has_to_be_true(void **state)
{
    (void)state;
    assert_true(trip_deliver(account(OK "\na 1", OK "\na 1\nb 2", span_of("\1\0\2", 3))));
    const struct span lies[] = {
        span_of("", 0),         span_of("\1\0\1", 3), span_of("\1\0\3", 3),
        span_of("\1\0\2\1", 4), span_of("\3\0\2", 3), span_of("\2\0\4\1a", 5),
    };
    for (size_t i = 0; i < COUNT_OF(lies); i++)
        assert_refused(account(OK "\na 1", OK "\na 1\nb 2", lies[i]), CHECK_RECORD_DIGEST, "2",
                       "far.test gave a false account");
    assert_refused(account(OK "\na 1", OK "\na 2\nb 2", span_of("\1\0\2", 3)), CHECK_RECORD_DIGEST,
                   "2", "false account");
}

/* Inserts a field and deletes it again, `times` over, and then tells the truth. */
static struct trip *padded_account(const char *name, size_t times)
{
    struct buf undo = {0};
    for (size_t i = 0; i < times; i++) {
        buf_put(&undo, span_of("\2\0\1", 3));
        buf_put_block(&undo, 1, span_text(name));
        buf_put(&undo, span_of((uint8_t[RECORD_DIGEST_SIZE]){0}, RECORD_DIGEST_SIZE));
        buf_put(&undo, span_of("\1\0\1", 3));
    }
    buf_put(&undo, span_of("\1\0\1", 3));
    struct trip *trip = account(OK, OK "\nb 2", buf_span(&undo));
    buf_clear(&undo);
    return trip;
}

static void an_undo_list_is_bounded_and_names_only_fields(void **state)
{
    (void)state;
    assert_true(trip_deliver(padded_account("x", UNDO_STEPS_MAX / 2 - 1)));
    assert_refused(padded_account("x", UNDO_STEPS_MAX / 2), CHECK_RECORD_DIGEST, "2", "account");
    assert_refused(padded_account("\x1b[2J", 1), CHECK_RECORD_DIGEST, "2", "account");
}

static void a_write_has_to_be_a_change(void **state)
{
    (void)state;
    assert_refused(account(OK, OK, span_of("", 0)), CHECK_RECORD_FORMAT, "2", "cannot be one");

    struct trip *trip = in_body("", "response-body");
    trip_make(trip, SERVER, PART_DATA, "body", true);
    trip_state(
        trip, FAR,
        &(struct log_entry){.kind = ENTRY_WRITE,
                            .input = entry_at(trip, 0).output,
                            .output = span_of((uint8_t[RECORD_DIGEST_SIZE]){0}, RECORD_DIGEST_SIZE),
                            .undo = span_of("\1\0\0", 3)});
    assert_refused(trip, CHECK_RECORD_FORMAT, "2", "cannot be one");
}

static void no_bit_of_a_record_can_change(void **state)
{
    (void)state;
    struct trip *trip = trip_start(DIRECTION_RESPONSE, "", "response-header:*");
    trip_make(trip, SERVER, PART_HEAD, OK "\nserver x\netag 1", true);
    trip_rewrite(trip, FAR, OK "\netag 2");
    assert_true(trip_deliver(trip));
    uint8_t *bytes = trip->wire.data + trip->wire.start;
    for (size_t bit = 0; bit < 8 * buf_len(&trip->wire); bit++) {
        struct record_reader reader = {.input = buf_span(&trip->wire)};
        struct record record;
        struct release release;
        trip_restart(trip);
        bytes[bit / 8] ^= 1 << bit % 8;
        trip->error = (struct error){0};
        enum record_result result = record_read(&reader, &record, &trip->error);
        if (result == RECORD_READY &&
            verifier_check(&trip->verifier, &record, &release, &trip->error))
            FAIL("bit %zu went unnoticed\n", bit);
        /* A length that has grown leaves the reader waiting for more. */
        if (result == RECORD_READY || result == RECORD_FAILED)
            assert_check_among(&trip->error, CHECK_RECORD_FORMAT, CHECK_RECORD_TAG,
                               CHECK_RECORD_DIGEST);
        bytes[bit / 8] ^= 1 << bit % 8;
        record_reader_clear(&reader);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trip_test(a_middlebox_logs_what_it_did),
        trip_test(passing_hashes_nothing),
        trip_test(a_dropped_record_is_noticed),
        trip_test(a_dropped_insertion_is_noticed),
        trip_test(a_replayed_record_is_noticed),
        trip_test(a_tag_holds_for_one_exchange),
        trip_test(an_unfinished_entry_frames_no_released_middlebox),
        trip_test(a_tag_covers_type_and_flags),
        trip_test(a_tag_covers_the_one_before),
        trip_test(no_party_can_be_left_out),
        trip_test(no_party_can_be_added),
        trip_test(exactly_the_first_entry_is_the_source),
        trip_test(witness_refuses_a_pass),
        trip_test(a_hidden_change_lies_between_two_digests),
        trip_test(a_writer_cannot_cover_for_a_hidden_change),
        trip_test(an_undo_list_has_to_be_true),
        trip_test(an_undo_list_is_bounded_and_names_only_fields),
        trip_test(a_write_has_to_be_a_change),
        trip_test(no_bit_of_a_record_can_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
