#include "support/trip.h"

#include "support/talk.h"

static struct trip current;

static int receiver(const struct trip *trip)
{
    return trip->direction == DIRECTION_REQUEST ? SERVER : CLIENT;
}

static int step(const struct trip *trip)
{
    return trip->direction == DIRECTION_REQUEST ? 1 : -1;
}

int trip_teardown(void **state)
{
    (void)state;
    verifier_clear(&current.verifier);
    for (int i = 0; i < PARTY_COUNT; i++)
        tagger_clear(&current.taggers[i]);
    path_release(current.parties.path);
    buf_clear(&current.wire);
    buf_clear(&current.heard);
    current = (struct trip){0};
    return 0;
}

void trip_restart(struct trip *trip)
{
    const uint64_t number = 7;
    for (int i = 0; i < PARTY_COUNT; i++)
        trip->writers[i] = (struct record_writer){.tagger = &trip->taggers[i], .number = number};
    verifier_clear(&trip->verifier);
    verifier_init(&trip->verifier, trip->parties.path, &trip->taggers[receiver(trip)],
                  trip->direction, number);
    buf_clear(&trip->heard);
}

struct trip *trip_start(enum direction direction, const char *near, const char *far)
{
    struct trip *trip = &current;
    trip_teardown(NULL);
    trip->parties = confirmed_new(near, far);
    trip->direction = direction;
    for (int i = 0; i < PARTY_COUNT; i++)
        assert_true(tagger_init(&trip->taggers[i], &trip->parties.keys[i], direction,
                                i == receiver(trip) ? PARTY_COUNT : 0, &trip->error));
    trip_restart(trip);
    return trip;
}

static struct buf payload_of(enum part_type type, const char *text)
{
    if (record_has_fields(type))
        return talk_fields(text);
    struct buf payload = {0};
    buf_put_text(&payload, text);
    return payload;
}

static void put_on_wire(struct trip *trip, struct buf *front, struct span payload)
{
    buf_put(front, payload);
    buf_clear(&trip->wire);
    trip->wire = *front;
}

void trip_make_part(struct trip *trip, int source, const struct part *part)
{
    struct buf front = {0};
    assert_true(record_write(&trip->writers[source], part, &front, &trip->error));
    put_on_wire(trip, &front, part->payload);
    trip->sender = source;
}

void trip_make(struct trip *trip, int source, enum part_type type, const char *text, bool end)
{
    struct buf payload = payload_of(type, text);
    trip_make_part(trip, source,
                   &(struct part){.type = type, .end = end, .payload = buf_span(&payload)});
    buf_clear(&payload);
}

struct record trip_record(const struct trip *trip)
{
    struct record_reader reader = {.input = buf_span(&trip->wire)};
    struct record record;
    struct error error;
    assert_int_equal(record_read(&reader, &record, &error), RECORD_READY);
    return record;
}

void trip_pass(struct trip *trip, int through)
{
    while (trip->sender != through) {
        struct record record = trip_record(trip);
        struct part part = record_part(&record);
        trip_make_part(trip, trip->sender + step(trip), &part);
    }
}

static struct part arrive(struct trip *trip, int at, struct record *record)
{
    trip_pass(trip, at - step(trip));
    *record = trip_record(trip);
    return record_part(record);
}

void trip_rewrite(struct trip *trip, int by, const char *text)
{
    struct record record;
    struct part part = arrive(trip, by, &record);
    struct buf payload = payload_of(part.type, text);
    part.payload = buf_span(&payload);
    trip_make_part(trip, by, &part);
    buf_clear(&payload);
}

void trip_witness(struct trip *trip, int by)
{
    struct record record;
    struct part part = arrive(trip, by, &record);
    part.inspected = true;
    trip_make_part(trip, by, &part);
}

void trip_state(struct trip *trip, int by, const struct log_entry *entry)
{
    struct record record;
    struct part part = arrive(trip, by, &record);
    struct buf front = {0};
    assert_true(
        record_write_entry(&trip->writers[by], &part, record.log, entry, &front, &trip->error));
    put_on_wire(trip, &front, part.payload);
    trip->sender = by;
}

void trip_replace(struct trip *trip, struct record record)
{
    struct buf front = {0};
    record_write_header(&front, record.type, record.end, record.log.len, record.payload.len);
    buf_put(&front, record.log);
    put_on_wire(trip, &front, record.payload);
}

void trip_tamper(struct trip *trip, const char *text)
{
    struct record record = trip_record(trip);
    struct buf payload = payload_of(record.type, text);
    record.payload = buf_span(&payload);
    trip_replace(trip, record);
    buf_clear(&payload);
}

bool trip_deliver(struct trip *trip)
{
    struct record record;
    struct release release;
    arrive(trip, receiver(trip), &record);
    bool ok = verifier_check(&trip->verifier, &record, &release, &trip->error);
    for (size_t i = 0; i < release.count; i++)
        talk_show(&trip->heard, &release.parts[i]);
    return ok;
}

void trip_send(struct trip *trip, int source, enum part_type type, const char *text, bool end)
{
    trip_make(trip, source, type, text, end);
    if (!trip_deliver(trip))
        FAIL("\"%s\" was refused: %s\n", text, trip->error.message);
}

void assert_refused_at(struct trip *trip, enum check check, const char *suspects, const char *words,
                       const char *file, int line)
{
    size_t heard = buf_len(&trip->heard);
    _assert_true(!trip_deliver(trip), "the record is refused", file, line);
    assert_error_at(&trip->error, check, words, file, line);
    _assert_int_equal(buf_len(&trip->heard), heard, file, line);
    struct buf named = {0};
    for (int i = 0; i < PARTIES_MAX; i++)
        if (trip->error.suspects >> i & 1)
            buf_printf(&named, "%d", i);
    assert_span_at(buf_span(&named), suspects, file, line);
    buf_clear(&named);
}
