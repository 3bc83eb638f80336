#include "client/fetch/resume.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <unistd.h>

#include "client/ui/blocking.h"
#include "common/base/text.h"

enum {
    NOTE_MAX = 128 + VALIDATOR_SIZE
};

/* A URL's query may be a secret, so only its hash is kept. */
static void put_note_start(struct buf *note, struct span url)
{
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0};
    note->failed |= !SHA256(url.data, url.len, digest);
    char hex[2 * sizeof digest + 1];
    buf_printf(note, "hopseal-resume 1\n%s\n", text_hex(span_of(digest, sizeof digest), hex));
}

/* Bytes that today's options would refuse must not end up in the file. */
static bool read_verdict(const struct options *options, struct span name, enum verdict *verdict)
{
    const bool allowed[] = {[VERDICT_PLAIN] = !options->connect.require_audit,
                            [VERDICT_PARTIAL] =
                                options->connect.allow_partial && !options->connect.must_seal.count,
                            [VERDICT_AUDITED] = true};
    for (*verdict = VERDICT_PLAIN; *verdict < COUNT_OF(allowed); ++*verdict)
        if (span_is(name, verdict_name(*verdict)))
            return allowed[*verdict];
    return false;
}

static bool read_note(struct resume *resume, const struct options *options, struct span url,
                      const char *path)
{
    uint8_t bytes[NOTE_MAX];
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t len = read(fd, bytes, sizeof bytes);
    close(fd);
    if (len <= 0 || bytes[len - 1] != '\n')
        return false;
    struct buf start = {0};
    put_note_start(&start, url);
    struct span text = span_of(bytes, (size_t)len - 1), rest = span_after(text, buf_len(&start));
    bool ours = !start.failed && span_equal(span_first(text, buf_len(&start)), buf_span(&start));
    buf_clear(&start);
    return ours && read_verdict(options, span_split(&rest, '\n'), &resume->verdict) && rest.len &&
           field_value_valid(rest) &&
           span_to_text(rest, resume->validator, sizeof resume->validator);
}

static void write_note(const struct resume *resume, struct span url, enum verdict verdict,
                       const char *path)
{
    struct buf note = {0};
    put_note_start(&note, url);
    buf_printf(&note, "%s\n%s\n", verdict_name(verdict), resume->validator);

    /* Without a note the download starts over, which is no reason to fail this one. */
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    if (fd < 0 || note.failed || !blocking_write(fd, buf_span(&note), 0))
        unlink(path);
    if (fd >= 0)
        close(fd);
    buf_clear(&note);
}

/* The user vouches for what is there. With nothing there, the output is the tail alone. */
static bool plan_at_offset(struct resume *resume, struct output *output, struct error *error)
{
    if (!output->part)
        return true;
    if (!output->written && !output_part_size(output) &&
        !output_inherit(output, resume->offset, error))
        return false;
    uint64_t size = output_part_size(output);
    if (!output->written && size && size < resume->offset)
        return fail(error, CHECK_RESUME,
                    "cannot continue at %" PRIu64 ": %s has only %" PRIu64 " bytes", resume->offset,
                    output->part, size);
    output_rewind(output, output->written ? output->keep : size ? resume->offset : 0);
    return true;
}

bool resume_plan(struct resume *resume, const struct options *options, struct span url,
                 struct output *output, struct error *error)
{
    *resume = (struct resume){.offset = options->continuation.offset};
    bool automatic = options->continuation.automatic && !options->include && !options->method;
    if ((resume->offset || automatic) && !output_open(output, error))
        return false;
    if (resume->offset)
        return plan_at_offset(resume, output, error);
    uint64_t size = automatic ? output_part_size(output) : 0;
    if (size && read_note(resume, options, url, output->note))
        resume->offset = size;
    else if (size && !options->silent)
        fprintf(stderr,
                "hopseal-client: warning: nothing shows that %s is still valid; starting over\n",
                output->part);
    output_rewind(output, resume->offset);
    return true;
}

