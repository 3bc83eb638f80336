/* Errors: a check that names the kind, and a sentence that names the cause. */
#pragma once

#include "common/base/span.h"

/* The numbers travel in notices, and the names appear in reports and logs. Change neither. */
enum check {
    CHECK_NONE = 0,
    CHECK_INTERNAL = 1,   /* out of memory, or a library failed */
    CHECK_CONFIG = 2,     /* a flag or a file that the user wrote */
    CHECK_URL = 3,        /* a URL that cannot be fetched */
    CHECK_RESOLVE = 4,    /* a name has no address */
    CHECK_CONNECT = 5,    /* no address answered */
    CHECK_TIMEOUT = 6,    /* a deadline passed */
    CHECK_TLS = 7,        /* a TLS handshake failed */
    CHECK_ROUTE = 8,      /* no route or site takes the name, or it is refused */
    CHECK_CONNECTION = 9, /* a connection broke or an exchange was reset */
    CHECK_PROTOCOL = 10,  /* a stock peer sent malformed HTTP */
    CHECK_TRUNCATED = 11, /* a message ended early */
    CHECK_LIMIT = 12,     /* a stated size, depth or rate was passed */
    CHECK_FILTER = 13,    /* a filter could not do its work */
    CHECK_STATUS = 14,    /* an HTTP error status, under --fail */
    CHECK_OUTPUT = 15,    /* local output could not be written */
    CHECK_INPUT = 16,     /* a request's body could not be read */
    CHECK_REWIND = 17,    /* a request's body is needed again, and came from a pipe */
    CHECK_REDIRECTS = 18, /* too many redirects */
    CHECK_RESUME = 19,    /* a download cannot be continued */

    /* From here on, a security check refused something. */
    CHECK_ORIGIN_CERTIFICATE = 32,
    CHECK_CLIENT_CERTIFICATE = 33,
    CHECK_MIDDLEBOX_CERTIFICATE = 34,
    CHECK_HELLO = 35,           /* missing, malformed, or at odds with the SNI */
    CHECK_ATTESTATION = 36,     /* malformed, badly signed, or not the TLS peer's */
    CHECK_CONFIRM = 37,         /* malformed, or its MAC or signature fails */
    CHECK_PATH = 38,            /* a required middlebox is missing, or an unknown one is there */
    CHECK_VERDICT = 39,         /* the verdict is lower than allowed */
    CHECK_SEGMENT_POLICY = 40,  /* a version, suite or group is not allowed */
    CHECK_SEGMENT_REPORT = 41,  /* a segment's two reports differ, or two share a binding */
    CHECK_DISTINCT_SUITES = 42, /* two segments share a suite */
    CHECK_RECORD_FORMAT = 43,   /* a malformed record or log, or invalid HTTP inside */
    CHECK_RECORD_TAG = 44,      /* a tag fails: forged, dropped, replayed or reordered */
    CHECK_RECORD_DIGEST = 45,   /* a change that no entry owns up to */
    CHECK_RECORD_SOURCE = 46,   /* a party made a record that it may not make */
    CHECK_RECORD_ORDER = 47,    /* a record out of place, or an exchange number seen before */
    CHECK_PERMISSION = 48,      /* a change beyond its author's permissions */
    CHECK_READ_ONLY = 49,       /* any change, under read-only */
    CHECK_WITNESS = 50,         /* a middlebox did not hash a record, under witness */
    CHECK_LAYERS = 51,          /* the two ends differ in their layers, or layers are too alike */
    CHECK_PIN = 60,             /* the origin's key is not one that is pinned */
    CHECK_KNOWN_ORIGIN = 61,    /* its key, path or verdict is not as remembered */
    CHECK_SECOND_PATH = 62,     /* the second path failed, or saw another handshake */
};

enum {
    ERROR_MESSAGE_SIZE = 400,
    ERROR_REPORTER_SIZE = 64,
};

/* What code may need to know of a failure beyond its check. Nothing reads the message. */
enum error_detail {
    ERROR_IN_LAYER = 1 << 0, /* it began in an outer or inner layer, which the message names */
    ERROR_STAPLE = 1 << 1,   /* a stapled OCSP response is missing, or speaks against it */
    ERROR_SKIPS_REQUIRED = 1 << 2, /* a middlebox answered, and so left out a required one */
    ERROR_BY_RULE = 1 << 3,        /* a rule of the policy refused, and the message cites it */
};

/* A zeroed error is no error. The texts are always printable UTF-8, whatever a peer put in. */
struct error {
    enum check check;
    uint32_t suspects; /* bit i: the party at position i of the path, where the client is 0 */
    char message[ERROR_MESSAGE_SIZE];
    char reporter[ERROR_REPORTER_SIZE]; /* if set, an unauthenticated hint from this party */
    unsigned details;                   /* a set of enum error_detail, which no notice carries */
};

/* Replaces `error`. The arguments may point into it. */
void error_set(struct error *error, enum check check, const char *format, ...) PRINTF_LIKE(3);

/* error_set() as an expression that is false, for `return fail(...)`. */
#define fail(...) (error_set(__VA_ARGS__), failure())

static inline bool failure(void)
{
    return false;
}

static inline bool fail_memory(struct error *error)
{
    return fail(error, CHECK_INTERNAL, "out of memory");
}

/* The same two for a function that returns a pointer. */
#define fail_null(...) (error_set(__VA_ARGS__), NULL)

static inline void *fail_memory_null(struct error *error)
{
    fail_memory(error);
    return NULL;
}

/* As error_prefix(), and is false. */
#define fail_within(...) (error_prefix(__VA_ARGS__), failure())

/* Puts "TEXT: " before the message, and keeps the other fields. Leaves a hint alone, which is
 * another party's sentence. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* The message as users see it, which marks a hint as one. Returns `text`. */
enum {
    ERROR_TEXT_SIZE = ERROR_MESSAGE_SIZE + ERROR_REPORTER_SIZE + 32
};
const char *error_text(const struct error *error, char text[ERROR_TEXT_SIZE]);

/* NULL for a number that is no check. */
const char *check_name(unsigned check);

static inline bool check_is_refusal(enum check check)
{
    return check >= CHECK_ORIGIN_CERTIFICATE;
}
