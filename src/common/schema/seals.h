/* Sealed parts, as `seal` and `require-sealed` list them. */
#pragma once

#include "common/config/config.h"

/* The config owns it all. */
struct sealed_parts {
    const char **parts; /* normalised */
    size_t count;
    struct span list; /* as a server attests it */
};

/* One part, normalised. The config owns it. NULL on failure. */
const char *node_sealed_part(struct node item);

/* None may be there twice. Empty without the key. */
struct sealed_parts node_sealed_parts(struct node list);
