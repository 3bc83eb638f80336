/* The middlebox's certificate and routes, as configured. */
#pragma once

#include "common/audit/policy.h"
#include "common/config/section.h"
#include "common/schema/seals.h"
#include "common/service/connection/router.h"
#include "common/tls/context.h"
#include "middlebox/filters.h"
#include "middlebox/next.h"

enum mode {
    MODE_TERMINATE,
    MODE_PASSTHROUGH,
    MODE_PEEL,
    MODE_REFUSE,
};

/* What to do with a channel whose site has seals. */
enum sealed_way {
    SEALED_ACCEPT,
    SEALED_REFUSE,
    SEALED_BY_FILTERS, /* accept, unless a filter needs a sealed part */
};

/* One edition of a route. */
struct route {
    const struct route_entry *entry;   /* the same for every edition */
    const struct middlebox *middlebox; /* the edition that it was read under */
    struct config *edition;            /* its own */
    struct route_label label;
    enum mode mode;
    struct next_hop next;

    /* To terminate or peel. */
    struct tls_context *client_tls;
    struct client_policy clients;

    /* To terminate. */
    struct tls_context *next_tls;
    struct anchors *origin_anchors, *middlebox_anchors;
    const struct filters *filters;
    enum sealed_way sealed;
    struct sealed_parts must_seal; /* on the channels that it opens for stock clients */
    const struct credential *site; /* for stock clients, with `site_tls`; may be NULL */
    struct tls_context *site_tls;
    const char *awaited; /* while its site-cert does not exist yet: a sentence that says so */
    bool passes_stock_clients;
    bool pools; /* next-pool */
};

/* One edition of the keys at the top of the file. */
struct middlebox {
    const struct credential *credential; /* NULL if no route terminates or peels */
    const char *name;                    /* in notices */
    struct tls_context *client_tls;      /* for the routes without one of their own; may be NULL */
};

struct routes {
    struct section *top;           /* its editions are each a struct middlebox */
    struct router router;          /* scoped by `inside` */
    const uint16_t *connect_ports; /* none unless it takes CONNECT */
    size_t connect_port_count;
    struct section *users; /* if set, who may send it; its editions are each a struct users */
    const struct spool_settings *spool;
    struct tls_context *next_tls; /* as `client_tls` there */
};

/* Returns a struct routes. */
const void *middlebox_read(struct node root);

/* For --check: what the files of users and of names hold. */
void middlebox_describe(const void *own, struct buf *out);

/* As `serves` of struct service. */
bool middlebox_serves(const void *own, const char *name, const union address *peer);

/* The section whose editions are the route for this name, as router_find_in() goes; or NULL. */
struct section *routes_find(const struct routes *routes, const char *inside, const char *name,
                            const union address *peer, bool *open);

struct section *route_section(const struct route *route);
