/* A borrowed run of bytes. It is not NUL-terminated and owns nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, (format_at), (format_at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct span {
    const uint8_t *data;
    size_t len;
};

/* The arguments for "%.*s". */
#define SPAN_ARGS(span) (int)(span).len, (span).len ? (const char *)(span).data : ""

static inline struct span span_of(const void *data, size_t len)
{
    return (struct span){data, len};
}

static inline struct span span_text(const char *text)
{
    return span_of(text, strlen(text));
}

/* Not constant-time: compare secrets with CRYPTO_memcmp. */
static inline bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool span_is(struct span span, const char *text)
{
    return span_equal(span, span_text(text));
}

/* The first `len` bytes, or all of a shorter span. */
static inline struct span span_first(struct span span, size_t len)
{
    return span_of(span.data, len < span.len ? len : span.len);
}

/* What follows the first `len` bytes; empty for a shorter span. */
static inline struct span span_after(struct span span, size_t len)
{
    return len < span.len ? span_of(span.data + len, span.len - len) : span_of(NULL, 0);
}

static inline bool span_starts(struct span span, const char *prefix)
{
    return span_is(span_first(span, strlen(prefix)), prefix);
}

/* Equal but for the case of ASCII letters. */
bool span_equal_nocase(struct span a, struct span b);
bool span_is_nocase(struct span span, const char *text);

static inline bool span_starts_nocase(struct span span, const char *prefix)
{
    return span_is_nocase(span_first(span, strlen(prefix)), prefix);
}

/* FNV-1a, continued from `hash`. A peer can make it collide. */
#define SPAN_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t span_hash(uint64_t hash, struct span bytes);

static inline bool span_has(struct span span, char byte)
{
    return span.len && memchr(span.data, byte, span.len);
}

/* Without leading and trailing spaces and tabs. */
struct span span_trim(struct span span);

/* Returns what precedes the first `separator`, or everything, and leaves the rest in `rest`. */
struct span span_split(struct span *rest, char separator);

/* Reads digits and nothing else. False if there are none, or on overflow. */
MUST_CHECK bool span_to_number(struct span span, uint64_t *number);

/* Copies to a C string. False if it does not fit or holds a NUL. */
MUST_CHECK bool span_to_text(struct span span, char *text, size_t size);

/* True for an empty one. */
static inline bool span_is_zeros(struct span span)
{
    return !span.len || (!span.data[0] && memcmp(span.data, span.data + 1, span.len - 1) == 0);
}
