/* What a site's seals keep from a filter. */
#pragma once

#include "middlebox/filter/instance.h"

/* The seals of the message that the instance has pulled a head of. NULL if it has none, as a later
 * middlebox's answer has not. It needs notes. */
const struct seals *message_seals(const struct filter_instance *instance);

/* These need them too. The second is the bytes of body in a part, without a seal's tag. */
bool body_is_sealed(const struct filter_instance *instance);
size_t content_size(const struct filter_instance *instance, const struct part *part);

/* These give a listed part, or NULL. The second gives any field's. */
const struct sealed_part *sealed_body(const struct seals *seals, enum direction direction);
const struct sealed_part *sealed_field(const struct seals *seals, enum direction direction);

/* The part that forbids this change to a field, or NULL. A look-alike may be removed. */
const struct sealed_part *sealed_against(const struct seals *seals, enum direction direction,
                                         struct span name, bool removes);

/* Sets CHECK_FILTER and is false. `field` is empty for a change to the body. */
bool fail_sealed(struct error *error, const char *who, struct span field,
                 const struct sealed_part *part);
