#include "server/files/answer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "common/base/target.h"
#include "common/base/text.h"
#include "common/http/date.h"
#include "server/files/mime.h"
#include "server/files/opened.h"

#define RANGE_FORMAT "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64
#define RANGE_ARGS(range, size) (range)->offset, (range)->offset + (range)->len - 1, (size)

/* An issuer or a tenant below the top has a .well-known of its own. */
static bool is_hidden(const char *path)
{
    for (struct span rest = span_text(path); rest.len;) {
        struct span segment = span_split(&rest, '/');
        if (span_starts(segment, ".") && !span_is(segment, ".well-known"))
            return true;
    }
    return false;
}

/* As opened_get(), for a folder's first index file, whose name is appended to `path`. */
static int open_index(const struct files *files, char path[TARGET_PATH_SIZE],
                      enum patience patience, struct opened **opened)
{
    size_t len = strlen(path);
    for (size_t i = 0; i < files->index_count; i++) {
        if (!span_to_text(span_text(files->index[i]), path + len, TARGET_PATH_SIZE - len))
            continue;
        int result = opened_get(files, path + 1, patience, opened);
        if (result != -ENOENT && result != -EISDIR)
            return result;
    }
    return -ENOENT;
}

static unsigned status_for(int cause)
{
    switch (cause) {
    case EISDIR:
        return 301;
    case EACCES:
    case EPERM:
    case ENODEV:
    case ENXIO:
        return 403;
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ELOOP:
    case EXDEV:
        return 404;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case EAGAIN:
        return 503;
    default:
        return 500;
    }
}

/* It is random, so that no file can be made to hold it. */
static bool choose_boundary(char boundary[BOUNDARY_SIZE])
{
    uint64_t random[2];
    if (getrandom(random, sizeof random, GRND_NONBLOCK) != sizeof random)
        return false;
    snprintf(boundary, BOUNDARY_SIZE, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return true;
}

static void make_etag(char etag[ETAG_SIZE], const struct stat *file)
{
    const uint64_t numbers[] = {(uint64_t)file->st_mtime, (uint32_t)file->st_mtim.tv_nsec,
                                (uint64_t)file->st_size};
    char text[NUMBER_TEXT_SIZE];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        *etag++ = i ? '-' : '"';
        etag = stpcpy(etag, text_hex_number(numbers[i], text));
    }
    memcpy(etag, "\"", 2);
}

static void select_content(struct file_answer *answer, const struct file_request *request,
                           const struct stat *file)
{
    struct validators *validators = &answer->validators;
    answer->size = (uint64_t)file->st_size;
    validators->modified = file->st_mtime < validators->now ? file->st_mtime : validators->now;
    make_etag(validators->etag, file);
    answer->status = conditions_check(request->fields, validators);
    if (answer->status != 200 || !span_is(request->head.method, "GET"))
        return;
    answer->status = conditions_select(request->fields, validators, answer->size, &answer->ranges);
    if (answer->status == 206 && answer->ranges.count > 1 && !choose_boundary(answer->boundary))
        answer->status = 200;
    if (answer->status == 200) {
        answer->ranges.items[0] = (struct range){0, answer->size};
        answer->ranges.count = answer->size ? 1 : 0;
    }
}

/* The status of a request that needs no look at the disk; otherwise 0, and its path below the root.
 */
static unsigned screen(const struct files *files, const struct head *head,
                       char path[TARGET_PATH_SIZE])
{
    struct error error;
    if (span_is(head->method, "OPTIONS"))
        return 204;
    if (!span_is(head->method, "GET") && !span_is(head->method, "HEAD"))
        return 405;
    if (head->path.len > FILES_TARGET_MAX)
        return 414;
    if (!target_path(head->path, path, &error))
        return error.check == CHECK_LIMIT ? 414 : 400;
    if (!target_is_under(path, files->prefix))
        return 404;
    const char *below = path + strlen(files->prefix);
    if (!below[0])
        return 301;
    memmove(path, below, strlen(below) + 1);
    return is_hidden(path) ? 404 : 0;
}

