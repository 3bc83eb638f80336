#include "middlebox/modsecurity/probe.h"

#include <stdlib.h>

#include "common/base/fields.h"

static bool ask_library(struct msc_engine *engine, RulesSet *set, struct span type)
{
    struct span name = span_text("content-type");
    Transaction *transaction = msc.new_transaction(engine->modsecurity, set, NULL);
    if (type.data)
        msc.add_n_response_header(transaction, name.data, name.len, type.data, type.len);
    ModSecurityIntervention intervention = {.status = 200};
    msc.process_response_body(transaction);
    bool reads = msc.intervention(transaction, &intervention);
    free(intervention.log);
    free(intervention.url);
    msc.transaction_cleanup(transaction);
    return reads;
}

/* The library does not tell which types are listed, so we add one. In doubt, they read. */
void msc_probe_survey(struct msc_probe *probe, RulesSet *real)
{
    struct msc_engine *engine = msc_engine_borrow(&(union address){.v4.sin_family = AF_INET});
    RulesSet *set = msc.create_rules_set();
    const char *message = NULL;
    probe->reads_some_body =
        !engine ||
        msc.rules_add(set, PROBE_RULES "SecResponseBodyMimeType hopseal/probe\n", &message) < 0 ||
        msc.rules_merge(set, real, &message) < 0 ||
        ask_library(engine, set, span_text("hopseal/probe"));
    free((void *)message);
    msc.rules_cleanup(set);
    if (engine)
        msc_engine_return(engine);
}

bool msc_probe_reads_body(struct msc_probe *probe, struct span head)
{
    struct span type = {0};
    struct reader reader = reader_of(head);
    for (struct field field; fields_next(&reader, &field);)
        if (span_is(field.name, "content-type"))
            type = field.value; /* the library goes by the last */
    size_t slot = span_hash(SPAN_HASH_START, type) % PROBE_TYPES;
    pthread_mutex_lock(&probe->lock);
    bool known = type.len && span_is(type, probe->known[slot].type);
    bool reads = probe->known[slot].reads;
    pthread_mutex_unlock(&probe->lock);
    if (known)
        return reads;

    struct msc_engine *engine = msc_engine_borrow(&(union address){.v4.sin_family = AF_INET});
    if (!engine)
        return true;
    reads = ask_library(engine, probe->set, type);
    msc_engine_return(engine);
    pthread_mutex_lock(&probe->lock);
    if (span_to_text(type, probe->known[slot].type, PROBE_TYPE_SIZE))
        probe->known[slot].reads = reads;
    pthread_mutex_unlock(&probe->lock);
    return reads;
}
