#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/pki/cache.h"
#include "common/pki/system_anchors.h"
#include "common/pki/verify.h"
#include "support/forge.h"
#include "support/unit.h"

#define ACCEPTED NULL

/* `refusal` holds words of the expected error. */
#define expect(...) expect_at(__VA_ARGS__, time(NULL), __LINE__)
static void expect_at(struct anchors *anchors, struct span chain, enum usage usage,
                      const char *origin, const char *refusal, time_t now, int line)
{
    struct error error = {0};
    struct identity *identity = anchors_verify(anchors, chain, usage, origin, now, &error);
    if (refusal)
        assert_error_at(&error, usage_check(usage), refusal, __FILE__, line);
    else
        assert_span_at(span_text(error.message), "", __FILE__, line);
    assert_true(!identity == !!refusal);
    assert_int_equal(ERR_peek_error(), 0);
    identity_release(identity);
}

static struct span chain_of(const struct credential *credential)
{
    return credential->identity->chain;
}

static void each_certificate_has_one_usage(void **state)
{
    struct pki *pki = *state;
    struct span server = chain_of(pki_server(pki, "a.test"));
    struct span client = chain_of(pki_client(pki, "a.test"));
    struct span middlebox = chain_of(pki_middlebox(pki, "a.test", ""));
    /* Accepted first, so that the refusals also show the cache to keep usages apart. */
    expect(pki->anchors, server, USAGE_ORIGIN, "a.test", ACCEPTED);
    expect(pki->anchors, client, USAGE_CLIENT, NULL, ACCEPTED);
    expect(pki->anchors, middlebox, USAGE_MIDDLEBOX, "a.test", ACCEPTED);
    expect(pki->anchors, server, USAGE_CLIENT, NULL, "not for use by a TLS client");
    expect(pki->anchors, server, USAGE_MIDDLEBOX, "a.test", "has no grant");
    expect(pki->anchors, client, USAGE_ORIGIN, "a.test", "not for use by a TLS server");
    expect(pki->anchors, middlebox, USAGE_ORIGIN, "a.test", "a middlebox's, not an origin's");
    expect(pki->anchors, middlebox, USAGE_CLIENT, NULL, "a middlebox's, not a client's");
    expect(NULL, middlebox, USAGE_MIDDLEBOX, "a.test", "no middlebox CA is configured");
}

static void names_and_scopes_are_checked_each_time(void **state)
{
    struct pki *pki = *state;
    struct span server = chain_of(pki_server(pki, "a.test *.b.test 127.0.0.1 ::1"));
    const char *const good[] = {"a.test", "x.b.test", "127.0.0.1", "::1"};
    const char *const bad[] = {"c.test", "b.test", "y.x.b.test", "127.0.0.2", "", ".test"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        expect(pki->anchors, server, USAGE_ORIGIN, good[i], ACCEPTED);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        expect(pki->anchors, server, USAGE_ORIGIN, bad[i], "only for a.test, *.b.test, 127.0.0.1");

    struct span middlebox = chain_of(pki_issue(
        pki, (struct pki_order){CERT_MIDDLEBOX, "waf.test", .origins = "a.test *.b.test"}));
    expect(pki->anchors, middlebox, USAGE_MIDDLEBOX, "y.x.b.test", ACCEPTED);
    expect(pki->anchors, middlebox, USAGE_MIDDLEBOX, "waf.test", "only a.test, *.b.test");
}

static void expect_forgery(struct pki *pki, struct forgery forgery, const char *refusal)
{
    struct buf chain = {0};
    forge(&chain, forgery);
    enum usage usage = forgery.model->identity->grant ? USAGE_MIDDLEBOX : USAGE_ORIGIN;
    expect(pki->anchors, buf_span(&chain), usage, "www.a.test", refusal);
    buf_clear(&chain);
}

static void doubtful_certificates_are_refused(void **state)
{
    struct pki *pki = *state;
    struct credential *ca = pki->ca;
    struct credential *server = pki_server(pki, "www.a.test");
    struct credential *middlebox = pki_middlebox(pki, "waf.test", "");
    EVP_PKEY *weak = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)1024);
    expect_forgery(pki, (struct forgery){server, .issuer = ca}, ACCEPTED);
    expect_forgery(pki, (struct forgery){server, .issuer = server}, "signature failure");
    expect_forgery(pki, (struct forgery){server, ca, .name = "subjectAltName"}, "does not count");
    expect_forgery(pki, (struct forgery){server, ca, "subjectAltName", .value = "DNS:w*.a.test"},
                   "only for w*.a.test");
    expect_forgery(pki, (struct forgery){server, ca, .digest = "SHA1"}, "too weak");
    expect_forgery(pki, (struct forgery){server, ca, .key = weak}, "too weak");
    expect_forgery(pki, (struct forgery){middlebox, ca, "1.2.3", .value = "DER:0500"}, ACCEPTED);
    expect_forgery(pki, (struct forgery){middlebox, ca, "1.2.3", .value = "critical,DER:0500"},
                   "unhandled critical extension");
    EVP_PKEY_free(weak);
}

