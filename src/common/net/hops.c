#include "common/net/hops.h"

#include "common/net/loop.h"

enum hop_standing {
    LIVING,
    DEAD,
    FAILS_CHECK,
    STANDINGS,
};

static struct hop_health *health_of(struct hop *hop)
{
    return hop->shared ? hop->shared : &hop->own;
}

static enum hop_standing standing_of(const struct hop_health *health)
{
    return health->failing_checks ? FAILS_CHECK : health->dead_until > loop_now() ? DEAD : LIVING;
}

static void order_at(struct hops *hops, size_t turn, uint8_t order[HOPS_MAX])
{
    uint8_t groups[STANDINGS][HOPS_MAX];
    size_t counts[STANDINGS] = {0};
    for (size_t i = 0; i < hops->count; i++) {
        enum hop_standing standing = standing_of(health_of(&hops->items[i]));
        groups[standing][counts[standing]++] = (uint8_t)i;
    }
    for (size_t group = 0; group < STANDINGS; group++)
        for (size_t i = 0; i < counts[group]; i++)
            *order++ = groups[group][(turn + i) % counts[group]];
}

size_t hops_pass_turn(struct hops *hops)
{
    return atomic_fetch_add(&hops->turn, 1);
}

void hops_order(struct hops *hops, uint8_t order[HOPS_MAX])
{
    order_at(hops, hops_pass_turn(hops), order);
}

struct hop *hops_peek(struct hops *hops)
{
    uint8_t order[HOPS_MAX] = {0};
    order_at(hops, hops->turn, order);
    return &hops->items[order[0]];
}

size_t hops_choose(struct hops *hops, uint64_t tried)
{
    uint8_t order[HOPS_MAX] = {0};
    hops_order(hops, order);
    for (size_t i = 0; i < hops->count; i++) {
        if (tried >> order[i] & 1)
            continue;
        struct hop_health *health = health_of(&hops->items[order[i]]);
        uint64_t until = health->dead_until;
        if (until)
            atomic_compare_exchange_strong(&health->dead_until, &until, loop_now() + HOP_DEAD_MS);
        return order[i];
    }
    return hops->count;
}

bool hop_health_is_up(const struct hop_health *health)
{
    return !health->dead_until && !health->failing_checks;
}

void hop_health_mark(struct hop_health *health, bool alive)
{
    health->dead_until = alive ? 0 : loop_now() + HOP_DEAD_MS;
}

void hop_mark(struct hop *hop, bool alive)
{
    hop_health_mark(health_of(hop), alive);
}

static _Thread_local struct {
    union address address;
    uint64_t until;
} dead[DEAD_ADDRESSES_MAX];

void address_mark(const union address *address, bool alive)
{
    size_t oldest = 0;
    for (size_t i = 0; i < COUNT_OF(dead); i++) {
        if (dead[i].until && address_equal(&dead[i].address, address))
            dead[i].until = 0;
        if (dead[i].until < dead[oldest].until)
            oldest = i;
    }
    if (!alive) {
        dead[oldest].address = *address;
        dead[oldest].until = loop_now() + HOP_DEAD_MS;
    }
}

bool address_is_dead(const union address *address)
{
    for (size_t i = 0; i < COUNT_OF(dead); i++)
        if (dead[i].until > loop_now() && address_equal(&dead[i].address, address))
            return true;
    return false;
}
