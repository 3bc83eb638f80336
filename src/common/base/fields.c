#include "common/base/fields.h"

#include "common/base/text.h"
#include <openssl/evp.h>

uint64_t field_mark(struct span name)
{
    uint32_t hash = 2166136261U; /* FNV-1a */
    for (size_t i = 0; i < name.len; i++)
        hash = (uint32_t)((hash ^ name.data[i]) * 16777619ULL);
    return 1ULL << (hash >> 26) | 1ULL << (hash >> 20 & 63);
}

static uint8_t folded(uint8_t c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') ? c : '_';
}

bool field_name_resembles(struct span name, const char *known)
{
    size_t at = 0;
    while (at < name.len && known[at] && folded(name.data[at]) == folded((uint8_t)known[at]))
        at++;
    return at == name.len && !known[at];
}

bool field_name_starts_like(struct span name, const char *prefix)
{
    return field_name_resembles(span_first(name, strlen(prefix)), prefix);
}

bool fields_find(struct span list, const char *name, struct span *value)
{
    struct reader reader = reader_of(list);
    struct span wanted = span_text(name);
    for (struct field field; fields_next(&reader, &field);) {
        if (!span_equal(field.name, wanted))
            continue;
        if (value)
            *value = field.value;
        return true;
    }
    return false;
}

bool fields_find_number(struct span list, const char *name, uint64_t *number)
{
    struct span text;
    return fields_find(list, name, &text) && span_to_number(text, number);
}

bool field_value_has_token(struct span value, const char *token)
{
    while (value.len)
        if (span_is_nocase(span_trim(span_split(&value, ',')), token))
            return true;
    return false;
}

bool fields_has_token(struct span list, const char *name, const char *token)
{
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (span_is(field.name, name) && field_value_has_token(field.value, token))
            return true;
    return false;
}

void fields_add(struct buf *list, struct span name, struct span value)
{
    buf_put_block(list, 2, name);
    buf_put_block(list, 2, value);
}

void fields_add_text(struct buf *list, const char *name, const char *value)
{
    fields_add(list, span_text(name), span_text(value));
}

void fields_add_number(struct buf *list, const char *name, uint64_t value)
{
    char text[NUMBER_TEXT_SIZE];
    fields_add_text(list, name, text_number(value, text));
}

struct block fields_open(struct buf *list, const char *name)
{
    buf_put_block(list, 2, span_text(name));
    return buf_open_block(list, 2);
}

void fields_put_name(struct buf *list, struct span name)
{
    buf_put_uint(list, 2, name.len);
    uint8_t *lower = buf_reserve(list, name.len);
    if (!lower)
        return;
    for (size_t i = 0; i < name.len; i++)
        lower[i] = name.data[i] >= 'A' && name.data[i] <= 'Z' ? name.data[i] | 0x20 : name.data[i];
    buf_commit(list, name.len);
}

void fields_remove(struct buf *list, const char *name)
{
    if (list->failed || !fields_find(buf_span(list), name, NULL))
        return;
    struct buf from = buf_take(list);
    fields_copy_without(list, buf_span(&from), name);
    buf_clear(&from);
}

void fields_copy_without(struct buf *list, struct span from, const char *name)
{
    struct reader reader = reader_of(from);
    for (struct field field; fields_next(&reader, &field);)
        if (!span_is(field.name, name))
            fields_add(list, field.name, field.value);
}

void fields_copy_named(struct buf *list, struct span from, const char *name)
{
    struct reader reader = reader_of(from);
    for (struct field field; fields_next(&reader, &field);)
        if (span_is(field.name, name))
            fields_add(list, field.name, field.value);
}

void fields_copy_setting(struct buf *list, struct span from, const char *name, struct span value)
{
    struct reader reader = reader_of(from);
    bool set = false;
    for (struct field field; fields_next(&reader, &field);) {
        if (!span_is(field.name, name)) {
            fields_add(list, field.name, field.value);
        } else if (!set) {
            fields_add(list, field.name, value);
            set = true;
        }
    }
    if (!set)
        fields_add(list, span_text(name), value);
}

void fields_add_basic(struct buf *list, const char *name, struct span userinfo)
{
    struct block value = fields_open(list, name);
    buf_put_text(list, "Basic ");
    uint8_t *base64 = buf_reserve(list, (userinfo.len + 2) / 3 * 4 + 1);
    if (base64)
        buf_commit(list, (size_t)EVP_EncodeBlock(base64, userinfo.data, (int)userinfo.len));
    buf_close_block(list, value);
}
