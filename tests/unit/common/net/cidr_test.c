#include "support/unit.h"

#include <arpa/inet.h>

#include "common/net/cidr.h"

/* Not address_of(), which would unmap it before the code under test saw it. */
static union address literal(const char *text)
{
    union address address = {.v6.sin6_family = AF_INET6};
    if (inet_pton(AF_INET6, text, &address.v6.sin6_addr) != 1)
        assert_true(address_of(text, 0, &address));
    return address;
}

static void a_range_holds_its_addresses_and_no_others(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"192.0.2.0/24", "192.0.2.255", "192.0.3.0"},
        {"192.0.2.77/25", "192.0.2.127", "192.0.2.128"},
        {"192.0.2.1", "::ffff:192.0.2.1", "192.0.2.0"},
        {"0.0.0.0/0", "255.255.255.255", "::1"},
        {"::/0", "::1", "::ffff:127.0.0.1"},
        {"2001:db8::/33", "2001:db8:7fff::1", "2001:db8:8000::"},
        {"[::1]", "::1", "::"},
        {"::ffff:10.0.0.0/104", "10.9.9.9", "11.0.0.0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cidr cidr;
        struct error error;
        union address inside = literal(cases[i][1]);
        union address outside = literal(cases[i][2]);
        if (!cidr_parse(span_text(cases[i][0]), &cidr, &error) || !cidr_contains(&cidr, &inside) ||
            cidr_contains(&cidr, &outside))
            FAIL("%s\n", cases[i][0]);
    }
}

static void a_bad_range_is_quoted(void **state)
{
    (void)state;
    static const char *const cases[] = {"",       "a.test/8",     "10.0.0/8",    "10.0.0.0/",
                                        "::/129", "10.0.0.0/33",  "10.0.0.0/-1", "10.0.0.0/8/8",
                                        "/8",     "::ffff:0:0/95"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cidr cidr;
        struct error error;
        assert_false(cidr_parse(span_text(cases[i]), &cidr, &error));
        assert_error(&error, CHECK_CONFIG, cases[i]);
    }
}

static void expect_public(const char *texts, bool expected)
{
    for (struct span rest = span_text(texts); rest.len;) {
        char text[ADDRESS_TEXT_SIZE];
        assert_true(span_to_text(span_split(&rest, ' '), text, sizeof text));
        union address address = literal(text);
        if (address_is_public(&address) != expected)
            FAIL("%s\n", text);
    }
}

static void special_addresses_are_not_public_in_any_form(void **state)
{
    (void)state;
    expect_public("0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.0 100.127.255.255 127.0.0.1 169.254.1.1 "
                  "172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.88.99.1 192.168.0.1 "
                  "198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 "
                  ":: ::1 ::127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::127.0.0.1 "
                  "64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:7f00:1:: 2002:c0a8:1::1 3fff::1 "
                  "fc00::1 fd00::1 fe80::1 fec0::1 ff02::1",
                  false);
    expect_public("1.0.0.0 9.255.255.255 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 "
                  "198.20.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1:: "
                  "2001:200::1 2a00::1",
                  true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_holds_its_addresses_and_no_others),
        cmocka_unit_test(a_bad_range_is_quoted),
        cmocka_unit_test(special_addresses_are_not_public_in_any_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
