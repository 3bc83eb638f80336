#include "common/audit/record/declaration.h"

void declaration_write(struct buf *out, struct declarer *declarer, unsigned flags)
{
    const struct findings *own = declarer->own;
    struct buf changes = {0};
    flags |= own->incomplete ? DECLARED_INCOMPLETE : 0;
    for (; declarer->told < own->change_count; declarer->told++) {
        const struct change *change = &own->changes[declarer->told];
        if (declarer->direction == DIRECTION_REQUEST && change->direction != DIRECTION_REQUEST)
            continue;
        if (buf_len(&changes) + CHANGE_SIZE_MAX < DECLARATION_MAX)
            change_write(&changes, change->direction, change);
        else
            flags |= DECLARED_INCOMPLETE;
    }
    if (declarer->told_incomplete)
        flags &= ~(unsigned)DECLARED_INCOMPLETE;
    declarer->told_incomplete |= (flags & DECLARED_INCOMPLETE) != 0;
    if (flags || buf_len(&changes)) {
        buf_put_uint(out, 1, flags);
        buf_put(out, buf_span(&changes));
    }
    out->failed |= changes.failed;
    buf_clear(&changes);
}

bool declaration_read_change(struct reader *declaration, size_t gateway,
                             struct stated_change *change)
{
    size_t direction;
    if (!change_read(declaration, &direction, change) || direction > DIRECTION_RESPONSE)
        return false;
    change->by = gateway;
    change->direction = (enum direction)direction;
    change->hearsay = true;
    return true;
}
