/* A notice: why a party cannot go on. It travels before the attestations, or as GOAWAY debug data
 * after them, as the same whole message (see message.h), and nothing authenticates it. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

/* Writes `error` as reported by `self`, or by its own reporter if it is a hint being passed on. */
void notice_write(struct buf *out, const struct error *error, const char *self);

/* Fills `error` as a hint, with its texts made printable. False, and `error` untouched, if `bytes`
 * is not a notice. */
MUST_CHECK bool notice_read(struct span bytes, struct error *error);

/* The check for a code that a peer sent. A peer must not make its failure look like one of our own
 * command line or output, so those, and unknown codes, give CHECK_CONNECTION. */
enum check check_of_hint(unsigned code);
