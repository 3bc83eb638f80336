/* The filter that lets another service, the authoriser, decide on each request. */
#pragma once

#include "middlebox/filter/instance.h"

enum {
    ASK_TIMEOUT_MS = 5 * 1000, /* the default, for the whole answer */
    ASK_BODY_MAX = 256 * 1024, /* of an answer */
    ASK_COPY_MAX = 64,         /* names in `copy` */
};

extern const struct filter_kind ask_filter;
