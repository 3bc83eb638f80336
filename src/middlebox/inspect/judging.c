#include "common/audit/record/own_fields.h"
#include "middlebox/filter/body.h"
#include "middlebox/filter/sealed.h"
#include "middlebox/inspect/private.h"
#include "middlebox/inspect/rewrite.h"
#include "middlebox/inspect/side_copy.h"

struct span inspector_request(const struct inspector *inspector)
{
    return buf_span(on_request(inspector) ? &inspector->head
                                          : &inspector->responder.instance.notes->sent);
}

static void put_trailers(struct buf *head, struct span trailers)
{
    struct reader reader = reader_of(trailers);
    for (struct field field; fields_next(&reader, &field);) {
        struct block value = fields_open(head, TRAILER_FIELD);
        buf_printf(head, "%.*s:%s%.*s", SPAN_ARGS(field.name), field.value.len ? " " : "",
                   SPAN_ARGS(field.value));
        buf_close_block(head, value);
    }
}

/* Such a request states a length of 0, as rules expect it to, but under the seal. */
static bool is_sealed_empty_upload(struct inspector *inspector)
{
    struct span method = {0};
    fields_find(buf_span(&inspector->head), ":method", &method);
    return inspector->shows && body_is_sealed(instance_of(inspector)) &&
           (span_is(method, "POST") || span_is(method, "PUT") || span_is(method, "PATCH"));
}

/* Takes `body`. */
static enum io show(struct inspector *inspector, struct spool *body, bool decoded)
{
    struct inspector_view *view = &inspector->view;
    own_fields_strip(&view->head, inspector_head(inspector));
    if (decoded)
        fields_remove(&view->head, "content-encoding");
    if (body || is_sealed_empty_upload(inspector)) {
        fields_remove(&view->head, "content-length");
        fields_add_number(&view->head, "content-length", spool_length(body));
    }
    put_trailers(&view->head, buf_span(&inspector->trailers));
    view->body = spool_length(body) ? body : NULL;
    if (!view->body)
        spool_release(body);
    view->unread = inspector->excuse && !inspector->shows ? inspector->why.message : NULL;
    view->is_unmeasured = inspector->met_seal;
    inspector->state = INSPECTOR_JUDGING;
    return view->head.failed ? fail_io_memory(&instance_of(inspector)->exchange.error) : IO_OK;
}

/* A backend that ignores the coding would read these very bytes. */
static enum io show_undecodable(struct inspector *inspector, unsigned status)
{
    enum io result = inspector_give_up_body(inspector, RESULT_UNREADABLE, status);
    if (result != IO_OK)
        return result;
    inspector->shows = true;
    return show(inspector, spool_hold(inspector->hold.body), false);
}

enum io inspector_start_judging(struct inspector *inspector)
{
    struct filter_instance *instance = instance_of(inspector);
    enum io result = hold_finish(&inspector->hold, &instance->exchange.error);
    if (result != IO_OK)
        return result;
    if (!inspector->judging_since) {
        inspector->judging_since = uv_hrtime();
        start_clock(inspector);
    }
    /* Of a sealed body that is still to be shown, we hold nothing but tags. */
    struct spool *body =
        inspector->shows && !body_is_sealed(instance) ? inspector->hold.body : NULL;
    struct codings codings = {0};
    if (body && !body_codings(instance, buf_span(&inspector->head), &codings, &inspector->why))
        return show_undecodable(inspector, 415);
    if (!codings.count)
        return show(inspector, spool_hold(body), false);
    inspector->job = side_decode(body, &codings, inspector_settings(inspector)->max_body,
                                 instance->filter->spool, inspector_task(inspector));
    inspector->state = INSPECTOR_DECODING;
    return inspector->job ? IO_OK : fail_io_memory(&instance->exchange.error);
}

/* Whether it is a response in a coding that the client asked for. */
static bool will_be_decoded(const struct inspector *inspector)
{
    struct span request = buf_span(&inspector->responder.instance.notes->heads[DIRECTION_REQUEST]),
                name;
    char coding[16];
    return !on_request(inspector) && inspector->job->codings.count == 1 &&
           coding_find(buf_span(&inspector->head), &name) &&
           span_to_text(name, coding, sizeof coding) &&
           fields_has_token(request, "accept-encoding", coding);
}

