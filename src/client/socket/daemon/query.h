/* A call from the socket library, parsed. Bytes in, no I/O. */
#pragma once

#include <errno.h>

#include "client/socket/wire.h"
#include "common/base/buf.h"
#include "common/net/address.h"

/* For functions that return an errno value or 0: `return deny(EINVAL, error, check, format...)`. */
#define deny(number, ...) (error_set(__VA_ARGS__), (number))

enum {
    ALPN_LIST_MAX = 512,
    SESSION_TTL_MAX = 7 * 24 * 60 * 60, /* RFC 8446 section 4.6.1 */
};

/* Each member is zero unless the call has such a value. */
struct query {
    enum call_type type;
    uint32_t number;
    char name[NAME_SIZE];  /* normalised */
    union address address; /* or `name` and `port` */
    uint16_t port;
    struct span pem; /* points into the value */
    uint8_t alpn[ALPN_LIST_MAX];
    size_t alpn_len;
    uint32_t seconds;
    uint16_t suite;
};

/* Both return an errno value, or 0. The header is judged before its value is read. */
MUST_CHECK int query_check_header(const struct wire_header *header, struct error *error);
MUST_CHECK int query_parse(const struct wire_header *header, struct span value, struct query *query,
                           struct error *error);
