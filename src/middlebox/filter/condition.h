/* `when` and `unless`: whether a filter applies to a message.
 *
 * A message can be read in several ways: as it arrived and as it leaves, by each of a field's
 * values, and by each reading of its path. `when` needs one of them to match, and `unless` all. So
 * whatever is in doubt, the filter applies. A sealed field could have any value. */
#pragma once

#include "middlebox/filter/glob.h"
#include "middlebox/filter/instance.h"

/* Reads the two keys of a filter's item. The config owns the result, which is NULL without them. */
const struct conditions *conditions_read(struct node item);

/* Conditions on a request that hold whenever these, which may be NULL, could on its response. */
const struct conditions *conditions_for_request(const struct conditions *conditions,
                                                struct config *config);

/* For the instance's filter, at the head that it has just pulled. It needs notes. */
bool conditions_hold(const struct filter_instance *instance, struct span head);

/* False if the filter applies to nothing of a connection, going by `host` and `from`. */
bool conditions_may_hold(const struct conditions *conditions, const char *origin,
                         const union address *client);

/* A sealed part that they ask about in a message of that direction, or NULL. */
const struct sealed_part *conditions_read_sealed(const struct conditions *conditions,
                                                 enum direction direction,
                                                 const struct seals *seals);

/* A list of methods, in which GET covers HEAD. */
struct globs node_methods(struct node list);
bool methods_match(const struct globs *methods, struct span method, bool ignore_case);
