#include "common/schema/seals.h"

#include "common/audit/seals.h"
#include "common/base/buf.h"

const char *node_sealed_part(struct node item)
{
    char part[SEAL_PART_SIZE];
    struct error error;
    if (seal_part_read(node_text(item, ""), part, &error))
        return config_copy(item.config, span_text(part));
    node_fail(item, "%s", error.message);
    return NULL;
}

struct sealed_parts node_sealed_parts(struct node list)
{
    struct sealed_parts sealed = {0};
    if (node_count(list) > SEALS_MAX)
        node_fail(list, "a site may seal at most %d parts", SEALS_MAX);
    else if (node_count(list))
        sealed.parts = config_alloc(list.config, node_count(list), sizeof *sealed.parts);
    struct buf bytes = {0};
    while (sealed.parts && sealed.count < node_count(list) && config_ok(list.config)) {
        struct node item = node_at(list, sealed.count);
        const char *part = node_sealed_part(item);
        if (!part)
            break;
        sealed.parts[sealed.count++] = part;
        buf_put_block(&bytes, 1, span_text(part));
        if (bytes.failed)
            node_fail(item, "out of memory");
        else if (!seals_are_well_formed(buf_span(&bytes)))
            node_fail(item, "%s is listed twice", part);
    }
    const char *kept = buf_len(&bytes) ? config_copy(list.config, buf_span(&bytes)) : NULL;
    sealed.list = span_of(kept, kept ? buf_len(&bytes) : 0);
    buf_clear(&bytes);
    return sealed;
}
