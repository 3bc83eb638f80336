#include "common/tls/client_hello.h"

#include <openssl/ssl.h>

#include "common/base/reader.h"

enum {
    READ_SIZE = 4096
};

bool server_name_read(struct span data, char sni[NAME_SIZE])
{
    struct reader extension = reader_of(data);
    struct reader list = reader_of(read_block(&extension, 2));
    uint64_t type = read_uint(&list, 1);
    struct span name = read_block(&list, 2);
    return reader_done(&extension) && reader_done(&list) && type == TLSEXT_NAMETYPE_host_name &&
           name_normalise(name, sni);
}

static bool read_protocols(struct span data, unsigned *protocols)
{
    struct reader extension = reader_of(data);
    struct reader list = reader_of(read_block(&extension, 2));
    while (reader_more(&list))
        *protocols |= protocol_of_alpn(read_block(&list, 1));
    return reader_done(&extension) && reader_done(&list);
}

static bool read_extension(uint64_t type, struct span data, struct client_hello *hello,
                           struct error *error)
{
    /* With two of a kind, we might route on one while the next hop answers the other. */
    if (type == TLSEXT_TYPE_server_name && (hello->sni[0] || !server_name_read(data, hello->sni)))
        return fail(error, CHECK_TLS, "the ClientHello's SNI is repeated or not a host name");
    if (type == TLSEXT_TYPE_application_layer_protocol_negotiation &&
        !read_protocols(data, &hello->protocols))
        return fail(error, CHECK_TLS, "the ClientHello's ALPN list is malformed");
    /* Another protocol may use the same private number, so only the channel judges the contents. */
    if (type == HELLO_EXTENSION && data.len && data.len <= sizeof hello->extension) {
        memcpy(hello->extension, data.data, data.len);
        hello->extension_len = data.len;
    }
    return true;
}

static bool read_body(struct span body, struct client_hello *hello, struct error *error)
{
    *hello = (struct client_hello){0};
    struct reader reader = reader_of(body);
    read_uint(&reader, 2); /* legacy version */
    read_into(&reader, hello->random, sizeof hello->random);
    read_block(&reader, 1); /* session */
    struct reader suites = reader_of(read_block(&reader, 2));
    while (reader_more(&suites) && hello->suite_count < CLIENT_SUITES_MAX)
        hello->suites[hello->suite_count++] = (uint16_t)read_uint(&suites, 2);
    read_block(&reader, 1); /* compression */
    struct reader list =
        reader_of(reader_more(&reader) ? read_block(&reader, 2) : span_of(NULL, 0));
    while (reader_more(&list)) {
        uint64_t type = read_uint(&list, 2);
        struct span data = read_block(&list, 2);
        if (!list.failed && !read_extension(type, data, hello, error))
            return false;
    }
    return (reader_done(&reader) && reader_done(&list)) ||
           fail(error, CHECK_TLS, "the ClientHello is malformed");
}

static enum io refuse_length(struct error *error)
{
    return fail_io(error, CHECK_LIMIT, "the ClientHello is longer than %d bytes", CLIENT_HELLO_MAX);
}

/* Looks at the handshake bytes gathered so far. */
static enum io read_message(struct span message, struct client_hello *hello, struct error *error)
{
    struct reader reader = reader_of(message);
    uint64_t type = read_uint(&reader, 1);
    size_t len = read_uint(&reader, 3);
    if (type != SSL3_MT_CLIENT_HELLO)
        return fail_io(error, CHECK_TLS, "the connection does not start with a ClientHello");
    if (len > CLIENT_HELLO_MAX)
        return refuse_length(error);
    struct span body = read_bytes(&reader, len);
    if (reader.failed)
        return IO_WAIT;
    return read_body(body, hello, error) ? IO_OK : IO_FAILED;
}

enum io client_hello_parse(struct span records, struct client_hello *hello, struct error *error)
{
    struct reader reader = reader_of(span_first(records, CLIENT_HELLO_MAX));
    struct buf message = {0};
    enum io result = IO_WAIT;
    while (result == IO_WAIT && reader_more(&reader)) {
        bool handshake = read_uint(&reader, 1) == SSL3_RT_HANDSHAKE;
        read_uint(&reader, 2);
        struct span fragment = read_block(&reader, 2);
        buf_put(&message, fragment);
        result = IO_FAILED;
        if (!handshake || (!reader.failed && !fragment.len))
            error_set(error, CHECK_TLS, "the peer does not speak TLS");
        else if (message.failed)
            fail_memory(error);
        else
            result = reader.failed ? IO_WAIT : read_message(buf_span(&message), hello, error);
    }
    buf_clear(&message);
    return result == IO_WAIT && records.len >= CLIENT_HELLO_MAX ? refuse_length(error) : result;
}

enum io client_hello_peek(struct pipe *pipe, struct client_hello *hello, struct error *error)
{
    struct buf seen = {0};
    enum io input;
    enum io result = IO_WAIT;
    while (result == IO_WAIT && (input = pipe_fill(pipe, &seen, READ_SIZE)) == IO_OK)
        result = client_hello_parse(buf_span(&seen), hello, error);
    if (result == IO_WAIT && input != IO_WAIT) {
        result = buf_len(&seen) ? IO_FAILED : IO_END;
        error_set(error, CHECK_TLS, "the connection ended inside the ClientHello");
    }
    pipe_unread(pipe, &seen);
    return result;
}

bool client_hello_offers(const struct client_hello *hello, uint16_t suite)
{
    return numbers_hold(hello->suites, hello->suite_count, suite);
}

void alert_write(struct pipe *pipe, enum alert alert)
{
    const uint8_t record[] = {SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, (uint8_t)alert};
    pipe_write(pipe, span_of(record, sizeof record));
}
