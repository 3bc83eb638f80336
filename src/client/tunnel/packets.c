/* `tun`: one device for the whole run, and one tunnel after another for its packets. */
#include <stdlib.h>
#include <unistd.h>

#include "client/tunnel/commands.h"
#include "client/tunnel/leg.h"
#include "common/http/backoff.h"
#include "common/http/tunnel.h"
#include "common/net/tun.h"

enum {
    BATCH_BYTES = 48 * 1024, /* packets are gathered up to this before they are sent */
};

enum packets_state {
    PAUSING,
    AWAITING_ANSWER,
    CARRYING,
};

struct packets {
    struct task task;
    struct resident resident;
    struct local *local;
    struct tun tun;
    uv_poll_t poll; /* active only while a read of the device is awaited */
    enum packets_state state;
    struct leg leg;
    struct buf arriving;
    uint64_t bytes;
    uint64_t up_since; /* of the latest tunnel; 0 before the first */
    struct backoff backoff;
    struct deadline pause;
    struct error error;
};

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    uv_poll_stop(poll);
    task_wake(&((struct packets *)poll->data)->task);
}

static enum io send_batch(struct packets *packets)
{
    struct pipe *pipe = packets->leg.pipe;
    enum io result = pipe_room(pipe);
    if (result == IO_FAILED)
        packets->error = pipe->error;
    if (result != IO_OK)
        return result;
    uint8_t batch[BATCH_BYTES + TUN_FRAME_MAX];
    size_t len = 0;
    size_t size;
    while (len < BATCH_BYTES &&
           (result = tun_read(&packets->tun, batch + len, &size, &packets->error)) == IO_OK)
        len += size;
    pipe_write(pipe, span_of(batch, len));
    if (result == IO_WAIT)
        uv_poll_start(&packets->poll, UV_READABLE, on_readable);
    return result;
}

static enum io receive_batch(struct packets *packets)
{
    struct pipe *pipe = packets->leg.pipe;
    size_t before = buf_len(&packets->arriving);
    enum io result = pipe_fill(pipe, &packets->arriving, PART_MAX);
    if (result == IO_FAILED)
        packets->error = pipe->error;
    if (result == IO_END)
        error_set(&packets->error, CHECK_CONNECTION, "the server ended it");
    packets->bytes += buf_len(&packets->arriving) - before;
    tun_write(&packets->tun, &packets->arriving, NULL);
    return result == IO_END ? IO_FAILED : result;
}

static enum io carry(struct packets *packets)
{
    enum io in = receive_batch(packets);
    enum io out = in == IO_FAILED ? IO_FAILED : send_batch(packets);
    return out == IO_WAIT ? in : out;
}

static enum io ask(struct packets *packets)
{
    if (packets->pause.timer && !packets->pause.passed)
        return IO_WAIT;
    packets->state = AWAITING_ANSWER;
    return leg_open(&packets->leg, packets->local, &packets->task, &packets->error) ? IO_OK
                                                                                    : IO_FAILED;
}

static enum io await_answer(struct packets *packets)
{
    enum io result = tunnel_opened(packets->leg.pipe, NULL);
    if (result == IO_FAILED)
        packets->error = packets->leg.pipe->error;
    if (result == IO_OK) {
        packets->state = CARRYING;
        packets->up_since = loop_now();
        local_say(packets->local, "%s is connected", packets->tun.name);
    }
    return result;
}

static void end_tunnel(struct packets *packets, const struct error *error)
{
    leg_report(&packets->leg, packets->local, packets->bytes, error);
    (error ? pipe_abort : pipe_close)(packets->leg.pipe);
    packets->leg.pipe = NULL;
    packets->bytes = 0;
    buf_clear(&packets->arriving);
    packets->state = PAUSING;
}

/* A refusal before anything has worked is a mistake to correct, and waiting will not help. */
static bool is_hopeless(const struct packets *packets)
{
    bool refused = check_is_refusal(packets->error.check) || leg_status(&packets->leg) / 100 == 4;
    return packets->error.check == CHECK_OUTPUT || (refused && !packets->up_since);
}

static void run(struct task *task)
{
    struct packets *packets = CONTAINER_OF(task, struct packets, task);
    enum io result;
    do
        result = packets->state == PAUSING           ? ask(packets)
                 : packets->state == AWAITING_ANSWER ? await_answer(packets)
                                                     : carry(packets);
    while (result == IO_OK);
    if (result == IO_WAIT)
        return;
    if (is_hopeless(packets))
        local_give_up(packets->local, packets->error.check);
    if (packets->state == CARRYING && loop_now() - packets->up_since >= BACKOFF_MAX_MS)
        packets->backoff = (struct backoff){0};
    end_tunnel(packets, &packets->error);
    deadline_set(&packets->pause, task, backoff_next(&packets->backoff));
}

static void free_packets(uv_handle_t *poll)
{
    free(poll->data);
}

static void drop(struct resident *resident)
{
    struct packets *packets = CONTAINER_OF(resident, struct packets, resident);
    if (packets->state == CARRYING)
        end_tunnel(packets, NULL);
    pipe_abort(packets->leg.pipe);
    deadline_clear(&packets->pause);
    task_cancel(&packets->task);
    uv_close((uv_handle_t *)&packets->poll, free_packets);
    close(packets->tun.fd);
}

static bool start(struct local *local, struct opening_settings *settings, struct error *error)
{
    (void)settings;
    struct cidr address;
    struct tun tun;
    if (!tun_address_parse(span_text(local->options->address), &address, error))
        return fail(error, CHECK_CONFIG, "--address: %s", error->message);
    if (!tun_open(&tun, &address, error))
        return false;
    struct packets *packets = calloc(1, sizeof *packets);
    if (!packets || uv_poll_init(loop_uv(), &packets->poll, tun.fd) < 0) {
        free(packets);
        close(tun.fd);
        return fail_memory(error);
    }
    packets->task.run = run;
    packets->local = local;
    packets->tun = tun;
    packets->poll.data = packets;
    address_text(&address.address, packets->leg.target); /* with port 0, as TUN_PORT_SUFFIX */
    local_join(local, &packets->resident, drop);
    task_wake(&packets->task);
    return true;
}

int tun_run(const struct options *options)
{
    static const struct local_command command = {.start = start};
    return local_run(options, &command);
}
