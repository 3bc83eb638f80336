#include "middlebox/filter/claims.h"

#include "common/channel/channel.h"
#include "common/service/connection/claims.h"

static enum io read_part(struct stage *stage, struct part *part)
{
    enum io result = stage_pull(stage, part);
    if (result != IO_OK || part->type == PART_DATA)
        return result;
    const struct findings *findings =
        part->type == PART_HEAD ? exchange_findings(&stage->exchange) : NULL;
    struct reader reader = reader_of(part->payload);
    for (struct field field; fields_next(&reader, &field);)
        if (!field_is_unfounded(field.name, reader, stage->context->path, findings))
            fields_add(&stage->out, field.name, field.value);
    return stage_give(stage, part);
}

static const struct filter_kind kind = {.stage_size = sizeof(struct stage), .read = read_part};

const struct filter drop_claims = {.kind = &kind, .direction = DIRECTION_REQUEST};
