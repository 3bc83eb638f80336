/* Application protocols. */
#pragma once

#include "common/audit/params.h"
#include "common/base/buf.h"

/* A set of these is an unsigned. A higher one is preferred. */
enum protocol {
    PROTOCOL_NONE = 0,
    PROTOCOL_HTTP1 = 1,
    PROTOCOL_HTTP2 = 2,
    PROTOCOL_CHANNEL = 4,
    PROTOCOL_REPLICA = 8, /* HTTP/2 between a site's servers, for the second path */
    PROTOCOL_POOL = 16,   /* HTTP/2 with a channel in each stream */
    PROTOCOL_LAST = PROTOCOL_POOL,
};

enum {
    PROTOCOLS_HTTP = PROTOCOL_HTTP1 | PROTOCOL_HTTP2,
    PROTOCOLS_OF_SEGMENTS = PROTOCOL_CHANNEL | PROTOCOL_POOL, /* which a middlebox may answer */
    /* These are offered alone, are never resumed, and have an SNI even if it is an address. */
    PROTOCOLS_OF_DAEMONS = PROTOCOL_REPLICA | PROTOCOL_POOL,
};

const char *protocol_alpn(enum protocol protocol);

/* PROTOCOL_NONE for any other. */
enum protocol protocol_of_alpn(struct span alpn);

/* The most preferred of a set, or PROTOCOL_NONE. */
enum protocol protocol_best(unsigned protocols);

/* Appends a set as an ALPN list. */
void protocols_write(struct buf *out, unsigned protocols);
