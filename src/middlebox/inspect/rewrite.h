/* What an inspector's verdict changes. */
#pragma once

#include "middlebox/inspect/inspector.h"

/* For each part that is held, once any trailers have been noted. */
void rewrite_note_part(struct inspector *inspector, const struct part *part);

/* Takes the verdict's body, and makes `new_head` true of it. Fails with CHECK_FILTER if the message
 * cannot take it. */
MUST_CHECK bool rewrite_body(struct inspector *inspector, struct error *error);

/* Whether the certificate and the seals permit what leads from `head` to `new_head`, and any new
 * body. The error names the first permission that is missing, or the sealed part. */
MUST_CHECK bool rewrite_is_permitted(const struct inspector *inspector, struct error *error);

/* As hold_next(), with the new body in place of the old. */
MUST_CHECK enum io rewrite_next(struct inspector *inspector, struct part *part,
                                struct error *error);

void rewriter_clear(struct rewriter *rewriter);
