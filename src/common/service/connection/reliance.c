#include "common/service/connection/reliance.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct relied_edition {
    struct relied_edition *next;
    struct config *edition;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct service_settings *_Atomic in_force;

static bool settle(struct reliance *reliance, bool ok)
{
    if (!ok) {
        reliance->failed = true;
        task_wake(&reliance->inbound->task);
    }
    return ok;
}

bool reliance_hold(struct reliance *reliance, struct config *edition)
{
    struct relied_edition *held = malloc(sizeof *held);
    if (!held) {
        config_release(edition);
        return settle(reliance, fail_memory(&reliance->inbound->error));
    }
    *held = (struct relied_edition){reliance->editions, edition};
    reliance->editions = held;
    return true;
}

const void *reliance_take(struct reliance *reliance, struct section *section)
{
    struct config *edition;
    const void *object = section_take(section, &edition);
    return reliance_hold(reliance, edition) ? object : NULL;
}

void reliance_share(struct reliance *reliance, const struct reliance *other)
{
    const struct relied_edition *held = other->editions;
    while (held && reliance_hold(reliance, config_hold(held->edition)))
        held = held->next;
}

bool reliance_is_outdated(const struct reliance *reliance)
{
    const struct relied_edition *held = reliance->editions;
    while (held && !config_is_replaced(held->edition))
        held = held->next;
    return held;
}

bool reliance_check(struct reliance *reliance)
{
    struct inbound *inbound = reliance->inbound;
    if (reliance->failed)
        return false;
    if (inbound->config && !inbound->greeting && reliance->editions) {
        config_release(inbound->config);
        inbound->config = NULL;
    }
    return true;
}

void reliance_clear(struct reliance *reliance)
{
    for (struct relied_edition *held; (held = reliance->editions); free(held)) {
        reliance->editions = held->next;
        config_release(held->edition);
    }
}

void reliance_use(const struct service_settings *settings)
{
    pthread_mutex_lock(&lock);
    in_force = settings;
    pthread_mutex_unlock(&lock);
    recheck_all();
}

const struct service_settings *reliance_in_force(void)
{
    pthread_mutex_lock(&lock);
    const struct service_settings *settings = in_force;
    if (settings)
        config_hold(settings->config);
    pthread_mutex_unlock(&lock);
    return settings;
}

const struct service_settings *reliance_newer(const struct inbound *inbound)
{
    return in_force == inbound->settings ? NULL : reliance_in_force();
}
