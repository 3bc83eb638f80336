#include "common/base/head.h"

enum {
    QUOTE_MAX = 64
}; /* of a peer's text in an error */
#define QUOTED(span) SPAN_ARGS(span_first(span, QUOTE_MAX))

/* Sets of bytes. */
enum charset {
    NAME = 1,
    TOKEN = 2,
    PROTOCOL = 4,
    AUTHORITY = 8,
    TARGET = 16,
    VALUE = 32,
};

#define IN(c, first, last) ((c) >= (first) && (c) <= (last))
#define IS_NAME(c)                                                                                 \
    ((c) == '!' || IN(c, '#', '\'') || IN(c, '*', '+') || IN(c, '-', '.') || IN(c, '0', '9') ||    \
     IN(c, '^', 'z') || (c) == '|' || (c) == '~')
#define IS_TOKEN(c) (IS_NAME(c) || IN(c, 'A', 'Z'))
#define IS_AUTHORITY(c)                                                                            \
    ((c) == '!' || IN(c, '$', '.') || IN(c, '0', ';') || (c) == '=' || IN(c, 'A', '[') ||          \
     (c) == ']' || (c) == '_' || IN(c, 'a', 'z') || (c) == '~')
#define IS_TARGET(c) ((c) > ' ' && (c) != 0x7f)
#define SETS(c)                                                                                    \
    (IS_NAME(c) * NAME | IS_TOKEN(c) * TOKEN | (IS_TOKEN(c) || (c) == '/') * PROTOCOL |            \
     IS_AUTHORITY(c) * AUTHORITY | IS_TARGET(c) * TARGET |                                         \
     (IS_TARGET(c) || (c) == ' ' || (c) == '\t') * VALUE)
#define SETS_4(c) SETS(c), SETS((c) + 1), SETS((c) + 2), SETS((c) + 3)
#define SETS_16(c) SETS_4(c), SETS_4((c) + 4), SETS_4((c) + 8), SETS_4((c) + 12)
#define SETS_64(c) SETS_16(c), SETS_16((c) + 16), SETS_16((c) + 32), SETS_16((c) + 48)

static const uint8_t sets_of[256] = {SETS_64(0), SETS_64(64), SETS_64(128), SETS_64(192)};

static bool made_of(struct span span, enum charset allowed)
{
    unsigned all = span.len ? allowed : 0;
    for (size_t i = 0; i < span.len; i++)
        all &= sets_of[span.data[i]];
    return all;
}

bool field_name_valid(struct span name)
{
    return made_of(name, NAME);
}

bool field_value_valid(struct span value)
{
    return !value.len || (made_of(value, VALUE) && span_trim(value).len == value.len);
}

bool token_valid(struct span token)
{
    return made_of(token, TOKEN);
}

bool protocol_valid(struct span protocol)
{
    return made_of(protocol, PROTOCOL);
}

bool field_is_connection_specific(struct field field)
{
    struct span name = field.name;
    return span_is(name, "connection") || span_is(name, "host") || span_is(name, "keep-alive") ||
           span_is(name, "proxy-connection") || span_is(name, "transfer-encoding") ||
           span_is(name, "upgrade") ||
           (span_is(name, "te") && !span_is_nocase(field.value, "trailers"));
}

static bool check_regular(struct field field, struct error *error)
{
    if (!field_name_valid(field.name))
        return fail(error, CHECK_PROTOCOL, "\"%.*s\" is not a field name", QUOTED(field.name));
    if (!field_value_valid(field.value))
        return fail(error, CHECK_PROTOCOL, "the value of %.*s is malformed", QUOTED(field.name));
    if (field_is_connection_specific(field))
        return fail(error, CHECK_PROTOCOL, "%.*s is a connection-specific field",
                    QUOTED(field.name));
    return true;
}

bool fields_check_size(struct span list, struct error *error)
{
    struct reader reader = reader_of(list);
    size_t count = 0;
    for (struct field field; fields_next(&reader, &field);)
        count++;
    if (!reader_done(&reader))
        return fail(error, CHECK_PROTOCOL, "malformed field list");
    if (count > FIELDS_MAX || list.len > PART_MAX)
        return fail(error, CHECK_LIMIT, "more than %d fields, or more than %d bytes of them",
                    FIELDS_MAX, PART_MAX);
    return true;
}

static bool take_status(struct head *head, struct field field)
{
    uint64_t status;
    if (!span_is(field.name, ":status") || head->status || field.value.len != 3 ||
        !span_to_number(field.value, &status) || status < 100)
        return false;
    head->status = (unsigned)status;
    return true;
}

