/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* ours is in error.h; use FAIL() to fail a test */
#undef fail_msg

#include "common/base/error.h"

#define FAIL(...) (print_error(__VA_ARGS__), _fail(__FILE__, __LINE__))

/* A string literal that may hold NULs. */
#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

#define assert_span(span, text) assert_span_at(span, text, __FILE__, __LINE__)
void assert_span_at(struct span span, const char *text, const char *file, int line);

/* The error has this check, and its message holds `words`. */
#define assert_error(error, check, words) assert_error_at(error, check, words, __FILE__, __LINE__)
void assert_error_at(const struct error *error, enum check check, const char *words,
                     const char *file, int line);

/* For input that is drawn or damaged at random: the error has one of these checks. */
#define assert_check_among(error, ...)                                                             \
    assert_check_among_at(error, (const enum check[]){__VA_ARGS__, CHECK_NONE}, __FILE__, __LINE__)
void assert_check_among_at(const struct error *error, const enum check *checks, const char *file,
                           int line);

/* A seeded generator for property tests: the next number below `bound`. */
size_t random_below(uint64_t *seed, size_t bound);
