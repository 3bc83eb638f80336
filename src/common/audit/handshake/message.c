#include "common/audit/handshake/message.h"

#include "common/audit/handshake/notice.h"
#include "common/audit/params.h"
#include "common/base/reader.h"

static const struct message_kind {
    const char *name;
    size_t max;
    enum check check; /* for something else in its place */
} kinds[] = {
    [MESSAGE_ATTESTATIONS] = {"the attestations", ATTESTATIONS_MAX, CHECK_ATTESTATION},
    [MESSAGE_CONFIRM] = {"confirm", CONFIRM_MAX, CHECK_CONFIRM},
    [MESSAGE_NOTICE] = {"a notice", NOTICE_MAX, CHECK_NONE},
    [MESSAGE_INTRODUCTION] = {"an introduction", CONFIRM_MAX, CHECK_CONFIRM},
    [MESSAGE_HELLO] = {"the hello", HELLO_EXTENSION_MAX, CHECK_HELLO},
};

const char *message_name(enum message_type type)
{
    return kinds[type].name;
}

enum scan message_scan(struct span bytes, enum message_type expected, size_t *len,
                       struct error *error)
{
    const struct message_kind *wanted = &kinds[expected];
    struct reader reader = reader_of(bytes);
    unsigned type = (unsigned)read_uint(&reader, 1);
    if (reader.failed)
        return SCAN_MORE;
    bool fits = type == expected || (expected == MESSAGE_CONFIRM && type == MESSAGE_INTRODUCTION);
    if (!fits && type != MESSAGE_NOTICE) {
        error_set(error, wanted->check, "expected %s, but got a message of type %u", wanted->name,
                  type);
        return SCAN_REFUSED;
    }
    size_t body = (size_t)read_uint(&reader, 3);
    if (body > kinds[type].max) {
        error_set(error, CHECK_LIMIT, "%s would take %zu bytes; the limit is %zu", kinds[type].name,
                  body, kinds[type].max);
        return SCAN_REFUSED;
    }
    if (reader.failed || reader.rest.len < body)
        return SCAN_MORE;
    *len = MESSAGE_HEADER_SIZE + body;
    if (fits)
        return SCAN_WHOLE;
    if (!notice_read(span_first(bytes, *len), error))
        error_set(error, wanted->check, "expected %s, but got a malformed notice", wanted->name);
    return SCAN_REFUSED;
}

bool message_body(struct span message, enum message_type expected, struct span *body,
                  struct error *error)
{
    size_t len = 0;
    enum scan scan = message_scan(message, expected, &len, error);
    if (scan == SCAN_REFUSED)
        return false;
    if (scan == SCAN_MORE || len != message.len)
        return fail(error, kinds[expected].check, "the length of %s is wrong",
                    kinds[expected].name);
    *body = span_after(message, MESSAGE_HEADER_SIZE);
    return true;
}

bool message_deliver(struct buf *out, struct buf *message, bool ok, struct error *error)
{
    if (ok && !message->failed)
        buf_put(out, buf_span(message));
    if (ok && (message->failed || out->failed))
        ok = fail_memory(error);
    buf_clear(message);
    return ok;
}