static enum io await_decoding(struct inspector *inspector)
{
    struct side_job *job = inspector->job;
    if (job->job.busy)
        return IO_WAIT;
    inspector->has_raw =
        !job->error.check && (job->may_have_skipped || !will_be_decoded(inspector));
    struct spool *decoded = job->error.check ? NULL : spool_hold(job->other);
    inspector->why = job->error;
    side_job_drop(job);
    inspector->job = NULL;
    if (decoded)
        return show(inspector, decoded, true);
    if (inspector->why.check == CHECK_FILTER)
        return show_undecodable(inspector, 400);
    if (inspector->why.check == CHECK_LIMIT) {
        error_set(&inspector->why, CHECK_LIMIT, "%s (max-body)", inspector->why.message);
        return show_undecodable(inspector, 413);
    }
    inspector->why.check = CHECK_FILTER;
    return inspector_give_up_body(inspector, RESULT_ERROR, 503);
}

static enum io take_verdict(struct inspector *inspector, bool body_differs)
{
    struct inspector_verdict *verdict = &inspector->verdict;
    struct error error;
    enum io result;
    if (buf_len(&verdict->head)) {
        buf_clear(&inspector->new_head);
        inspector->new_head = buf_take(&verdict->head);
    }
    if (verdict->partial &&
        (result = inspector_unreadable(inspector, 413, CHECK_LIMIT, verdict->partial)) != IO_OK)
        return result;
    if (body_differs && !rewrite_body(inspector, &error))
        return inspector_refuse_for(inspector, RESULT_REFUSED, 403, &error);
    if (body_differs || !inspector->has_raw)
        return inspector_start_releasing(inspector);
    inspector_end_reading(inspector);
    inspector->has_raw = false;
    inspector->view.is_second = true;
    return show(inspector, spool_hold(inspector->hold.body), false);
}

static enum io await_verdict(struct inspector *inspector)
{
    struct inspector_verdict *verdict = &inspector->verdict;
    struct error error;
    enum io result = inspector_settings(inspector)->ops->judge(inspector, &error);
    if (result != IO_OK)
        return result == IO_WAIT ? IO_WAIT : inspector_no_verdict(inspector, &error);
    if (verdict->fields.failed || verdict->page.failed || verdict->head.failed)
        return fail_io_memory(&instance_of(inspector)->exchange.error);
    if (verdict->status)
        return inspector_refuse_as_judged(inspector);
    uint64_t length = spool_length(inspector->view.body);
    if (!verdict->has_body || spool_length(verdict->body) != length || !length)
        return take_verdict(inspector, verdict->has_body && spool_length(verdict->body) != length);
    inspector->job = side_compare(inspector->view.body, verdict->body, inspector_task(inspector));
    inspector->state = INSPECTOR_COMPARING;
    return inspector->job ? IO_OK : fail_io_memory(&instance_of(inspector)->exchange.error);
}

static enum io await_comparison(struct inspector *inspector)
{
    const struct side_job *job = inspector->job;
    if (job->job.busy)
        return IO_WAIT;
    struct error error = job->error;
    return error.check ? inspector_no_verdict(inspector, &error)
                       : take_verdict(inspector, !job->same);
}

enum io inspector_judge(struct inspector *inspector)
{
    struct filter_instance *instance = instance_of(inspector);
    if (on_request(inspector) && exchange_room(&instance->exchange) == IO_FAILED)
        return IO_FAILED;
    enum io result = inspector->state == INSPECTOR_DECODING  ? await_decoding(inspector)
                     : inspector->state == INSPECTOR_JUDGING ? await_verdict(inspector)
                                                             : await_comparison(inspector);
    if (result != IO_WAIT || !inspector->waker.deadline.passed)
        return result;
    struct error error;
    inspector->timed_out = true;
    error_set(&error, CHECK_TIMEOUT, "timed out after %g s", seconds_allowed(inspector));
    return inspector_no_verdict(inspector, &error);
}
