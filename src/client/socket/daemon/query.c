#include "client/socket/daemon/query.h"

#include <hopseal/socket.h>

#include "common/base/reader.h"
#include "common/tls/catalog.h"

int query_check_header(const struct wire_header *header, struct error *error)
{
    if (header->version != WIRE_VERSION)
        return deny(EPROTONOSUPPORT, error, CHECK_CONFIG,
                    "the socket library speaks version %u and the daemon %d; update both",
                    header->version, WIRE_VERSION);
    if (header->type < CALL_OPEN || header->type > CALL_LISTEN)
        return deny(EINVAL, error, CHECK_CONFIG, "there is no call %u", header->type);
    if (header->length > WIRE_VALUE_MAX)
        return deny(EMSGSIZE, error, CHECK_LIMIT, "a value is longer than %d bytes",
                    WIRE_VALUE_MAX);
    return 0;
}

/* C programs pass strlen(), one more, or a whole array. Whatever else holds a NUL is refused. */
static struct span without_nuls(struct span text)
{
    while (text.len && !text.data[text.len - 1])
        text.len--;
    return text;
}

static int parse_name(struct span text, struct query *query, struct error *error)
{
    if (name_normalise(text, query->name))
        return 0;
    return deny(EINVAL, error, CHECK_CONFIG, "\"%.*s\" is not a host name",
                SPAN_ARGS(span_first(text, NAME_SIZE)));
}

static int parse_address(struct span value, struct query *query, struct error *error)
{
    struct reader reader = reader_of(value), whole = reader;
    sa_family_t family;
    read_into(&reader, &family, sizeof family);
    query->port = (uint16_t)read_uint(&reader, 2);
    if (!reader.failed && family == AF_HOSTNAME && query->type == CALL_ROUTE) {
        struct span rest = span_first(reader.rest, sizeof(struct host_addr));
        return parse_name(span_split(&rest, '\0'), query, error);
    }
    if (!reader.failed && family != AF_INET && family != AF_INET6)
        return deny(EAFNOSUPPORT, error, CHECK_CONFIG, "address family %u is not IP", family);
    read_into(&whole, &query->address,
              family == AF_INET ? sizeof query->address.v4 : sizeof query->address.v6);
    return whole.failed ? deny(EINVAL, error, CHECK_CONFIG, "the address is cut short") : 0;
}

static int parse_alpn(struct span list, struct query *query, struct error *error)
{
    if (list.len >= ALPN_LIST_MAX)
        return deny(EINVAL, error, CHECK_LIMIT, "TLS_ALPN is longer than %d bytes",
                    ALPN_LIST_MAX - 1);
    while (list.len) {
        struct span name = span_trim(span_split(&list, ','));
        if (!name.len || name.len > UINT8_MAX || memchr(name.data, 0, name.len) ||
            span_is(name, HOPSEAL_ALPN))
            return deny(EINVAL, error, CHECK_CONFIG, "TLS_ALPN cannot offer \"%.*s\"",
                        SPAN_ARGS(name));
        query->alpn[query->alpn_len++] = (uint8_t)name.len;
        memcpy(query->alpn + query->alpn_len, name.data, name.len);
        query->alpn_len += name.len;
    }
    return 0;
}

static int parse_seconds(struct span value, struct query *query, struct error *error)
{
    int narrow = -1;
    long seconds = -1;
    if (value.len == sizeof narrow) {
        memcpy(&narrow, value.data, sizeof narrow);
        seconds = narrow;
    } else if (value.len == sizeof seconds) {
        memcpy(&seconds, value.data, sizeof seconds);
    }
    if (seconds < 0 || seconds > SESSION_TTL_MAX)
        return deny(EINVAL, error, CHECK_CONFIG, "TLS_SESSION_TTL takes an int from 0 to %d",
                    SESSION_TTL_MAX);
    query->seconds = (uint32_t)seconds;
    return 0;
}

static int parse_suite(struct span name, struct query *query, struct error *error)
{
    const SSL_CIPHER *cipher = name.len ? suite_by_name(name) : NULL;
    if (!cipher)
        return deny(EINVAL, error, CHECK_CONFIG,
                    "\"%.*s\" is not a cipher suite; `openssl ciphers -stdname` lists them",
                    SPAN_ARGS(span_first(name, NAME_SIZE)));
    query->suite = SSL_CIPHER_get_protocol_id(cipher);
    return 0;
}

static int parse_option(struct span value, struct query *query, struct error *error)
{
    switch (query->number) {
    case TLS_REMOTE_HOSTNAME:
    case TLS_HOSTNAME:
        return parse_name(without_nuls(value), query, error);
    case TLS_TRUSTED_PEER_CERTIFICATES:
    case TLS_CERTIFICATE_CHAIN:
    case TLS_PRIVATE_KEY:
        /* DER may end in a zero, and PEM never does. */
        query->pem = span_starts(value, "0") ? value : without_nuls(value);
        return 0;
    case TLS_ALPN:
        return parse_alpn(without_nuls(value), query, error);
    case TLS_SESSION_TTL:
        return parse_seconds(value, query, error);
    case TLS_DISABLE_CIPHER:
        return parse_suite(without_nuls(value), query, error);
    default:
        return deny(ENOPROTOOPT, error, CHECK_CONFIG, "option %u cannot be set", query->number);
    }
}

int query_parse(const struct wire_header *header, struct span value, struct query *query,
                struct error *error)
{
    *query = (struct query){.type = header->type, .number = header->number};
    if (query->type == CALL_SET)
        return parse_option(value, query, error);
    if (query->type == CALL_ROUTE || query->type == CALL_BIND)
        return parse_address(value, query, error);
    if (value.len || (query->type == CALL_OPEN && query->number > UPGRADE_SERVER))
        return deny(EINVAL, error, CHECK_CONFIG, "call %u is malformed", header->type);
    return 0;
}
