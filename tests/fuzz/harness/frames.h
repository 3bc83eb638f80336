/* HTTP/2 frames, for seeds. */
#pragma once

#include "common/base/buf.h"

void put_frame(struct buf *out, uint8_t type, uint8_t flags, uint32_t stream, struct span payload);

/* As literals without Huffman coding, so that a mutation changes one character. */
void put_fields(struct buf *out, uint8_t flags, uint32_t stream, const char *lines);
