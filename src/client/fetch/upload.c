#include "client/fetch/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum piece_kind {
    PIECE_TEXT,
    PIECE_FILE,
    PIECE_STREAM, /* can be read only once, and may keep us waiting */
};

struct piece {
    enum piece_kind kind;
    const char *text; /* the bytes, or the file's name */
    int fd;
    uint64_t start, size;

    /* Of a stream. */
    struct buf held;
    uint64_t held_from;
    bool ended;
    int failure; /* an errno */
};

struct upload {
    struct task *owner;
    size_t index;    /* where reading stands: the piece, */
    uint64_t offset; /* and how far into it */

    /* Stdin is shared with other processes and has to stay blocking, so a thread reads streams.
     * While it does, `block` is the thread's and the upload cannot be freed. */
    uv_work_t work;
    struct piece *reading;
    ssize_t result; /* a count, or a negated errno */
    bool abandoned;
    uint8_t block[PART_MAX];

    size_t count;
    struct piece pieces[];
};

static bool fail_read(const struct piece *piece, int number, struct error *error)
{
    return fail(error, CHECK_INPUT, "--data-binary: cannot read %s: %s", piece->text,
                strerror(number));
}

static bool open_piece(struct piece *piece, const char *argument, struct error *error)
{
    if (argument[0] != '@') {
        *piece = (struct piece){.text = argument, .size = strlen(argument)};
        return true;
    }
    bool is_stdin = strcmp(argument, "@-") == 0;
    piece->text = is_stdin ? "stdin" : argument + 1;
    piece->fd = is_stdin ? dup(STDIN_FILENO) : open(piece->text, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (piece->fd < 0)
        return fail_read(piece, errno, error);
    piece->kind = PIECE_STREAM;
    struct stat status;
    if (fstat(piece->fd, &status) < 0)
        return fail_read(piece, errno, error);
    if (S_ISDIR(status.st_mode))
        return fail_read(piece, EISDIR, error);

    /* The files of /proc claim to be empty, and those of /sys to fill a page. */
    off_t start = S_ISREG(status.st_mode) ? lseek(piece->fd, 0, SEEK_CUR) : -1;
    uint8_t probe;
    if (start >= 0 && start <= status.st_size && pread(piece->fd, &probe, 1, status.st_size) == 0 &&
        (!status.st_size || pread(piece->fd, &probe, 1, status.st_size - 1) == 1)) {
        piece->kind = PIECE_FILE;
        piece->start = (uint64_t)start;
        piece->size = (uint64_t)(status.st_size - start);
    }
    return true;
}

struct upload *upload_open(const struct texts *data, struct error *error)
{
    size_t count = 2 * data->count - 1;
    struct upload *upload = calloc(1, sizeof *upload + count * sizeof upload->pieces[0]);
    if (!upload)
        return fail_memory_null(error);
    upload->count = count;
    for (size_t i = 0; i < count; i++) {
        if (!open_piece(&upload->pieces[i], i % 2 ? "&" : data->items[i / 2], error)) {
            upload_free(upload);
            return NULL;
        }
    }
    return upload;
}

bool upload_length(const struct upload *upload, uint64_t *length)
{
    *length = 0;
    for (size_t i = 0; i < upload->count; i++) {
        if (upload->pieces[i].kind == PIECE_STREAM)
            return false;
        *length += upload->pieces[i].size;
    }
    return true;
}

bool upload_can_rewind(const struct upload *upload)
{
    for (size_t i = 0; i < upload->count; i++)
        if (upload->pieces[i].held_from)
            return false;
    return true;
}

bool upload_rewind(struct upload *upload, struct error *error)
{
    if (!upload_can_rewind(upload))
        return fail(error, CHECK_REWIND,
                    "the body is needed again, but more than %d bytes of it came from a pipe; put "
                    "it in a file",
                    UPLOAD_REPLAY_MAX);
    upload->index = 0;
    upload->offset = 0;
    return true;
}

static void read_on_thread(uv_work_t *work)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);
    struct pollfd ready = {.fd = upload->reading->fd, .events = POLLIN};
    while ((upload->result = read(ready.fd, upload->block, sizeof upload->block)) < 0 &&
           (errno == EINTR || errno == EAGAIN))
        poll(&ready, 1, -1);
    if (upload->result < 0)
        upload->result = -errno;
}

static void take_reading(uv_work_t *work, int status)
{
    struct upload *upload = CONTAINER_OF(work, struct upload, work);
    struct piece *piece = upload->reading;
    ssize_t result = status < 0 ? status : upload->result;
    upload->reading = NULL;
    if (result > 0)
        buf_put(&piece->held, span_of(upload->block, (size_t)result));
    piece->ended = result == 0;
    piece->failure = piece->held.failed ? ENOMEM : result < 0 ? (int)-result : 0;
    if (upload->abandoned)
        upload_free(upload);
    else
        task_wake(upload->owner);
}

static enum io read_stream(struct upload *upload, struct piece *piece, struct span *bytes,
                           struct error *error)
{
    *bytes =
        span_first(span_after(buf_span(&piece->held), upload->offset - piece->held_from), PART_MAX);
    if (bytes->len)
        return IO_OK;
    if (piece->ended)
        return IO_END;
    if (upload->reading)
        return IO_WAIT;
    if (upload->offset > UPLOAD_REPLAY_MAX) {
        buf_clear(&piece->held);
        piece->held_from = upload->offset;
    }
    if (!piece->failure) {
        upload->reading = piece;
        piece->failure = -uv_queue_work(loop_uv(), &upload->work, read_on_thread, take_reading);
        if (!piece->failure)
            return IO_WAIT;
        upload->reading = NULL;
    }
    fail_read(piece, piece->failure, error);
    return IO_FAILED;
}

static enum io read_piece(struct upload *upload, struct piece *piece, struct span *bytes,
                          struct error *error)
{
    if (piece->kind == PIECE_STREAM)
        return read_stream(upload, piece, bytes, error);
    uint64_t left = piece->size - upload->offset;
    size_t size = left < PART_MAX ? (size_t)left : PART_MAX;
    if (!size)
        return IO_END;
    if (piece->kind == PIECE_TEXT) {
        *bytes = span_of(piece->text + upload->offset, size);
        return IO_OK;
    }
    if (upload->reading)
        return IO_WAIT;
    ssize_t got = pread(piece->fd, upload->block, size, (off_t)(piece->start + upload->offset));
    if (got > 0)
        *bytes = span_of(upload->block, (size_t)got);
    else if (got == 0)
        error_set(error, CHECK_INPUT, "--data-binary: %s shrank while it was sent", piece->text);
    else
        fail_read(piece, errno, error);
    return got > 0 ? IO_OK : IO_FAILED;
}

enum io upload_read(struct upload *upload, struct span *bytes, struct error *error)
{
    for (; upload->index < upload->count; upload->index++, upload->offset = 0) {
        enum io result = read_piece(upload, &upload->pieces[upload->index], bytes, error);
        if (result == IO_OK)
            upload->offset += bytes->len;
        if (result != IO_END)
            return result;
    }
    return IO_END;
}

void upload_watch(struct upload *upload, struct task *owner)
{
    upload->owner = owner;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    upload->abandoned = true;
    if (upload->reading)
        return;
    for (size_t i = 0; i < upload->count; i++) {
        if (upload->pieces[i].kind != PIECE_TEXT)
            close(upload->pieces[i].fd);
        buf_clear(&upload->pieces[i].held);
    }
    free(upload);
}
