#include "common/audit/handshake/notice.h"

#include "common/audit/handshake/message.h"
#include "common/audit/path.h"
#include "common/base/reader.h"
#include "common/base/text.h"

void notice_write(struct buf *out, const struct error *error, const char *self)
{
    struct block message = message_open(out, MESSAGE_NOTICE);
    buf_put_uint(out, 1, error->check);
    buf_put_uint(out, 4, error->suspects);
    struct span reporter = span_text(error->reporter[0] ? error->reporter : self);
    buf_put_block(out, 1, span_first(reporter, UINT8_MAX));
    buf_put_block(out, 2, span_text(error->message));
    buf_close_block(out, message);
}

enum check check_of_hint(unsigned code)
{
    bool local =
        code == CHECK_CONFIG || code == CHECK_URL || (code >= CHECK_STATUS && code <= CHECK_RESUME);
    return local || !check_name(code) ? CHECK_CONNECTION : (enum check)code;
}

bool notice_read(struct span bytes, struct error *error)
{
    struct reader message = reader_of(bytes);
    bool is_notice = read_uint(&message, 1) == MESSAGE_NOTICE;
    struct reader body = reader_of(read_block(&message, 3));
    if (!is_notice || !reader_done(&message) || body.rest.len > NOTICE_MAX)
        return false;
    unsigned code = (unsigned)read_uint(&body, 1);
    uint32_t suspects = (uint32_t)read_uint(&body, 4);
    struct span reporter = read_block(&body, 1);
    struct span text = read_block(&body, 2);
    if (!reader_done(&body))
        return false;

    *error = (struct error){.check = check_of_hint(code),
                            .suspects = suspects & suspects_between(0, PARTIES_MAX - 1)};
    /* The reporter is what marks an error as a hint, so it is never left empty. */
    text_printable(reporter.len ? reporter : span_text("a peer"), error->reporter,
                   sizeof error->reporter);
    text_printable(text, error->message, sizeof error->message);
    return true;
}
