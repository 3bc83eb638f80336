/* Claims: the fields in which a proxy tells an application about the client. An application
 * believes them, so a proxy must not pass on those that the client wrote itself. */
#pragma once

#include "common/audit/findings.h"
#include "common/base/fields.h"

/* Whether `name` resembles forwarded, x-real-ip or x-forwarded-*. */
bool field_is_forwarding_claim(struct span name);

/* Whether `name` resembles hopseal-*. */
bool field_is_hopseal_claim(struct span name);

/* Whether the party at `position` has that role, and chains to our own anchors. */
bool path_has_anchored(const struct path *path, size_t position, enum role role);

/* Whether a field of a request's head is a claim that no anchored party on `path` stands behind.
 * `rest` is the list after the field; `findings` is NULL unless the head came in records. */
bool field_is_unfounded(struct span name, struct reader rest, const struct path *path,
                        const struct findings *findings);

/* Appends the list `from` to `list` without claims of either kind. */
void fields_copy_without_claims(struct buf *list, struct span from);

/* Appends a certificate's name, percent-encoding "%", the `reserved` characters, a space at either
 * end, and all that is not printable ASCII. */
void claim_put_name(struct buf *out, const char *name, const char *reserved);

/* Appends a field whose value is such a name. */
void claim_add_name(struct buf *list, const char *field, const char *name);

/* Appends hopseal-path: the gateways and middleboxes, as a list by RFC 8941, unless there are none.
 */
void claim_add_path(struct buf *list, const struct path *path);
