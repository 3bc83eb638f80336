#include "client/local/proxy_admission.h"

enum {
    QUOTE_MAX = 100
};

/* The port does not count: forwarding one, as into a container, changes it. */
static bool is_ours(struct span authority, const union address *listener, const char *origin,
                    bool any_address)
{
    struct host_port where;
    struct error unused;
    char own[ADDRESS_TEXT_SIZE];
    if (!host_port_parse(authority, 80, &where, &unused))
        return false;
    const char *const names[] = {"localhost", "127.0.0.1", "::1", address_host_text(listener, own),
                                 origin};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(where.host, names[i]) == 0)
            return true;
    return any_address && name_is_address(where.host);
}

/* `page` is an Origin field: SCHEME://AUTHORITY, or a word such as "null". */
static struct span authority_of(struct span page)
{
    span_split(&page, '/');
    span_split(&page, '/');
    return page;
}

unsigned admission_refusal(const union address *listener, const char *origin,
                           const struct head *head, struct span fields, struct error *error)
{
    if (request_kind_of(head) == REQUEST_CONNECT) {
        error_set(error, CHECK_ROUTE, "this proxy takes no CONNECT; send it plain HTTP requests");
        return 501;
    }
    if (head->authority.len &&
        !is_ours(head->authority, listener, origin, address_is_wildcard(listener))) {
        error_set(error, CHECK_ROUTE,
                  "Host names %.*s, which is not this listener, localhost or the origin",
                  SPAN_ARGS(span_first(head->authority, QUOTE_MAX)));
        return 421;
    }
    struct span page;
    if (fields_find(fields, "origin", &page) && !span_equal(authority_of(page), head->authority) &&
        !is_ours(authority_of(page), listener, origin, false)) {
        error_set(error, CHECK_ROUTE,
                  "the request comes from a page of %.*s, which is not this listener, localhost or "
                  "the origin",
                  SPAN_ARGS(span_first(page, QUOTE_MAX)));
        return 403;
    }
    return 0;
}
