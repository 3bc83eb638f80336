#include <stdio.h>
#include <stdlib.h>

#include "common/base/reader.h"
#include "support/forge.h"
#include "support/unit.h"

/* Version 1, no service, no URL, the origin "*" and no permission. */
#define LEAST "300e0201010c000c0030030c012a3000"

static bool allows(const struct grant *grant, enum direction direction, const char *name)
{
    return grant_allows_field(grant, direction, span_text(name));
}

static void permissions_allow_only_what_they_name(void **state)
{
    const struct grant *grant =
        pki_middlebox(*state, "waf.test",
                      "request-header:* request-header::path response-header:via response-body")
            ->identity->grant;
    assert_true(allows(grant, DIRECTION_REQUEST, "cookie"));
    assert_true(allows(grant, DIRECTION_REQUEST, ":path"));
    assert_false(allows(grant, DIRECTION_REQUEST, ":method"));
    assert_true(allows(grant, DIRECTION_RESPONSE, "via"));
    assert_false(allows(grant, DIRECTION_RESPONSE, "vi"));
    assert_false(allows(grant, DIRECTION_RESPONSE, "via2"));
    assert_false(allows(grant, DIRECTION_RESPONSE, ""));
    assert_true(grant_allows_body(grant, DIRECTION_RESPONSE));
    assert_false(grant_allows_body(grant, DIRECTION_REQUEST));
    assert_false(grant_allows_respond(grant) || grant_allows_gateway(grant));

    grant = pki_middlebox(*state, "waf.test", "respond")->identity->grant;
    assert_true(grant_allows_respond(grant) && !grant_allows_gateway(grant));
    grant = pki_middlebox(*state, "waf.test", "gateway")->identity->grant;
    assert_true(grant_allows_gateway(grant) && !grant_allows_respond(grant));
}

static struct identity *with_extension(struct pki *pki, const char *name, const char *value,
                                       bool keep, struct error *error)
{
    struct buf chain = {0};
    forge(&chain,
          (struct forgery){pki_middlebox(pki, "waf.test", ""), pki->ca, name, value, .keep = keep});
    struct identity *identity =
        identity_parse(buf_span(&chain), CHECK_MIDDLEBOX_CERTIFICATE, error);
    buf_clear(&chain);
    return identity;
}

static void the_documented_encoding_is_read(void **state)
{
    struct error error = {0};
    struct identity *identity =
        with_extension(*state, GRANT_OID, "critical,DER:" LEAST, false, &error);
    assert_non_null(identity);
    assert_true(grant_covers(identity->grant, "any.test"));
    assert_int_equal(identity->grant->permission_count, 0);
    identity_release(identity);
}

static void wrong_certificates_are_refused(void **state)
{
    static const char *const cases[][3] = {
        {GRANT_OID, "DER:" LEAST, "not marked critical"},
        {GRANT_OID, "critical,DER:3003020102", "has version 2"},
        {GRANT_OID, "critical,DER:0500", "malformed"},
        {GRANT_OID, "critical,DER:3003020101", "malformed"},
        {GRANT_OID, "critical,DER:" LEAST "00", "malformed"},
        {GRANT_OID, "critical,DER:30810e0201010c000c0030030c012a3000", "malformed"},
        {GRANT_OID, "critical,DER:30100201010c000c0030030c012a30000500", "malformed"},
        {GRANT_OID, "critical,DER:300b0201010c000c0030003000", "1 to 256 origins"},
        {GRANT_OID, "critical,DER:300e0201010c000c0030030c01413000", "normal form"},
        {GRANT_OID, "critical,DER:30100201010c000c0030050c032a00613000", "NUL"},
        {GRANT_OID, "critical,DER:300f0201010c011b0c0030030c012a3000", "\\x1b\" is not printable"},
        {GRANT_OID, "critical,DER:30110201010c000c0030030c012a30030c0178", "not a permission"},
        {"basicConstraints", "critical,CA:TRUE", "CA certificate with a grant"},
        {"subjectAltName", NULL, "must be a DNS name"},
        {"subjectAltName", "DNS:*.corp.test", "must be a DNS name"},
        {"subjectAltName", "IP:127.0.0.1", "must be a DNS name"},
    };
    struct error error = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(with_extension(*state, cases[i][0], cases[i][1], false, &error));
        assert_error(&error, CHECK_MIDDLEBOX_CERTIFICATE, cases[i][2]);
    }
    assert_null(with_extension(*state, GRANT_OID, "critical,DER:" LEAST, true, &error));
    assert_error(&error, CHECK_MIDDLEBOX_CERTIFICATE, "two grants");
}

