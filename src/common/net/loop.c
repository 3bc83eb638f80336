#include "common/net/loop.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/buf.h"

enum {
    TASKS_PER_TURN = 4096
}; /* then sockets and timers get their turn */

static _Thread_local struct {
    uv_loop_t uv;
    uv_idle_t idle; /* active while tasks wait, which keeps the loop from sleeping */
    struct list ready;
    struct list residents;
    uv_timer_t spare;    /* for all the deadlines that got no memory for a timer of their own */
    struct list sharing; /* those that have yet to pass */
    bool has_conduit;
    int conduit[2];
    uv_signal_t signals[3];
    size_t signal_count;
} loop;

static void run_tasks(uv_idle_t *idle)
{
    struct list *link;
    for (int i = 0; i < TASKS_PER_TURN && (link = list_pop(&loop.ready)); i++) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
    if (!list_first(&loop.ready))
        uv_idle_stop(idle);
}

bool loop_open(struct error *error)
{
    int result = uv_loop_init(&loop.uv);
    if (result < 0)
        return fail(error, CHECK_INTERNAL, "cannot make an event loop: %s", uv_strerror(result));
    uv_idle_init(&loop.uv, &loop.idle);
    uv_timer_init(&loop.uv, &loop.spare);
    return true;
}

void loop_run(void)
{
    uv_run(&loop.uv, UV_RUN_DEFAULT);
}

void loop_stop(void)
{
    uv_stop(&loop.uv);
}

static void drop_residents(void)
{
    for (struct list *link; (link = list_pop(&loop.residents));) {
        struct resident *resident = CONTAINER_OF(link, struct resident, link);
        resident->drop(resident);
    }
}

bool loop_catch_signals(bool hang_up, uv_signal_cb handler, void *context, struct error *error)
{
    const int numbers[] = {SIGTERM, SIGINT, hang_up ? SIGHUP : 0, 0};
    for (const int *number = numbers; *number; number++) {
        uv_signal_t *handle = &loop.signals[loop.signal_count];
        int result = uv_signal_init(&loop.uv, handle);
        loop.signal_count += result == 0;
        handle->data = context;
        if (result < 0 || (result = uv_signal_start(handle, handler, *number)) < 0)
            return fail(error, CHECK_INTERNAL, "cannot catch signals: %s", uv_strerror(result));
    }
    return true;
}

void loop_close(void)
{
    while (loop.signal_count) {
        uv_signal_t *handle = &loop.signals[--loop.signal_count];
        int number = handle->signum;
        uv_close((uv_handle_t *)handle, NULL);
        signal(number, SIG_IGN);
    }

    do
        drop_residents();
    while (uv_run(&loop.uv, UV_RUN_ONCE) || list_first(&loop.residents));
    uv_close((uv_handle_t *)&loop.idle, NULL);
    uv_close((uv_handle_t *)&loop.spare, NULL);
    uv_run(&loop.uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop.uv);
    loop_drop_conduit();
    buf_release_pool();
}

uv_loop_t *loop_uv(void)
{
    return &loop.uv;
}

const int *loop_conduit(void)
{
    if (!loop.has_conduit && pipe2(loop.conduit, O_NONBLOCK | O_CLOEXEC) == 0) {
        loop.has_conduit = true;
        fcntl(loop.conduit[0], F_SETPIPE_SZ,
              CONDUIT_SIZE); /* a smaller one only takes more calls */
    }
    return loop.has_conduit ? loop.conduit : NULL;
}

void loop_drop_conduit(void)
{
    if (loop.has_conduit) {
        close(loop.conduit[0]);
        close(loop.conduit[1]);
    }
    loop.has_conduit = false;
}

uint64_t loop_now(void)
{
    return uv_now(&loop.uv);
}

void task_wake(struct task *task)
{
    if (!task || list_linked(&task->link))
        return;
    list_append(&loop.ready, &task->link);
    uv_idle_start(&loop.idle, run_tasks);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

static void pass(struct deadline *deadline)
{
    deadline->passed = true;
    task_wake(deadline->task);
}

static void on_timer(uv_timer_t *timer)
{
    pass(timer->data);
}

/* Passes the sharing deadlines that are due, and sets the spare timer for the next. */
static void on_spare(uv_timer_t *spare)
{
    uint64_t next = UINT64_MAX;
    LIST_EACH (link, &loop.sharing) {
        struct deadline *deadline = CONTAINER_OF(link, struct deadline, link);
        if (deadline->due <= loop_now()) {
            list_remove(link);
            pass(deadline);
        } else if (deadline->due < next) {
            next = deadline->due;
        }
    }
    if (list_first(&loop.sharing))
        uv_timer_start(spare, on_spare, next - loop_now(), 0);
}

static uv_timer_t *timer_for(struct deadline *deadline)
{
    uv_timer_t *timer = malloc(sizeof *timer);
    if (!timer)
        return &loop.spare;
    uv_timer_init(&loop.uv, timer);
    timer->data = deadline;
    return timer;
}

void deadline_set(struct deadline *deadline, struct task *task, uint64_t milliseconds)
{
    deadline->task = task;
    deadline->passed = false;
    if (!deadline->timer)
        deadline->timer = timer_for(deadline);
    if (deadline->timer != &loop.spare) {
        uv_timer_start(deadline->timer, on_timer, milliseconds, 0);
        return;
    }
    deadline->due = milliseconds < UINT64_MAX - loop_now() ? loop_now() + milliseconds : UINT64_MAX;
    list_remove(&deadline->link);
    list_append(&loop.sharing, &deadline->link);
    uv_timer_start(&loop.spare, on_spare, 0, 0);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void deadline_clear(struct deadline *deadline)
{
    if (deadline->timer == &loop.spare) {
        list_remove(&deadline->link);
        if (!list_first(&loop.sharing))
            uv_timer_stop(&loop.spare);
    } else if (deadline->timer) {
        uv_close((uv_handle_t *)deadline->timer, free_handle);
    }
    *deadline = (struct deadline){0};
}

void resident_join(struct resident *resident, void (*drop)(struct resident *))
{
    resident->drop = drop;
    list_append(&loop.residents, &resident->link);
}

void resident_leave(struct resident *resident)
{
    list_remove(&resident->link);
}

uint64_t descriptors_raise_limit(void)
{
    struct rlimit limit = {0};
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit.rlim_max;
}
