/* Writes JSON straight into a buf, with no tree in between: the access log does it for every
 * exchange. Commas come by themselves. `key` is a literal that needs no escaping, or NULL for an
 * item of a list. */
#pragma once

#include "common/base/buf.h"

/* `bracket` is "{" or "[", and then "}" or "]". */
void json_open(struct buf *out, const char *key, const char *bracket);
void json_close(struct buf *out, const char *bracket);

/* Both pass the text through text_printable(). NULL, and a span without bytes, are null. */
void json_put_text(struct buf *out, const char *key, const char *text);
void json_put_span(struct buf *out, const char *key, struct span text);

void json_put_number(struct buf *out, const char *key, uint64_t number);
void json_put_bool(struct buf *out, const char *key, bool value);

/* The present second, as "2026-01-02T03:04:05Z". */
void json_put_time(struct buf *out, const char *key);
