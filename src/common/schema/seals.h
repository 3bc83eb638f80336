/* Lists of sealed parts: a site's `seal`, and a route's `require-sealed`. */
#pragma once

#include "common/config/config.h"

/* The config owns it all. */
struct sealed_parts {
    const char **parts; /* normalised */
    size_t count;
    struct span list; /* as a server attests it */
};

/* Empty without the key. */
struct sealed_parts node_sealed_parts(struct node list);
