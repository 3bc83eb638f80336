#include "support/unit.h"

#include "common/base/head.h"

#define GET ":method=GET|:scheme=https|:authority=a|:path=/"

static struct buf list;

/* Encodes "NAME=VALUE|NAME=VALUE". The span lasts until the next call. */
static struct span encode(const char *text)
{
    buf_clear(&list);
    for (struct span rest = span_text(text); rest.len;) {
        struct span value = span_split(&rest, '|');
        struct span name = span_split(&value, '=');
        fields_add(&list, name, value);
    }
    return buf_span(&list);
}

static void finds_fields_and_tokens(void **state)
{
    (void)state;
    struct span fields = encode("a=1|b=x, Close ,y|a=2|b=last"), value;
    assert_true(fields_find(fields, "a", &value));
    assert_span(value, "1");
    assert_false(fields_find(fields, "c", NULL));
    assert_true(fields_has_token(fields, "b", "close"));
    assert_true(fields_has_token(fields, "b", "last"));
    assert_false(fields_has_token(fields, "b", "clos"));
    assert_false(fields_has_token(fields, "a", "close"));
}

static void assert_fields(struct buf *copy, const char *text)
{
    struct span wanted = encode(text);
    assert_int_equal(buf_len(copy), wanted.len);
    assert_memory_equal(buf_span(copy).data, wanted.data, wanted.len);
    buf_clear(copy);
}

static void copies_fields_with_one_changed(void **state)
{
    (void)state;
    struct buf copy = {0};
    fields_copy_without(&copy, encode("a=1|b=2|a=3"), "a");
    assert_fields(&copy, "b=2");
    fields_copy_setting(&copy, encode("a=1|b=2|a=3"), "a", span_text("9"));
    assert_fields(&copy, "a=9|b=2");
    fields_copy_setting(&copy, encode("b=2"), "a", span_text("9"));
    assert_fields(&copy, "b=2|a=9");
}

static void picks_out_pseudo_fields(void **state)
{
    (void)state;
    struct head head;
    struct error error;
    assert_true(
        head_parse(encode(GET "|te=trailers|content-length=7"), DIRECTION_REQUEST, &head, &error));
    assert_span(head.authority, "a");
    assert_true(head.has_length && head.length == 7);
    assert_true(
        head_parse(encode(":method=CONNECT|:authority=a:1"), DIRECTION_REQUEST, &head, &error));
    assert_int_equal(request_kind_of(&head), REQUEST_CONNECT);
    assert_true(head_parse(encode(":status=204"), DIRECTION_RESPONSE, &head, &error));
    assert_int_equal(head.status, 204);
}

static void refuses_malformed_heads(void **state)
{
    (void)state;
    static const char *const requests[][2] = {
        {GET "|Upper=1", "not a field name"},
        {GET "|a=1|:protocol=b", "not a field name"},
        {GET "|a=1\r\nb: 2", "malformed"},
        {GET "|a= 1", "malformed"},
        {GET "|host=b", "connection-specific"},
        {GET "|transfer-encoding=chunked", "connection-specific"},
        {GET "|te=gzip", "connection-specific"},
        {GET "|:path=/again", "repeated"},
        {GET " HTTP/1.1", "malformed"},
        {GET "|content-length=1|content-length=1", "repeated"},
        {GET "|content-length=+1", "not a number"},
        {":method=GET|:scheme=https|:authority=u@a|:path=/", "malformed"},
        {":method=GET|:scheme=https|:path=*", "not a path"},
        {":method=GET|:path=/", "lacks"},
        {":method=CONNECT|:authority=a:1|:path=/", "nothing else"},
    };
    struct head head;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        assert_false(head_parse(encode(requests[i][0]), DIRECTION_REQUEST, &head, &error));
        assert_error(&error, CHECK_PROTOCOL, requests[i][1]);
    }
    static const char *const responses[][2] = {
        {"", "lacks its status"},
        {":status=099", ":status is unknown, repeated or malformed"},
        {":status=2000", ":status is unknown, repeated or malformed"},
        {":status=200|:path=/", ":path is unknown"},
    };
    for (size_t i = 0; i < COUNT_OF(responses); i++) {
        assert_false(head_parse(encode(responses[i][0]), DIRECTION_RESPONSE, &head, &error));
        assert_error(&error, CHECK_PROTOCOL, responses[i][1]);
    }
}

static void checks_trailers_and_their_number(void **state)
{
    (void)state;
    struct error error;
    assert_false(trailers_check(encode(":status=200"), &error));
    assert_error(&error, CHECK_PROTOCOL, "not a field name");
    assert_false(trailers_check(encode("content-length=1"), &error));
    assert_error(&error, CHECK_PROTOCOL, "not allowed in trailers");
    assert_false(trailers_check(span_first(encode("a=1"), 5), &error));
    assert_error(&error, CHECK_PROTOCOL, "malformed field list");
    for (int i = 1; i < FIELDS_MAX; i++)
        fields_add_number(&list, "a", 1);
    assert_true(trailers_check(buf_span(&list), &error));
    fields_add_text(&list, "a", "1");
    assert_false(trailers_check(buf_span(&list), &error));
    assert_error(&error, CHECK_LIMIT, "256 fields");
}

static void knows_what_follows_a_response_head(void **state)
{
    (void)state;
    assert_int_equal(response_kind_of(REQUEST_ORDINARY, 101), RESPONSE_INVALID);
    assert_int_equal(response_kind_of(REQUEST_UPGRADE, 101), RESPONSE_TUNNEL);
    assert_int_equal(response_kind_of(REQUEST_CONNECT, 103), RESPONSE_INTERIM);
    assert_int_equal(response_kind_of(REQUEST_CONNECT, 204), RESPONSE_TUNNEL);
    assert_int_equal(response_kind_of(REQUEST_CONNECT, 403), RESPONSE_BODY);
    assert_int_equal(response_kind_of(REQUEST_HEAD, 200), RESPONSE_BODILESS);
    assert_int_equal(response_kind_of(REQUEST_ORDINARY, 304), RESPONSE_BODILESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_fields_and_tokens),
        cmocka_unit_test(copies_fields_with_one_changed),
        cmocka_unit_test(picks_out_pseudo_fields),
        cmocka_unit_test(refuses_malformed_heads),
        cmocka_unit_test(checks_trailers_and_their_number),
        cmocka_unit_test(knows_what_follows_a_response_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
