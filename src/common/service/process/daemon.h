/* A running daemon. The main thread accepts connections and deals them to the workers in turn. It
 * also takes signals, swaps configurations and answers on the admin address. */
#pragma once

#include "common/service/process/setup.h"

/* Serves until it has drained, or until SIGINT. `setup`, which it takes, was read from `path`.
 * False if it could not start. */
MUST_CHECK bool daemon_run(const struct service *service, const char *path,
                           const struct setup *setup, struct error *error);
