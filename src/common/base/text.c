#include "common/base/text.h"

#include <openssl/asn1.h>
#include <stdio.h>

static bool is_printable(uint32_t c)
{
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool steers_layout = c == 0x61c || c == 0x200e || c == 0x200f || (c >= 0x2028 && c <= 0x202e) ||
                         (c >= 0x2066 && c <= 0x2069);
    bool surrogate = c >= 0xd800 && c <= 0xdfff;
    return !control && !steers_layout && !surrogate && c <= 0x10ffff;
}

/* The length of the printable character that `raw` starts with, or 0. */
static size_t printable_length(struct span raw)
{
    unsigned long c = 0;
    int len = UTF8_getc(raw.data, (int)span_first(raw, 4).len, &c);
    return len > 0 && is_printable((uint32_t)c) ? (size_t)len : 0;
}

const char *text_printable(struct span raw, char *text, size_t size)
{
    enum {
        ESCAPE_LEN = 4
    };
    size_t used = 0;
    while (raw.len) {
        size_t len = printable_length(raw);
        if (used + (len ? len : ESCAPE_LEN) >= size)
            break;
        if (len)
            memcpy(text + used, raw.data, len);
        else
            snprintf(text + used, size - used, "\\x%02x", raw.data[0]);
        used += len ? len : ESCAPE_LEN;
        raw = span_after(raw, len ? len : 1);
    }
    text[used] = '\0';
    return text;
}

void put_printable(struct buf *out, struct span raw)
{
    size_t size = raw.len * strlen("\\xNN") + 1;
    char *text = (char *)buf_reserve(out, size);
    if (text)
        buf_commit(out, strlen(text_printable(raw, text, size)));
}

void put_repeated(struct buf *out, const char *text, size_t count)
{
    while (count--)
        buf_put_text(out, text);
}

struct span text_first(struct span utf8, size_t len)
{
    while (len && len < utf8.len && (utf8.data[len] & 0xc0) == 0x80)
        len--;
    return span_first(utf8, len);
}

static const char digits[16] = "0123456789abcdef";

const char *text_hex(struct span bytes, char *text)
{
    for (size_t i = 0; i < bytes.len; i++) {
        text[2 * i] = digits[bytes.data[i] >> 4];
        text[2 * i + 1] = digits[bytes.data[i] & 0xf];
    }
    text[2 * bytes.len] = '\0';
    return text;
}

bool text_unhex(struct span text, uint8_t *bytes, size_t size)
{
    if (text.len != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        const char *high = memchr(digits, text.data[2 * i], sizeof digits);
        const char *low = memchr(digits, text.data[2 * i + 1], sizeof digits);
        if (!high || !low)
            return false;
        bytes[i] = (uint8_t)((high - digits) << 4 | (low - digits));
    }
    return true;
}

static inline char *in_base(uint64_t number, unsigned base, char text[NUMBER_TEXT_SIZE])
{
    char *first = text + NUMBER_TEXT_SIZE - 1;
    *first = '\0';
    do
        *--first = digits[number % base];
    while (number /= base);
    return first;
}

char *text_number(uint64_t number, char text[NUMBER_TEXT_SIZE])
{
    return in_base(number, 10, text);
}

char *text_hex_number(uint64_t number, char text[NUMBER_TEXT_SIZE])
{
    return in_base(number, 16, text);
}
