#include "server/backend/backend.h"

#include <stdlib.h>

#include "common/channel/channel.h"
#include "common/connect/upstream.h"
#include "common/schema/addresses.h"
#include "common/service/connection/claims.h"
#include "server/backend/fields.h"

#define FORMS "http://HOST:PORT, h2c://HOST:PORT, tcp://HOST:PORT, unix:PATH or h2c+unix:PATH"

struct backend {
    const struct upstream *upstream;
    uint64_t timeout_ms;
};

const struct backend *backend_read(struct node site)
{
    struct node node = node_require(site, "backend");
    struct backend *backend = config_alloc(site.config, 1, sizeof *backend);
    const struct upstream *upstream = node_upstream(node, FORMS);
    uint64_t timeout_ms = node_duration(node_get(site, "backend-timeout"), BACKEND_TIMEOUT_MS);
    if (!backend || !upstream)
        return NULL;
    if (strcmp(upstream->scheme, "http") != 0)
        node_fail(node, "a backend is reached without TLS: use " FORMS);
    else if (strcmp(upstream->target, "/") != 0)
        node_fail(node, "requests keep their own path, so leave out \"%s\"", upstream->target);
    *backend = (struct backend){upstream, timeout_ms};
    return backend;
}

/* One request on its way to the backend. */
struct backend_request {
    struct exchange exchange;
    struct task task; /* wakes the owner, who may change, at the deadline */
    struct deadline deadline;
    uint64_t timeout_ms;
    enum request_kind kind;
    struct buf head; /* to be written in place of the one that arrived */
    bool answered;   /* the final head has come */
};

static struct backend_request *call_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct backend_request, exchange);
}

static void wake_owner(struct task *task)
{
    task_wake(CONTAINER_OF(task, struct backend_request, task)->exchange.owner);
}

static enum io carried(struct exchange *exchange, enum io io)
{
    if (exchange_pass_up(exchange, io) == IO_FAILED)
        error_prefix(&exchange->error, "backend");
    return io;
}

static bool is_final_head(const struct backend_request *call, const struct part *part)
{
    struct span text;
    uint64_t status;
    return part->type == PART_HEAD && fields_find(part->payload, ":status", &text) &&
           span_to_number(text, &status) &&
           response_kind_of(call->kind, (unsigned)status) != RESPONSE_INTERIM;
}

static enum io call_read(struct exchange *exchange, struct part *part)
{
    struct backend_request *call = call_of(exchange);
    enum io io = exchange_read(exchange->lower, part);
    if (io == IO_WAIT && call->deadline.passed && !exchange->error.check)
        error_set(&exchange->error, CHECK_TIMEOUT,
                  "backend: no response within %g s; backend-timeout can allow more",
                  (double)call->timeout_ms / 1000);
    if (io == IO_WAIT && exchange->error.check)
        return IO_FAILED;
    if (io == IO_OK && is_final_head(call, part)) {
        call->answered = true;
        deadline_clear(&call->deadline);
    }
    return carried(exchange, io);
}

static void call_write(struct exchange *exchange, const struct part *part)
{
    struct backend_request *call = call_of(exchange);
    struct part changed = *part;
    struct buf fields = buf_take(&call->head);
    if (part->type == PART_TRAILERS)
        fields_copy_without_claims(&fields, part->payload);
    if (part->type != PART_DATA)
        changed.payload = buf_span(&fields);
    if (!changed.payload.len)
        changed.type = PART_DATA;
    if (fields.failed)
        fail_memory(&exchange->error);
    else
        exchange_write(exchange->lower, &changed);
    buf_clear(&fields);

    /* Until it has the whole request, a backend may rightly be waiting for the client. */
    bool whole = call->kind == REQUEST_UPGRADE ? part->type == PART_HEAD : part->end;
    if (whole && !call->answered && call->timeout_ms)
        deadline_set(&call->deadline, &call->task, call->timeout_ms);
}

static enum io call_room(struct exchange *exchange)
{
    return exchange->error.check ? IO_FAILED : carried(exchange, exchange_room(exchange->lower));
}

static void call_close(struct exchange *exchange, const struct error *why)
{
    struct backend_request *call = call_of(exchange);
    exchange_close(exchange->lower, why);
    deadline_clear(&call->deadline);
    task_cancel(&call->task);
    buf_clear(&call->head);
    free(call);
}

static const struct exchange_ops ops = {call_read, call_write, call_room, call_close};

static bool prepare(struct backend_request *call, const struct inbound *inbound,
                    struct request *request, struct error *error)
{
    struct backend_client arrival = {inbound->path, exchange_findings(request->exchange),
                                     &inbound->peer};
    backend_head(&call->head, request->fields, &arrival);
    if (call->head.failed)
        return fail_memory(error);
    if (fields_check_size(buf_span(&call->head), error))
        return true;
    request->status = 431;
    return fail_within(error, "with the fields that a backend gets");
}

enum io backend_open(const struct backend *backend, const struct inbound *inbound,
                     struct request *request, struct exchange **answer, struct error *error)
{
    struct backend_request *call = malloc(sizeof *call);
    if (!call)
        return fail_io_memory(error);
    *call = (struct backend_request){
        .exchange.ops = &ops,
        .task.run = wake_owner,
        .timeout_ms = backend->timeout_ms,
        .kind = request_kind_of(&request->head),
    };
    if (prepare(call, inbound, request, error)) {
        call->exchange.lower = upstream_exchange(backend->upstream, inbound->settings->connect_ms,
                                                 inbound_announced(inbound));
        if (call->exchange.lower) {
            request->patience_ms = backend->timeout_ms ? backend->timeout_ms : UINT32_MAX;
            *answer = &call->exchange;
            return IO_OK;
        }
        fail_memory(error);
    }
    call_close(&call->exchange, NULL);
    return IO_FAILED;
}
