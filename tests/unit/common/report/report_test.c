#include <jansson.h>
#include <stdlib.h>

#include "common/report/report.h"
#include "support/parties_fixture.h"

/* Compares one member of the report with JSON that is written with ' for ". Key hashes change from
 * run to run, so they are checked for their length and left out. */
static void assert_member(const struct report *report, const char *key, const char *expected)
{
    struct buf line = {0};
    report_write(&line, report);
    struct span text = buf_span(&line);
    if (!text.data)
        abort();
    assert_true(span_starts(text, "{\"version\":1,\"time\":\"2"));
    assert_ptr_equal(memchr(text.data, '\n', text.len), text.data + text.len - 1);
    json_t *json = json_loadb((const char *)text.data, text.len, JSON_REJECT_DUPLICATES, NULL);
    json_t *member = json_object_get(json, key);
    for (size_t i = 0; strcmp(key, "path") == 0 && i < json_array_size(member); i++) {
        json_t *party = json_array_get(member, i);
        assert_int_equal(json_string_length(json_object_get(party, "spki_sha256")), 64);
        json_object_del(party, "spki_sha256");
    }
    char *got = json_dumps(member, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_non_null(got);
    for (char *quote = got; (quote = strchr(quote, '"'));)
        *quote = '\'';
    assert_string_equal(got, expected);
    free(got);
    json_decref(json);
    buf_clear(&line);
}

static void an_audited_exchange(void **state)
{
    (void)state;
    start_path(1);
    parties.credentials[1] =
        pki_issue(pki, (struct pki_order){CERT_MIDDLEBOX, "waf.test", .service = "firewall",
                                          .permissions = "response-header:via request-body"});
    assert_passes(parties_run(&parties));
    struct change changes[] = {{1, DIRECTION_RESPONSE, CHANGE_HEADER, CHANGE_ADD, "via", false},
                               {1, DIRECTION_REQUEST, CHANGE_BODY, CHANGE_CHANGE, NULL, false}};
    struct report report = {.method = span_text("GET"),
                            .path = client_handshake_path(parties.client),
                            .findings = &(struct findings){.has_source = true,
                                                           .source = 2,
                                                           .changes = changes,
                                                           .change_count = 2},
                            .status = 200,
                            .bytes = 5000000000,
                            .error = &(struct error){0}};
    assert_member(&report, "method", "'GET'");
    assert_member(&report, "verdict", "'audited'");
    assert_member(&report, "status", "200");
    assert_member(&report, "bytes", "5000000000");
    assert_member(&report, "path",
                  "[{'name':'waf.test','role':'middlebox','trust':'anchor','service':'firewall',"
                  "'permissions':['response-header:via','request-body'],'current':true},"
                  "{'name':'origin.test','role':'server','trust':'anchor'}]");
    assert_member(&report, "segments",
                  "[{'tls':'1.3','cipher':'TLS_AES_128_GCM_SHA256','group':'X25519'},"
                  "{'tls':'1.3','cipher':'TLS_AES_256_GCM_SHA384','group':'X25519'}]");
    assert_member(&report, "source", "'origin.test'");
    assert_member(&report, "modifications",
                  "[{'by':'waf.test','in':'response','part':'header','field':'via','action':'add'},"
                  "{'by':'waf.test','in':'request','part':'body','field':null,'action':'change'}]");
    assert_member(&report, "error", "null");
}

static void hearsay_is_marked(void **state)
{
    (void)state;
    start_path(0);
    parties.before = &(struct hearsay){.present = true,
                                       .segment = parties.near[1],
                                       .identity = pki_client(pki, "alice")->identity};
    parties.beyond = &(struct hearsay){
        .present = true, .segment = parties.near[1], .identity = parties.credentials[1]->identity};
    parties.credentials[0] = pki_middlebox(pki, "in.test", "gateway");
    parties.credentials[1] = pki_middlebox(pki, "out.test", "gateway");
    parties.client_policy.allow_partial = parties.server_policy.allow_partial = true;
    assert_passes(parties_run(&parties));
    struct report report = {.path = server_handshake_path(parties.server)};
    assert_member(&report, "verdict", "'partial'");
    assert_member(&report, "path",
                  "[{'name':'alice','role':'client','trust':'hearsay'},"
                  "{'name':'in.test','role':'gateway','trust':'anchor','service':null,"
                  "'permissions':['gateway'],'current':true},"
                  "{'name':'out.test','role':'gateway','trust':null,'service':null,"
                  "'permissions':['gateway'],'current':true},"
                  "{'name':'origin.test','role':'server','trust':'hearsay'}]");
    assert_member(
        &report, "segments",
        "[{'tls':'1.3','cipher':'TLS_AES_256_GCM_SHA384','group':'X25519','trust':'hearsay'},"
        "{'tls':'1.3','cipher':'TLS_AES_128_GCM_SHA256','group':'X25519'},"
        "{'tls':'1.3','cipher':'TLS_AES_256_GCM_SHA384','group':'X25519','trust':'hearsay'}]");
}

static void a_refusal_names_the_suspects_on_the_path(void **state)
{
    (void)state;
    start_path(1);
    assert_passes(parties_run(&parties));
    struct error error = {CHECK_RECORD_TAG, AT(0) | AT(1) | AT(9), "bad", "origin.test", 0};
    struct report report = {.path = client_handshake_path(parties.client), .error = &error};
    assert_member(&report, "verdict", "'refused'");
    assert_member(&report, "error",
                  "{'check':'record-tag','message':'bad','suspects':['client','m1.test'],"
                  "'reported_by':'origin.test'}");
}

static void what_is_unknown_is_null_or_empty(void **state)
{
    (void)state;
    struct report report = {.peer = "127.0.0.1:1",
                            .error = &(struct error){CHECK_CONNECT, AT(1), "down", "", 0}};
    static const char *const members[][2] = {
        {"peer", "'127.0.0.1:1'"}, {"verdict", "'failed'"},
        {"method", "null"},        {"url", "null"},
        {"status", "null"},        {"source", "null"},
        {"sealed", "null"},        {"path", "[]"},
        {"segments", "[]"},        {"layers", "[]"},
        {"modifications", "[]"},   {"error", "{'check':'connect','message':'down','suspects':[]}"},
    };
    for (size_t i = 0; i < COUNT_OF(members); i++)
        assert_member(&report, members[i][0], members[i][1]);
}

static void a_peers_text_stays_text(void **state)
{
    (void)state;
    struct report report = {.url = span_of("/\xff\n\0\xc3\xa9", 6)};
    assert_member(&report, "url", "'/\\\\xff\\\\x0a\\\\x00\xc3\xa9'");
}

static bool line_has(struct report report, const char *words)
{
    struct buf line = {0};
    report_write(&line, &report);
    bool found = line.data && memmem(buf_span(&line).data, buf_len(&line), words, strlen(words));
    buf_clear(&line);
    return found;
}

static void times_are_in_milliseconds_and_never_zero(void **state)
{
    (void)state;
    assert_true(line_has((struct report){.duration_ns = 12005000, .wait_ns = report_interval(7, 7)},
                         "\"duration_ms\":12.005,\"wait_ms\":0.001,"));
    assert_false(line_has(
        (struct report){.duration_ns = report_interval(0, 7), .wait_ns = report_interval(8, 7)},
        "_ms"));
}

static void an_id_is_whole_or_absent(void **state)
{
    (void)state;
    assert_true(line_has((struct report){.id = {{0xab}, false, UINT64_MAX}},
                         "\"id\":\"ab0000000000000000000000-18446744073709551615\""));
    assert_false(line_has((struct report){.id.stem = {0xab}}, "\"id\""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_audited_exchange),
        cmocka_unit_test(hearsay_is_marked),
        cmocka_unit_test(a_refusal_names_the_suspects_on_the_path),
        cmocka_unit_test(what_is_unknown_is_null_or_empty),
        cmocka_unit_test(a_peers_text_stays_text),
        cmocka_unit_test(times_are_in_milliseconds_and_never_zero),
        cmocka_unit_test(an_id_is_whole_or_absent),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
