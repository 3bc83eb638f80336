#include "client/policy/must_seal.h"

bool must_seal_add(struct texts *parts, const char *part, struct error *error)
{
    for (size_t i = 0; i < parts->count; i++)
        if (strcmp(parts->items[i], part) == 0)
            return true;
    if (parts->count == SEALS_MAX)
        return fail(error, CHECK_CONFIG,
                    "with %s, more than %d parts have to be sealed, and no site can seal so many",
                    part, SEALS_MAX);
    return texts_add(parts, "%s", part) || fail_memory(error);
}
