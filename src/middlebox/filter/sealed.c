#include "middlebox/filter/sealed.h"

/* A client refuses a server's head that has lost its seal, and an answer that has gained one. */
const struct seals *message_seals(const struct filter_instance *instance)
{
    const struct seals *seals = instance->context->seals;
    bool is_answer =
        seals && instance->direction == DIRECTION_RESPONSE &&
        !fields_find(buf_span(&instance->notes->heads[DIRECTION_RESPONSE]), SEAL_FIELD, NULL);
    return is_answer ? NULL : seals;
}

bool body_is_sealed(const struct filter_instance *instance)
{
    return seals_hide_body(message_seals(instance), instance->direction);
}

size_t content_size(const struct filter_instance *instance, const struct part *part)
{
    size_t len = part->type == PART_DATA ? part->payload.len : 0;
    if (!body_is_sealed(instance))
        return len;
    return len > SEAL_TAG_SIZE ? len - SEAL_TAG_SIZE : 0;
}

static const struct sealed_part *find(const struct seals *seals, enum direction direction,
                                      bool body)
{
    for (size_t i = 0; seals && i < seals->count; i++)
        if (seals->parts[i].direction == direction && body == !seals->parts[i].field.len)
            return &seals->parts[i];
    return NULL;
}

const struct sealed_part *sealed_body(const struct seals *seals, enum direction direction)
{
    return find(seals, direction, true);
}

const struct sealed_part *sealed_field(const struct seals *seals, enum direction direction)
{
    return find(seals, direction, false);
}

const struct sealed_part *sealed_against(const struct seals *seals, enum direction direction,
                                         struct span name, bool removes)
{
    return removes && !span_starts(name, ":") && !seals_hide_field(seals, direction, name)
               ? NULL
               : seals_guard_field(seals, direction, name);
}

bool fail_sealed(struct error *error, const char *who, struct span field,
                 const struct sealed_part *part)
{
    return fail(error, CHECK_FILTER, "%s cannot change %.*s, since the site seals %s%s", who,
                SPAN_ARGS(field.len ? span_first(field, SEAL_PART_SIZE) : span_text("the body")),
                part->text, span_starts(field, ":") ? ", and seals fix a request's target" : "");
}
