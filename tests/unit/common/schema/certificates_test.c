#include "common/schema/certificates.h"
#include "support/crl.h"
#include "support/unit.h"

static bool read_config(struct pki *pki, const char *yaml, struct error *error)
{
    struct config *config = config_open(pki_write(pki, "c.yaml", span_text(yaml)), error);
    assert_non_null(config);
    struct node root = config_root(config);
    struct credential *credential = node_credential(node_get(root, "cert"), node_get(root, "key"));
    struct anchors *anchors = node_anchors_or_system(node_get(root, "ca"));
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_point_at_the_key_that_names_the_file),
        cmocka_unit_test(scopes_share_anchors_only_under_the_same_lists),
    };
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
