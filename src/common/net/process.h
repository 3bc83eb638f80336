/* What a program that serves connections asks of its process. Main thread only. */
#pragma once

#include "common/net/loop.h"

/* Has `handler` run on the loop for SIGTERM, SIGINT and, with `hang_up`, SIGHUP. Its handle's data
 * is `context`. Call signals_release() before closing the loop, whatever the result. */
MUST_CHECK bool signals_catch(bool hang_up, uv_signal_cb handler, void *context,
                              struct error *error);

/* From then on they are ignored: one more must not spoil the exit status. */
void signals_release(void);

/* Raises the limit on descriptors as far as it may go, and returns it. */
uint64_t descriptors_raise_limit(void);
