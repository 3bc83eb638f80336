#include "common/channel/handshake_io.h"

#include "common/audit/handshake/notice.h"
#include "common/channel/carrier.h"

enum {
    READ_SIZE = 16 * 1024
};

enum io handshake_io_read(struct pipe *pipe, enum message_type expected, struct buf *message,
                          struct error *error)
{
    size_t len;
    enum scan scan;
    while ((scan = message_scan(buf_span(message), expected, &len, error)) == SCAN_MORE) {
        enum io input = pipe_fill(pipe, message, READ_SIZE);
        if (input == IO_WAIT)
            return IO_WAIT;
        if (input == IO_OK)
            continue;
        if (input == IO_FAILED && pipe->error.check != CHECK_TRUNCATED)
            *error = pipe->error;
        else
            error_set(error, CHECK_CONNECTION, "the connection closed before %s",
                      message_name(expected));
        return IO_FAILED;
    }
    if (scan == SCAN_REFUSED)
        return IO_FAILED;
    if (!task_take_turn(pipe->owner, TURN_UNDER_WAY))
        return IO_WAIT;
    struct buf rest = {0};
    buf_put(&rest, span_after(buf_span(message), len));
    pipe_unread(pipe, &rest);
    message->end = message->start + len;
    return IO_OK;
}

void handshake_io_refuse(struct pipe *pipe, const struct error *why, const char *self)
{
    if (!pipe)
        return;
    struct buf message = {0};
    notice_write(&message, why, self);
    if (!message.failed)
        pipe_write(pipe, buf_span(&message));
    buf_clear(&message);
    pipe_close(pipe);
}

void handshake_io_refuse_confirm(struct pipe *pipe, const struct error *why, const char *self)
{
    struct error ignored;
    if (pipe)
        session_close(carrier_session(pipe, SIDE_SERVER, &SESSION_LIMITS_DEFAULT, self, &ignored),
                      why);
}
