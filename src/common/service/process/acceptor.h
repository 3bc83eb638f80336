/* The dealer accepts on a daemon's doors, and gives the connections to its workers in turn. */
#pragma once

#include "common/service/process/listeners.h"
#include "common/service/telemetry/metrics.h"

struct dealer {
    struct task task; /* the owner of the doors */
    struct doors doors;
    const struct service_settings *settings;
    struct daemon_facts *facts;
    struct worker **workers;
    size_t worker_count, turn;
    struct deadline resume;
    uint64_t complain_after;
};

void dealer_init(struct dealer *dealer, struct daemon_facts *facts);

MUST_CHECK bool dealer_hire(struct dealer *dealer, const struct service *service, size_t workers,
                            struct error *error);

/* Accepts on `doors` under `settings` from now on. A door that is not among them is closed, after
 * the connections that wait at it have been accepted. */
void dealer_use(struct dealer *dealer, const struct service_settings *settings,
                const struct doors *doors);

/* Closes all doors but the admin's, and has the workers finish what they have. */
void dealer_drain(struct dealer *dealer);
bool dealer_is_drained(const struct dealer *dealer);

/* Closes the doors, and stops the workers at once. */
void dealer_stop(struct dealer *dealer);
