/* Removes the unfounded claims of a request; see connection/claims.h. */
#include "middlebox/filter/kinds.h"

#include "common/channel/channel.h"
#include "common/service/connection/claims.h"

static enum io read_part(struct filter_instance *instance, struct part *part)
{
    enum io result = instance_pull(instance, part);
    if (result != IO_OK || part->type == PART_DATA)
        return result;
    const struct findings *findings =
        part->type == PART_HEAD ? exchange_findings(&instance->exchange) : NULL;
    struct reader reader = reader_of(part->payload);
    for (struct field field; fields_next(&reader, &field);)
        if (!field_is_unfounded(field.name, reader, instance->context->path, findings))
            fields_add(&instance->out, field.name, field.value);
    return instance_give(instance, part);
}

static const struct filter_kind kind = {.instance_size = sizeof(struct filter_instance),
                                        .read = read_part};

const struct filter drop_claims = {.kind = &kind, .direction = DIRECTION_REQUEST};
