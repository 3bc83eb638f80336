/* Keeps a peer's bytes harmless in logs and on terminals. */
#pragma once

#include "common/base/buf.h"

/* Copies `raw` to the C string `text`, cut at a character to fit `size`. Control characters,
 * direction overrides and bytes that are not UTF-8 become \xNN. Doing it twice changes nothing
 * more. Returns `text`. */
const char *text_printable(struct span raw, char *text, size_t size);

/* As text_printable(), at any length. */
void put_printable(struct buf *out, struct span raw);

void put_repeated(struct buf *out, const char *text, size_t count);

/* The whole characters within the first `len` bytes. */
struct span text_first(struct span utf8, size_t len);

/* Writes two lower-case digits for each byte, and a NUL. Returns `text`. */
const char *text_hex(struct span bytes, char *text);

/* The reverse. False unless `text` is exactly that for `size` bytes. */
MUST_CHECK bool text_unhex(struct span text, uint8_t *bytes, size_t size);

/* In decimal or hex, at a tenth of the cost of snprintf. Each returns a pointer into `text`. */
enum {
    NUMBER_TEXT_SIZE = 21
};
char *text_number(uint64_t number, char text[NUMBER_TEXT_SIZE]);
char *text_hex_number(uint64_t number, char text[NUMBER_TEXT_SIZE]);

static inline struct span text_without_bom(struct span utf8)
{
    return span_after(utf8, span_starts(utf8, "\xef\xbb\xbf") ? 3 : 0);
}
