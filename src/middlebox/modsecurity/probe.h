/* Tells whether SecResponseBodyAccess and SecResponseBodyMimeType let the rules see a response's
 * body, for which the library has no call. It runs none of them. */
#pragma once

#include <pthread.h>

#include "middlebox/modsecurity/library.h"

/* The library runs this rule, before all others, exactly if it would look at the body. */
#define PROBE_RULES "SecRuleEngine On\nSecAction \"id:2147483647,phase:4,deny,nolog\"\n"

enum {
    PROBE_TYPES = 32, /* whose answers are remembered */
    PROBE_TYPE_SIZE = 96,
};

struct msc_probe {
    RulesSet *set;        /* PROBE_RULES, and then the real ones merged into them */
    bool reads_some_body; /* of whatever type */

    pthread_mutex_t lock; /* of what follows */
    struct {
        char type[PROBE_TYPE_SIZE];
        bool reads;
    } known[PROBE_TYPES];
};

/* Works out `reads_some_body` for the real rules. It uses the library's parser. */
void msc_probe_survey(struct msc_probe *probe, RulesSet *real);

/* For the body that follows this head. Any thread may ask. */
bool msc_probe_reads_body(struct msc_probe *probe, struct span head);
