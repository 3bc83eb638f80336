#include "common/audit/handshake/hello.h"

#include "common/base/reader.h"

void hello_write(struct buf *out, const struct hello *hello)
{
    buf_put_uint(out, 1, HELLO_VERSION);
    buf_put_block(out, 1, span_text(hello->origin));
    buf_put(out, span_of(hello->nonce, NONCE_SIZE));
    buf_put(out, span_of(hello->share, SHARE_SIZE));
    buf_put_uint(out, 1, hello->flags);
}

void hello_extension_write(struct buf *out, const struct hello *hello, const struct trail *trail)
{
    hello_write(out, hello);
    buf_put_uint(out, 1, trail->hops);
    for (size_t i = 0; i < trail->hops; i++)
        buf_put_uint(out, 2, trail->suites[i]);
}

static bool fail_hops(struct error *error)
{
    return fail(error, CHECK_LIMIT, "the path has more than %d middleboxes; is there a loop?",
                MIDDLEBOXES_MAX);
}

static bool check_sni(const char *origin, const char *sni, struct error *error)
{
    if (strcmp(sni, name_is_address(origin) ? "" : origin) == 0)
        return true;
    if (!sni[0])
        return fail(error, CHECK_HELLO, "the hello is for %s, but there is no SNI", origin);
    return fail(error, CHECK_HELLO, "the hello is for %s, but the SNI is %s", origin, sni);
}

bool hello_extension_read(struct span data, const char *sni, struct hello *hello,
                          struct trail *trail, struct error *error)
{
    *hello = (struct hello){0};
    *trail = (struct trail){0};
    if (!data.len)
        return fail(error, CHECK_HELLO, HOPSEAL_ALPN " was offered without a hello");

    struct reader reader = reader_of(data);
    unsigned version = (unsigned)read_uint(&reader, 1);
    if (version != HELLO_VERSION)
        return fail(error, CHECK_HELLO, "the hello has version %u; only %d is known", version,
                    HELLO_VERSION);
    struct span origin = read_block(&reader, 1);
    read_into(&reader, hello->nonce, NONCE_SIZE);
    read_into(&reader, hello->share, SHARE_SIZE);
    hello->flags = (unsigned)read_uint(&reader, 1);
    size_t hops = (size_t)read_uint(&reader, 1);
    if (hops > MIDDLEBOXES_MAX)
        return fail_hops(error);
    for (; trail->hops < hops; trail->hops++)
        trail->suites[trail->hops] = (uint16_t)read_uint(&reader, 2);
    if (!reader_done(&reader))
        return fail(error, CHECK_HELLO, "the hello is malformed");

    /* With one spelling of each name, writing a hello gives back the bytes that were read. */
    if (!name_normalise(origin, hello->origin) || !span_is(origin, hello->origin))
        return fail(error, CHECK_HELLO, "the hello's origin \"%.*s\" is not a normalised name",
                    SPAN_ARGS(origin));
    if (hello->flags & ~(unsigned)(FLAG_WITNESS | FLAG_READ_ONLY))
        return fail(error, CHECK_HELLO, "the hello has unknown flags (0x%02x)", hello->flags);
    return check_sni(hello->origin, sni, error);
}

bool trail_add(struct trail *trail, uint16_t suite, struct error *error)
{
    if (trail->hops == MIDDLEBOXES_MAX)
        return fail_hops(error);
    trail->suites[trail->hops++] = suite;
    return true;
}

/* The number of the last segment that used `suite`, or 0. */
static size_t last_use(const struct trail *trail, uint16_t suite)
{
    size_t segment = trail->hops;
    while (segment && trail->suites[segment - 1] != suite)
        segment--;
    return segment;
}

void trail_sort_suites(const struct trail *trail, uint16_t *suites, size_t count)
{
    /* By insertion, because the sort has to be stable. */
    for (size_t i = 1; i < count; i++) {
        uint16_t suite = suites[i];
        size_t at = i;
        for (; at && last_use(trail, suites[at - 1]) > last_use(trail, suite); at--)
            suites[at] = suites[at - 1];
        suites[at] = suite;
    }
}
