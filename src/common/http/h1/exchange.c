#include "common/base/spares.h"
#include "common/http/h1/private.h"
#include "common/net/socket.h"

static struct http1_exchange *self_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct http1_exchange, exchange);
}

static enum io http1_read(struct exchange *exchange, struct part *part)
{
    struct http1_exchange *self = self_of(exchange);
    if (self->http1 && self->input_held)
        task_wake(&self->http1->task);
    self->input_held = self->paused = false;
    if (part_queue_lend(&self->in, part))
        return IO_OK;
    if (self->ended)
        return IO_END;
    return exchange->error.check ? IO_FAILED : IO_WAIT;
}

static void http1_write(struct exchange *exchange, const struct part *part)
{
    struct http1 *http1 = self_of(exchange)->http1;
    if (http1 && !http1->over)
        http1_send(http1, part);
}

static enum io http1_room(struct exchange *exchange)
{
    struct http1_exchange *self = self_of(exchange);
    struct http1 *http1 = self->http1;
    if (exchange->error.check)
        return IO_FAILED;
    if (self->unwanted)
        return IO_END;
    if (!http1 || http1->turn.output == PHASE_DONE)
        return IO_OK;
    if (http1->turn.output == PHASE_UNDECIDED && !http1->turn.remaining)
        return IO_WAIT;
    /* What a broken pipe means for the exchange depends on what can still be read from it. */
    self->room_wanted = pipe_room(http1->pipe) != IO_OK;
    return self->room_wanted ? IO_WAIT : IO_OK;
}

static void http1_pause(struct exchange *exchange)
{
    self_of(exchange)->paused = true;
    part_queue_take_back(&self_of(exchange)->in);
}

static uint64_t http1_progress(struct exchange *exchange)
{
    struct http1 *http1 = self_of(exchange)->http1;
    return http1 && !http1->over ? socket_delivered(http1->pipe) : 0;
}

static void http1_close(struct exchange *exchange, const struct error *why)
{
    struct http1_exchange *self = self_of(exchange);
    if (self->http1)
        http1_exchange_gone(self->http1, why);
    part_queue_clear(&self->in);
    state_free(self, sizeof *self);
}

static const struct exchange_ops ops = {http1_read,           http1_write,
                                        http1_room,           http1_close,
                                        .pause = http1_pause, .progress = http1_progress};

bool http1_exchange_new(struct http1 *http1)
{
    http1->current = state_new(sizeof *http1->current);
    if (!http1->current)
        return false;
    http1->current->exchange.ops = &ops;
    http1->current->http1 = http1;
    return true;
}