static bool take(struct span *slot, struct span value, enum charset allowed)
{
    bool repeated = slot->len;
    *slot = value;
    return !repeated && made_of(value, allowed);
}

static bool take_request_pseudo(struct head *head, struct field field)
{
    if (span_is(field.name, ":method"))
        return take(&head->method, field.value, TOKEN);
    if (span_is(field.name, ":scheme"))
        return take(&head->scheme, field.value, TOKEN);
    if (span_is(field.name, ":authority"))
        return take(&head->authority, field.value, AUTHORITY);
    if (span_is(field.name, ":path"))
        return take(&head->path, field.value, TARGET);
    return span_is(field.name, ":protocol") && take(&head->protocol, field.value, PROTOCOL);
}

static bool check_request(const struct head *head, struct error *error)
{
    if (span_is(head->method, "CONNECT")) {
        if (!head->authority.len || head->scheme.len || head->path.len || head->protocol.len)
            return fail(error, CHECK_PROTOCOL, "CONNECT takes an authority and nothing else");
        return true;
    }
    /* Requests inside such a tunnel would pass every filter, with any claim they liked. */
    if (span_is_nocase(head->protocol, "h2c"))
        return fail(error, CHECK_PROTOCOL, "an upgrade to h2c is not carried");
    if (!head->method.len || !head->scheme.len || !head->path.len)
        return fail(error, CHECK_PROTOCOL, "a request lacks its method, scheme or path");
    if (head->path.data[0] != '/' &&
        !(span_is(head->path, "*") && span_is(head->method, "OPTIONS")))
        return fail(error, CHECK_PROTOCOL, "\"%.*s\" is not a path", QUOTED(head->path));
    return true;
}

bool head_parse(struct span list, enum direction direction, struct head *head, struct error *error)
{
    *head = (struct head){0};
    if (!fields_check_size(list, error))
        return false;
    struct reader reader = reader_of(list);
    bool regular_seen = false;
    for (struct field field; fields_next(&reader, &field);) {
        if (!regular_seen && span_starts(field.name, ":")) {
            if (!(direction == DIRECTION_REQUEST ? take_request_pseudo : take_status)(head, field))
                return fail(error, CHECK_PROTOCOL, "%.*s is unknown, repeated or malformed",
                            QUOTED(field.name));
            continue;
        }
        regular_seen = true;
        if (!check_regular(field, error))
            return false;
        if (span_is(field.name, "content-length")) {
            if (head->has_length || !span_to_number(field.value, &head->length))
                return fail(error, CHECK_PROTOCOL, "content-length is repeated or not a number");
            head->has_length = true;
        }
    }
    if (direction == DIRECTION_REQUEST)
        return check_request(head, error);
    return head->status || fail(error, CHECK_PROTOCOL, "a response lacks its status");
}

bool trailers_check(struct span list, struct error *error)
{
    if (!fields_check_size(list, error))
        return false;
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);) {
        if (!check_regular(field, error))
            return false;
        if (span_is(field.name, "content-length"))
            return fail(error, CHECK_PROTOCOL, "content-length is not allowed in trailers");
    }
    return true;
}

enum request_kind request_kind_of(const struct head *request)
{
    if (span_is(request->method, "CONNECT"))
        return REQUEST_CONNECT;
    if (span_is(request->method, "HEAD"))
        return REQUEST_HEAD;
    return request->protocol.len ? REQUEST_UPGRADE : REQUEST_ORDINARY;
}

enum response_kind response_kind_of(enum request_kind request, unsigned status)
{
    if (status == 101)
        return request == REQUEST_UPGRADE ? RESPONSE_TUNNEL : RESPONSE_INVALID;
    if (status < 200)
        return RESPONSE_INTERIM;
    if (request == REQUEST_CONNECT && status < 300)
        return RESPONSE_TUNNEL;
    if (request == REQUEST_HEAD || status == 204 || status == 304)
        return RESPONSE_BODILESS;
    return RESPONSE_BODY;
}

bool method_is_idempotent(struct span method)
{
    static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE"};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (span_is(method, methods[i]))
            return true;
    return false;
}

bool method_takes_body(struct span method)
{
    return span_is(method, "POST") || span_is(method, "PUT") || span_is(method, "PATCH");
}

unsigned status_of(struct span fields)
{
    struct span text;
    uint64_t status;
    return fields_find(fields, ":status", &text) && span_to_number(text, &status) ? (unsigned)status
                                                                                  : 0;
}

unsigned final_status_of(const struct part *part, enum request_kind request)
{
    unsigned status = part->type == PART_HEAD ? status_of(part->payload) : 0;
    return response_kind_of(request, status) == RESPONSE_INTERIM ? 0 : status;
}
