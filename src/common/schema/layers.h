/* `layers` in a configuration file. */
#pragma once

#include "common/config/config.h"
#include "common/tls/layers/layers.h"

/* Read `layers:`. The config owns what the layers point to. `segment` is the credential of the
 * segment layer, whose key no other layer may use; a client's may be NULL. */
void layers_read_client(struct node list, const struct credential *segment, struct layers *layers);
void layers_read_server(struct node list, const struct credential *segment, struct layers *layers);

/* The policy of an outer layer, on either side. `node` is its `tls`. */
void outer_policy_read(struct node node, struct tls_policy *policy);
