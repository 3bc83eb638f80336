/* Field lists: heads and trailers.
 *
 * A list is a span in the encoding that records carry: for each field a 2-byte length and the name,
 * then a 2-byte length and the value. Names are in lower case and pseudo-fields come first, as in
 * HTTP/2. One form for every protocol means that nothing is converted on the way through. */
#pragma once

#include "common/base/buf.h"
#include "common/base/reader.h"

enum {
    FIELDS_MAX = 256
}; /* in one list */

struct field {
    struct span name, value;
};

static inline bool field_equal(struct field a, struct field b)
{
    return span_equal(a.name, b.name) && span_equal(a.value, b.value);
}

/* False at the end of the list, or if it is malformed; reader_done() tells which. */
static inline bool fields_next(struct reader *list, struct field *field)
{
    if (!reader_more(list))
        return false;
    field->name = read_block(list, 2);
    field->value = read_block(list, 2);
    return !list->failed;
}

/* Two bits that stand for `name` in a set of names. A set can seem to hold a name that was never
 * put in it, but never the reverse. The bits travel on channels, so they must not change. */
uint64_t field_mark(struct span name);

/* Whether an application could take `name` for `known`. CGI and its heirs turn punctuation into
 * underscores, so to them x_real_ip and x.real.ip are x-real-ip. */
bool field_name_resembles(struct span name, const char *known);
bool field_name_starts_like(struct span name, const char *prefix);

/* Finds the first field of that name. `value` may be NULL. */
bool fields_find(struct span list, const char *name, struct span *value);

/* The same for a number. False also if the value is none, as for span_to_number(). */
MUST_CHECK bool fields_find_number(struct span list, const char *name, uint64_t *number);

/* Whether `token` is among the comma-separated items, in any case: of one value, or of any field of
 * that name. */
bool field_value_has_token(struct span value, const char *token);
bool fields_has_token(struct span list, const char *name, const char *token);

void fields_add(struct buf *list, struct span name, struct span value);
void fields_add_text(struct buf *list, const char *name, const char *value);
void fields_add_number(struct buf *list, const char *name, uint64_t value);

/* Begins a field whose value is appended next, up to buf_close_block(). */
struct block fields_open(struct buf *list, const char *name);

/* Begins a field, with `name` in lower case. Its value has to follow as a block. */
void fields_put_name(struct buf *list, struct span name);

/* Removes the fields of that name in place. */
void fields_remove(struct buf *list, const char *name);

/* Appends `from` to `list` without the fields of that name. */
void fields_copy_without(struct buf *list, struct span from, const char *name);

/* Appends only the fields of that name. */
void fields_copy_named(struct buf *list, struct span from, const char *name);

/* Appends `from` to `list` with exactly one field of that name: in place of the first, or last. */
void fields_copy_setting(struct buf *list, struct span from, const char *name, struct span value);

/* Appends a field with Basic credentials. `userinfo` is USER:PASSWORD. */
void fields_add_basic(struct buf *list, const char *name, struct span userinfo);
