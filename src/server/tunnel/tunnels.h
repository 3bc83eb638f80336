/* What a site does with a CONNECT. */
#pragma once

#include "common/service/connection/inbound.h"

struct tunnels;

/* Reads a site's `tunnels`, `tun`, and `backend` if that is a tcp:// one. NULL if it has none of
 * them. `verifies_clients` is whether the site or one of its layers has `client-ca`. */
struct tunnels *tunnels_read(struct node site, bool verifies_clients);

/* Makes the TUN device, if one is wanted. Call it before any worker sees the configuration. */
MUST_CHECK bool tunnels_start(struct tunnels *tunnels, struct error *error);

/* Whether every tunnel goes to one tcp:// backend. `tunnels` may be NULL in all of these. */
bool tunnels_have_backend(const struct tunnels *tunnels);

/* As `open` of struct forwarder_ops, for a CONNECT. */
MUST_CHECK enum io tunnels_answer(const struct tunnels *tunnels, const struct inbound *inbound,
                                  struct request *request, struct exchange **answer,
                                  struct error *error);
