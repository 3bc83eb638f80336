/* Both sides of each limit on a record. The numbers are those of docs/internals/protocol.md, and
 * not the code's constants, because a peer of another release relies on them. */
#include <stdio.h>

#include "common/audit/record/undo.h"
#include "support/talk.h"
#include "support/trip.h"

#define OK ":status 200"

enum {
    MOST_PAYLOAD = 64 * 1024,
    MOST_LOG = 128 * 1024,
    MOST_FIELDS = 256,
    MOST_STEPS = 512,
    MOST_NAME = 255,
    MOST_KINDS = 512,
    PASS_SIZE = 1 + RECORD_TAG_SIZE,
};

static const uint8_t zeros[MOST_LOG + 1];

/* These two give a response head as text, which lasts until the next call. */
static const char *head_with_name(size_t len)
{
    static char text[sizeof OK + MOST_NAME + 8];
    char name[MOST_NAME + 2] = "";
    memset(name, 'n', len);
    snprintf(text, sizeof text, OK "\n%s 1", name);
    return text;
}

static const char *head_with_fields(size_t count)
{
    static char text[sizeof OK + MOST_FIELDS * sizeof "\nx000 1"];
    size_t len = (size_t)snprintf(text, sizeof text, OK);
    for (size_t i = 1; i < count; i++)
        len += (size_t)snprintf(text + len, sizeof text - len, "\nx%03zu 1", i);
    return text;
}

static struct trip *response(void)
{
    return trip_start(DIRECTION_RESPONSE, "response-header:*", "response-header:* response-body");
}

static void assert_not_written(struct trip *trip, int by, const struct part *part, enum check check,
                               const char *words)
{
    struct buf out = {0};
    assert_false(record_write(&trip->writers[by], part, &out, &trip->error));
    assert_error(&trip->error, check, words);
    assert_int_equal(buf_len(&out), 0);
}

static void assert_not_rewritten(struct trip *trip, const char *head, enum check check,
                                 const char *words)
{
    struct buf fields = talk_fields(head);
    struct record record = trip_record(trip);
    struct part part = record_part(&record);
    part.payload = buf_span(&fields);
    assert_not_written(trip, FAR, &part, check, words);
    buf_clear(&fields);
}

/* far.test turns a bare head into `head` with an undo list of its own making, which spares it the
 * writer's checks. */
static struct trip *rewritten_by_hand(const char *head, struct span undo)
{
    struct trip *trip = response();
    uint8_t digests[2][RECORD_DIGEST_SIZE];
    const char *const heads[] = {OK, head};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct buf fields = talk_fields(heads[i]);
        struct hashed_fields hashed;
        assert_true(fields_hash(&trip->taggers[FAR], buf_span(&fields), &hashed, &trip->error) &&
                    fields_digest(&trip->taggers[FAR], &hashed, digests[i], &trip->error));
        buf_clear(&fields);
    }
    trip_make(trip, SERVER, PART_HEAD, OK, true);
    trip_tamper(trip, head);
    trip_state(trip, FAR,
               &(struct log_entry){.kind = ENTRY_WRITE,
                                   .input = span_of(digests[0], RECORD_DIGEST_SIZE),
                                   .output = span_of(digests[1], RECORD_DIGEST_SIZE),
                                   .undo = undo});
    return trip;
}

/* These two are steps at position 1, right behind the status. */
static void put_delete(struct buf *undo)
{
    buf_put(undo, span_of("\1\0\1", 3));
}

static void put_insert(struct buf *undo)
{
    buf_put(undo, span_of("\2\0\1\1x", 5));
    buf_put(undo, span_of(zeros, RECORD_DIGEST_SIZE));
}

static void a_source_writes_64_kib_of_payload(void **state)
{
    (void)state;
    struct trip *trip = response();
    trip_send(trip, SERVER, PART_HEAD, OK, false);
    struct part part = {.type = PART_DATA, .payload = span_of(zeros, MOST_PAYLOAD)};
    trip_make_part(trip, SERVER, &part);
    assert_true(trip_deliver(trip));
    part.payload.len++;
    assert_not_written(trip, SERVER, &part, CHECK_LIMIT, "65536 bytes of payload");
}

