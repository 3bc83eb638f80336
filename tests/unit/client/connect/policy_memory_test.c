/* Fails each allocation of loading a policy and making an effective policy. None may lose a rule.
 */
#include "support/unit.h"

#include "client/cli/options.h"
#include "client/commands.h"
#include "client/connect/connector.h"
#include "support/allocator.h"
#include "support/pki.h"

static const char *machine_path;

const char *policy_machine_path(void)
{
    return machine_path;
}

static void assert_tightened(const struct connect_plan *plan)
{
    assert_int_equal(plan->policy.tls.min, TLS_1_3);
    assert_int_equal(plan->policy.tls.group_count, 2);
    assert_int_equal(plan->policy.also_required_count, 2);
    assert_int_equal(plan->policy.flags, FLAG_WITNESS);
    assert_non_null(plan->policy.middlebox_anchors);
    assert_int_equal(plan->layers.count, 1);
    assert_non_null(plan->settings.second->proxy);
}

static bool attempt(void)
{
    static const struct destination destination = {.origin = {"origin.test", 443},
                                                   .program = "/opt/tool"};
    struct options options;
    struct connect_plan plan;
    struct connector *connector = NULL;
    struct error error = {0};
    bool ok = options_parse(&options, client_commands, (char *[]){(char[]){"origin.test"}, NULL},
                            &error) &&
              (connector = connector_new(&options.connect, &error)) &&
              connector_plan(connector, &destination, &plan, &error);
    if (ok) {
        assert_tightened(&plan);
    } else {
        assert_true(error.check && error.message[0]);
        assert_check_among(&error, CHECK_INTERNAL, CHECK_CONFIG);
    }
    connector_free(connector);
    options_clear(&options);
    buf_release_pool();
    return ok;
}

static void any_allocation_may_fail(void **state)
{
    machine_path = pki_write(*state, "policy.yaml",
                             span_text("tlsv1.3: true\n"
                                       "curves: [X25519, P-256]\n"
                                       "verdicts: [audited]\n"
                                       "layers: [{}]\n"
                                       "second-path-proxy: http://user:word@proxy.test\n"
                                       "origins: [{names: '*.test', require: [a.test, b.test],\n"
                                       "           cacert: ca.pem, middlebox-ca: ca.pem}]\n"
                                       "programs: [{path: /opt/tool, witness: true}]\n"));
    assert_true(attempt());
    allocation_fails = count_down_own;
    size_t failures = 0;
    for (size_t failing = 1; !countdown; failing++) {
        countdown = failing;
        failures += !attempt();
    }
    countdown = 0;
    assert_true(failures > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
