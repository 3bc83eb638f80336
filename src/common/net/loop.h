/* The thread's event loop, and the tasks that run on it.
 *
 * Nothing in this project calls back into its user. An object has a task; whatever it waits on
 * wakes that task; the task later runs from the loop and asks each thing it holds for progress
 * until told to wait. So no function is re-entered, an object may free itself while it runs, and a
 * needless wake-up is always harmless. */
#pragma once

#include <uv.h>

#include "common/base/error.h"
#include "common/base/list.h"

/* The answer of anything that may have to wait. */
enum io {
    IO_OK,
    IO_WAIT,   /* ask again when woken */
    IO_END,    /* nothing more will come, and that is no fault */
    IO_FAILED, /* the object's error says why */
};

/* As fail() and fail_memory(), for a function that returns one of these. */
#define fail_io(...) (error_set(__VA_ARGS__), IO_FAILED)
#define fail_io_memory(error) (fail_memory(error), IO_FAILED)

/* Returns `result`, and after IO_FAILED copies the error of the object that gave it. */
static inline enum io io_outcome(enum io result, const struct error *cause, struct error *error)
{
    if (result == IO_FAILED)
        *error = *cause;
    return result;
}

MUST_CHECK bool loop_open(struct error *error);

/* Returns after loop_stop(), or when nothing is left to wait for. */
void loop_run(void);
void loop_stop(void);

/* Drops every resident, waits for file work under way, and frees the loop. */
void loop_close(void);

uv_loop_t *loop_uv(void);

/* For the main thread: `handler` runs on the loop for SIGTERM, SIGINT and, with `hang_up`, SIGHUP,
 * and its handle's data is `context`. From loop_close() on they are ignored, so that one more
 * cannot spoil the exit status. */
MUST_CHECK bool loop_catch_signals(bool hang_up, uv_signal_cb handler, void *context,
                                   struct error *error);

/* The two ends of this thread's kernel pipe, made on first use; NULL if that fails. Leave it empty,
 * or drop it. */
enum {
    CONDUIT_SIZE = 256 * 1024 /* about what a socket takes at once; any more would be copied */
};
const int *loop_conduit(void);
void loop_drop_conduit(void);

/* Monotonic milliseconds, as of the start of this turn of the loop. */
uint64_t loop_now(void);

/* Initialise as (struct task){.run = function}. */
struct task {
    struct list link;
    void (*run)(struct task *task);
    struct list in_line; /* while it waits for task_take_turn() */
};

/* Makes `task` run once, soon, and never within this call. NULL is allowed. */
void task_wake(struct task *task);

/* The same, after the other tasks of this turn and those that they wake. A task must not do this to
 * itself. */
void task_wake_last(struct task *task);

/* Call it before freeing the task, and after letting go of all that could wake it. */
void task_cancel(struct task *task);

/* Public-key work takes milliseconds, and may come hundreds at a time. So it gets only a share of
 * each turn of the loop: 2 ms, or as long as all else took, up to 50 ms. Work that is under way
 * goes first, so that under overload some handshakes finish in time, and not all too late. */
enum turn_kind {
    TURN_UNDER_WAY,
    TURN_NEW,
};

/* Whether the running `task` may do such work now; the rest of its run then counts as that. If not,
 * it runs again when its turn has come. Outside a task's own run the answer is yes. */
MUST_CHECK bool task_take_turn(struct task *task, enum turn_kind turn);

/* Wakes a task when a time has passed. A zeroed deadline is not set. */
struct deadline {
    uv_timer_t *timer;
    struct task *task;
    bool passed;
    struct list link; /* with `due`, only while it shares the loop's spare timer */
    uint64_t due;
};

/* Sets or moves the deadline. It keeps its time even without memory. */
void deadline_set(struct deadline *deadline, struct task *task, uint64_t milliseconds);

/* Unsets it. Call it before freeing the deadline. */
void deadline_clear(struct deadline *deadline);

/* An object that owns itself, such as an accepted connection. loop_close() calls `drop`, which
 * frees it at once. One that ends by itself calls resident_leave(). */
struct resident {
    struct list link;
    void (*drop)(struct resident *resident);
};

void resident_join(struct resident *resident, void (*drop)(struct resident *));
void resident_leave(struct resident *resident);

/* Raises the process's limit on descriptors as far as it may go, and returns it. */
uint64_t descriptors_raise_limit(void);
