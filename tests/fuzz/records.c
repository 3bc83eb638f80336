/* Records, as an endpoint checks them. The target has every key and mends tags and digests, as
 * middleboxes in league could, so that undo lists, receipts and the rules of order are reached. */
#include <stdio.h>

#include "common/audit/record/answer.h"
#include "common/audit/record/own_fields.h"
#include "common/report/report.h"
#include "fuzz/harness/fuzz.h"
#include "support/trip.h"

/* The bits of a choice. */
enum {
    RESPONSE = 1,
    READ_ONLY = 2,
    WITNESS = 4,
    KEEP_DIGESTS = 8,
    REQUEST_KIND = 0x30,
    IN_PIECES = 0x40,
    HEARSAY = 0x80, /* everyone is current, and both ends are gateways */
};

static const char NEAR_MAY[] = "request-header:* response-header:* response-body";
static const char FAR_MAY[] = "request-header:x response-header:x request-body respond";

static struct path *path;
static struct tagger receivers[2]; /* by direction */

static void seed_head(struct trip *trip, struct buf *out, int source, const char *head)
{
    char text[256];
    trip_make(trip, source, PART_HEAD, head, false);
    int writers[] = {source == CLIENT ? NEAR : FAR, source == CLIENT ? FAR : NEAR};
    for (int i = 0; i < 2; i++) {
        snprintf(text, sizeof text, "%s\nx %d", head, i);
        trip_rewrite(trip, writers[i], text);
    }
    buf_put(out, buf_span(&trip->wire));
}

static void seed(enum direction direction, const char *head, unsigned choice)
{
    struct trip *trip = trip_start(direction, NEAR_MAY, FAR_MAY);
    int source = direction == DIRECTION_REQUEST ? CLIENT : SERVER;
    int last = direction == DIRECTION_REQUEST ? FAR : NEAR;
    struct buf out = {0};
    if (source == SERVER) {
        trip_make(trip, source, PART_RECEIPT, "\1\1\1\3via\2\2\3\1x", false);
        trip_pass(trip, last);
        buf_put(&out, buf_span(&trip->wire));
    }
    seed_head(trip, &out, source, head);
    trip_make(trip, source, PART_DATA, "abc", false);
    trip_rewrite(trip, last, "ab");
    buf_put(&out, buf_span(&trip->wire));
    trip_make(trip, last, PART_DATA, "cd", false);
    buf_put(&out, buf_span(&trip->wire));
    trip_make(trip, source, PART_TRAILERS, "sum 1", true);
    trip_witness(trip, last);
    buf_put(&out, buf_span(&trip->wire));
    fuzz_seed(choice | (direction == DIRECTION_RESPONSE ? RESPONSE : IN_PIECES), buf_span(&out));
    buf_clear(&out);
}

/* No request is sent here, so its digest is zeros. */
static void seed_answer(void)
{
    char head[128];
    struct trip *trip = trip_start(DIRECTION_RESPONSE, NEAR_MAY, FAR_MAY);
    snprintf(head, sizeof head, ":status 403\nhopseal-answer %064d01010103766961", 0);
    trip_make(trip, FAR, PART_HEAD, head, true);
    trip_pass(trip, NEAR);
    fuzz_seed(HEARSAY | RESPONSE, buf_span(&trip->wire));
}

void fuzz_start(void)
{
    seed(DIRECTION_REQUEST,
         ":method POST\n:scheme https\n:authority origin.test\n:path /\ncontent-length 4", 0);
    seed(DIRECTION_REQUEST,
         ":method CONNECT\n:authority origin.test:22\nhopseal-changes 0200010103766961", HEARSAY);
    seed(DIRECTION_RESPONSE, ":status 200\ncontent-length 4", 0);
    seed(DIRECTION_RESPONSE, ":status 403\nhopseal-changes 0101030200", HEARSAY);
    seed_answer();
    trip_teardown(NULL);

    struct confirmed parties = confirmed_new(NEAR_MAY, FAR_MAY);
    struct error error;
    path = parties.path;
    assert_true(tagger_init(&receivers[DIRECTION_REQUEST], &parties.keys[SERVER],
                            DIRECTION_RESPONSE, PARTY_COUNT, &error) &&
                tagger_init(&receivers[DIRECTION_RESPONSE], &parties.keys[CLIENT],
                            DIRECTION_REQUEST, PARTY_COUNT, &error));
}

static void overwrite(struct span place, const uint8_t *bytes)
{
    if (place.len)
        memcpy((uint8_t *)place.data, bytes, place.len);
}

/* Works back from the payload, as the receiver will. */
static void mend_digests(struct tagger *tagger, const struct record *record,
                         const struct log_entry *entries, size_t count)
{
    static struct hashed_fields fields;
    static struct touched_fields touched;
    uint8_t digest[RECORD_DIGEST_SIZE];
    struct error error;
    bool listed = record_has_fields(record->type);
    bool ok = listed ? fields_hash(tagger, record->payload, &fields, &error) &&
                           fields_digest(tagger, &fields, digest, &error)
                     : tagger_hash(tagger, record->payload, digest, &error);
    while (ok && count--) {
        overwrite(entries[count].output, digest);
        if (entries[count].kind != ENTRY_WRITE)
            continue;
        digest[0]++;
        ok = !listed || (undo_apply(entries[count].undo, &fields, &touched) &&
                         fields_digest(tagger, &fields, digest, &error));
        overwrite(entries[count].input, digest);
    }
}

