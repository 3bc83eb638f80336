/* Receipts: how the server tells the client what was done to its request. The payload is one or
 * more changes (findings.h), each of a kind that no earlier receipt of the exchange listed. A
 * change's label is its author's position on the path. */
#pragma once

#include "common/audit/findings.h"

/* The index of the first change from `from` on that a receipt has to list, or the count. A gateway
 * is not told its own word. */
size_t receipt_next(const struct findings *findings, size_t from);

/* Fills the empty `payload` with as many changes from index `from` on as one record takes, and
 * returns the index of the first that is left. */
size_t receipt_write(struct buf *payload, const struct findings *findings, size_t from);

/* False if the next change is malformed, or its author is no middlebox on a path of `parties`. */
MUST_CHECK bool receipt_read(struct reader *payload, size_t parties, struct stated_change *change);
