#include "common/net/pipe_relay.h"

#include "common/net/socket.h"

enum {
    CHUNK = 128 * 1024
};

static enum io copy(struct pipe *source, struct pipe *sink, size_t *moved)
{
    struct buf chunk = {0};
    enum io result = pipe_fill(source, &chunk, CHUNK);
    pipe_write(sink, buf_span(&chunk));
    *moved = buf_len(&chunk);
    buf_clear(&chunk);
    return result;
}

static bool move(struct joint *joint, int from, struct error *error)
{
    struct pipe *source = joint->pipes[from];
    struct pipe *sink = joint->pipes[!from];
    while (!joint->ended[from]) {
        struct pipe *asked = sink;
        size_t moved = 0;
        enum io result = pipe_room(sink);
        if (result == IO_OK) {
            asked = source;
            result = (socket_can_splice(source, sink) ? socket_splice : copy)(source, sink, &moved);
        }
        if (result == IO_WAIT)
            break;
        if (result == IO_FAILED) {
            *error = asked->error;
            return false;
        }
        joint->bytes[from] += moved;
        if (result == IO_END) {
            joint->ended[from] = true;
            pipe_shutdown(sink);
        }
    }
    return true;
}

enum io joint_run(struct joint *joint, struct error *error)
{
    /* Try both: a pipe that can no longer be written may still have bytes to deliver. */
    bool forward = move(joint, 0, error);
    if (!move(joint, 1, error) || !forward)
        return IO_FAILED;
    return joint->ended[0] && joint->ended[1] ? IO_END : IO_WAIT;
}

void joint_close(struct joint *joint)
{
    for (int i = 0; i < 2; i++) {
        (joint->ended[!i] ? pipe_close : pipe_abort)(joint->pipes[i]);
        joint->pipes[i] = NULL;
    }
}
