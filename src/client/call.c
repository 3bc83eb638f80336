#include "client/call.h"

static enum io find_session(struct call *call, struct error *error)
{
    if (!call->opening && !call->repeated)
        call->session = connector_take(call->connector, &call->destination);
    call->reused = call->session;
    if (!call->session && !call->opening) {
        if (!connector_approach(call->connector, &call->destination, &call->approach, error))
            return IO_FAILED;
        call->opening = opening_start(&call->approach.settings, call->owner);
        if (!call->opening) {
            fail_memory(error);
            return IO_FAILED;
        }
    }
    enum io result = call->session ? IO_OK : opening_poll(call->opening, &call->session, error);
    if (result != IO_OK)
        return result;
    opening_free(call->opening);
    call->opening = NULL;
    session_watch(call->session, call->owner);
    return IO_OK;
}

/* A session may end just as it is reused, or turn a request away unread. Then the request gets one
 * more try on a fresh session, if that cannot make it act twice. On a channel, the word that it was
 * not read is unauthenticated. A failed check is never tried again. */
static enum io lose_session(struct call *call, const struct error *why, bool unprocessed,
                            struct error *error)
{
    bool stale = call->reused && why->check != CHECK_PROTOCOL && why->check != CHECK_FILTER;
    bool safe = call->idempotent || !call->sent ||
                (unprocessed && session_path(call->session)->verdict == VERDICT_PLAIN);
    if (call->answered || call->repeated || check_is_refusal(why->check) || !safe ||
        !(stale || unprocessed) || (call->body && !upload_can_rewind(call->body))) {
        *error = *why;
        return IO_FAILED;
    }
    exchange_close(call->exchange, NULL);
    session_close(call->session, NULL);
    call->exchange = NULL;
    call->session = NULL;
    call->repeated = true;
    call->sent = false;
    return !call->body || upload_rewind(call->body, error) ? IO_OK : IO_FAILED;
}

static enum io send_head(struct call *call, struct error *error)
{
    struct session *session = call->session;
    if (session_path(session)->verdict != VERDICT_PLAIN && call->headers &&
        !headers_suit_channel(call->headers, session_path(session)->origin, error))
        return IO_FAILED;
    enum io result = session_open(session, &call->exchange);
    if (result == IO_WAIT)
        return IO_WAIT;
    if (result != IO_OK) {
        struct error why = session->error;
        if (!why.check)
            error_set(&why, CHECK_CONNECTION, "the connection ended before the request was sent");
        return lose_session(call, &why, result == IO_END || call->reused, error);
    }
    call->sent = true;
    call->request_done = !call->body;
    if (call->body)
        upload_watch(call->body, call->owner);
    exchange_watch(call->exchange, call->owner);
    exchange_write(
        call->exchange,
        &(struct part){.type = PART_HEAD, .end = !call->body, .payload = buf_span(&call->head)});
    return IO_OK;
}

static bool send_body(struct call *call, struct error *error)
{
    while (!call->request_done) {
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

static enum io read_part(struct call *call, struct part *part, struct error *error)
{
    enum io result = IO_OK;
    while (result == IO_OK) {
        struct exchange *exchange = call->exchange;
        if (!exchange) {
            result = call->session ? send_head(call, error) : find_session(call, error);
            continue;
        }
        if (!send_body(call, error))
            return IO_FAILED;
        result = exchange_read(exchange, part);
        call->answered |= result == IO_OK;
        if (result != IO_FAILED)
            return result == IO_END && !call->request_done ? IO_WAIT : result;
        result = lose_session(call, &exchange->error, exchange->unprocessed, error);
    }
    return result;
}

void call_describe(const struct call *call, struct report *report)
{
    if (call->session)
        report->path = session_path(call->session);
    else if (call->opening)
        report->path = opening_path(call->opening);
    if (call->exchange && call->session)
        report->findings = exchange_findings(call->exchange);
}

enum io call_read(struct call *call, struct part *part, struct error *error)
{
    enum io result = read_part(call, part, error);
    if (result == IO_FAILED) {
        struct report report = {0};
        call_describe(call, &report);
        connector_explain(call->connector, &call->destination, report.path, error);
    }
    return result;
}

void call_clear(struct call *call, enum check outcome)
{
    exchange_close(call->exchange, NULL);
    if (call->session && (!outcome || outcome == CHECK_STATUS || outcome == CHECK_OUTPUT))
        connector_keep(call->connector, &call->destination, call->session);
    else
        session_close(call->session, NULL);
    opening_free(call->opening);
    if (call->body)
        upload_watch(call->body, NULL);
    buf_wipe(&call->head);
    *call = (struct call){0};
}
