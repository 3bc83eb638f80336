/* Which forward proxy to use, from -x, --noproxy and the variables that curl reads. */
#pragma once

#include "client/cli/options.h"

/* The proxy's URL as the user wrote it, or NULL to connect directly. `source` gets the option or
 * variable that it came from. */
const char *proxy_choose(const struct options *options, const char *host, const char **source);

/* Whether `list`, as in no_proxy, holds the normalised `host`. */
bool proxy_excludes(const char *list, const char *host);

/* A proxy's URL, parsed. Zeroed is none. Wipe `fields` when done. */
struct proxy {
    struct host_port where;
    struct buf fields;
};

/* An error starts with `source`. */
MUST_CHECK bool proxy_load(struct proxy *proxy, const char *typed, const char *source,
                           struct error *error);
