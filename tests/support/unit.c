#include "support/unit.h"

void assert_span_at(struct span span, const char *text, const char *file, int line)
{
    if (span_is(span, text))
        return;
    print_error("\"%.*s\" is not \"%s\"\n", SPAN_ARGS(span), text);
    _fail(file, line);
}

void assert_error_at(const struct error *error, enum check check, const char *words,
                     const char *file, int line)
{
    if (error->check == check && strstr(error->message, words))
        return;
    print_error("wanted %s \"%s\", got %s \"%s\"\n", check_name(check), words,
                error->check ? check_name(error->check) : "no error", error->message);
    _fail(file, line);
}

void assert_check_among_at(const struct error *error, const enum check *checks, const char *file,
                           int line)
{
    for (; *checks; checks++)
        if (error->check == *checks)
            return;
    print_error("did not expect %s \"%s\"\n", error->check ? check_name(error->check) : "no error",
                error->message);
    _fail(file, line);
}

size_t random_below(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(*seed >> 33) % bound;
}
