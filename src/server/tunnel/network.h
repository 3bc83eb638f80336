/* A network: the server's TUN device for one address, and the clients that are on it.
 *
 * All workers share it, and so do all configurations that name the address, which is how it
 * outlasts a reload. A thread of its own reads the device and queues each packet for its client. */
#pragma once

#include "common/net/cidr.h"
#include "common/net/pipe.h"
#include "common/pki/identity.h"

enum {
    NETWORK_QUEUE_BYTES = 512 * 1024, /* toward one client; packets that do not fit are dropped */
    NETWORK_CLIENTS_MAX = 1024,
};

struct network;

/* A reference to the network with this address, whose device is made if it is the first. */
struct network *network_open(const struct cidr *address, struct error *error);

void network_release(struct network *network); /* NULL is allowed */

/* Puts `client` on the network at `address`: a pipe of framed packets, which must not outlive the
 * reference. A client takes over from an earlier connection with the same key, which may be dead.
 * NULL with CHECK_ROUTE for an address that no client may have, with CHECK_CLIENT_CERTIFICATE for
 * one that another key holds, or with CHECK_LIMIT. */
struct pipe *network_join(struct network *network, const union address *address,
                          const struct identity *client, struct error *error);
