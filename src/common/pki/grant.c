#include "common/pki/grant.h"

#include "common/base/head.h"
#include "common/base/name.h"
#include "common/base/text.h"

static const char *const header_prefixes[] = {
    [DIRECTION_REQUEST] = "request-header:",
    [DIRECTION_RESPONSE] = "response-header:",
};

static const char *const body_permissions[] = {
    [DIRECTION_REQUEST] = "request-body",
    [DIRECTION_RESPONSE] = "response-body",
};

static bool holds(const struct grant *grant, const char *permission)
{
    for (size_t i = 0; i < grant->permission_count; i++)
        if (strcmp(grant->permissions[i], permission) == 0)
            return true;
    return false;
}

struct span permission_field(struct span permission, enum direction direction)
{
    const char *prefix = header_prefixes[direction];
    return span_starts(permission, prefix) ? span_after(permission, strlen(prefix))
                                           : span_of(NULL, 0);
}

bool permission_is_body(struct span permission, enum direction direction)
{
    return span_is(permission, body_permissions[direction]);
}

bool grant_covers(const struct grant *grant, const char *origin)
{
    for (size_t i = 0; i < grant->origin_count; i++)
        if (name_match(grant->origins[i], origin))
            return true;
    return false;
}

bool grant_allows_field(const struct grant *grant, enum direction direction, struct span name)
{
    if (name.len == 0 || field_is_protocols_own(name))
        return false;
    for (size_t i = 0; i < grant->permission_count; i++) {
        struct span field = permission_field(span_text(grant->permissions[i]), direction);
        if (span_equal(field, name) || (span_is(field, "*") && name.data[0] != ':'))
            return true;
    }
    return false;
}

bool grant_allows_body(const struct grant *grant, enum direction direction)
{
    return holds(grant, body_permissions[direction]);
}

bool grant_allows_respond(const struct grant *grant)
{
    return holds(grant, "respond");
}

bool grant_allows_gateway(const struct grant *grant)
{
    return holds(grant, "gateway");
}

bool grant_implies(const struct grant *grant, const char *permission)
{
    for (enum direction direction = 0; direction < COUNT_OF(header_prefixes); direction++)
        if (grant_allows_field(grant, direction,
                               permission_field(span_text(permission), direction)))
            return true;
    return holds(grant, permission);
}

static bool permission_valid(const char *permission)
{
    static const char *const pseudo_fields[][6] = {
        [DIRECTION_REQUEST] = {":method", ":scheme", ":authority", ":path", ":protocol"},
        [DIRECTION_RESPONSE] = {":status"},
    };
    for (enum direction direction = 0; direction < COUNT_OF(header_prefixes); direction++) {
        struct span field = permission_field(span_text(permission), direction);
        /* "x-*" is a legal field name, but whoever writes it means a pattern, and gets none. */
        if (field.len && field_name_valid(field))
            return field.len == 1 || !memchr(field.data, '*', field.len);
        for (const char *const *pseudo = pseudo_fields[direction]; *pseudo; pseudo++)
            if (span_is(field, *pseudo))
                return true;
        if (permission_is_body(span_text(permission), direction))
            return true;
    }
    return strcmp(permission, "respond") == 0 || strcmp(permission, "gateway") == 0;
}

static bool check_text(const char *what, const char *text, size_t most, enum check check,
                       struct error *error)
{
    char printable[GRANT_URL_MAX + 1];
    if (strlen(text) > most)
        return fail(error, check, "the %s \"%.40s...\" is longer than %zu bytes", what, text, most);
    if (strcmp(text_printable(span_text(text), printable, sizeof printable), text) != 0)
        return fail(error, check, "the %s \"%s\" is not printable UTF-8", what, text);
    return true;
}

static bool check_origins(const struct grant *grant, enum check check, struct error *error)
{
    if (grant->origin_count == 0 || grant->origin_count > GRANT_ORIGINS_MAX)
        return fail(error, check, "a grant lists 1 to %d origins, not %zu", GRANT_ORIGINS_MAX,
                    grant->origin_count);
    for (size_t i = 0; i < grant->origin_count; i++) {
        const char *origin = grant->origins[i];
        char pattern[NAME_SIZE];
        if (!name_normalise_pattern(span_text(origin), pattern) || strcmp(pattern, origin) != 0)
            return fail(error, check, "the origin \"%s\" is not a name, *.NAME or * in normal form",
                        origin);
    }
    return true;
}

static bool check_permissions(const struct grant *grant, enum check check, struct error *error)
{
    if (grant->permission_count > GRANT_PERMISSIONS_MAX)
        return fail(error, check, "a grant lists at most %d permissions, not %zu",
                    GRANT_PERMISSIONS_MAX, grant->permission_count);
    for (size_t i = 0; i < grant->permission_count; i++) {
        const char *permission = grant->permissions[i];
        if (!check_text("permission", permission, GRANT_PERMISSION_MAX, check, error))
            return false;
        if (!permission_valid(permission))
            return fail(error, check,
                        "\"%s\" is not a permission; the forms are request-header:NAME, "
                        "response-header:NAME (one field, or * for all), request-body, "
                        "response-body, respond and gateway",
                        permission);
    }
    return true;
}

bool grant_check(const struct grant *grant, enum check check, struct error *error)
{
    return check_text("service", grant->service, GRANT_SERVICE_MAX, check, error) &&
           check_text("URL", grant->url, GRANT_URL_MAX, check, error) &&
           check_origins(grant, check, error) && check_permissions(grant, check, error);
}
