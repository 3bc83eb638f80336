#include "common/audit/seals.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/base/head.h"

/* These are sealed with their body. A hash in the clear would let a middlebox test guesses. */
static const char *const body_fields[] = {"content-length", "content-digest", "content-md5",
                                          "repr-digest", "digest"};

static bool split(struct span text, struct sealed_part *part)
{
    for (part->direction = 0; part->direction <= DIRECTION_RESPONSE; part->direction++) {
        part->field = permission_field(text, part->direction);
        if (part->field.len || permission_is_body(text, part->direction))
            return true;
    }
    return false;
}

/* NULL if it can be sealed. */
static const char *obstacle(struct span text)
{
    struct sealed_part part;
    if (text.len >= SEAL_PART_SIZE)
        return "it is too long";
    if (!split(text, &part))
        return "the forms are request-header:NAME, response-header:NAME, request-body and "
               "response-body";
    struct span name = part.field;
    if (!name.len)
        return NULL;
    if (name.data[0] == ':')
        return "a middlebox needs the pseudo-fields to route";
    if (memchr(name.data, '*', name.len))
        return "each field has to be named, without a pattern";
    if (!field_name_valid(name))
        return "that is not a field name";
    if (field_name_starts_like(name, "content-"))
        return "a content-* field says how to read a body, and so could hide one from a filter";
    if (field_name_starts_like(name, "hopseal-"))
        return "the hopseal-* fields are the protocol's own";
    if (field_is_connection_specific((struct field){.name = name}))
        return "that field belongs to one connection";
    return NULL;
}

bool seal_part_read(const char *written, char part[SEAL_PART_SIZE], struct error *error)
{
    size_t len = strlen(written);
    if (len >= SEAL_PART_SIZE)
        return fail(error, CHECK_CONFIG, "\"%.40s...\" is longer than %d bytes", written,
                    SEAL_PART_SIZE - 1);
    for (size_t i = 0; i <= len; i++)
        part[i] = (char)tolower((uint8_t)written[i]);
    const char *why = obstacle(span_of(part, len));
    return !why || fail(error, CHECK_CONFIG, "\"%s\" cannot be sealed: %s", written, why);
}

bool seals_are_well_formed(struct span list)
{
    struct span parts[SEALS_MAX];
    struct reader reader = reader_of(list);
    for (size_t count = 0; count < SEALS_MAX && reader_more(&reader); count++) {
        parts[count] = read_block(&reader, 1);
        if (obstacle(parts[count]))
            return false;
        for (size_t i = 0; i < count; i++)
            if (span_equal(parts[i], parts[count]))
                return false;
    }
    return reader_done(&reader);
}

/* The fields that a part seals. Each name has a terminator. */
static size_t name_count(const struct sealed_part *part)
{
    return part->field.len ? 1 : COUNT_OF(body_fields);
}

static struct span name_at(const struct sealed_part *part, size_t index)
{
    return part->field.len ? part->field : span_text(body_fields[index]);
}

static uint64_t length_bit(struct span name)
{
    return UINT64_C(1) << name.len % 64;
}

struct seals *seals_parse(struct span list)
{
    size_t count = 0;
    for (struct reader reader = reader_of(list); reader_more(&reader); count++)
        read_block(&reader, 1);
    /* Each part's terminator takes the place of its length. */
    struct seals *seals = calloc(1, sizeof *seals + count * sizeof seals->parts[0] + list.len);
    if (!seals)
        return NULL;
    seals->references = 1;
    char *text = (char *)&seals->parts[count];
    for (struct reader reader = reader_of(list); reader_more(&reader);) {
        struct sealed_part *part = &seals->parts[seals->count++];
        size_t len = (size_t)read_uint(&reader, 1);
        read_into(&reader, text, len);
        part->text = text;
        if (split(span_of(text, len), part)) {
            seals->any[part->direction] = true;
            seals->body[part->direction] |= !part->field.len;
            for (size_t i = 0; i < name_count(part); i++) {
                seals->marks[part->direction] |= field_mark(name_at(part, i));
                seals->lengths[part->direction] |= length_bit(name_at(part, i));
            }
        }
        text += len + 1;
    }
    return seals;
}

struct seals *seals_hold(struct seals *seals)
{
    if (seals)
        seals->references++;
    return seals;
}

void seals_release(struct seals *seals)
{
    if (seals && !--seals->references)
        free(seals);
}

bool seals_have(const struct seals *seals, const char *part)
{
    for (size_t i = 0; seals && i < seals->count; i++)
        if (strcmp(seals->parts[i].text, part) == 0)
            return true;
    return false;
}

bool seals_hide_field(const struct seals *seals, enum direction direction, struct span name)
{
    if (!seals || !(seals->lengths[direction] & length_bit(name)))
        return false;
    for (size_t i = 0; i < seals->count; i++) {
        const struct sealed_part *part = &seals->parts[i];
        for (size_t k = 0; part->direction == direction && k < name_count(part); k++)
            if (span_equal(name, name_at(part, k)))
                return true;
    }
    return false;
}

static bool is_like(const struct sealed_part *part, struct span name)
{
    for (size_t i = 0; !span_starts(name, ":") && i < name_count(part); i++)
        if (field_name_resembles(name, (const char *)name_at(part, i).data))
            return true;
    return false;
}

const struct sealed_part *seals_find_like(const struct seals *seals, enum direction direction,
                                          struct span name)
{
    for (size_t i = 0; seals && i < seals->count; i++) {
        const struct sealed_part *part = &seals->parts[i];
        if (part->direction == direction && part->field.len && is_like(part, name))
            return part;
    }
    return NULL;
}

const struct sealed_part *seals_guard_field(const struct seals *seals, enum direction direction,
                                            struct span name)
{
    bool targets = direction == DIRECTION_REQUEST && span_starts(name, ":");
    for (size_t i = 0; seals && i < seals->count; i++) {
        const struct sealed_part *part = &seals->parts[i];
        if (targets || (part->direction == direction && is_like(part, name)))
            return part;
    }
    return NULL;
}
