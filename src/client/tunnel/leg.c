#include "client/tunnel/leg.h"

#include "common/http/tunnel.h"

bool leg_open(struct leg *leg, struct local *local, struct task *owner, struct error *error)
{
    struct exchange *exchange = pool_exchange(local->pool);
    if (!exchange)
        return fail_memory(error);
    leg->pipe = tunnel_open(exchange, leg->target, span_of(NULL, 0), error);
    if (!leg->pipe)
        return false;
    leg->exchange = exchange;
    pipe_watch(leg->pipe, owner);
    return true;
}

unsigned leg_status(const struct leg *leg)
{
    unsigned status = 0;
    return leg->pipe && tunnel_opened(leg->pipe, &status) != IO_WAIT ? status : 0;
}

void leg_report(const struct leg *leg, struct local *local, uint64_t bytes,
                const struct error *error)
{
    struct error named = error ? *error : (struct error){0};
    if (error && leg->target[0])
        error_prefix(&named, "tunnel to %s", leg->target);
    struct report report = {
        .method = span_text("CONNECT"),
        .url = span_text(leg->target),
        .status = leg_status(leg),
        .bytes = bytes,
        .error = error ? &named : NULL,
    };
    if (leg->pipe) {
        report.path = pool_exchange_path(leg->exchange);
        report.findings = exchange_findings(leg->exchange);
    }
    local_report(local, &report);
}
