/* The filters that change one field. */
#pragma once

#include "common/schema/fields.h"
#include "middlebox/filter/instance.h"

struct header_settings {
    const char *name;          /* in lower case */
    const char *value;         /* with its variables; NULL for remove-header */
    const struct grant *grant; /* NULL for a filter that nobody wrote, which leaves look-alikes */
};

/* Appends `*text` up to its next variable, gives that one's name, and moves past it. False at the
 * end.
 */
bool variable_next(const char **text, struct buf *out, struct span *name);

/* Appends a variable's value. False if there is none of that name. */
MUST_CHECK bool variable_put(struct buf *out, struct span name,
                             const struct filter_context *context);

/* Reads the name of a field that `filter` is to change, and checks that it may. */
const char *header_name_read(const struct filter *filter, struct node node,
                             const struct grant *grant);

extern const struct filter_kind set_header, add_header, remove_header;

bool filter_is_header(const struct filter *filter);

/* Appends what one of those makes of a final head. */
void header_apply(const struct filter *filter, const struct filter_context *context,
                  struct span head, struct buf *out);
