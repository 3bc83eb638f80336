/* A site's `seal`. */
#pragma once

#include "common/config/config.h"

/* The list as it is attested, which the config owns. Empty without the key. */
struct span seal_read(struct node list);
