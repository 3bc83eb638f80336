/* The ClientHello extension that asks for a channel: the hello, and the trail. */
#pragma once

#include "common/audit/params.h"
#include "common/audit/path.h"
#include "common/base/buf.h"

enum {
    HELLO_VERSION = 1,
    NONCE_SIZE = 32,
    SHARE_SIZE = 32,
};

/* It travels unchanged from the client to the server. */
struct hello {
    char origin[NAME_SIZE]; /* normalised */
    uint8_t nonce[NONCE_SIZE];
    uint8_t share[SHARE_SIZE];
    unsigned flags; /* FLAG_WITNESS and FLAG_READ_ONLY */
};

/* An unauthenticated hint that each middlebox updates. The client's is zeroed. */
struct trail {
    size_t hops;                      /* the middleboxes passed so far */
    uint16_t suites[MIDDLEBOXES_MAX]; /* for each, the suite on its client's side */
};

/* Appends the hello alone, as the transcript starts with it. */
void hello_write(struct buf *out, const struct hello *hello);

/* Appends the extension's data. */
void hello_extension_write(struct buf *out, const struct hello *hello, const struct trail *trail);

/* Reads the extension's data, which is empty if the extension is missing. `sni` is normalised, or
 * "" if there is none. Fails with CHECK_HELLO, or CHECK_LIMIT for too many hops. */
MUST_CHECK bool hello_extension_read(struct span data, const char *sni, struct hello *hello,
                                     struct trail *trail, struct error *error);

/* Counts a middlebox whose client's side uses `suite`. Fails with CHECK_LIMIT on a full trail. */
MUST_CHECK bool trail_add(struct trail *trail, uint16_t suite, struct error *error);

/* Sorts suites for offering or picking: those not on the trail first, in their order, and then the
 * rest, least recently used first, so that neighbours differ even when every suite has been used.
 */
void trail_sort_suites(const struct trail *trail, uint16_t *suites, size_t count);