static void a_writer_grows_a_payload_to_64_kib(void **state)
{
    (void)state;
    struct trip *trip = response();
    trip_send(trip, SERVER, PART_HEAD, OK, false);
    trip_make(trip, SERVER, PART_DATA, "short", true);
    struct record record = trip_record(trip);
    struct part part = record_part(&record);
    part.payload = span_of(zeros, MOST_PAYLOAD + 1);
    assert_not_written(trip, FAR, &part, CHECK_LIMIT, "65536 bytes of payload");
    part.payload.len--;
    trip_make_part(trip, FAR, &part);
    assert_true(trip_deliver(trip));
    assert_changes(&trip->verifier.findings, "2 response body change");
}

static void a_written_log_counts_the_writers_own_entry(void **state)
{
    (void)state;
    struct trip *trip = response();
    struct record record = {.type = PART_DATA, .log = span_of(zeros, MOST_LOG - PASS_SIZE)};
    struct part part = record_part(&record);
    trip_make_part(trip, FAR, &part);
    assert_int_equal(trip_record(trip).log.len, MOST_LOG);
    record.log.len++;
    assert_not_written(trip, FAR, &part, CHECK_LIMIT, "131072 of log");
}

static void a_reader_takes_the_largest_record_and_no_more(void **state)
{
    (void)state;
    static const size_t sizes[][2] = {
        {MOST_LOG, MOST_PAYLOAD}, {MOST_LOG + 1, MOST_PAYLOAD}, {MOST_LOG, MOST_PAYLOAD + 1}};
    struct trip *trip = response();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct record record = {PART_DATA, false, span_of(zeros, sizes[i][0]),
                                span_of(zeros, sizes[i][1])};
        trip_replace(trip, record);
        struct record_reader reader = {.input = buf_span(&trip->wire)};
        assert_int_equal(record_read(&reader, &record, &trip->error),
                         i ? RECORD_FAILED : RECORD_READY);
        if (i)
            assert_error(&trip->error, CHECK_RECORD_FORMAT, "a record has a log of");
    }
}

static void a_writer_adds_or_removes_a_name_of_255_bytes(void **state)
{
    (void)state;
    for (int adds = 0; adds <= 1; adds++) {
        struct trip *trip = response();
        const char *head = head_with_name(MOST_NAME);
        trip_make(trip, SERVER, PART_HEAD, adds ? OK : head, true);
        trip_rewrite(trip, FAR, adds ? head : OK);
        assert_true(trip_deliver(trip));
        const struct findings *findings = &trip->verifier.findings;
        assert_int_equal(findings->change_count, 1);
        assert_int_equal(findings->changes[0].action, adds ? CHANGE_ADD : CHANGE_REMOVE);
        assert_int_equal(strlen(findings->changes[0].field), MOST_NAME);

        trip_restart(trip);
        head = head_with_name(MOST_NAME + 1);
        trip_make(trip, SERVER, PART_HEAD, adds ? OK : head, true);
        assert_not_rewritten(trip, adds ? head : OK, CHECK_LIMIT, "longer than 255 bytes");
    }
}

/* A removed name has a length of one byte, so only an added one can be too long. */
static void a_receiver_takes_an_added_name_of_255_bytes(void **state)
{
    (void)state;
    struct buf undo = {0};
    put_delete(&undo);
    assert_true(trip_deliver(rewritten_by_hand(head_with_name(MOST_NAME), buf_span(&undo))));
    struct trip *trip = rewritten_by_hand(head_with_name(MOST_NAME + 1), buf_span(&undo));
    assert_refused(trip, CHECK_RECORD_DIGEST, "2", "false account");
    buf_clear(&undo);
}

static void a_longer_name_passes_if_nobody_changes_its_field(void **state)
{
    (void)state;
    struct trip *trip = response();
    char marked[2 * MOST_NAME];
    snprintf(marked, sizeof marked, "%s\nvia far", head_with_name(MOST_NAME + 1));
    trip_make(trip, SERVER, PART_HEAD, head_with_name(MOST_NAME + 1), true);
    trip_rewrite(trip, FAR, marked);
    assert_true(trip_deliver(trip));
    assert_changes(&trip->verifier.findings, "2 response header via add");
}

