#include "common/net/loop.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/buf.h"

enum {
    TASKS_PER_TURN = 4096, /* then sockets and timers get their turn */
    SHARE_MIN_NS = 2 * 1000 * 1000,
    SHARE_MAX_NS = 50 * 1000 * 1000,
    NEW_EVERY = 8, /* peers that drag out their handshakes cannot keep new ones from starting */
};

/* The state of task_take_turn(). Times are in nanoseconds. */
struct turns {
    struct list lines[TURN_NEW + 1];
    struct task *running;
    bool called;         /* the running task comes from a line */
    uint64_t began;      /* its costly work, or 0 */
    uint64_t spent;      /* in this turn of the loop */
    uint64_t left_at;    /* when the last turn left some in line, or 0 */
    unsigned passed_new; /* how many went first since a new one did */
};

static _Thread_local struct {
    uv_loop_t uv;
    uv_idle_t idle; /* active while tasks wait, which keeps the loop from sleeping */
    struct list ready, last;
    struct turns turns;
    struct list residents;
    uv_timer_t spare;    /* for all the deadlines that got no memory for a timer of their own */
    struct list sharing; /* those that have yet to pass */
    bool has_conduit;
    int conduit[2];
    uv_signal_t signals[3];
    size_t signal_count;
} loop;

static void run_task(struct task *task, bool called)
{
    struct turns *turns = &loop.turns;
    turns->running = task;
    turns->called = called;
    task->run(task);
    if (turns->began)
        turns->spent += uv_hrtime() - turns->began;
    turns->began = 0;
    turns->running = NULL;
}

static void run_ready(int *allowed)
{
    for (struct list *link; *allowed > 0 && (link = list_pop(&loop.ready)); --*allowed)
        run_task(CONTAINER_OF(link, struct task, link), false);
}

static void run_ready_and_last(int *allowed)
{
    do {
        run_ready(allowed);
        for (struct list *link; (link = list_pop(&loop.last));)
            run_task(CONTAINER_OF(link, struct task, link), false);
    } while (*allowed > 0 && list_first(&loop.ready));
}

static bool is_anyone_in_line(void)
{
    return list_first(&loop.turns.lines[TURN_UNDER_WAY]) || list_first(&loop.turns.lines[TURN_NEW]);
}

static struct task *next_in_line(struct turns *turns)
{
    bool is_new = !list_first(&turns->lines[TURN_UNDER_WAY]) ||
                  (list_first(&turns->lines[TURN_NEW]) && ++turns->passed_new >= NEW_EVERY);
    if (is_new)
        turns->passed_new = 0;
    struct list *link = list_pop(&turns->lines[is_new ? TURN_NEW : TURN_UNDER_WAY]);
    return CONTAINER_OF(link, struct task, in_line);
}

static void run_lines(struct turns *turns, int *allowed)
{
    uint64_t others = turns->left_at ? uv_hrtime() - turns->left_at : 0;
    uint64_t share = others < SHARE_MIN_NS   ? SHARE_MIN_NS
                     : others > SHARE_MAX_NS ? SHARE_MAX_NS
                                             : others;
    for (int i = 0; i < TASKS_PER_TURN && turns->spent < share && is_anyone_in_line(); i++) {
        run_task(next_in_line(turns), true);
        run_ready_and_last(allowed); /* which sends what it wrote */
    }
}

static void run_tasks(uv_idle_t *idle)
{
    struct turns *turns = &loop.turns;
    int allowed = TASKS_PER_TURN;
    turns->spent = 0;
    run_ready_and_last(&allowed);
    if (is_anyone_in_line())
        run_lines(turns, &allowed);
    turns->left_at = is_anyone_in_line() ? uv_hrtime() : 0;
    if (!list_first(&loop.ready) && !turns->left_at)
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

static void enqueue(struct list *queue, struct task *task)
{
    if (!task || list_linked(&task->link))
        return;
    list_append(queue, &task->link);
    uv_idle_start(&loop.idle, run_tasks);
}

void task_wake(struct task *task)
{
    enqueue(&loop.ready, task);
}

void task_wake_last(struct task *task)
{
    enqueue(&loop.last, task);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
    list_remove(&task->in_line);
}

bool task_take_turn(struct task *task, enum turn_kind turn)
{
    struct turns *turns = &loop.turns;
    if (!task || task != turns->running)
        return true;
    uint64_t now = uv_hrtime();
    /* One task may drive many handshakes, so even a run that has its turn comes to an end. */
    bool granted = turns->began
                       ? now - turns->began < SHARE_MIN_NS
                       : turns->called || (turns->spent < SHARE_MIN_NS && !is_anyone_in_line());
    if (granted && !turns->began)
        turns->began = now;
    if (!granted && !list_linked(&task->in_line))
        list_append(&turns->lines[turn], &task->in_line);
    return granted;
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
    list_move(&deadline->link, &loop.sharing);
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
