#include "common/audit/record/own_fields.h"

#include "common/base/head.h"
#include "common/base/text.h"
#include "common/pki/grant.h"

bool own_fields_present(struct span list)
{
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (field_is_protocols_own(field.name))
            return true;
    return false;
}

void own_fields_strip(struct buf *out, struct span list)
{
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (!field_is_protocols_own(field.name))
            fields_add(out, field.name, field.value);
}

bool own_field_add(struct buf *list, const char *name, const struct buf *value, struct error *error)
{
    size_t len = 2 * buf_len(value);
    if (len > UINT16_MAX)
        return fail(error, CHECK_LIMIT, "%s would have more than %d bytes", name, UINT16_MAX);
    buf_put_block(list, 2, span_text(name));
    buf_put_uint(list, 2, len);
    char *text = (char *)buf_reserve(list, len + 1);
    if (!text || value->failed)
        return fail_memory(error);
    text_hex(buf_span(value), text);
    buf_commit(list, len);
    if (fields_check_size(buf_span(list), error))
        return true;
    return fail_within(error, "no room for %s", name);
}

void own_field_decode(struct span text, struct buf *value)
{
    size_t len = text.len / 2;
    uint8_t *bytes = len ? buf_reserve(value, len) : NULL;
    if (bytes && text_unhex(text, bytes, len))
        buf_commit(value, len);
}
