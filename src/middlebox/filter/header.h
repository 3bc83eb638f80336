/* The filters that change one field. */
#pragma once

#include "middlebox/filter/instance.h"

enum {
    HEADER_NAME_MAX = 256,
    HEADER_VALUE_MAX = 16 * 1024,
};

struct header_settings {
    const char *name;  /* in lower case */
    const char *value; /* with its variables; NULL for remove-header */
    const struct grant *grant;
};

/* Reads the name of a field that `filter` is to change, and checks that it may. */
const char *header_name_read(const struct filter *filter, struct node node,
                             const struct grant *grant);

extern const struct filter_kind set_header, add_header, remove_header;