void resume_put_fields(const struct resume *resume, struct buf *fields)
{
    if (!resume->offset)
        return;
    char range[32];
    snprintf(range, sizeof range, "bytes=%" PRIu64 "-", resume->offset);
    fields_add_text(fields, "range", range);
    if (resume->validator[0])
        fields_add_text(fields, "if-range", resume->validator);
}

/* Only a strong one may go in If-Range (RFC 9110 section 13.1.5). */
static struct span validator_of(struct span fields)
{
    struct span value, date;
    if (fields_find(fields, "etag", &value))
        return span_starts(value, "\"") ? value : span_of(NULL, 0);
    bool strong = fields_find(fields, "last-modified", &value) &&
                  fields_find(fields, "date", &date) && !span_equal(value, date);
    return strong ? value : span_of(NULL, 0);
}

/* Whether Content-Range starts at `offset` and runs to the end, or, for 416, ends there. */
static bool range_fits(struct span fields, unsigned status, uint64_t offset)
{
    struct span rest;
    if (!fields_find(fields, "content-range", &rest) ||
        !span_is_nocase(span_split(&rest, ' '), "bytes"))
        return false;
    struct span range = span_split(&rest, '/');
    uint64_t first, last, size;
    if (status == 416)
        return span_to_number(rest, &size) && size == offset;
    return span_to_number(span_split(&range, '-'), &first) && first == offset &&
           span_to_number(range, &last) &&
           (span_is(rest, "*") || (span_to_number(rest, &size) && last + 1 == size));
}

enum resumption resume_judge(struct resume *resume, bool allowed, unsigned status,
                             struct span fields, struct output *output, struct error *error)
{
    bool conditional = resume->validator[0];
    struct span validator = validator_of(fields);
    if (!resume->offset || (conditional && status == 200)) {
        if (resume->offset)
            output_rewind(output, 0);
        *resume = (struct resume){0};
        if (status == 200 && validator.len &&
            !span_to_text(validator, resume->validator, sizeof resume->validator))
            resume->validator[0] = '\0';
        return RESUME_WRITE;
    }
    if (status == 206 || status == 416) {
        /* A server may know Range and not If-Range. */
        bool usable = !conditional || (allowed && span_is(validator, resume->validator));
        if (usable && range_fits(fields, status, resume->offset))
            return status == 206 ? RESUME_WRITE : RESUME_WHOLE;
        if (conditional) {
            *resume = (struct resume){0};
            output_rewind(output, 0);
            return RESUME_RESTART;
        }
    }
    error_set(error, CHECK_RESUME, "cannot continue at %" PRIu64 ": the response has status %u%s",
              resume->offset, status,
              status == 206   ? ", but another range"
              : status == 200 ? ", so the server ignores ranges"
                              : "");
    return RESUME_FAILED;
}

/* A gateway declares a change to the body only at its end, which a part has not reached. */
static bool body_may_be_changed(const struct report *report)
{
    const struct findings *findings = report->findings;
    size_t last = report->path->count - 1;
    if (findings && report_is_undeclared(report, last) &&
        grant_allows_body(path_certified(report->path, last), DIRECTION_RESPONSE))
        return true;
    for (size_t i = 0; findings && i < findings->change_count; i++)
        if (findings->changes[i].direction == DIRECTION_RESPONSE &&
            findings->changes[i].part == CHANGE_BODY)
            return true;
    return false;
}

void resume_keep_note(struct resume *resume, struct span url, const struct report *report,
                      const struct output *output)
{
    if (!output->part || (resume->noted && !resume->validator[0]))
        return;

    /* Offsets in a rewritten body are not the origin's. A part is as trusted as its weakest bytes,
     * so the note of one that is continued changes only to a lower verdict. */
    if (!resume->validator[0] || body_may_be_changed(report)) {
        resume->validator[0] = '\0';
        unlink(output->note);
    } else if (!resume->noted && (!resume->offset || report->path->verdict < resume->verdict)) {
        write_note(resume, url, report->path->verdict, output->note);
    }
    resume->noted = true;
}