static void no_ca_may_have_a_grant(void **state)
{
    struct pki *pki = *state;
    struct credential *sub = pki_issue(pki, (struct pki_order){CERT_CA, .names = "Sub"});
    struct credential *leaf =
        pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "waf.test", .issuer = sub});
    const char *const values[] = {"critical,DER:0500", "DER:0500"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        struct buf chain = {0};
        chain_write(&chain, leaf->identity->leaf, NULL);
        forge(&chain, (struct forgery){sub, pki->ca, GRANT_OID, .value = values[i]});
        expect(pki->anchors, buf_span(&chain), USAGE_MIDDLEBOX, "a.test", "CA certificate \"Sub\"");
        buf_clear(&chain);
    }
}

static void an_anchor_need_not_be_a_root(void **state)
{
    struct pki *pki = *state;
    struct error error = {0};
    struct credential *sub = pki_issue(pki, (struct pki_order){CERT_CA, "Sub", .file = "sub"});
    struct span below =
        chain_of(pki_issue(pki, (struct pki_order){.names = "a.test", .issuer = sub}));
    struct anchors *anchors = anchors_load(pki_path(pki, "sub.pem"), &error);
    expect(anchors, below, USAGE_ORIGIN, "a.test", ACCEPTED);
    expect(anchors, chain_of(pki_server(pki, "a.test")), USAGE_ORIGIN, "a.test",
           "its issuer \"Test CA\" is unknown (not in sub.pem)");
    anchors_free(anchors);
}

static void the_cache_minds_every_date_in_the_chain(void **state)
{
    struct pki *pki = *state;
    time_t now = time(NULL);
    struct credential *sub = pki_issue(
        pki, (struct pki_order){CERT_CA, "Sub", .not_before = now - 100, .not_after = now + 100});
    struct span chain =
        chain_of(pki_issue(pki, (struct pki_order){.names = "a.test", .issuer = sub}));
    expect_at(pki->anchors, chain, USAGE_ORIGIN, "a.test", ACCEPTED, now, __LINE__);
    expect_at(pki->anchors, chain, USAGE_ORIGIN, "a.test", "\"Sub\" in the chain of a.test expired",
              now + 101, __LINE__);
    expect_at(pki->anchors, chain, USAGE_ORIGIN, "a.test", "not valid until", now - 101, __LINE__);

    chain = chain_of(pki_issue(
        pki, (struct pki_order){.names = "a.test", .not_before = 1, .not_after = 1000000000}));
    expect(pki->anchors, chain, USAGE_ORIGIN, "a.test",
           "a.test expired on 2001-09-09 01:46:40 UTC");
}

static void a_chain_is_decoded_once(void **state)
{
    struct pki *pki = *state;
    struct error error = {0};
    struct identity *first = pki_server(pki, "a.test")->identity;
    struct identity *again =
        anchors_verify(pki->anchors, first->chain, USAGE_ORIGIN, "a.test", time(NULL), &error);
    assert_ptr_equal(again, first);
    identity_release(again);
}

