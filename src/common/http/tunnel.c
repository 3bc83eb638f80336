#include "common/http/tunnel.h"

#include <stdlib.h>

#include "common/base/head.h"

enum {
    LINGER_MS = 60 * 1000 /* after a clean close: how long the peer has to end its direction */
};

struct tunnel {
    struct pipe pipe;
    struct task task; /* passes the exchange's wake-ups on */
    struct exchange *exchange;
    struct tunnel_carrier carrier; /* may be zeroed */
    unsigned status;               /* of the final head, once it has come */
    struct span data;              /* what is left of the part last read */
    bool write_ended;

    /* While it lingers. */
    struct resident resident;
    struct deadline deadline;
};

static struct tunnel *tunnel_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct tunnel, pipe);
}

static void pass_wake(struct task *task)
{
    struct tunnel *tunnel = CONTAINER_OF(task, struct tunnel, task);
    tunnel->pipe.leaving =
        tunnel->carrier.session && session_bottom(tunnel->carrier.session)->peer_leaving;
    task_wake(tunnel->pipe.owner);
}

static enum io outcome(struct tunnel *tunnel, enum io result)
{
    return io_outcome(result, &tunnel->exchange->error, &tunnel->pipe.error);
}

static enum io refuse_answer(const char *name, unsigned status, struct error *error)
{
    return fail_io(error, CHECK_STATUS, "%s refused the tunnel with %u %s",
                   name ? name : "the peer", status, status_reason(status));
}

enum io tunnel_read_answer(struct exchange *exchange, struct part *part, unsigned *status,
                           struct error *error)
{
    struct head head = {0};
    while (head.status < 200) {
        enum io result = io_outcome(exchange_read(exchange, part), &exchange->error, error);
        if (result != IO_OK)
            return result;
        if (!head_parse(part->payload, DIRECTION_RESPONSE, &head, error))
            return IO_FAILED;
    }
    *status = head.status;
    return head.status < 300 ? IO_OK : refuse_answer(NULL, head.status, error);
}

enum io tunnel_opened(struct pipe *pipe, unsigned *status)
{
    struct tunnel *tunnel = tunnel_of(pipe);
    const struct tunnel_carrier *carrier = &tunnel->carrier;
    struct part part;
    enum io result =
        tunnel->status ? IO_OK
                       : tunnel_read_answer(tunnel->exchange, &part, &tunnel->status, &pipe->error);
    if (status)
        *status = tunnel->status;
    if (tunnel->status < 300)
        return result;
    return refuse_answer(carrier->refuser ? carrier->refuser(carrier->session, tunnel->exchange)
                                          : NULL,
                         tunnel->status, &pipe->error);
}

static enum io tunnel_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    struct tunnel *tunnel = tunnel_of(pipe);
    enum io result = tunnel_opened(pipe, NULL);
    while (result == IO_OK && !tunnel->data.len) {
        struct part part;
        result = outcome(tunnel, exchange_read(tunnel->exchange, &part));
        if (result == IO_OK && part.type == PART_DATA)
            tunnel->data = part.payload;
    }
    if (result != IO_OK)
        return result;
    *got = span_first(tunnel->data, size).len;
    memcpy(into, tunnel->data.data, *got);
    tunnel->data = span_after(tunnel->data, *got);
    return IO_OK;
}

static void tunnel_write(struct pipe *pipe, struct span bytes)
{
    struct tunnel *tunnel = tunnel_of(pipe);
    if (!tunnel->write_ended)
        exchange_write(tunnel->exchange, &(struct part){.type = PART_DATA, .payload = bytes});
}

static enum io tunnel_room(struct pipe *pipe)
{
    struct tunnel *tunnel = tunnel_of(pipe);
    enum io result = outcome(tunnel, exchange_room(tunnel->exchange));
    if (result != IO_END)
        return result;
    if (tunnel_opened(pipe, NULL) != IO_FAILED)
        error_set(&pipe->error, CHECK_CONNECTION, "the peer has closed the tunnel");
    return IO_FAILED;
}

