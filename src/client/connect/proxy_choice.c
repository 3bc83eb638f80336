#include "client/connect/proxy_choice.h"

#include <stdlib.h>

#include "common/base/fields.h"
#include "common/net/url.h"

#include "common/net/cidr.h"

/* The first of the NULL-terminated `names` that is set and not empty. */
static const char *first_variable(const char *const *names, const char **source)
{
    for (; *names; names++) {
        const char *value = secure_getenv(*names);
        if (value && value[0]) {
            *source = *names;
            return value;
        }
    }
    return NULL;
}

static bool entry_matches(struct span entry, const char *host)
{
    union address address;
    struct cidr range;
    struct error unused;
    if (address_of(host, 0, &address) && cidr_parse(entry, &range, &unused))
        return cidr_contains(&range, &address);
    char pattern[NAME_SIZE + 2] = "*.", *name = pattern + 2;
    if (!name_normalise(span_after(entry, span_starts(entry, ".")), name))
        return false;
    return strcmp(name, host) == 0 || (!name_is_address(host) && name_match(pattern, host));
}

bool proxy_excludes(const char *list, const char *host)
{
    if (strcmp(list, "*") == 0)
        return true;
    while (*list) {
        size_t len = strcspn(list, ", \t");
        if (len && entry_matches(span_of(list, len), host))
            return true;
        list += len ? len : 1;
    }
    return false;
}

const char *proxy_choose(const struct options *options, const char *host, const char **source)
{
    static const char *const proxies[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                                          NULL};
    static const char *const exclusions[] = {"no_proxy", "NO_PROXY", NULL};
    const char *list = options->noproxy ? options->noproxy : first_variable(exclusions, source);
    if (list && proxy_excludes(list, host))
        return NULL;
    *source = "--proxy";
    if (options->proxy)
        return options->proxy[0] ? options->proxy : NULL;

    /* --via says where to connect first, which outranks the environment. */
    return options->via.port ? NULL : first_variable(proxies, source);
}

bool proxy_load(struct proxy *proxy, const char *typed, const char *source, struct error *error)
{
    struct url url;
    bool ok = url_parse_proxy(typed, &url, error);
    if (ok) {
        buf_wipe(&proxy->fields);
        if (buf_len(&url.userinfo))
            fields_add_basic(&proxy->fields, "proxy-authorization", buf_span(&url.userinfo));
        ok = !proxy->fields.failed || fail_memory(error);
    }
    if (ok)
        proxy->where = url.origin;
    else
        error_prefix(error, "%s", source);
    url_clear(&url);
    return ok;
}
