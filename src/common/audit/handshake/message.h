/* The framing of the messages that precede HTTP/2 on a segment: a type, a 3-byte length, a body.
 * Wherever a message is passed around, it is whole, with this header. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

enum message_type {
    MESSAGE_ATTESTATIONS = 1,
    MESSAGE_CONFIRM = 2,
    MESSAGE_NOTICE = 3,
    MESSAGE_INTRODUCTION = 4, /* wraps confirm, and so passes wherever that is expected */
    MESSAGE_HELLO = 5,        /* on a pooled segment, where there is no ClientHello to carry it */
};

/* The largest bodies. Confirm has room for any attestations and two chains. */
enum {
    MESSAGE_HEADER_SIZE = 4,
    ATTESTATIONS_MAX = 128 * 1024,
    CONFIRM_MAX = 256 * 1024,
    NOTICE_MAX = 1024,
};

/* As a sentence would have it, such as "the attestations". */
const char *message_name(enum message_type type);

enum scan {
    SCAN_MORE,    /* call again when more bytes have come */
    SCAN_WHOLE,   /* the bytes start with the message, which is `*len` long */
    SCAN_REFUSED, /* see the error */
};

/* Looks for the `expected` message at the start of the bytes so far. Another type, or a length
 * past the limit, is refused at once. A notice in its place is a refusal too: `error` is its hint.
 */
MUST_CHECK enum scan message_scan(struct span bytes, enum message_type expected, size_t *len,
                                  struct error *error);

/* As message_scan(), for bytes that have to be exactly one message. */
MUST_CHECK bool message_body(struct span message, enum message_type expected, struct span *body,
                             struct error *error);

/* Starts a message, which buf_close_block() ends. */
static inline struct block message_open(struct buf *out, enum message_type type)
{
    buf_put_uint(out, 1, type);
    return buf_open_block(out, 3);
}

/* Appends `message` to `out` if making it went `ok`, and clears it either way. */
MUST_CHECK bool message_deliver(struct buf *out, struct buf *message, bool ok, struct error *error);
