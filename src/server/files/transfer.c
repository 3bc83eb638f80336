/* The exchange that carries out an answer, on the loop where that cannot wait for the disk, and
 * otherwise in a job. */
#include "server/files/files.h"

#include <errno.h>
#include <sys/uio.h>

#include "common/base/spares.h"
#include "common/service/telemetry/log.h"
#include "server/files/opened.h"

enum {
    PIECE_CACHED = PART_MAX,   /* read on the loop: one record's worth */
    PIECE_WAITED = 128 * 1024, /* read in a job, where each trip costs two wake-ups */
    PIECE_AT_ONCE = 32 * 1024, /* read in the same trip that opens the file */
    QUOTED_TARGET_MAX = 200,
    FAULT_LOG_INTERVAL_MS = 1000,
};

enum file_transfer_state {
    STATE_REQUEST, /* waiting for the request's head */
    STATE_DECIDE,
    STATE_HEAD,
    STATE_TEXT, /* what precedes the current range, or follows the last */
    STATE_RANGE,
    STATE_ENDED,
    STATE_FAILED,
};

struct file_transfer {
    struct exchange exchange;
    const struct files *files;
    enum file_transfer_state state;
    struct buf given; /* the payload of the last part that was read */
    struct buf request_bytes;
    struct file_request request;

    bool working;
    struct task after_work;

    /* While `working`, the job alone touches all that follows. */
    struct job job;
    struct file_answer answer;
    size_t range;     /* the current one */
    uint64_t taken;   /* how much of it has been read from the file */
    struct buf piece; /* read, and not yet given */
    uint8_t *room;    /* reserved in `piece` by the loop, whose thread owns the storage */
    size_t room_size;
    ssize_t got; /* by the last read, or -errno */
};

static struct file_transfer *transfer_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct file_transfer, exchange);
}

static void close_file(struct file_transfer *transfer)
{
    opened_release(transfer->answer.file);
    transfer->answer.file = NULL;
}

static void destroy(struct file_transfer *transfer)
{
    close_file(transfer);
    buf_clear(&transfer->given);
    buf_clear(&transfer->request_bytes);
    buf_clear(&transfer->piece);
    config_release(transfer->files->config);
    state_free(transfer, sizeof *transfer);
}

static enum io fail_for_memory(struct file_transfer *transfer)
{
    fail_memory(&transfer->exchange.error);
    transfer->state = STATE_FAILED;
    return IO_FAILED;
}

/* Of the current range, and not yet read. */
static uint64_t unread(const struct file_transfer *transfer)
{
    return transfer->answer.ranges.items[transfer->range].len - transfer->taken;
}

static bool reserve(struct file_transfer *transfer, uint64_t wanted, size_t most)
{
    most = exchange_wanted(&transfer->exchange, most);
    transfer->room_size = wanted < most ? (size_t)wanted : most;
    transfer->room = buf_reserve(&transfer->piece, transfer->room_size);
    return transfer->room != NULL;
}

static void read_piece(struct file_transfer *transfer, enum patience patience)
{
    const struct ranges *ranges = &transfer->answer.ranges;
    uint64_t left = unread(transfer);
    struct iovec room = {transfer->room, left < transfer->room_size ? left : transfer->room_size};
    off_t offset = (off_t)(ranges->items[transfer->range].offset + transfer->taken);
    ssize_t got;
    do
        got = preadv2(transfer->answer.file->fd, &room, 1, offset,
                      patience == DISK_TRY ? RWF_NOWAIT : 0);
    while (got < 0 && errno == EINTR);
    transfer->got = got < 0 ? -errno : got;
    if (got > 0 && (uint64_t)got == left && transfer->range + 1 == ranges->count)
        close_file(transfer);
}

static void keep_piece(struct file_transfer *transfer)
{
    size_t got = transfer->got > 0 ? (size_t)transfer->got : 0;
    buf_commit(&transfer->piece, got);
    transfer->taken += got;
}

