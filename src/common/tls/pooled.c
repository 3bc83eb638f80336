#include "common/tls/pooled.h"

#include <stdlib.h>

#include "common/tls/connection.h"

struct pooled_pipe {
    struct pipe pipe;
    struct tls_facts facts;
};

static enum io pooled_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    return io_outcome(pipe_read(pipe->lower, into, size, got), &pipe->lower->error, &pipe->error);
}

static void pooled_write(struct pipe *pipe, struct span bytes)
{
    pipe_write(pipe->lower, bytes);
}

static enum io pooled_room(struct pipe *pipe)
{
    return io_outcome(pipe_room(pipe->lower), &pipe->lower->error, &pipe->error);
}

static void pooled_shutdown(struct pipe *pipe)
{
    pipe_shutdown(pipe->lower);
}

static void pooled_close(struct pipe *pipe, bool clean)
{
    struct pooled_pipe *pooled = CONTAINER_OF(pipe, struct pooled_pipe, pipe);
    (clean ? pipe_close : pipe_abort)(pipe->lower);
    identity_release(pooled->facts.peer);
    free(pooled);
}

static const struct pipe_ops pooled_ops = {pooled_read,     pooled_write, pooled_room,
                                           pooled_shutdown, pooled_close, NULL};

struct pipe *tls_pooled(struct pipe *stream, struct pipe *connection, struct span context,
                        struct error *error)
{
    const struct tls_facts *shared = tls_facts(connection);
    struct pooled_pipe *pooled = malloc(sizeof *pooled);
    if (!pooled) {
        pipe_abort(stream);
        return fail_memory_null(error);
    }
    *pooled =
        (struct pooled_pipe){.pipe = {.ops = &pooled_ops, .owner = stream->owner, .lower = stream},
                             .facts = {.protocol = PROTOCOL_CHANNEL,
                                       .params = shared->params,
                                       .peer = shared->peer ? identity_hold(shared->peer) : NULL,
                                       .own = shared->own}};
    pooled->facts.params.shared = true;
    if (tls_export_binding(tls_of(connection), context, pooled->facts.params.binding, error))
        return &pooled->pipe;
    pipe_abort(&pooled->pipe);
    return NULL;
}

struct tls_facts *tls_pooled_facts(struct pipe *pipe)
{
    return pipe->ops == &pooled_ops ? &CONTAINER_OF(pipe, struct pooled_pipe, pipe)->facts : NULL;
}
