/* A call from the socket library: its header, its value, and any PEM in that. */
#include <hopseal/socket.h>

#include "client/socket/daemon/query.h"
#include "common/base/reader.h"
#include "common/pki/pem.h"
#include "common/tls/catalog.h"
#include "fuzz/harness/fuzz.h"

static void seed(enum call_type type, uint32_t number, struct span value)
{
    struct wire_header header = {WIRE_VERSION, type, number, (uint32_t)value.len};
    struct buf call = {0};
    buf_put(&call, span_of(&header, sizeof header));
    buf_put(&call, value);
    fuzz_seed(0, buf_span(&call));
    buf_clear(&call);
}

void fuzz_start(void)
{
    struct sockaddr_host host = {AF_HOSTNAME, 443, {"Origin.test."}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = 443};
    seed(CALL_OPEN, UPGRADE_CLIENT, span_text(""));
    seed(CALL_ROUTE, 0, span_of(&host, sizeof host));
    seed(CALL_BIND, 0, span_of(&v6, sizeof v6));
    seed(CALL_SET, TLS_REMOTE_HOSTNAME, span_of("origin.test", sizeof "origin.test"));
    seed(CALL_SET, TLS_ALPN, span_text("h2, http/1.1"));
    seed(CALL_SET, TLS_SESSION_TTL, span_of(&(long){300}, sizeof(long)));
    seed(CALL_SET, TLS_DISABLE_CIPHER, span_text("ECDHE-RSA-AES128-GCM-SHA256"));
    seed(CALL_SET, TLS_PRIVATE_KEY,
         span_text("-----BEGIN PRIVATE KEY-----\nMAA=\n-----END PRIVATE KEY-----\n"));
}

static void check_query(const struct query *query)
{
    char name[NAME_SIZE];
    if (query->name[0]) {
        assert_true(name_normalise(span_text(query->name), name));
        assert_string_equal(name, query->name);
    }
    assert_true(query->alpn_len <= ALPN_LIST_MAX);
    struct reader list = reader_of(span_of(query->alpn, query->alpn_len));
    while (reader_more(&list)) {
        struct span protocol = read_block(&list, 1);
        assert_true(protocol.len && !span_is(protocol, "hopseal/1"));
    }
    assert_true(reader_done(&list));
    assert_true(query->seconds <= SESSION_TTL_MAX);
    assert_true(!query->suite || suite_by_id(query->suite));
    if (query->type == CALL_BIND)
        assert_int_equal(address_port(&query->address), query->port);
    struct error error;
    EVP_PKEY_free(pem_parse_key("value", query->pem, &error));
    sk_X509_pop_free(pem_parse_chain("value", query->pem, &error), X509_free);
}

void fuzz_run(struct span input)
{
    fuzz_choice(&input);
    struct reader reader = reader_of(input);
    struct wire_header header;
    read_into(&reader, &header, sizeof header);
    struct query query;
    struct error error;
    if (query_check_header(&header, &error) ||
        query_parse(&header, span_first(reader.rest, header.length), &query, &error))
        fuzz_check_error(&error);
    else
        check_query(&query);
}
