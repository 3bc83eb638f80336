#include "common/base/text.h"
#include "common/config/files.h"
#include "common/schema/certificates.h"
#include "common/schema/expiry.h"
#include "support/crl.h"
#include "support/unit.h"

static bool read_config(struct pki *pki, const char *yaml, struct error *error)
{
    struct config *config = config_open(pki_write(pki, "c.yaml", span_text(yaml)), error);
    assert_non_null(config);
    struct node root = config_root(config);
    struct credential *credential = node_credential(node_get(root, "cert"), node_get(root, "key"));
    struct anchors *anchors = scope_anchors_or_system(root, "ca");
    bool ok = config_finish(config, error);
    assert_true(!ok || (credential && anchors));
    config_release(config);
    return ok;
}

static void errors_point_at_the_key_that_names_the_file(void **state)
{
    static const char *const cases[][3] = {
        {"cert: a.pem\n", "c.yaml:1:7:", "\"cert\" needs \"key\""},
        {"cert: no.pem\nkey: a.key\n", "c.yaml:1:7:", "no.pem: cannot read it"},
        {"cert: a.pem\nkey: ca.key\n", "c.yaml:2:6:", "does not match the certificate of a.test"},
        {"cert: a.pem\nkey: a.key\nca: a.key\n", "c.yaml:3:5:", "holds no certificate"},
        {"cert: a.pem\nkey: a.key\nca: [ca.pem, a.key]\n", "c.yaml:3:14:", "holds no certificate"},
        {"cert: a.pem\nkey: a.key\nca: []\n", "c.yaml:3:5:", "ca is empty"},
        {"cert: [a.pem, a.pem]\nkey: a.key\n", "c.yaml:1:7:", "a client shows one certificate"},
    };
    struct error error = {0};
    pki_issue(*state, (struct pki_order){.names = "a.test", .file = "a"});
    assert_true(read_config(*state, "cert: a.pem\nkey: a.key\n", &error));
    assert_true(read_config(*state, "cert: a.pem\nkey: a.key\nca: ca.pem\n", &error));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(read_config(*state, cases[i][0], &error));
        assert_error(&error, CHECK_CONFIG, cases[i][1]);
        assert_error(&error, CHECK_CONFIG, cases[i][2]);
    }
}

static void scopes_share_anchors_only_under_the_same_lists(void **state)
{
    crl_for_one_day(*state);
    const char *yaml = "all: [{ca: ca.pem}, {ca: ca.pem}, {ca: ca.pem, crl: ca.crl},\n"
                       "      {ca: ca.pem, crl: [ca.crl]}]\n";
    struct error error = {0};
    struct config *config = config_open(pki_write(*state, "c.yaml", span_text(yaml)), &error);
    struct anchors *anchors[4];
    for (size_t i = 0; i < COUNT_OF(anchors); i++)
        anchors[i] = scope_anchors(node_at(node_get(config_root(config), "all"), i), "ca");
    assert_true(config_finish(config, &error));
    assert_ptr_equal(anchors[0], anchors[1]);
    assert_ptr_equal(anchors[2], anchors[3]);
    assert_false(anchors_require_crls(anchors[0]));
    assert_true(anchors_require_crls(anchors[2]));
    config_release(config);
}

static void a_list_of_cas_has_a_limit(void **state)
{
    struct buf yaml = {0};
    struct error error = {0};
    pki_issue(*state, (struct pki_order){.names = "l.test", .file = "l"});
    buf_put_text(&yaml, "cert: l.pem\nkey: l.key\nca:\n");
    put_repeated(&yaml, "- ca.pem\n", CA_FILES_MAX + 1);
    char text[2048];
    assert_true(span_to_text(buf_span(&yaml), text, sizeof text));
    assert_false(read_config(*state, text, &error));
    assert_error(&error, CHECK_CONFIG, "ca lists more than 100 files");
    buf_clear(&yaml);
}

static void issue_each_kind(struct pki *pki)
{
    pki_issue(pki, (struct pki_order){.names = "a.test", .file = "p256"});
    pki_issue(pki, (struct pki_order){.names = "a.test", .file = "p384", .key_type = KEY_P384});
    pki_issue(pki, (struct pki_order){.names = "a.test", .file = "ed", .key_type = KEY_ED25519});
    pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "m.test", .file = "m"});
    pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "m.test", KEY_ED25519, .file = "same"});
    pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "n.test", KEY_ED25519, .file = "name"});
    pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "m.test", KEY_ED25519, .origins = "a.test",
                                      .file = "scope"});
    pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "m.test", KEY_ED25519,
                                      .permissions = "respond", .file = "more"});
}

