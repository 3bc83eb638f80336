/* Which requests the proxy takes. It lends out the client's certificate, and a web page can make a
 * browser connect to it: under a name that the page's author points here, or openly. */
#pragma once

#include "common/base/head.h"
#include "common/net/address.h"

/* 0 for a request that is taken; otherwise the status to refuse it with, and `error` is set. */
unsigned admission_refusal(const union address *listener, const char *origin,
                           const struct head *head, struct span fields, struct error *error);
