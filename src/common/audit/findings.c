#include "common/audit/findings.h"

#include <stdlib.h>

#include "common/base/head.h"

bool change_field_valid(struct span name)
{
    return name.len <= CHANGE_FIELD_MAX &&
           field_name_valid(span_after(name, span_starts(name, ":") ? 1 : 0));
}

void change_write(struct buf *out, size_t label, const struct change *change)
{
    buf_put_uint(out, 1, label);
    buf_put_uint(out, 1, change->part);
    buf_put_uint(out, 1, change->action);
    buf_put_block(out, 1, change_as_stated(change).field);
}

bool change_read(struct reader *reader, size_t *label, struct stated_change *change)
{
    *label = (size_t)read_uint(reader, 1);
    uint64_t part = read_uint(reader, 1);
    uint64_t action = read_uint(reader, 1);
    struct span field = read_block(reader, 1);
    if (reader->failed || part < CHANGE_HEADER || part > CHANGE_BODY || action < CHANGE_ADD ||
        action > CHANGE_REMOVE)
        return false;
    *change = (struct stated_change){
        .part = (enum change_part)part, .action = (enum change_action)action, .field = field};
    return part == CHANGE_BODY ? !field.len && action != CHANGE_REMOVE : change_field_valid(field);
}

bool change_granted(const struct stated_change *change, const struct grant *grant)
{
    if (!grant)
        return false;
    if (change->part == CHANGE_BODY)
        return grant_allows_body(grant, change->direction);
    /* Whoever rewrites a body as it streams cannot know its length beforehand. */
    bool drops_length = change->part == CHANGE_HEADER && change->action == CHANGE_REMOVE &&
                        span_is(change->field, "content-length");
    return grant_allows_field(grant, change->direction, change->field) ||
           (drops_length && grant_allows_body(grant, change->direction));
}

static bool refuse(const struct stated_change *change, const struct path *path, enum check check,
                   const char *why, struct error *error)
{
    static const char *const verbs[] = {
        [CHANGE_ADD] = "added", [CHANGE_CHANGE] = "changed", [CHANGE_REMOVE] = "removed"};
    static const char *const parts[] = {
        [CHANGE_HEADER] = "header ", [CHANGE_TRAILER] = "trailer ", [CHANGE_BODY] = "body"};
    bool inserted = change->part == CHANGE_BODY && change->action == CHANGE_ADD;
    error_set(error, check, "%s %s the %s %s%.*s%s", path_party_name(path, change->by),
              inserted ? "added to" : verbs[change->action], direction_name(change->direction),
              parts[change->part], SPAN_ARGS(change->field), why);
    error->suspects = suspect_at(change->by);
    return false;
}

static bool check_seals(const struct stated_change *change, const struct path *path,
                        struct error *error)
{
    const struct seals *seals = path->seals;
    if (change->part == CHANGE_BODY ? seals_hide_body(seals, change->direction)
                                    : seals_hide_field(seals, change->direction, change->field))
        return refuse(change, path, CHECK_PERMISSION, ", which is sealed", error);
    if (change->part == CHANGE_BODY || !seals_guard_field(seals, change->direction, change->field))
        return true;
    if (span_starts(change->field, ":"))
        return refuse(change, path, CHECK_PERMISSION,
                      ", and the site's seals fix a request's target", error);
    return change->action == CHANGE_REMOVE ||
           refuse(change, path, CHECK_PERMISSION, ", which could be taken for a sealed one", error);
}

bool change_permitted(const struct stated_change *change, const struct path *path, bool tunnel,
                      struct error *error)
{
    if (!change_granted(change, path_grant(path, change->by)))
        return refuse(change, path, CHECK_PERMISSION, " without permission", error);
    if (tunnel && change->part == CHANGE_BODY)
        return refuse(change, path, CHECK_PERMISSION, " of a tunnel, which nobody may do", error);
    if (path->flags & FLAG_READ_ONLY)
        return refuse(change, path, CHECK_READ_ONLY, ", but the channel is read-only", error);
    return check_seals(change, path, error);
}

static bool same_kind(const struct change *known, const struct stated_change *change)
{
    return known->by == change->by && known->direction == change->direction &&
           known->part == change->part && known->action == change->action &&
           known->hearsay == change->hearsay &&
           (!known->field || span_is(change->field, known->field));
}

bool findings_add(struct findings *findings, size_t at, const struct stated_change *change,
                  struct error *error)
{
    size_t count = findings->change_count;
    for (size_t i = 0; i < count; i++)
        if (same_kind(&findings->changes[i], change))
            return true;
    if (count == CHANGES_MAX)
        return fail(error, CHECK_LIMIT, "more than %d kinds of change in one exchange",
                    CHANGES_MAX);
    struct change *changes = realloc(findings->changes, (count + 1) * sizeof *changes);
    if (!changes)
        return fail_memory(error);
    findings->changes = changes;
    char *field = NULL;
    if (change->part != CHANGE_BODY) {
        field = strndup((const char *)change->field.data, change->field.len);
        if (!field)
            return fail_memory(error);
    }
    memmove(changes + at + 1, changes + at, (count - at) * sizeof *changes);
    changes[at] = (struct change){change->by, change->direction, change->part, change->action,
                                  field,      change->hearsay};
    findings->change_count++;
    return true;
}

void findings_note(struct findings *findings, const struct stated_change *change)
{
    struct error ignored;
    findings->incomplete |= change->field.len > CHANGE_FIELD_MAX ||
                            !findings_add(findings, findings->change_count, change, &ignored);
}

uint32_t findings_authors(const struct findings *findings, enum direction direction,
                          const char *name)
{
    uint32_t authors = 0;
    for (size_t i = 0; i < findings->change_count; i++) {
        const struct change *change = &findings->changes[i];
        if (change->direction == direction && change->part == CHANGE_HEADER &&
            (!name || strcmp(change->field, name) == 0))
            authors |= suspect_at(change->by);
    }
    return authors;
}

bool findings_keep_for_layers(const struct findings *findings, struct path *path,
                              struct error *error)
{
    struct findings *copy = path->tunnel = malloc(sizeof *copy);
    if (!copy)
        return fail_memory(error);
    *copy = *findings;
    copy->changes = NULL;
    copy->change_count = 0;
    for (size_t i = 0; i < findings->change_count; i++) {
        struct stated_change change = change_as_stated(&findings->changes[i]);
        if (!findings_add(copy, i, &change, error))
            return false;
    }
    return true;
}

void findings_clear(struct findings *findings)
{
    for (size_t i = 0; i < findings->change_count; i++)
        free(findings->changes[i].field);
    free(findings->changes);
    *findings = (struct findings){0};
}
