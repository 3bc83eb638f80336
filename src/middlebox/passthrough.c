/* The mode passthrough: the connection's bytes go to the next hop unopened. */
#include "common/net/pipe_relay.h"
#include "middlebox/connection.h"
#include "middlebox/loops.h"

struct passthrough {
    struct loop_mark mark;
    struct dial *dial;
    struct joint joint; /* the client's pipe, then the next hop's */
    uint64_t bytes_seen, active_at;
};

static enum io start(struct connection *connection, struct passthrough *through)
{
    struct visit *visit = &connection->visit;
    if (!loop_mark_set(&through->mark, connection->route, &visit->greeting->tls)) {
        error_set(&visit->error, CHECK_ROUTE, "the route for %s leads back to this middlebox",
                  visit->name);
        return IO_FAILED;
    }
    deadline_clear(&visit->deadline); /* the dial has its own */
    through->dial = dial_start(&connection->next, &visit->task);
    return through->dial || fail_memory(&visit->error) ? IO_OK : IO_FAILED;
}

static enum io connect_next(struct visit *visit, struct passthrough *through)
{
    enum io result = dial_poll(through->dial, &through->joint.pipes[1], &visit->error);
    if (result == IO_FAILED)
        error_prefix(&visit->error, "next hop");
    if (result != IO_OK)
        return result;
    dial_free(through->dial);
    through->dial = NULL;
    through->joint.pipes[0] = visit->pipe;
    visit->pipe = NULL;
    visit_establish(visit);
    through->active_at = loop_now();
    deadline_set(&visit->deadline, &visit->task, visit->settings->tunnel_idle_ms);
    return IO_OK;
}

/* Leaves the deadline passed only if nothing has moved for the whole time. */
static void note_activity(struct visit *visit, struct passthrough *through)
{
    uint64_t bytes = through->joint.bytes[0] + through->joint.bytes[1];
    if (bytes != through->bytes_seen)
        through->active_at = loop_now();
    through->bytes_seen = bytes;
    uint64_t due = through->active_at + visit->settings->tunnel_idle_ms;
    if (visit->deadline.passed && due > loop_now())
        deadline_set(&visit->deadline, &visit->task, due - loop_now());
}

static enum io step(struct connection *connection)
{
    struct passthrough *through = connection->state;
    if (!through->joint.pipes[0])
        return through->dial ? connect_next(&connection->visit, through)
                             : start(connection, through);
    /* How the two ends part is their business: many clients just reset. */
    struct error ignored;
    enum io result = joint_run(&through->joint, &ignored);
    note_activity(&connection->visit, through);
    if (through->joint.bytes[1])
        loop_mark_clear(&through->mark);
    return result;
}

static void time_out(struct connection *connection)
{
    error_set(&connection->visit.error, CHECK_TIMEOUT,
              "the connection was idle for %g s (timeouts: tunnel-idle)",
              (double)connection->visit.settings->tunnel_idle_ms / 1000);
}

static void end(struct connection *connection)
{
    struct visit *visit = &connection->visit;
    struct passthrough *through = connection->state;
    if (through->joint.pipes[0]) {
        /* We saw no party and no segment, and audited nothing. */
        static const struct path unopened = {.verdict = VERDICT_PLAIN};
        visit_log(visit, &unopened, through->joint.bytes[1]);
        visit->error.check = CHECK_NONE;
    }
    loop_mark_clear(&through->mark);
    dial_free(through->dial);
    joint_close(&through->joint);
    visit_end(visit, connection->middlebox->name);
}

const struct handler passthrough_handler = {sizeof(struct passthrough), step, time_out, end};
