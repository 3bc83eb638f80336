#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/text.h"

static const char *const names[] = {
    [CHECK_INTERNAL] = "internal",
    [CHECK_CONFIG] = "config",
    [CHECK_URL] = "url",
    [CHECK_RESOLVE] = "resolve",
    [CHECK_CONNECT] = "connect",
    [CHECK_TIMEOUT] = "timeout",
    [CHECK_TLS] = "tls",
    [CHECK_ROUTE] = "route",
    [CHECK_CONNECTION] = "connection",
    [CHECK_PROTOCOL] = "protocol",
    [CHECK_TRUNCATED] = "truncated",
    [CHECK_LIMIT] = "limit",
    [CHECK_FILTER] = "filter",
    [CHECK_STATUS] = "status",
    [CHECK_OUTPUT] = "output",
    [CHECK_INPUT] = "input",
    [CHECK_REWIND] = "rewind",
    [CHECK_REDIRECTS] = "redirects",
    [CHECK_RESUME] = "resume",
    [CHECK_ORIGIN_CERTIFICATE] = "origin-certificate",
    [CHECK_CLIENT_CERTIFICATE] = "client-certificate",
    [CHECK_MIDDLEBOX_CERTIFICATE] = "middlebox-certificate",
    [CHECK_HELLO] = "hello",
    [CHECK_ATTESTATION] = "attestation",
    [CHECK_CONFIRM] = "confirm",
    [CHECK_PATH] = "path",
    [CHECK_VERDICT] = "verdict",
    [CHECK_SEGMENT_POLICY] = "segment-policy",
    [CHECK_SEGMENT_REPORT] = "segment-report",
    [CHECK_DISTINCT_SUITES] = "distinct-suites",
    [CHECK_RECORD_FORMAT] = "record-format",
    [CHECK_RECORD_TAG] = "record-tag",
    [CHECK_RECORD_DIGEST] = "record-digest",
    [CHECK_RECORD_SOURCE] = "record-source",
    [CHECK_RECORD_ORDER] = "record-order",
    [CHECK_PERMISSION] = "permission",
    [CHECK_READ_ONLY] = "read-only",
    [CHECK_WITNESS] = "witness",
    [CHECK_LAYERS] = "layers",
    [CHECK_PIN] = "pin",
    [CHECK_KNOWN_ORIGIN] = "known-origin",
    [CHECK_SECOND_PATH] = "second-path",
};

const char *check_name(unsigned check)
{
    return check < COUNT_OF(names) ? names[check] : NULL;
}

void error_set(struct error *error, enum check check, const char *format, ...)
{
    char raw[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    *error = (struct error){.check = check};
    text_printable(span_text(raw), error->message, sizeof error->message);
}

void error_prefix(struct error *error, const char *format, ...)
{
    if (error->reporter[0])
        return;
    char prefix[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    struct error prefixed;
    error_set(&prefixed, error->check, "%s: %s", prefix, error->message);
    memcpy(error->message, prefixed.message, sizeof error->message);
}

const char *error_text(const struct error *error, char text[ERROR_TEXT_SIZE])
{
    snprintf(text, ERROR_TEXT_SIZE, "%s%s%s", error->reporter,
             error->reporter[0] ? " reports (unauthenticated): " : "", error->message);
    return text;
}
