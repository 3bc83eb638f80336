/* The acceptor accepts on a daemon's listeners, and gives the connections to its workers in turn.
 */
#pragma once

#include "common/service/process/listeners.h"
#include "common/service/telemetry/metrics.h"

struct acceptor {
    struct task task; /* the owner of the listeners */
    struct listeners listeners;
    const struct service_settings *settings;
    struct daemon_facts *facts;
    struct worker **workers;
    size_t worker_count, turn;
    struct deadline resume;
    uint64_t complain_after;
};

void acceptor_init(struct acceptor *acceptor, struct daemon_facts *facts);

MUST_CHECK bool acceptor_add_worker(struct acceptor *acceptor, const struct service *service,
                                    size_t workers, struct error *error);

/* Accepts on `listeners` under `settings` from now on. A listener that is not among them is closed,
 * after the connections that wait at it have been accepted. */
void acceptor_use(struct acceptor *acceptor, const struct service_settings *settings,
                  const struct listeners *listeners);

/* Closes all listeners but the admin's, and has the workers finish what they have. */
void acceptor_drain(struct acceptor *acceptor);
bool acceptor_is_drained(const struct acceptor *acceptor);

/* Closes the listeners, and stops the workers at once. */
void acceptor_stop(struct acceptor *acceptor);
