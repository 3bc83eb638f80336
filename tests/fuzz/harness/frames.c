#include "fuzz/harness/frames.h"

#include <nghttp2/nghttp2.h>

#include "common/base/fields.h"
#include "support/talk.h"

void put_frame(struct buf *out, uint8_t type, uint8_t flags, uint32_t stream, struct span payload)
{
    buf_put_uint(out, 3, payload.len);
    buf_put_uint(out, 1, type);
    buf_put_uint(out, 1, flags);
    buf_put_uint(out, 4, stream);
    buf_put(out, payload);
}

void put_fields(struct buf *out, uint8_t flags, uint32_t stream, const char *lines)
{
    struct buf list = talk_fields(lines), block = {0};
    struct reader reader = reader_of(buf_span(&list));
    for (struct field field; fields_next(&reader, &field);) {
        buf_put_uint(&block, 1, span_is(field.name, "cookie") ? 0x10 : 0); /* never indexed */
        buf_put_block(&block, 1, field.name);
        buf_put_block(&block, 1, field.value);
    }
    put_frame(out, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS | flags, stream, buf_span(&block));
    buf_clear(&list);
    buf_clear(&block);
}
