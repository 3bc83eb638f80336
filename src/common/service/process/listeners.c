#include "common/service/process/listeners.h"

#include <pthread.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct doors published; /* only its addresses may be used */

static bool is_reached(const struct door *door, const union address *target)
{
    /* An inherited socket on [::] may take IPv4 too. */
    union address any = {.v4 = {.sin_family = AF_INET, .sin_port = door->address.v6.sin6_port}};
    bool dual = door->inherited && door->address.any.sa_family == AF_INET6 &&
                IN6_IS_ADDR_UNSPECIFIED(&door->address.v6.sin6_addr);
    return listener_reached_by(&door->address, target) ||
           (dual && listener_reached_by(&any, target));
}

bool service_listens_on(const union address *address)
{
    bool found = false;
    pthread_rwlock_rdlock(&lock);
    for (size_t i = 0; !found && i < published.count; i++)
        found = is_reached(&published.items[i], address);
    pthread_rwlock_unlock(&lock);
    return found;
}

void doors_publish(const struct doors *doors)
{
    pthread_rwlock_wrlock(&lock);
    published = *doors;
    pthread_rwlock_unlock(&lock);
}

bool doors_inherit(struct doors *doors, struct task *owner, struct error *error)
{
    size_t count = system_inherited_count();
    if (count > LISTEN_MAX)
        return fail(error, CHECK_CONFIG, "LISTEN_FDS: more than %d sockets", LISTEN_MAX);
    for (; doors->count < count; doors->count++) {
        struct door *door = &doors->items[doors->count];
        door->inherited = true;
        door->listener =
            listener_adopt(FIRST_INHERITED_FD + (int)doors->count, &door->address, owner, error);
        if (!door->listener)
            return false;
    }
    return true;
}

const struct door *doors_find(const struct doors *doors, const union address *address)
{
    for (size_t i = 0; i < doors->count; i++)
        if (address_equal(&doors->items[i].address, address))
            return &doors->items[i];
    return NULL;
}

void doors_close_except(const struct doors *doors, const struct doors *kept)
{
    for (size_t i = 0; i < doors->count; i++) {
        const struct door *same = doors_find(kept, &doors->items[i].address);
        if (!same || same->listener != doors->items[i].listener)
            listener_close(doors->items[i].listener);
    }
}

static bool add(struct doors *next, const struct doors *present, const union address *address,
                struct task *owner, struct error *error)
{
    if (doors_find(next, address))
        return true;
    const struct door *old = doors_find(present, address);
    struct listener *listener = old ? old->listener : listener_open(address, owner, error);
    if (listener)
        next->items[next->count++] = (struct door){.listener = listener, .address = *address};
    return listener;
}

bool doors_prepare(const struct doors *present, const struct setup *setup, struct task *owner,
                   struct doors *next, struct error *error)
{
    next->count = 0;
    for (size_t i = 0; i < present->count; i++)
        if (present->items[i].inherited)
            next->items[next->count++] = present->items[i];
    bool ok = true;
    size_t wanted = next->count ? 0 : setup->listen_count;
    for (size_t i = 0; ok && i < wanted; i++)
        ok = add(next, present, &setup->listen[i], owner, error);
    ok = ok && (!setup->has_admin || add(next, present, &setup->admin, owner, error));
    for (size_t i = 0; i < next->count; i++)
        next->items[i].admin =
            setup->has_admin && address_equal(&next->items[i].address, &setup->admin);
    if (!ok)
        doors_close_except(next, present);
    return ok;
}
