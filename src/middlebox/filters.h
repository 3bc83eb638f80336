/* A route's filters. Each runs on an exchange and changes the parts that are read from it. */
#pragma once

#include "middlebox/filter/instance.h"

struct filters;

/* What a route's filters are read under. What these point to must outlive them. */
struct filter_scope {
    const struct grant *grant;
    const char *route; /* its name in metrics; NULL to count nothing */
    const struct spool_settings *spool;
};

/* Reads `filters:`. The config owns the result, which is NULL if there are none. A filter that the
 * grant does not permit is an error that names the missing --allow. */
const struct filters *filters_read(struct node list, const struct filter_scope *scope);

/* Whether they can do their work on a channel with these seals. If not, fails with CHECK_PATH and
 * names a filter and the part that it needs. `filters` may be NULL. */
MUST_CHECK bool filters_can_spare(const struct filters *filters, const struct seals *seals,
                                  const char *origin, const union address *client,
                                  struct error *error);

/* Returns the exchange to use in place of `accepted`, which it takes: reading gives the filtered
 * request, and all else passes through. A filter may answer the request itself; see
 * filters_response(). What the filters do is noted in `own`, which must outlive the exchange.
 * `filters` may be NULL. NULL, after closing the exchange, for lack of memory. */
struct exchange *filters_on_request(const struct filters *filters,
                                    const struct filter_context *context, struct findings *own,
                                    struct exchange *accepted);

/* The same for the exchange that answers it. `request` is what the first returned, and has to be
 * closed after this one. */
struct exchange *filters_on_response(const struct filters *filters, struct exchange *request,
                                     const struct filter_context *context, struct findings *own,
                                     struct exchange *answer);
