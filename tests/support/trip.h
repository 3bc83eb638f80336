/* One direction of an exchange across the parties of confirmed.h, a record at a time and without
 * I/O. A test starts a record at some party, does what it likes to it on the way, and delivers it.
 */
#pragma once

#include "common/audit/record/verifier.h"
#include "common/audit/record/writer.h"
#include "support/confirmed.h"
#include "support/unit.h"

struct trip {
    struct confirmed parties;
    enum direction direction;
    struct tagger taggers[PARTY_COUNT];
    struct record_writer writers[PARTY_COUNT];
    struct verifier verifier;
    struct buf wire;  /* the record under way */
    int sender;       /* who last sent it */
    struct buf heard; /* what was released, as talk_listen() shows it */
    struct error error;
};

/* There is one trip at a time: starting another, or trip_teardown(), frees it. */
struct trip *trip_start(enum direction direction, const char *near, const char *far);
int trip_teardown(void **state);
#define trip_test(function) cmocka_unit_test_teardown(function, trip_teardown)

/* Starts the exchange over, on the same path. */
void trip_restart(struct trip *trip);

/* Heads and trailers are given as for talk_fields(). */
void trip_make(struct trip *trip, int source, enum part_type type, const char *text, bool end);
void trip_make_part(struct trip *trip, int source, const struct part *part);

/* Parties that these skip over pass the record on. */
void trip_rewrite(struct trip *trip, int by, const char *text);
void trip_witness(struct trip *trip, int by);
void trip_state(struct trip *trip, int by, const struct log_entry *entry);
void trip_pass(struct trip *trip, int through);

/* Replaces the record as it stands, and logs nothing. */
struct record trip_record(const struct trip *trip);
void trip_replace(struct trip *trip, struct record record);
void trip_tamper(struct trip *trip, const char *text);

/* Passes the record the rest of the way and checks it. */
bool trip_deliver(struct trip *trip);

/* Makes a record that has to be accepted, and delivers it. */
void trip_send(struct trip *trip, int source, enum part_type type, const char *text, bool end);

/* Delivering fails in this way and releases nothing. `suspects` are digits, such as "12". */
#define assert_refused(trip, check, suspects, words)                                               \
    assert_refused_at(trip, check, suspects, words, __FILE__, __LINE__)
void assert_refused_at(struct trip *trip, enum check check, const char *suspects, const char *words,
                       const char *file, int line);
