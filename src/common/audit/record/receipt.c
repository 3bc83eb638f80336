#include "common/audit/record/receipt.h"

size_t receipt_next(const struct findings *findings, size_t from)
{
    while (from < findings->change_count && findings->changes[from].hearsay)
        from++;
    return from;
}

size_t receipt_write(struct buf *payload, const struct findings *findings, size_t from)
{
    while ((from = receipt_next(findings, from)) < findings->change_count &&
           buf_len(payload) + CHANGE_SIZE_MAX <= PART_MAX) {
        change_write(payload, findings->changes[from].by, &findings->changes[from]);
        from++;
    }
    return from;
}

bool receipt_read(struct reader *payload, size_t parties, struct stated_change *change)
{
    size_t by;
    if (!change_read(payload, &by, change))
        return false;
    change->by = by;
    change->direction = DIRECTION_REQUEST;
    return by > 0 && by + 1 < parties;
}