static void fail_to_read(struct file_transfer *transfer)
{
    struct span target = span_first(transfer->request.head.path, QUOTED_TARGET_MAX);
    if (transfer->got == 0)
        error_set(&transfer->exchange.error, CHECK_TRUNCATED,
                  "the file for %.*s shrank while it was being sent", SPAN_ARGS(target));
    else
        error_set(&transfer->exchange.error, CHECK_INTERNAL, "cannot read the file for %.*s: %s",
                  SPAN_ARGS(target), uv_strerror((int)transfer->got));
    transfer->state = STATE_FAILED;
}

static struct file_transfer *transfer_of_job(struct job *job)
{
    return CONTAINER_OF(job, struct file_transfer, job);
}

static void decide_in_job(struct job *job)
{
    struct file_transfer *transfer = transfer_of_job(job);
    if (answer_decide(transfer->files, &transfer->request, DISK_WAIT, &transfer->answer) &&
        transfer->answer.ranges.count)
        read_piece(transfer, DISK_WAIT);
}

static void read_in_job(struct job *job)
{
    read_piece(transfer_of_job(job), DISK_WAIT);
}

static void close_in_job(struct job *job)
{
    close_file(transfer_of_job(job));
}

static void discard(struct job *job)
{
    destroy(transfer_of_job(job));
}

static void after_work(struct task *task)
{
    struct file_transfer *transfer = CONTAINER_OF(task, struct file_transfer, after_work);
    transfer->working = false;
    keep_piece(transfer);
    if (transfer->state == STATE_DECIDE)
        transfer->state = STATE_HEAD; /* a first read that failed will be repeated, and told then */
    else if (transfer->got <= 0)
        fail_to_read(transfer);
    task_wake(transfer->exchange.owner);
}

static enum io start_work(struct file_transfer *transfer, void (*work)(struct job *))
{
    transfer->job.work = work;
    transfer->working = job_start(&transfer->job, &transfer->after_work, &transfer->exchange.error);
    if (transfer->working)
        return IO_WAIT;
    transfer->state = STATE_FAILED;
    return IO_FAILED;
}

/* On a remote file system even closing may wait. */
static void dispose(struct file_transfer *transfer)
{
    struct error ignored;
    transfer->job.work = close_in_job;
    if (!transfer->answer.file || transfer->files->root.may_try ||
        !job_start(&transfer->job, NULL, &ignored))
        destroy(transfer);
}

/* Each state's function either fills in `part`, or only moves to another state. */

static enum io decide(struct file_transfer *transfer)
{
    if (transfer->files->root.may_try &&
        answer_decide(transfer->files, &transfer->request, DISK_TRY, &transfer->answer)) {
        transfer->state = STATE_HEAD;
        return IO_OK;
    }
    if (!reserve(transfer, PIECE_AT_ONCE, PIECE_AT_ONCE))
        return fail_for_memory(transfer);
    return start_work(transfer, decide_in_job);
}

static enum io give(struct file_transfer *transfer, struct part *part, enum part_type type,
                    bool end)
{
    if (transfer->given.failed)
        return fail_for_memory(transfer);
    *part = (struct part){.type = type, .end = end, .payload = buf_span(&transfer->given)};
    if (end)
        transfer->state = STATE_ENDED;
    return IO_OK;
}

static bool nothing_is_left(const struct file_transfer *transfer)
{
    char text[ANSWER_TEXT_SIZE];
    return transfer->range == transfer->answer.ranges.count &&
           !answer_text(&transfer->answer, transfer->range, text).len;
}

/* The client gets only the status, so the operator is told the cause. */
static void log_fault(const struct file_transfer *transfer)
{
    static _Thread_local uint64_t quiet_until;
    if (loop_now() < quiet_until)
        return;
    quiet_until = loop_now() + FAULT_LOG_INTERVAL_MS;
    struct span target = span_first(transfer->request.head.path, QUOTED_TARGET_MAX);
    log_event("file-error", "cannot open %.*s in %s: %s", SPAN_ARGS(target),
              transfer->files->root.path, uv_strerror(-transfer->answer.cause));
}

static enum io give_head(struct file_transfer *transfer, struct part *part)
{
    if (transfer->answer.status >= 500)
        log_fault(transfer);
    answer_put_head(&transfer->answer, &transfer->request, &transfer->given);
    transfer->state = STATE_TEXT;
    return give(transfer, part, PART_HEAD,
                span_is(transfer->request.head.method, "HEAD") || nothing_is_left(transfer));
}

