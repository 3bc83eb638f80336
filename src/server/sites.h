/* The server's sites, as configured. */
#pragma once

#include "common/audit/policy.h"
#include "common/service/connection/router.h"
#include "common/tls/context.h"
#include "common/tls/layers/layers.h"
#include "server/backend/backend.h"
#include "server/files/files.h"
#include "server/tunnel/tunnels.h"

struct site {
    struct route_label label;
    const struct credential *credential;
    struct tls_context *tls;
    struct audit_policy policy;
    struct layers layers;
    const struct files *files;
    const struct backend *backend; /* in place of `files` */
    struct tunnels *tunnels;       /* may be NULL; a site with these needs neither of those */
};

/* Reads `sites`, and returns a router whose targets are sites. */
const void *sites_read(struct node root);

/* As `start` of struct service. */
MUST_CHECK bool sites_start(const void *router, struct error *error);

/* As `describe` of struct service: what the layers of each site will share. */
void sites_describe(const void *router, struct buf *out);
