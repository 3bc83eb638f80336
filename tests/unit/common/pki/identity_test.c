#include "common/pki/identity.h"

#include <openssl/pem.h>

#include "support/pki.h"
#include "support/unit.h"

static void a_chain_file_has_8_certificates(void **state)
{
    struct pki *pki = *state;
    struct error error = {0};
    BIO *pem = BIO_new(BIO_s_mem());
    for (int count = 1; count <= 9; count++) {
        char *text;
        assert_true(PEM_write_bio_X509(pem, pki_server(pki, "origin.test")->identity->leaf));
        size_t len = (size_t)BIO_get_mem_data(pem, &text);
        struct identity *identity =
            identity_load(pki_write(pki, "chain.pem", span_of(text, len)), &error);
        assert_int_equal(identity != NULL, count <= 8);
        identity_release(identity);
    }
    BIO_free(pem);
    assert_error(&error, CHECK_CONFIG, "more than the 8 certificates of a chain");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_file_has_8_certificates),
    };
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