/* The lengths of a grant's texts and lists. */
struct grant_sizes {
    size_t service, url, origins, permissions, permission;
};

/* DER, for contents of less than 64 KiB. */
static void put_der(struct buf *out, unsigned tag, struct span contents)
{
    size_t width = contents.len > 0xff ? 2 : 1;
    buf_put_uint(out, 1, tag);
    if (contents.len > 0x7f)
        buf_put_uint(out, 1, 0x80 | width);
    buf_put_block(out, width, contents);
}

static void put_der_list(struct buf *out, char *const *texts, size_t count)
{
    struct buf list = {0};
    for (size_t i = 0; i < count; i++)
        put_der(&list, V_ASN1_UTF8STRING, span_text(texts[i]));
    put_der(out, V_ASN1_CONSTRUCTED | V_ASN1_SEQUENCE, buf_span(&list));
    buf_clear(&list);
}

/* Reads a certificate with this grant, which is encoded here because the writer checks it. */
static struct identity *with_grant(struct pki *pki, const struct grant *grant, struct error *error)
{
    struct buf members = {0}, der = {0}, value = {0};
    put_der(&members, V_ASN1_INTEGER, span_text("\1"));
    put_der(&members, V_ASN1_UTF8STRING, span_text(grant->service));
    put_der(&members, V_ASN1_UTF8STRING, span_text(grant->url));
    put_der_list(&members, grant->origins, grant->origin_count);
    put_der_list(&members, grant->permissions, grant->permission_count);
    put_der(&der, V_ASN1_CONSTRUCTED | V_ASN1_SEQUENCE, buf_span(&members));
    buf_put_text(&value, "critical,DER:");
    for (struct reader reader = reader_of(buf_span(&der)); reader_more(&reader);)
        buf_printf(&value, "%02x", (unsigned)read_uint(&reader, 1));
    buf_put_uint(&value, 1, 0);
    struct identity *identity =
        with_extension(pki, GRANT_OID, (const char *)buf_span(&value).data, false, error);
    buf_clear(&members);
    buf_clear(&der);
    buf_clear(&value);
    return identity;
}

/* The grant lasts until the next call. */
static struct grant grant_of(struct grant_sizes sizes)
{
    static char service[600], url[600], permission[600], origin[] = "origin.test";
    static char *origins[300], *permissions[300];
    snprintf(service, sizeof service, "%0*d", (int)sizes.service, 0);
    snprintf(url, sizeof url, "%0*d", (int)sizes.url, 0);
    const char *prefix = "request-header:";
    snprintf(permission, sizeof permission, "%s%0*d", prefix,
             (int)(sizes.permission - strlen(prefix)), 0);
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        origins[i] = origin;
        permissions[i] = permission;
    }
    return (struct grant){service, url, origins, sizes.origins, permissions, sizes.permissions};
}

static void a_grant_at_every_limit_is_written_and_read(void **state)
{
    struct grant most = grant_of((struct grant_sizes){128, 512, 256, 64, 128});
    struct error error = {0};
    X509 *certificate = X509_new();
    assert_true(grant_write(certificate, &most, &error));
    X509_free(certificate);

    struct identity *identity = with_grant(*state, &most, &error);
    assert_non_null(identity);
    assert_string_equal(identity->grant->service, most.service);
    assert_string_equal(identity->grant->url, most.url);
    assert_int_equal(identity->grant->origin_count, 256);
    assert_int_equal(identity->grant->permission_count, 64);
    assert_string_equal(identity->grant->permissions[63], most.permissions[63]);
    identity_release(identity);
}