static void tunnel_shutdown(struct pipe *pipe)
{
    struct tunnel *tunnel = tunnel_of(pipe);
    if (!tunnel->write_ended)
        exchange_write(tunnel->exchange, &(struct part){.type = PART_DATA, .end = true});
    tunnel->write_ended = true;
}

static void destroy(struct resident *resident)
{
    struct tunnel *tunnel = CONTAINER_OF(resident, struct tunnel, resident);
    exchange_close(tunnel->exchange, NULL);
    session_close(tunnel->carrier.session, NULL);
    resident_leave(resident);
    deadline_clear(&tunnel->deadline);
    task_cancel(&tunnel->task);
    free(tunnel);
}

static void linger(struct task *task)
{
    struct tunnel *tunnel = CONTAINER_OF(task, struct tunnel, task);
    struct part discarded;
    enum io result;
    do
        result = exchange_read(tunnel->exchange, &discarded);
    while (result == IO_OK);
    if (result != IO_WAIT || tunnel->deadline.passed)
        destroy(&tunnel->resident);
}

static void tunnel_close(struct pipe *pipe, bool clean)
{
    struct tunnel *tunnel = tunnel_of(pipe);
    if (clean)
        tunnel_shutdown(pipe);
    if (!clean || !tunnel->carrier.lingers) {
        destroy(&tunnel->resident);
        return;
    }
    tunnel->task.run = linger;
    resident_join(&tunnel->resident, destroy);
    deadline_set(&tunnel->deadline, &tunnel->task, LINGER_MS);
    task_wake(&tunnel->task);
}

static const struct pipe_ops tunnel_ops = {tunnel_read,     tunnel_write, tunnel_room,
                                           tunnel_shutdown, tunnel_close, NULL};

/* Clears `head`. */
static struct tunnel *tunnel_new(struct exchange *exchange, struct buf *head,
                                 struct tunnel_carrier carrier, struct error *error)
{
    struct tunnel *tunnel = head->failed ? NULL : calloc(1, sizeof *tunnel);
    if (tunnel) {
        tunnel->pipe.ops = &tunnel_ops;
        tunnel->task.run = pass_wake;
        tunnel->exchange = exchange;
        tunnel->carrier = carrier;
        exchange_watch(exchange, &tunnel->task);
        if (carrier.session)
            session_watch(carrier.session, &tunnel->task);
        exchange_write(exchange, &(struct part){.type = PART_HEAD, .payload = buf_span(head)});
    } else {
        fail_memory(error);
        exchange_close(exchange, error);
        session_close(carrier.session, error);
    }
    buf_clear(head);
    return tunnel;
}

static struct pipe *ask(struct exchange *exchange, struct tunnel_carrier carrier,
                        const char *target, struct span fields, struct error *error)
{
    struct buf head = {0};
    fields_add_text(&head, ":method", "CONNECT");
    fields_add_text(&head, ":authority", target);
    buf_put(&head, fields);
    struct tunnel *tunnel = tunnel_new(exchange, &head, carrier, error);
    return tunnel ? &tunnel->pipe : NULL;
}

struct pipe *tunnel_ask(struct exchange *exchange, const char *target, struct error *error)
{
    return ask(exchange, (struct tunnel_carrier){.lingers = true}, target, span_of(NULL, 0), error);
}

struct pipe *tunnel_open(struct tunnel_carrier carrier, const char *target, struct span fields,
                         struct error *error)
{
    struct exchange *exchange;
    if (session_open(carrier.session, &exchange) != IO_OK) {
        fail_memory(error);
        session_close(carrier.session, error);
        return NULL;
    }
    return ask(exchange, carrier, target, fields, error);
}

struct pipe *tunnel_accept(struct exchange *exchange, struct error *error)
{
    struct buf head = {0};
    fields_add_text(&head, ":status", "200");
    struct tunnel *tunnel = tunnel_new(exchange, &head, (struct tunnel_carrier){0}, error);
    if (!tunnel)
        return NULL;
    tunnel->status = 200;
    return &tunnel->pipe;
}

const struct exchange *tunnel_exchange(struct pipe *pipe)
{
    return tunnel_of(pipe)->exchange;
}