static void chains_have_limits(void **state)
{
    struct pki *pki = *state;
    struct span one = chain_of(pki_server(pki, "a.test"));
    struct buf chain = {0};
    expect(pki->anchors, buf_span(&chain), USAGE_ORIGIN, "a.test", "no certificate");
    for (int i = 0; i < CHAIN_MAX_CERTIFICATES; i++)
        buf_put(&chain, one);
    expect(pki->anchors, buf_span(&chain), USAGE_ORIGIN, "a.test", ACCEPTED);
    buf_put(&chain, one);
    expect(pki->anchors, buf_span(&chain), USAGE_ORIGIN, "a.test", "more than 8 certificates");
    while (buf_len(&chain) <= CHAIN_MAX_BYTES)
        buf_put(&chain, one);
    expect(pki->anchors, buf_span(&chain), USAGE_ORIGIN, "a.test", "longer than 32768 bytes");
    buf_clear(&chain);
}

/* More chains than the caches hold, so that entries come and go under the threads. */
struct crowd {
    struct anchors *anchors;
    struct buf chains[CACHE_SETS * CACHE_WAYS + 64];
};

static void *verify_crowd(void *argument)
{
    struct crowd *crowd = argument;
    for (size_t i = 0; i < COUNT_OF(crowd->chains); i++) {
        struct span chain = buf_span(&crowd->chains[i]);
        struct error error = {0};
        struct identity *identity =
            anchors_verify(crowd->anchors, chain, USAGE_ORIGIN, "a.test", time(NULL), &error);
        bool right = identity && chain.data && span_equal(identity->chain, chain);
        identity_release(identity);
        if (!right)
            return NULL;
    }
    return crowd;
}

static void threads_share_the_caches(void **state)
{
    struct pki *pki = *state;
    struct crowd crowd = {.anchors = pki->anchors};
    struct credential *model = pki_server(pki, "a.test");
    for (size_t i = 0; i < COUNT_OF(crowd.chains); i++)
        forge(&crowd.chains[i], (struct forgery){model, .issuer = pki->ca});
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, verify_crowd, &crowd), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    for (size_t i = 0; i < COUNT_OF(crowd.chains); i++)
        buf_clear(&crowd.chains[i]);
}

static void expect_of_system(struct span chain, const char *refusal)
{
    struct error error = {0};
    struct anchors *anchors = anchors_system(&error);
    expect(anchors, chain, USAGE_ORIGIN, "a.test", refusal);
    anchors_free(anchors);
}

static void the_system_store_follows_the_environment(void **state)
{
    struct pki *pki = *state;
    struct span chain = chain_of(pki_server(pki, "a.test"));
    setenv("SSL_CERT_DIR", pki->folder, 1);
    unsetenv("SSL_CERT_FILE");
    expect_of_system(chain, "not in the system's trust store");
    setenv("SSL_CERT_FILE", pki_path(pki, "ca.pem"), 1);
    expect_of_system(chain, ACCEPTED);
    setenv("SSL_CERT_FILE", pki_path(pki, "absent.pem"), 1);
    expect_of_system(chain, "SSL_CERT_FILE");

    /* Once the folder has the anchor, the absent bundle is never opened. */
    char hashed[32];
    snprintf(hashed, sizeof hashed, "%08lx.0", X509_subject_name_hash(pki->ca->identity->leaf));
    assert_int_equal(symlink("ca.pem", pki_path(pki, hashed)), 0);
    expect_of_system(chain, ACCEPTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_certificate_has_one_usage),
        cmocka_unit_test(names_and_scopes_are_checked_each_time),
        cmocka_unit_test(doubtful_certificates_are_refused),
        cmocka_unit_test(no_ca_may_have_a_grant),
        cmocka_unit_test(an_anchor_need_not_be_a_root),
        cmocka_unit_test(the_cache_minds_every_date_in_the_chain),
        cmocka_unit_test(a_chain_is_decoded_once),
        cmocka_unit_test(chains_have_limits),
        cmocka_unit_test(threads_share_the_caches),
        cmocka_unit_test(the_system_store_follows_the_environment),
    };
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