static void a_list_has_256_fields(void **state)
{
    (void)state;
    struct trip *trip = response();
    trip_send(trip, SERVER, PART_HEAD, head_with_fields(MOST_FIELDS), true);

    trip_restart(trip);
    trip_make(trip, SERVER, PART_HEAD, head_with_fields(MOST_FIELDS), true);
    const char *longer = head_with_fields(MOST_FIELDS + 1);
    assert_not_rewritten(trip, longer, CHECK_RECORD_FORMAT, "more than 256 fields");

    /* The digest of the first 256 must not vouch for one more. */
    trip_tamper(trip, longer);
    assert_false(trip_deliver(trip));
    assert_error(&trip->error, CHECK_RECORD_FORMAT, "more than 256 fields");
    assert_true(trip->error.suspects & 1U << FAR);
}

static void a_list_has_256_fields_at_every_step_of_undoing(void **state)
{
    (void)state;
    for (size_t count = MOST_FIELDS - 1; count <= MOST_FIELDS; count++) {
        struct buf undo = {0};
        put_insert(&undo);
        for (size_t i = 0; i < count; i++)
            put_delete(&undo);
        struct trip *trip = rewritten_by_hand(head_with_fields(count), buf_span(&undo));
        buf_clear(&undo);
        if (count < MOST_FIELDS)
            assert_true(trip_deliver(trip));
        else
            assert_refused(trip, CHECK_RECORD_DIGEST, "2", "false account");
    }
}

/* A true account in that many steps, nearly all of which cancel out. */
static struct trip *undone_in(size_t steps)
{
    struct buf undo = {0};
    size_t added = 2 - steps % 2;
    for (size_t i = 0; i < added; i++)
        put_delete(&undo);
    for (size_t i = added; i < steps; i += 2) {
        put_insert(&undo);
        put_delete(&undo);
    }
    struct trip *trip = rewritten_by_hand(head_with_fields(1 + added), buf_span(&undo));
    buf_clear(&undo);
    return trip;
}

static void an_undo_list_has_512_steps(void **state)
{
    (void)state;
    assert_true(trip_deliver(undone_in(MOST_STEPS)));
    assert_refused(undone_in(MOST_STEPS + 1), CHECK_RECORD_DIGEST, "2", "false account");
}

/* far.test adds fields and near.test removes them, which is two kinds of change for each. */
static void logs_hold_512_kinds_of_change(void **state)
{
    (void)state;
    struct trip *trip = response();
    trip_make(trip, SERVER, PART_HEAD, OK, false);
    trip_rewrite(trip, FAR, head_with_fields(MOST_FIELDS));
    trip_rewrite(trip, NEAR, OK "\na 1\nb 1");
    assert_true(trip_deliver(trip));
    assert_int_equal(trip->verifier.findings.change_count, MOST_KINDS);

    trip_make(trip, SERVER, PART_DATA, "true", true);
    trip_rewrite(trip, FAR, "fake");
    assert_false(trip_deliver(trip));
    assert_error(&trip->error, CHECK_LIMIT, "more than 512 kinds of change");
    assert_true(trip->error.suspects & 1U << FAR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trip_test(a_source_writes_64_kib_of_payload),
        trip_test(a_writer_grows_a_payload_to_64_kib),
        trip_test(a_written_log_counts_the_writers_own_entry),
        trip_test(a_reader_takes_the_largest_record_and_no_more),
        trip_test(a_writer_adds_or_removes_a_name_of_255_bytes),
        trip_test(a_receiver_takes_an_added_name_of_255_bytes),
        trip_test(a_longer_name_passes_if_nobody_changes_its_field),
        trip_test(a_list_has_256_fields),
        trip_test(a_list_has_256_fields_at_every_step_of_undoing),
        trip_test(an_undo_list_has_512_steps),
        trip_test(logs_hold_512_kinds_of_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
