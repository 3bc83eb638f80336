#include "support/allocator.h"
#include "support/unit.h"

#include <stdlib.h>

#include "common/net/loop.h"

struct counter {
    struct task task;
    int runs;
};

static void count(struct task *task)
{
    CONTAINER_OF(task, struct counter, task)->runs++;
}

static void open_loop(void)
{
    struct error error;
    assert_true(loop_open(&error));
}

static void runs_a_woken_task_once_and_later(void **state)
{
    (void)state;
    open_loop();
    struct counter woken = {.task.run = count}, cancelled = {.task.run = count};
    task_wake(&woken.task);
    task_wake(&cancelled.task);
    task_wake(&woken.task);
    task_cancel(&cancelled.task);
    assert_int_equal(woken.runs, 0);
    loop_run();
    assert_int_equal(woken.runs, 1);
    assert_int_equal(cancelled.runs, 0);
    loop_close();
}

static void moves_and_clears_deadlines(void **state)
{
    (void)state;
    open_loop();
    struct counter counter = {.task.run = count};
    struct deadline moved = {0}, cleared = {0};
    uint64_t start = loop_now();
    deadline_set(&moved, &counter.task, 1);
    deadline_set(&moved, &counter.task, 20);
    deadline_set(&cleared, &counter.task, 1);
    deadline_clear(&cleared);
    loop_run();
    assert_true(moved.passed && !cleared.passed && loop_now() - start >= 20);
    assert_int_equal(counter.runs, 1);
    deadline_clear(&moved);
    loop_close();
}

static void keeps_deadlines_without_memory(void **state)
{
    (void)state;
    open_loop();
    struct counter counter = {.task.run = count};
    struct deadline deadlines[3] = {0};
    const uint64_t times[] = {30, 1, 60 * 60 * 1000};
    uint64_t start = loop_now();
    for (size_t i = 0; i < COUNT_OF(deadlines); i++) {
        countdown = 1;
        deadline_set(&deadlines[i], &counter.task, times[i]);
        assert_false(countdown || deadlines[i].passed);
    }
    while (!deadlines[0].passed)
        uv_run(loop_uv(), UV_RUN_ONCE);
    assert_true(deadlines[1].passed && !deadlines[2].passed && loop_now() - start >= times[0]);
    for (size_t i = 0; i < COUNT_OF(deadlines); i++)
        deadline_clear(&deadlines[i]);
    loop_close();
}

static struct deadline patience;

static void spin(struct task *task)
{
    if (!patience.passed)
        task_wake(task);
}

static void lets_timers_past_a_busy_task(void **state)
{
    (void)state;
    open_loop();
    struct task busy = {.run = spin};
    deadline_set(&patience, &busy, 5);
    task_wake(&busy);
    loop_run();
    assert_true(patience.passed);
    deadline_clear(&patience);
    loop_close();
}

static int dropped;

static void drop(struct resident *resident)
{
    dropped++;
    free(resident);
}

static void drops_the_residents_that_remain(void **state)
{
    (void)state;
    open_loop();
    struct resident gone = {0};
    resident_join(calloc(1, sizeof gone), drop);
    resident_join(&gone, drop);
    resident_leave(&gone);
    loop_close();
    assert_int_equal(dropped, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_a_woken_task_once_and_later),
        cmocka_unit_test(moves_and_clears_deadlines),
        cmocka_unit_test(keeps_deadlines_without_memory),
        cmocka_unit_test(lets_timers_past_a_busy_task),
        cmocka_unit_test(drops_the_residents_that_remain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
