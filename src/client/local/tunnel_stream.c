#include "client/local/tunnel_stream.h"

#include <stdlib.h>

#include "common/http/tunnel.h"

struct leg {
    struct exchange exchange;
    bool sends_early;
    unsigned status;
};

static struct leg *leg_of(const struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct leg, exchange);
}

static enum io leg_read(struct exchange *exchange, struct part *part)
{
    struct leg *leg = leg_of(exchange);
    if (leg->status)
        return exchange_pass_up(exchange, exchange_read(exchange->lower, part));
    enum io result = tunnel_read_answer(exchange->lower, part, &leg->status, &exchange->error);
    if (result == IO_OK)
        task_wake(exchange->owner); /* there is room now */
    return result;
}

/* Sending early saves a round trip. A stock proxy that refused could take the bytes for a request.
 */
static enum io leg_room(struct exchange *exchange)
{
    struct leg *leg = leg_of(exchange);
    const struct path *path = pool_exchange_path(exchange);
    if (!leg->status && !(leg->sends_early && path && path->verdict == VERDICT_AUDITED))
        return IO_WAIT;
    enum io result = exchange_room_lower(exchange);
    if (result == IO_END)
        error_set(&exchange->error, CHECK_CONNECTION, "the peer has closed the tunnel");
    return result;
}

static void leg_close(struct exchange *exchange, const struct error *why)
{
    (void)why;
    exchange_close(exchange->lower, NULL);
    free(leg_of(exchange));
}

enum io leg_open(struct forwarder *forwarder, struct request *request, struct exchange **answer,
                 struct error *error)
{
    (void)request;
    static const struct exchange_ops ops = {leg_read, exchange_write_lower, leg_room, leg_close};
    struct leg *leg = malloc(sizeof *leg);
    struct exchange *lower = leg ? pool_exchange(local_of(forwarder)->pool) : NULL;
    if (!lower) {
        free(leg);
        fail_memory(error);
        return IO_FAILED;
    }
    *leg = (struct leg){.exchange = {.ops = &ops, .lower = lower}};
    *answer = &leg->exchange;
    return IO_OK;
}

enum io leg_open_early(struct forwarder *forwarder, struct request *request,
                       struct exchange **answer, struct error *error)
{
    enum io result = leg_open(forwarder, request, answer, error);
    if (result == IO_OK)
        leg_of(*answer)->sends_early = true;
    return result;
}

unsigned leg_status(const struct exchange *answer)
{
    return answer ? leg_of(answer)->status : 0;
}

void leg_report(struct forwarder *forwarder, const struct request *request,
                const struct exchange *answer, struct report *report)
{
    (void)request;
    struct local *local = local_of(forwarder);
    if (!answer && (local->stopping || !report->error))
        return;
    struct report whole = *report;
    whole.method = span_text("CONNECT");
    whole.status = leg_status(answer);
    report_describe(&whole, answer);

    /* A response may end before its request, but a tunnel that took no more has lost bytes. */
    if (!whole.error && answer->error.check)
        whole.error = &answer->error;
    struct error named;
    if (whole.error && whole.url.len) {
        named = *whole.error;
        error_prefix(&named, "tunnel to %.*s", SPAN_ARGS(whole.url));
        whole.error = &named;
    }
    local_report(local, &whole);
}
