/* The engine on GnuTLS. */
#pragma once

#include "common/tls/engine.h"

/* Loads GnuTLS on first use. NULL, with CHECK_CONFIG, if this build or this machine lacks it. */
const struct engine *engine_gnutls(struct error *error);
