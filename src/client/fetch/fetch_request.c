#include "client/fetch/fetch_request.h"

/* It waits for a session, whose path decides what Host may be. */
static bool send_head(struct call *call, struct error *error)
{
    if (call->sent || exchange_room(call->exchange) != IO_OK)
        return true;
    const struct path *path = pool_exchange_path(call->exchange);
    if (path->verdict != VERDICT_PLAIN && call->headers &&
        !headers_suit_channel(call->headers, path->origin, error))
        return false;
    call->sent = true;
    call->request_done = !call->body;
    if (call->body)
        upload_watch(call->body, call->owner);
    exchange_write(
        call->exchange,
        &(struct part){.type = PART_HEAD, .end = !call->body, .payload = buf_span(&call->head)});
    return true;
}

static bool send_body(struct call *call, struct error *error)
{
    while (call->sent && !call->request_done) {
        enum io result = exchange_room(call->exchange);
        if (result != IO_OK) {
            /* If it takes no more because it failed, reading it will say so. */
            call->request_done = result != IO_WAIT;
            break;
        }
        struct span bytes;
        result = upload_read(call->body, &bytes, error);
        if (result == IO_WAIT || result == IO_FAILED)
            return result == IO_WAIT;
        call->request_done = result == IO_END;
        exchange_write(call->exchange,
                       &(struct part){.type = PART_DATA,
                                      .end = call->request_done,
                                      .payload = call->request_done ? span_of(NULL, 0) : bytes});
    }
    return true;
}

/* After the exchange has failed: true if it starts over. */
static bool retry(struct call *call, struct error *error)
{
    if ((call->body && !upload_can_rewind(call->body)) || !pool_exchange_retry(call->exchange)) {
        *error = call->exchange->error;
        return false;
    }
    call->sent = false;
    return !call->body || upload_rewind(call->body, error);
}

static enum io read_part(struct call *call, struct part *part, struct error *error)
{
    if (!call->exchange) {
        if (!(call->exchange = connector_exchange(call->connector, &call->destination, error)))
            return IO_FAILED;
        exchange_watch(call->exchange, call->owner);
    }
    enum io result;
    do {
        if (!send_head(call, error) || !send_body(call, error))
            return IO_FAILED;
        result = exchange_read(call->exchange, part);
    } while (result == IO_FAILED && retry(call, error));
    return result == IO_END && !call->request_done ? IO_WAIT : result;
}

enum io call_read(struct call *call, struct part *part, struct error *error)
{
    enum io result = read_part(call, part, error);
    if (result == IO_FAILED)
        connector_explain(call->connector, &call->destination, pool_exchange_path(call->exchange),
                          error);
    return result;
}

void call_clear(struct call *call, enum check outcome)
{
    if (call->exchange)
        connector_finish(call->connector, &call->destination, call->exchange,
                         !outcome || outcome == CHECK_STATUS || outcome == CHECK_OUTPUT);
    if (call->body)
        upload_watch(call->body, NULL);
    buf_wipe(&call->head);
    *call = (struct call){0};
}
