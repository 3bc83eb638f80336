#include "support/unit.h"

#include "common/net/url.h"

static void typed_forms_come_to_one_text(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a.test", "https://a.test/"},
        {"a.test:8443/x", "https://a.test:8443/x"},
        {"HTTPS://A.Test.:443", "https://a.test/"},
        {"https://a.test:/x#part#more", "https://a.test/x"},
        {"a.test?q", "https://a.test/?q"},
        {"a.test/?", "https://a.test/?"},
        {"a.test/a/./b/../c/?d/../e", "https://a.test/a/c/?d/../e"},
        {"a.test/../../x", "https://a.test/x"},
        {"a.test/a/..", "https://a.test/"},
        {"a.test/a//b//", "https://a.test/a//b//"},
        {"a.test//a", "https://a.test//a"},
        {"a.test/%7e%2e%2E/100%", "https://a.test/%7e%2e%2E/100%"},
        {"a.test/{x}?a[]=1|2&u=http://b/@", "https://a.test/{x}?a[]=1|2&u=http://b/@"},
        {"a.test/\xc3\xa9?\xc3\xa9", "https://a.test/%C3%A9?%C3%A9"},
        {"[0:0::1]:8443", "https://[::1]:8443/"},
        {"https://u:p@[::1]/", "https://[::1]/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        struct error error;
        if (!url_parse(cases[i][0], &url, &error))
            FAIL("%s\n", error.message);
        assert_span(buf_span(&url.text), cases[i][1]);
        url_clear(&url);
    }
}

static void the_parts_are_picked_out(void **state)
{
    (void)state;
    struct url url;
    struct error error;
    assert_true(url_parse("https://me:p%40ss%@[::1]:8443/a?b", &url, &error));
    assert_string_equal(url.origin.host, "::1");
    assert_int_equal(url.origin.port, 8443);
    assert_span(url.authority, "[::1]:8443");
    assert_span(url.target, "/a?b");
    assert_span(buf_span(&url.userinfo), "me:p@ss%");
    url_clear(&url);

    assert_true(url_parse("token@a.test", &url, &error));
    assert_span(buf_span(&url.userinfo), "token:");
    url_clear(&url);
}

static void a_refusal_names_the_cause_and_no_password(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "no host"},
        {"/path", "no host"},
        {"http://u:secret@a.test/", "only https://"},
        {"https:/a.test/", "only https://"},
        {"file:///etc/hosts", "only https://"},
        {"u:secret@a.test/a b", "%20"},
        {"a.test/\r\nx: y", "%0D"},
        {"a.test:0", "port"},
        {"a.test:65536", "port"},
        {"::1", "[ ]"},
        {"[v1.x]", "not a name"},
        {"a..test", "not a name"},
        {"m\xc3\xbcnchen.test", "xn--"},
        {"https://u:secret/x@a.test/", "HOST[:PORT]"},
        {"https://u:x@secret@a.test/", "HOST[:PORT]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        struct error error;
        assert_false(url_parse(cases[i][0], &url, &error));
        assert_error(&error, CHECK_URL, cases[i][1]);
        assert_null(strstr(error.message, "secret"));
        struct span shown = buf_span(&url.text);
        assert_true(!shown.data || !memmem(shown.data, shown.len, "secret", strlen("secret")));
        url_clear(&url);
    }
}

static void the_length_is_limited(void **state)
{
    (void)state;
    char text[URL_MAX + 2] = "a.test/";
    memset(text + strlen(text), 'x', URL_MAX - strlen(text));
    struct url url;
    struct error error;
    assert_true(url_parse(text, &url, &error));
    url_clear(&url);
    text[URL_MAX] = 'x';
    assert_false(url_parse(text, &url, &error));
    assert_error(&error, CHECK_URL, "longer than");
    url_clear(&url);
}

static void the_text_parses_to_itself(void **state)
{
    (void)state;
    static const char *const pieces[] = {"/",   "/", ".", "..", "a",   "%",
                                         "%2e", "?", "#", "[",  "\xff"};
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        struct buf typed = {0};
        buf_put_text(&typed, "a.test/");
        for (size_t count = random_below(&seed, 10); count; count--)
            buf_put_text(&typed, pieces[random_below(&seed, COUNT_OF(pieces))]);
        char text[256];
        struct url first, second;
        struct error error;
        assert_true(span_to_text(buf_span(&typed), text, sizeof text));
        assert_true(url_parse(text, &first, &error));
        assert_true(span_to_text(buf_span(&first.text), text, sizeof text));
        assert_true(url_parse(text, &second, &error));
        assert_span(buf_span(&second.text), text);
        url_clear(&first);
        url_clear(&second);
        buf_clear(&typed);
    }
}

static void a_reference_is_resolved_and_stays_https(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"g", "https://a.test/b/g"},
        {"../../g h", "https://a.test/g%20h"},
        {"/g?u=http://x", "https://a.test/g?u=http://x"},
        {"?y", "https://a.test/b/c?y"},
        {"#s", "https://a.test/b/c?q/r"},
        {"//g.test:8", "https://g.test:8/"},
        {"HTTPS://g.test", "https://g.test/"},
        {"http://g.test", NULL},
        {"mailto:u@g.test", NULL},
        {"https:g", NULL},
    };
    struct url base, url;
    struct error error;
    assert_true(url_parse("u:p@a.test/b/c?q/r", &base, &error));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(url_resolve(&base, span_text(cases[i][0]), &url, &error),
                         cases[i][1] != NULL);
        if (!cases[i][1])
            assert_error(&error, CHECK_URL, "only https:// is supported");
        if (cases[i][1] && !span_is(buf_span(&url.text), cases[i][1]))
            FAIL("%s gave %.*s\n", cases[i][0], SPAN_ARGS(buf_span(&url.text)));
        assert_int_equal(buf_len(&url.userinfo), 0);
        url_clear(&url);
    }
    url_clear(&base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typed_forms_come_to_one_text),
        cmocka_unit_test(the_parts_are_picked_out),
        cmocka_unit_test(a_refusal_names_the_cause_and_no_password),
        cmocka_unit_test(the_length_is_limited),
        cmocka_unit_test(a_reference_is_resolved_and_stays_https),
        cmocka_unit_test(the_text_parses_to_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
