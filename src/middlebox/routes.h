/* The middlebox's certificate and routes, as configured. */
#pragma once

#include "common/audit/policy.h"
#include "common/service/connection/router.h"
#include "common/tls/context.h"
#include "middlebox/filter/filter.h"
#include "middlebox/next.h"

enum mode {
    MODE_TERMINATE,
    MODE_PASSTHROUGH,
    MODE_PEEL,
    MODE_REFUSE,
};

struct route {
    struct route_label label;
    enum mode mode;
    struct cidrs from; /* empty for anyone */
    struct next_hop next;

    /* To terminate or peel. */
    struct tls_context *client_tls;
    struct client_policy clients;

    /* To terminate. */
    struct tls_context *next_tls;
    struct anchors *origin_anchors, *middlebox_anchors;
    const struct filters *filters;
    const struct credential *site; /* for stock clients, with `site_tls`; may be NULL */
    struct tls_context *site_tls;
    bool passes_stock_clients;
};

struct middlebox {
    const struct credential *credential; /* NULL if no route terminates or peels */
    const char *name;                    /* in notices */
    struct router routes;                /* scoped by `inside` */
    const uint16_t *connect_ports;       /* none unless it takes CONNECT */
    size_t connect_port_count;
};

/* Returns a struct middlebox. */
const void *middlebox_read(struct node root);
