/* The mode passthrough: the connection's bytes go to the next hop unopened. */
#include "common/net/pipe_relay.h"
#include "middlebox/connection.h"
#include "middlebox/loops.h"

struct passthrough {
    struct loop_mark mark;
    struct dial *dial;
    struct pipe_relay relay; /* the client's pipe, then the next hop's */
    uint64_t bytes_seen, active_at;
};

static enum io start(struct middlebox_connection *connection, struct passthrough *through)
{
    struct inbound *inbound = &connection->inbound;
    if (!loop_mark_set(&through->mark, connection->route, &inbound->greeting->tls))
        return fail_io(&inbound->error, CHECK_ROUTE,
                       "the route for %s leads back to this middlebox", inbound->name);
    deadline_clear(&inbound->deadline); /* the dial has its own */
    through->dial = dial_start(&connection->next, &inbound->task);
    return through->dial ? IO_OK : fail_io_memory(&inbound->error);
}

static enum io connect_next(struct inbound *inbound, struct passthrough *through)
{
    enum io result = dial_poll(through->dial, &through->relay.pipes[1], &inbound->error);
    if (result == IO_FAILED)
        error_prefix(&inbound->error, "next hop");
    if (result != IO_OK)
        return result;
    dial_free(through->dial);
    through->dial = NULL;
    through->relay.pipes[0] = inbound->pipe;
    inbound->pipe = NULL;
    inbound_establish(inbound);
    through->active_at = loop_now();
    deadline_set(&inbound->deadline, &inbound->task, inbound->settings->tunnel_idle_ms);
    return IO_OK;
}

/* Leaves the deadline passed only if nothing has moved for the whole time. */
static void note_activity(struct inbound *inbound, struct passthrough *through)
{
    uint64_t bytes = through->relay.bytes[0] + through->relay.bytes[1];
    if (bytes != through->bytes_seen)
        through->active_at = loop_now();
    through->bytes_seen = bytes;
    uint64_t due = through->active_at + inbound->settings->tunnel_idle_ms;
    if (inbound->deadline.passed && due > loop_now())
        deadline_set(&inbound->deadline, &inbound->task, due - loop_now());
}

static enum io step(struct middlebox_connection *connection)
{
    struct passthrough *through = connection->state;
    if (!through->relay.pipes[0])
        return through->dial ? connect_next(&connection->inbound, through)
                             : start(connection, through);
    /* How the two ends part is their business: many clients just reset. */
    struct error ignored;
    enum io result = pipe_relay_run(&through->relay, &ignored);
    note_activity(&connection->inbound, through);
    if (through->relay.bytes[1])
        loop_mark_clear(&through->mark);
    return result;
}

static void time_out(struct middlebox_connection *connection)
{
    error_set(&connection->inbound.error, CHECK_TIMEOUT,
              "the connection was idle for %g s (timeouts: tunnel-idle)",
              (double)connection->inbound.settings->tunnel_idle_ms / 1000);
}

static void end(struct middlebox_connection *connection)
{
    struct inbound *inbound = &connection->inbound;
    struct passthrough *through = connection->state;
    if (through->relay.pipes[0]) {
        /* We saw no party and no segment, and audited nothing. */
        static const struct path unopened = {.verdict = VERDICT_PLAIN};
        inbound_log(inbound, &unopened, through->relay.bytes[1]);
        inbound->error.check = CHECK_NONE;
    }
    loop_mark_clear(&through->mark);
    dial_free(through->dial);
    pipe_relay_close(&through->relay);
    inbound_end(inbound, connection->middlebox->name);
}

const struct handler passthrough_handler = {sizeof(struct passthrough), step, time_out, end};
