#include "client/local/proxy_refusal.h"

#include "client/summary/render.h"
#include "common/service/connection/proxy_answer.h"

bool request_wants_page(struct span fields)
{
    return fields_has_token(fields, "accept", "text/html");
}

static void put_page(struct buf *body, const struct report *report)
{
    struct buf line = {0};
    report_write(&line, report);
    refusal_put_page(body, buf_span(&line));
    body->failed |= line.failed;
    buf_clear(&line);
}

unsigned proxy_refuse(const struct local *local, const struct destination *destination,
                      struct request *request, const struct exchange *answer,
                      const struct error *error)
{
    struct error cause = *error;
    struct report report = request_report(request);
    report_describe(&report, answer);
    report.error = &cause;
    local_explain(local, destination, report.path, &cause);

    const char *check = check_name(cause.check);
    char text[ERROR_TEXT_SIZE];
    struct buf fields = {0}, body = {0};
    fields_add_text(&fields, "hopseal-check", check);
    fields_add_text(&fields, "hopseal-verdict", report_verdict(&report));
    fields_add_sandbox(&fields);
    if (request->wants_page)
        put_page(&body, &report);
    else
        buf_printf(&body, "hopseal-client: %s: %s\n", check, error_text(&cause, text));
    if (!fields.failed && !body.failed)
        exchange_reply_text(request->exchange, request->status ? request->status : 502,
                            buf_span(&fields),
                            request->wants_page ? "text/html; charset=utf-8" : NULL,
                            buf_span(&body), request->kind == REQUEST_HEAD);
    buf_clear(&fields);
    buf_clear(&body);
    return 0;
}
