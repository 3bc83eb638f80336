/* The filter that replaces text in a body as it streams by. */
#pragma once

#include "middlebox/filter/instance.h"

enum {
    REPLACE_FIND_MAX = 1024 /* fewer bytes than this are ever held back */
};

extern const struct filter_kind replace_body;

/* Fails on a body that replace-body could not search. It has to run before every other filter of
 * its direction, as they may remove the fields that it goes by. */
extern const struct filter_kind searchable_body;
