/* For tests that run the loop: waiting for a condition, and pipes with something at the far end. */
#pragma once

#include "common/net/pipe.h"
#include "support/unit.h"

/* A cmocka setup and teardown that give each test a loop of its own. */
int wire_setup(void **state);
int wire_teardown(void **state);
#define wire_test(function) cmocka_unit_test_setup_teardown(function, wire_setup, wire_teardown)

/* Runs the loop until `condition` holds; the test fails if that takes ten seconds. The condition is
 * evaluated once a turn, and never again after it held, so it may be a read. */
#define RUN_UNTIL(condition)                                                                       \
    for (uint64_t run_began = uv_hrtime(); !(condition);)                                          \
    wire_turn(run_began, #condition, __FILE__, __LINE__)
void wire_turn(uint64_t began, const char *condition, const char *file, int line);

/* Runs the loop until no task and no socket has anything to do. Timers are not waited for. */
void wire_settle(void);

/* The two ends of a socket pair. */
void wire_pair(struct pipe **a, struct pipe **b);

/* Writes `bytes` in pieces of 1 to `most`, and lets the loop settle after each. */
void wire_dribble(struct pipe *pipe, struct span bytes, size_t most, uint64_t *seed);

/* Appends all that arrives until the loop settles, and returns the last answer of pipe_read(). */
enum io wire_collect(struct pipe *pipe, struct buf *into);