static void mend(const struct log_checker *checker, const struct record *record, unsigned choice)
{
    struct log_entry entries[PARTY_COUNT - 1];
    size_t count = 0;
    struct reader log = reader_of(record->log);
    while (count < COUNT_OF(entries) && entry_read(&log, &entries[count]))
        count++;
    if (!(choice & KEEP_DIGESTS))
        mend_digests(checker->tagger, record, entries, count);
    struct tag_input input = {.number = checker->number, .type = record->type, .end = record->end};
    for (size_t i = 0; i < count; i++) {
        size_t owner = choice & RESPONSE ? count - i : SERVER - (count - i);
        uint8_t tag[RECORD_TAG_SIZE];
        struct error error;
        input.count = checker->counts[owner];
        input.entry = entries[i].stated;
        assert_true(tag_make(checker->tagger->receive[owner], &input, tag, &error));
        overwrite(entries[i].tag, tag);
        input.previous = entries[i].tag;
    }
}

static void check_findings(const struct findings *findings)
{
    for (size_t i = 0; i < findings->change_count; i++) {
        const struct change *change = &findings->changes[i];
        if (change->hearsay && path->parties[change->by].role == ROLE_GATEWAY)
            continue;
        assert_false(path->flags & FLAG_READ_ONLY);
        assert_in_range(change->by, NEAR, FAR);
        if (change->part == CHANGE_BODY)
            assert_int_equal(change->by, change->direction == DIRECTION_REQUEST ? FAR : NEAR);
        else if (change->by == FAR && strcmp(change->field, "content-length") != 0)
            assert_string_equal(change->field, "x");
        else
            assert_int_not_equal(change->field[0], ':');
    }
    assert_false(findings->has_source && findings->source == NEAR);
    struct buf line = {0};
    report_write(&line, &(struct report){.path = path, .findings = findings});
    buf_clear(&line);
}

/* A middlebox that answers reads a log that nobody has verified. */
static void state_as_responder(struct tagger *tagger, const struct record *record)
{
    struct buf statement = {0};
    struct error error;
    if (answer_write(&statement, tagger, record, &error)) {
        struct reader changes = reader_of(span_after(buf_span(&statement), RECORD_DIGEST_SIZE));
        for (struct stated_change change; reader_more(&changes);)
            assert_true(answer_read_change(&changes, MIDDLEBOXES_MAX + 1, &change));
    }
    buf_clear(&statement);
}

/* False once the direction is refused. What is released has to be a valid message by itself. */
static bool take(struct verifier *verifier, struct sequence *released, struct record_reader *reader,
                 unsigned choice)
{
    struct record record;
    struct release release;
    struct error error;
    enum record_result result;
    while ((result = record_read(reader, &record, &error)) == RECORD_READY) {
        if (record.type == PART_HEAD && !(choice & RESPONSE))
            state_as_responder(verifier->checker.tagger, &record);
        mend(&verifier->checker, &record, choice);
        if (!verifier_check(verifier, &record, &release, &error))
            break;
        for (size_t i = 0; i < release.count; i++) {
            const struct part *part = &release.parts[i];
            assert_true(sequence_step(released, part, &error));
            assert_false(record_has_fields(part->type) && own_fields_present(part->payload));
        }
        assert_false(sequence_looks_whole(released));
        assert_int_equal(released->phase == AWAITS_NOTHING, record.end);
    }
    if (result != RECORD_HUNGRY)
        fuzz_check_error(&error);
    return result == RECORD_HUNGRY;
}

void fuzz_run(struct span input)
{
    unsigned choice = fuzz_choice(&input);
    enum direction direction = choice & RESPONSE ? DIRECTION_RESPONSE : DIRECTION_REQUEST;
    path->flags = (choice & READ_ONLY ? FLAG_READ_ONLY : 0) | (choice & WITNESS ? FLAG_WITNESS : 0);
    for (size_t i = 0; i < PARTY_COUNT; i++)
        path->parties[i].current = choice & HEARSAY;
    path->parties[CLIENT].role = choice & HEARSAY ? ROLE_GATEWAY : ROLE_CLIENT;
    path->parties[SERVER].role = choice & HEARSAY ? ROLE_GATEWAY : ROLE_SERVER;
    struct verifier verifier;
    verifier_init(&verifier, path, &receivers[direction], direction, 1);
    verifier.sequence.request = (enum request_kind)((choice & REQUEST_KIND) >> 4);
    struct sequence released = verifier.sequence;
    struct record_reader reader = {0};
    struct buf copy = {0};
    buf_put(&copy, input);
    struct span rest = buf_span(&copy);
    do {
        reader.input = span_first(rest, choice & IN_PIECES ? 13 : rest.len);
        rest = span_after(rest, reader.input.len);
    } while (take(&verifier, &released, &reader, choice) && rest.len);
    check_findings(&verifier.findings);
    record_reader_clear(&reader);
    verifier_clear(&verifier);
    buf_clear(&copy);
}
