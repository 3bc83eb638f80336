/* Which of a channel's sealed parts the drawing and the summaries may claim for one exchange. */
#pragma once

#include "common/pki/grant.h"

struct sealed_scope {
    bool tunnel;          /* fields that travel inside it are its body, whatever their names */
    bool server_answered; /* a middlebox's answer is not sealed */
};

/* `part` may be any text. */
static inline bool sealed_scope_has(struct sealed_scope scope, struct span part)
{
    for (enum direction each = DIRECTION_REQUEST; each <= DIRECTION_RESPONSE; each++)
        if (permission_is_body(part, each) || (!scope.tunnel && permission_field(part, each).len))
            return each == DIRECTION_REQUEST || scope.server_answered;
    return false;
}
