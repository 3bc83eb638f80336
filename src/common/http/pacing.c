/* The part of exchange.h that keeps a stalled exchange small, and a slow one alive. */
#include "common/base/budget.h"
#include "common/http/exchange.h"

enum {
    WANTED_LEAST = 4 * 1024,
    WANTED_TIGHT = 8 * 1024,
};

static struct exchange *lowest(struct exchange *exchange)
{
    while (exchange->lower)
        exchange = exchange->lower;
    return exchange;
}

void exchange_pace(struct exchange *source, struct exchange *sink)
{
    size_t space = lowest(sink)->space, largest = lowest(sink)->largest;
    if (largest && (!space || space > largest))
        space = largest;
    if (budget_stage() >= BUDGET_TIGHT && (!space || space > WANTED_TIGHT))
        space = WANTED_TIGHT;
    lowest(source)->wanted = space && space < WANTED_LEAST ? WANTED_LEAST : space;
}

void exchange_pause(struct exchange *exchange)
{
    if (exchange->ops->pause)
        exchange->ops->pause(exchange);
}

void exchange_pause_lower(struct exchange *exchange)
{
    if (exchange->lower)
        exchange_pause(exchange->lower);
}

uint64_t exchange_progress(struct exchange *exchange)
{
    uint64_t sum = 0;
    for (; exchange; exchange = exchange->lower)
        sum += exchange->ops->progress ? exchange->ops->progress(exchange) : 0;
    return sum;
}

void exchange_encourage(struct exchange *exchange)
{
    exchange = exchange ? lowest(exchange) : NULL;
    if (exchange && exchange->ops->encourage)
        exchange->ops->encourage(exchange);
}

void exchange_decline(struct exchange *exchange)
{
    lowest(exchange)->unprocessed = true;
}
