#include "server/seal.h"

#include "common/audit/seals.h"
#include "common/base/buf.h"

struct span seal_read(struct node list)
{
    if (node_count(list) > SEALS_MAX)
        node_fail(list, "a site may seal at most %d parts", SEALS_MAX);
    struct buf parts = {0};
    for (size_t i = 0; i < node_count(list) && config_ok(list.config); i++) {
        struct node item = node_at(list, i);
        char part[SEAL_PART_SIZE];
        struct error error;
        if (!seal_part_read(node_text(item, ""), part, &error)) {
            node_fail(item, "%s", error.message);
            break;
        }
        buf_put_block(&parts, 1, span_text(part));
        if (parts.failed)
            node_fail(item, "out of memory");
        else if (!seals_are_well_formed(buf_span(&parts)))
            node_fail(item, "%s is listed twice", part);
    }
    const char *kept = buf_len(&parts) ? config_copy(list.config, buf_span(&parts)) : NULL;
    struct span result = span_of(kept, kept ? buf_len(&parts) : 0);
    buf_clear(&parts);
    return result;
}
