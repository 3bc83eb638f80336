#include "common/service/connection/claims.h"

#include <ctype.h>

#include "common/http/upgrade.h"

bool field_is_forwarding_claim(struct span name)
{
    return field_name_starts_like(name, "x-forwarded-") ||
           field_name_resembles(name, "forwarded") || field_name_resembles(name, "x-real-ip");
}

bool field_is_hopseal_claim(struct span name)
{
    return field_name_starts_like(name, "hopseal-");
}

bool path_has_anchored(const struct path *path, size_t position, enum role role)
{
    return path->parties[position].role == role && path->parties[position].trust == TRUST_ANCHOR;
}

/* How many of the last fields called `name` are the word of anchored parties. A log says that a
 * party added or changed such fields, but not how many, so each is credited with one: the last.
 * Whatever stands before them may be the client's own. */
static size_t count_believed(struct span name, const struct path *path,
                             const struct findings *findings)
{
    if (!findings)
        return 0;
    size_t count = 0;
    for (size_t i = findings->change_count; i-- > 0;) {
        const struct change *change = &findings->changes[i];
        if (change->hearsay || change->part != CHANGE_HEADER || !span_is(name, change->field))
            continue;
        if (change->action == CHANGE_REMOVE || !path_has_anchored(path, change->by, ROLE_MIDDLEBOX))
            return count;
        count++;
        if (change->action == CHANGE_CHANGE)
            return count;
    }
    return count + path_has_anchored(path, 0, ROLE_GATEWAY);
}

static bool is_believed(struct span name, struct reader rest, const struct path *path,
                        const struct findings *findings)
{
    if (span_is(name, "x-forwarded-proto"))
        return false;
    /* Spelled otherwise, it could displace the field that it resembles. */
    for (size_t i = 0; i < name.len; i++)
        if (name.data[i] != '-' && !isalnum(name.data[i]))
            return false;
    size_t believed = count_believed(name, path, findings);
    for (struct field field; believed && fields_next(&rest, &field);)
        believed -= span_equal(field.name, name);
    return believed > 0;
}

bool field_is_unfounded(struct span name, struct reader rest, const struct path *path,
                        const struct findings *findings)
{
    return (field_is_hopseal_claim(name) && !span_is(name, UPGRADE_FIELD)) ||
           (field_is_forwarding_claim(name) && !is_believed(name, rest, path, findings));
}

void fields_copy_without_claims(struct buf *list, struct span from)
{
    struct reader reader = reader_of(from);
    for (struct field field; fields_next(&reader, &field);)
        if (!field_is_hopseal_claim(field.name) && !field_is_forwarding_claim(field.name))
            fields_add(list, field.name, field.value);
}

void claim_put_name(struct buf *out, const char *name, const char *reserved)
{
    for (const char *at = name; *at; at++) {
        uint8_t c = (uint8_t)*at;
        bool outer_space = c == ' ' && (at == name || !at[1]);
        if (c < ' ' || c >= 0x7f || c == '%' || outer_space || strchr(reserved, c))
            buf_printf(out, "%%%02X", c);
        else
            buf_put(out, span_of(at, 1));
    }
}

void claim_add_name(struct buf *list, const char *field, const char *name)
{
    struct block value = fields_open(list, field);
    claim_put_name(list, name, "");
    buf_close_block(list, value);
}

static void put_party(struct buf *out, const struct party *party)
{
    if (party->trust == TRUST_VOUCHED || party->trust == TRUST_NONE) {
        buf_put_text(out, "unknown;trust=vouched");
        return;
    }
    buf_put_text(out, "\"");
    claim_put_name(out, party->identity->name, "\"\\,;");
    buf_put_text(out, "\";trust=");
    buf_put_text(out, trust_name(party->trust));
    if (party->role == ROLE_GATEWAY)
        buf_put_text(out, ";gateway");
}

void claim_add_path(struct buf *list, const struct path *path)
{
    size_t first = path->parties[0].role == ROLE_GATEWAY ? 0 : 1, end = path->count;
    if (end && path->parties[end - 1].role != ROLE_GATEWAY)
        end--;
    if (first >= end)
        return;
    struct block value = fields_open(list, "hopseal-path");
    for (size_t i = first; i < end; i++) {
        buf_put_text(list, i > first ? ", " : "");
        put_party(list, &path->parties[i]);
    }
    buf_close_block(list, value);
}
