#include "client/connect/resolve.h"

#include <stdlib.h>

struct resolve {
    struct resolve *next;
    struct host_port where; /* the host is empty for "*" */
    union address addresses[DIAL_ADDRESSES_MAX];
    size_t address_count;
};

static bool parse_addresses(struct resolve *entry, struct span list, struct error *error)
{
    while (list.len) {
        struct span item = span_trim(span_split(&list, ','));
        char host[NAME_SIZE];
        if (entry->address_count == DIAL_ADDRESSES_MAX)
            return fail(error, CHECK_CONFIG, "more than %d addresses", DIAL_ADDRESSES_MAX);
        if (!name_normalise(item, host) ||
            !address_of(host, entry->where.port, &entry->addresses[entry->address_count++]))
            return fail(error, CHECK_CONFIG, "\"%.*s\" is not an IP address", SPAN_ARGS(item));
    }
    return true;
}

static bool parse(struct resolve *entry, const char *text, struct error *error)
{
    /* curl's mark for an entry that may expire, which none does within one run. */
    const char *host = text + (text[0] == '+');
    const char *colon = strchr(host + (host[0] == '[' ? strcspn(host, "]") : 0), ':');
    struct span rest = span_text(colon ? colon + 1 : "");
    uint64_t port;
    if (!colon || !span_to_number(span_split(&rest, ':'), &port) || port == 0 ||
        port > UINT16_MAX || !rest.len)
        return fail(error, CHECK_CONFIG, "\"%s\" is not HOST:PORT:ADDRESS", text);
    entry->where.port = (uint16_t)port;
    struct span name = span_of(host, (size_t)(colon - host));
    if (!span_is(name, "*") && !name_normalise(name, entry->where.host))
        return fail(error, CHECK_CONFIG, "\"%.*s\" is not a host name or *", SPAN_ARGS(name));
    return parse_addresses(entry, rest, error);
}

bool resolve_add(struct resolve **list, const char *entry, struct error *error)
{
    struct resolve *added = calloc(1, sizeof *added);
    if (!added)
        return fail_memory(error);
    if (!parse(added, entry, error)) {
        free(added);
        return false;
    }
    added->next = *list;
    *list = added;
    return true;
}

static const struct resolve *find(const struct resolve *list, const char *host, uint16_t port)
{
    while (list && (list->where.port != port || strcmp(list->where.host, host) != 0))
        list = list->next;
    return list;
}

struct dial_target resolve_target(const struct resolve *list, const struct host_port *where)
{
    const struct resolve *entry = find(list, where->host, where->port);
    if (!entry)
        entry = find(list, "", where->port);
    if (!entry)
        return (struct dial_target){.where = *where};
    return (struct dial_target){
        .where = *where, .addresses = entry->addresses, .address_count = entry->address_count};
}

void resolve_free(struct resolve *list)
{
    while (list) {
        struct resolve *next = list->next;
        free(list);
        list = next;
    }
}