static void a_grant_past_any_limit_is_neither_written_nor_read(void **state)
{
    static const struct {
        struct grant_sizes sizes;
        const char *part, *words;
    } cases[] = {
        {{129, 512, 256, 64, 128}, "the service", "longer than 128 bytes"},
        {{128, 513, 256, 64, 128}, "the URL", "longer than 512 bytes"},
        {{128, 512, 257, 64, 128}, "origins", "1 to 256 origins, not 257"},
        {{128, 512, 256, 65, 128}, "permissions", "at most 64 permissions, not 65"},
        {{128, 512, 256, 64, 129}, "the permission", "longer than 128 bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct grant grant = grant_of(cases[i].sizes);
        struct error error = {0};
        X509 *certificate = X509_new();
        assert_false(grant_write(certificate, &grant, &error));
        X509_free(certificate);
        assert_error(&error, CHECK_CONFIG, cases[i].words);

        assert_null(with_grant(*state, &grant, &error));
        assert_error(&error, CHECK_MIDDLEBOX_CERTIFICATE, cases[i].part);
        assert_error(&error, CHECK_MIDDLEBOX_CERTIFICATE, cases[i].words);
    }
}

static void a_wildcard_names_no_middlebox(void **state)
{
    struct error error = {0};
    struct identity *identity =
        with_extension(*state, "subjectAltName", "DNS:Own.test,DNS:*.corp.test", false, &error);
    assert_non_null(identity);
    assert_string_equal(identity->name, "own.test");
    assert_true(identity_has_name(identity, "own.test"));
    assert_false(identity_has_name(identity, "waf.corp.test"));
    assert_false(identity_has_name(identity, "*.corp.test"));
    assert_false(identity_has_name(identity, "waf.test")); /* its common name */
    identity_release(identity);
}

static void damaged_chains_are_refused(void **state)
{
    struct pki *pki = *state;
    struct span chain = pki_middlebox(pki, "waf.test", "respond")->identity->chain;
    uint64_t seed = 1;
    for (int round = 0; round < 400; round++) {
        uint8_t copy[CHAIN_MAX_BYTES];
        memcpy(copy, chain.data, chain.len);
        size_t len = round % 8 ? chain.len : random_below(&seed, chain.len);
        /* Short of the signature, whose algorithm and padding have more than one encoding. */
        copy[random_below(&seed, chain.len - 90)] ^= 1U << random_below(&seed, 8);
        struct error error = {0};
        assert_null(anchors_verify(pki->anchors, span_of(copy, len), USAGE_MIDDLEBOX, "a.test",
                                   time(NULL), &error));
        assert_int_equal(error.check, CHECK_MIDDLEBOX_CERTIFICATE);
    }
}

/* OpenSSL's allocation that fails, counting down; negative for none. */
static long doomed = -1;

static void *failing_realloc(void *memory, size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return doomed >= 0 && doomed-- == 0 ? NULL : realloc(memory, size);
}

static void *failing_malloc(size_t size, const char *file, int line)
{
    return failing_realloc(NULL, size, file, line);
}

static void reading_fails_closed_without_memory(void **state)
{
    X509 *leaf = pki_middlebox(*state, "waf.test", "respond gateway")->identity->leaf;
    long refusals = 0;
    for (long turn = 0; doomed < 0; turn++) {
        struct grant *grant = NULL;
        struct error error = {0};
        doomed = turn;
        if (grant_read(leaf, &grant, CHECK_MIDDLEBOX_CERTIFICATE, &error))
            assert_true(grant && grant->permission_count == 2);
        else
            refusals++;
        grant_free(grant);
    }
    doomed = -1;
    assert_true(refusals > 0);
}

int main(void)
{
    if (!CRYPTO_set_mem_functions(failing_malloc, failing_realloc, NULL))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(permissions_allow_only_what_they_name),
        cmocka_unit_test(the_documented_encoding_is_read),
        cmocka_unit_test(wrong_certificates_are_refused),
        cmocka_unit_test(a_grant_at_every_limit_is_written_and_read),
        cmocka_unit_test(a_grant_past_any_limit_is_neither_written_nor_read),
        cmocka_unit_test(a_wildcard_names_no_middlebox),
        cmocka_unit_test(damaged_chains_are_refused),
        cmocka_unit_test(reading_fails_closed_without_memory),
    };
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