static void lists_of_certificates_are_checked(void **state)
{
    static const struct {
        struct credential *(*read)(struct node mapping);
        const char *yaml, *place, *words;
    } cases[] = {
        {node_server_credential, "cert: [ed.pem, p256.pem]\nkey: [ed.key, p256.key]", NULL, NULL},
        {node_server_credential, "cert: []\nkey: []", ":1:7:", "cert is empty"},
        {node_server_credential, "cert: [p256.pem, ed.pem]\nkey: p256.key",
         ":2:6:", "cert lists 2 and key lists 1"},
        {node_server_credential, "cert: p256.pem\nkey: [p256.key, ed.key]",
         ":2:6:", "cert lists 1 and key lists 2"},
        {node_server_credential, "cert: [p256.pem, ed.pem]\nkey: [p256.key, ed.key]\nocsp: a.der",
         ":3:7:", "cert lists 2 and ocsp lists 1"},
        {node_server_credential, "cert: [p256.pem, ed.pem]\nkey: [p256.key, ca.key]",
         ":2:17:", "the key does not match"},
        {node_server_credential, "cert: [p256.pem, ed.pem]\nkey: [ed.key, p256.key]",
         ":2:7:", "in the order of their certificates"},
        {node_server_credential, "cert: [p256.pem, p384.pem]\nkey: [p256.key, p384.key]",
         ":1:18:", "two certificates have an ECDSA key"},
        {node_server_credential, "cert: [p256.pem, same.pem]\nkey: [p256.key, same.key]",
         ":1:18:", "this is a middlebox's"},
        {node_middlebox_credential, "cert: [same.pem, m.pem]\nkey: [same.key, m.key]", NULL, NULL},
        {node_middlebox_credential, "cert: [m.pem, ed.pem]\nkey: [m.key, ed.key]",
         ":1:15:", "this is not a middlebox's"},
        {node_middlebox_credential, "cert: [m.pem, name.pem]\nkey: [m.key, name.key]",
         ":1:15:", "the same name"},
        {node_middlebox_credential, "cert: [m.pem, scope.pem]\nkey: [m.key, scope.key]",
         ":1:15:", "the same name"},
        {node_middlebox_credential, "cert: [m.pem, more.pem]\nkey: [m.key, more.key]",
         ":1:15:", "the same name"},
    };
    issue_each_kind(*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error = {0};
        struct config *config =
            config_open(pki_write(*state, "c.yaml", span_text(cases[i].yaml)), &error);
        const struct credential *list = cases[i].read(config_root(config));
        assert_int_equal(config_finish(config, &error), !cases[i].words);
        if (cases[i].words) {
            assert_error(&error, CHECK_CONFIG, cases[i].place);
            assert_error(&error, CHECK_CONFIG, cases[i].words);
        } else {
            assert_true(EVP_PKEY_is_a(list->key, "EC") &&
                        EVP_PKEY_is_a(list->next->key, "ED25519"));
        }
        config_release(config);
    }
}

static void of_a_bundle_those_next_to_expire_are_listed(void **state)
{
    enum {
        HOUR = 60 * 60,
        EACH_WAY = EXPIRIES_PER_FILE_MAX + 3
    };
    struct error error = {0};
    struct config *config = config_parse("c.yaml", span_text("version: 1"), &error);
    STACK_OF(X509) *bundle = sk_X509_new_null();
    time_t now = time(NULL);
    for (time_t hours = EACH_WAY; hours > 0; hours--) {
        for (time_t sign = -1; sign <= 1; sign += 2) {
            struct pki_order order = {CERT_CA, "Root", .not_after = now + sign * hours * HOUR};
            sk_X509_push(bundle, pki_issue(*state, order)->identity->leaf);
        }
    }
    expiry_note_cas(config, "bundle.pem", bundle);
    time_t hours = EXPIRIES_PER_FILE_MAX;
    for (const struct config_file *file = config_files(config); file; file = file->earlier)
        assert_int_equal(file->expires, now + hours-- * HOUR);
    assert_int_equal(hours, 0);
    sk_X509_free(bundle);
    config_release(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_point_at_the_key_that_names_the_file),
        cmocka_unit_test(scopes_share_anchors_only_under_the_same_lists),
        cmocka_unit_test(a_list_of_cas_has_a_limit),
        cmocka_unit_test(lists_of_certificates_are_checked),
        cmocka_unit_test(of_a_bundle_those_next_to_expire_are_listed),
    };
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
