#include "client/proxy/errand.h"

#include <stdlib.h>

#include "client/proxy/admission.h"
#include "common/http/forwarding.h"

struct errand {
    struct task task;
    struct resident resident;
    struct local *local;
    struct exchange *accepted, *answer;
    struct forwarding forwarding;
    unsigned refusal; /* the status to answer a failure with; 0 before there is a request */
    struct buf method, url;
    struct error error;
};

static bool send_head(struct errand *errand, const struct part *part, const struct head *head)
{
    struct local *local = errand->local;
    struct buf fields = {0};
    if (request_head_from(&fields, part->payload, head, &local->url, &local->options->headers,
                          &errand->error)) {
        errand->answer = pool_exchange(local->pool);
        if (!errand->answer)
            fail_memory(&errand->error);
    }
    if (errand->answer)
        forwarding_start(
            &errand->forwarding, errand->accepted, errand->answer,
            &(struct part){.type = PART_HEAD, .end = part->end, .payload = buf_span(&fields)});
    buf_wipe(&fields);
    return errand->answer;
}

static enum io take_head(struct errand *errand)
{
    const struct local *local = errand->local;
    struct part part;
    struct head head;
    enum io result = exchange_read(errand->accepted, &part);
    if (result == IO_FAILED)
        errand->error = errand->accepted->error;
    if (result != IO_OK)
        return result;
    if (!head_parse(part.payload, DIRECTION_REQUEST, &head, &errand->error))
        return IO_FAILED;
    errand->forwarding.kind = request_kind_of(&head);
    buf_put(&errand->method, head.method);
    buf_printf(&errand->url, "https://%.*s%.*s", SPAN_ARGS(local->url.authority),
               SPAN_ARGS(head.path));
    errand->refusal = admission_refusal(&local->options->listen, local->url.origin.host, &head,
                                        part.payload, &errand->error);
    if (errand->refusal)
        return IO_FAILED;
    errand->refusal = 502;
    return send_head(errand, &part, &head) ? IO_OK : IO_FAILED;
}

/* Once the response has begun, only closing it unfinished can tell the program. */
static void reply_instead(struct errand *errand)
{
    if (!errand->refusal || errand->forwarding.status ||
        exchange_room(errand->accepted) == IO_FAILED)
        return;
    const char *check = check_name(errand->error.check);
    char text[ERROR_TEXT_SIZE];
    struct buf fields = {0}, body = {0};
    fields_add_text(&fields, "hopseal-check", check);
    fields_add_text(&fields, "x-content-type-options", "nosniff");
    buf_printf(&body, "hopseal-client: %s: %s\n", check, error_text(&errand->error, text));
    if (!fields.failed && !body.failed)
        exchange_reply_text(errand->accepted, errand->refusal, buf_span(&fields), buf_span(&body),
                            errand->forwarding.kind == REQUEST_HEAD);
    buf_clear(&fields);
    buf_clear(&body);
}

static void finish(struct errand *errand, const struct error *why)
{
    const struct exchange *answer = errand->answer;
    struct report report = {
        .method = buf_span(&errand->method),
        .url = buf_span(&errand->url),
        .path = answer ? pool_exchange_path(answer) : NULL,
        .findings = exchange_findings(answer),
        .status = errand->forwarding.status,
        .bytes = errand->forwarding.bytes,
        .error = why,
    };
    if (errand->local->options->verbose)
        report_draw(&report);
    local_report(errand->local, &report);

    resident_leave(&errand->resident);
    exchange_close(errand->answer, why);
    exchange_close(errand->accepted, why);
    task_cancel(&errand->task);
    buf_clear(&errand->method);
    buf_clear(&errand->url);
    free(errand);
}

static void drop(struct resident *resident)
{
    struct errand *errand = CONTAINER_OF(resident, struct errand, resident);
    error_set(&errand->error, CHECK_CONNECTION, "the proxy was stopped during the exchange");
    finish(errand, &errand->error);
}

static void run(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    enum io result = errand->answer ? IO_OK : take_head(errand);
    if (result == IO_OK)
        result = forwarding_run(&errand->forwarding, &errand->error);
    if (result == IO_WAIT)
        return;
    if (result == IO_END && errand->forwarding.status) {
        finish(errand, NULL);
        return;
    }
    if (result == IO_END)
        error_set(&errand->error, CHECK_CONNECTION, "the exchange ended without a response");
    reply_instead(errand);
    finish(errand, &errand->error);
}

void errand_start(struct local *local, struct exchange *exchange)
{
    struct errand *errand = malloc(sizeof *errand);
    if (!errand) {
        exchange_close(exchange, NULL);
        return;
    }
    *errand = (struct errand){.task.run = run, .local = local, .accepted = exchange};
    local_join(local, &errand->resident, drop);
    exchange_watch(exchange, &errand->task);
}