bool answer_decide(const struct files *files, const struct file_request *request,
                   enum patience patience, struct file_answer *answer)
{
    char path[TARGET_PATH_SIZE];
    *answer = (struct file_answer){.validators.now = time(NULL)};
    answer->status = screen(files, &request->head, path);
    if (answer->status)
        return true;
    struct opened *file = NULL;
    int result = path[strlen(path) - 1] == '/' ? open_index(files, path, patience, &file)
                                               : opened_get(files, path + 1, patience, &file);
    if (!file) {
        answer->cause = -result;
        answer->status = status_for(-result);
        return result != -EAGAIN || patience == DISK_WAIT;
    }
    answer->type = mime_type(path);
    select_content(answer, request, &file->status);
    if (answer->ranges.count)
        answer->file = file;
    else
        opened_release(file);
    return true;
}

struct span answer_text(const struct file_answer *answer, size_t index, char text[ANSWER_TEXT_SIZE])
{
    text[0] = '\0';
    if (answer->status >= 300 && answer->status != 304)
        snprintf(text, ANSWER_TEXT_SIZE, "%u %s\n", answer->status, status_reason(answer->status));
    else if (answer->boundary[0] && index == answer->ranges.count)
        snprintf(text, ANSWER_TEXT_SIZE, "\r\n--%s--\r\n", answer->boundary);
    else if (answer->boundary[0])
        snprintf(text, ANSWER_TEXT_SIZE,
                 "%s--%s\r\nContent-Type: %s\r\nContent-Range: " RANGE_FORMAT "\r\n\r\n",
                 index ? "\r\n" : "", answer->boundary, answer->type,
                 RANGE_ARGS(&answer->ranges.items[index], answer->size));
    return span_text(text);
}

static uint64_t body_length(const struct file_answer *answer)
{
    if (answer->status == 200)
        return answer->size;
    char text[ANSWER_TEXT_SIZE];
    uint64_t length = answer_text(answer, answer->ranges.count, text).len;
    for (size_t i = 0; i < answer->ranges.count; i++)
        length += answer_text(answer, i, text).len + answer->ranges.items[i].len;
    return length;
}

/* Made from the normalised path, encoded afresh, so it cannot start "//" or "/\" and name a host.
 */
static void put_location(struct buf *head, struct span target)
{
    char path[TARGET_PATH_SIZE];
    struct error error;
    if (!target_path(target, path, &error))
        return;
    struct block value = fields_open(head, "location");
    target_encode(head, path);
    buf_put_text(head, "/");
    buf_put(head, target_query(target));
    buf_close_block(head, value);
}

static void put_content_fields(const struct file_answer *answer, struct buf *head)
{
    char text[ANSWER_TEXT_SIZE];
    if (answer->boundary[0]) {
        snprintf(text, sizeof text, "multipart/byteranges; boundary=%s", answer->boundary);
        fields_add_text(head, "content-type", text);
    } else {
        fields_add_text(head, "content-type", answer->type);
    }
    if (answer->status == 206 && !answer->boundary[0]) {
        snprintf(text, sizeof text, RANGE_FORMAT, RANGE_ARGS(answer->ranges.items, answer->size));
        fields_add_text(head, "content-range", text);
    }
    fields_add_text(head, "accept-ranges", "bytes");
    fields_add_text(head, "last-modified", date_format(answer->validators.modified, text));
}

void answer_put_head(const struct file_answer *answer, const struct file_request *request,
                     struct buf *head)
{
    char text[DATE_SIZE];
    unsigned status = answer->status;
    bool has_content = status == 200 || status == 206;
    fields_add_number(head, ":status", status);
    fields_add_text(head, "date", date_format(answer->validators.now, text));
    if (status != 204 && status != 304) {
        if (has_content)
            put_content_fields(answer, head);
        else
            fields_add_text(head, "content-type", "text/plain; charset=utf-8");
        fields_add_number(head, "content-length", body_length(answer));
    }
    if (has_content || status == 304) {
        fields_add_text(head, "etag", answer->validators.etag);
    } else if (status == 204 || status == 405) {
        fields_add_text(head, "allow", "GET, HEAD, OPTIONS");
    } else if (status == 301) {
        put_location(head, request->head.path);
    } else if (status == 416) {
        snprintf(text, sizeof text, "bytes */%" PRIu64, answer->size);
        fields_add_text(head, "content-range", text);
    } else if (status == 503) {
        fields_add_text(head, "retry-after", "1");
    }
}