static enum io give_text(struct file_transfer *transfer, struct part *part)
{
    char storage[ANSWER_TEXT_SIZE];
    struct span text = answer_text(&transfer->answer, transfer->range, storage);
    transfer->state = STATE_RANGE;
    if (!text.len)
        return IO_OK;
    buf_put(&transfer->given, text);
    return give(transfer, part, PART_DATA, transfer->range == transfer->answer.ranges.count);
}

static enum io give_range(struct file_transfer *transfer, struct part *part)
{
    if (!buf_len(&transfer->piece) && transfer->files->root.may_try) {
        if (!reserve(transfer, unread(transfer), PIECE_CACHED))
            return fail_for_memory(transfer);
        /* Whatever goes wrong here is left to a job: some kernels report a miss as the end. */
        read_piece(transfer, DISK_TRY);
        keep_piece(transfer);
    }
    if (!buf_len(&transfer->piece)) {
        if (!reserve(transfer, unread(transfer), PIECE_WAITED))
            return fail_for_memory(transfer);
        return start_work(transfer, read_in_job);
    }
    transfer->given = buf_take(&transfer->piece);
    if (!unread(transfer)) {
        transfer->range++;
        transfer->taken = 0;
        transfer->state = STATE_TEXT;
    }
    return give(transfer, part, PART_DATA, nothing_is_left(transfer));
}

static enum io step(struct file_transfer *transfer, struct part *part)
{
    switch (transfer->state) {
    case STATE_REQUEST:
        return IO_WAIT;
    case STATE_DECIDE:
        return decide(transfer);
    case STATE_HEAD:
        return give_head(transfer, part);
    case STATE_TEXT:
        return give_text(transfer, part);
    case STATE_RANGE:
        return give_range(transfer, part);
    case STATE_ENDED:
        return IO_END;
    case STATE_FAILED:
        break;
    }
    return IO_FAILED;
}

static enum io transfer_read(struct exchange *exchange, struct part *part)
{
    struct file_transfer *transfer = transfer_of(exchange);
    buf_clear(&transfer->given);
    enum io result = transfer->working ? IO_WAIT : IO_OK;
    while (result == IO_OK && !part->type)
        result = step(transfer, part);
    return result;
}

/* The head is all that matters; a request's body is dropped. */
static void transfer_write(struct exchange *exchange, const struct part *part)
{
    struct file_transfer *transfer = transfer_of(exchange);
    struct file_request *request = &transfer->request;
    if (transfer->state != STATE_REQUEST)
        return;
    buf_put(&transfer->request_bytes, part->payload);
    request->fields = buf_span(&transfer->request_bytes);
    if (transfer->request_bytes.failed)
        fail_for_memory(transfer);
    else if (head_parse(request->fields, DIRECTION_REQUEST, &request->head, &exchange->error))
        transfer->state = STATE_DECIDE;
    else
        transfer->state = STATE_FAILED;
    task_wake(exchange->owner);
}

static enum io transfer_room(struct exchange *exchange)
{
    enum file_transfer_state state = transfer_of(exchange)->state;
    if (state == STATE_FAILED)
        return IO_FAILED;
    return state == STATE_ENDED ? IO_END : IO_OK;
}

static void transfer_pause(struct exchange *exchange)
{
    buf_clear(&transfer_of(exchange)->given);
}

static void transfer_close(struct exchange *exchange, const struct error *why)
{
    (void)why;
    struct file_transfer *transfer = transfer_of(exchange);
    task_cancel(&transfer->after_work);
    if (job_cancel(&transfer->job))
        dispose(transfer);
}

struct exchange *files_exchange(const struct files *files)
{
    static const struct exchange_ops ops = {transfer_read, transfer_write, transfer_room,
                                            transfer_close, .pause = transfer_pause};
    struct file_transfer *transfer = state_new(sizeof *transfer);
    if (!transfer)
        return NULL;
    transfer->exchange.ops = &ops;
    transfer->files = files;
    transfer->after_work.run = after_work;
    transfer->job = (struct job){.limit = files->jobs, .discard = discard};
    /* A job may outlast the owner, and so the owner's hold on the configuration. */
    config_hold(files->config);
    return &transfer->exchange;
}
