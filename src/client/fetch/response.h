/* Heads and trailers as -i and -I print them. */
#pragma once

#include "common/base/buf.h"

/* Appends a status line, the fields and an empty line, as curl does. `protocol` is a session's.
 * With `printable`, the values are made harmless to a terminal. */
void response_put_head(struct buf *out, const char *protocol, unsigned status, struct span fields,
                       bool printable);

/* Appends the regular fields alone. */
void response_put_fields(struct buf *out, struct span fields, bool printable);
