/* How the protocol's own fields (pki/grant.h) travel: last in a list, with a value in hex. */
#pragma once

#include "common/base/error.h"
#include "common/base/fields.h"

/* Whether the list has any of them. */
bool own_fields_present(struct span list);

/* Appends `list` to `out` without them. */
void own_fields_strip(struct buf *out, struct span list);

/* Appends one with `value`. Fails with CHECK_LIMIT if the list becomes too large. */
MUST_CHECK bool own_field_add(struct buf *list, const char *name, const struct buf *value,
                              struct error *error);

/* Decodes the value of one into the empty `value`, which stays empty if it is not hex. */
void own_field_decode(struct span text, struct buf *value);
