#include "middlebox/inspect/inspector.h"

#include <inttypes.h>

#include "common/audit/record/own_fields.h"
#include "middlebox/filter/body.h"
#include "middlebox/filter/sealed.h"
#include "middlebox/inspect/private.h"
#include "middlebox/inspect/rewrite.h"

enum {
    /* What the records' logs may take beside a body: this, and so much for each byte of max-body.
     */
    INDEX_FREE = 1024 * 1024,
    INDEX_RATIO = 2,
};

static struct inspector *inspector_of(struct filter_instance *instance)
{
    return CONTAINER_OF(instance, struct inspector, responder.instance);
}

/* ---- Holding ---- */

static enum io too_large(struct inspector *inspector)
{
    error_set(&inspector->why, CHECK_LIMIT, "its body has more than %" PRIu64 " bytes (max-body)",
              inspector_settings(inspector)->max_body);
    return inspector_give_up_body(inspector, RESULT_UNREADABLE, 413);
}

static bool hold_part(struct inspector *inspector, struct part *part)
{
    part->inspected = true;
    inspector->parts++;
    if (part->type == PART_TRAILERS)
        own_fields_strip(&inspector->trailers, part->payload);
    rewrite_note_part(inspector, part);
    return (hold_put(&inspector->hold, part) && !inspector->trailers.failed &&
            !inspector->head.failed) ||
           fail_memory(&instance_of(inspector)->exchange.error);
}

static enum io check_head(struct inspector *inspector, const struct part *head)
{
    struct filter_instance *instance = instance_of(inspector);
    uint64_t length;
    if (on_request(inspector) ? instance->request == REQUEST_UPGRADE && !head->end
                              : body_is_tunnel(instance) && instance->request == REQUEST_UPGRADE)
        return inspector_unreadable(inspector, 403, CHECK_FILTER,
                                    "it is an upgrade to another protocol");
    if (body_is_tunnel(instance))
        return inspector_unreadable(inspector, 403, CHECK_FILTER,
                                    fields_find(inspector_request(inspector), LAYERS_FIELD, NULL)
                                        ? "it is inside further layers of TLS"
                                        : "it is a tunnel");
    if (body_follows(instance, head) && body_is_range(instance, head->payload))
        return inspector_unreadable(inspector, 403, CHECK_FILTER, "it is only a range of its body");
    if (body_follows(instance, head) &&
        fields_find_number(head->payload, "content-length", &length) &&
        length > inspector_settings(inspector)->max_body)
        return too_large(inspector);
    if (head->end)
        return IO_OK;
    /* Between a channel's ends, the one that faces the client sees to this. */
    if (on_request(inspector) && instance->context->drops_claims && part_awaits_invitation(head))
        instance->invited = exchange_invite(instance->exchange.lower);
    inspector->state = INSPECTOR_HOLDING;
    start_clock(inspector);
    return IO_OK;
}

static enum io take_head(struct inspector *inspector, struct part *head)
{
    const struct inspector_settings *settings = inspector_settings(inspector);
    instance_of(inspector)->has_result = false;
    inspector->hold.settings = instance_of(inspector)->filter->spool;
    buf_put(&inspector->head, head->payload);
    if (!hold_part(inspector, head))
        return IO_FAILED;
    inspector->state = INSPECTOR_FINISHING;
    inspector->shows =
        settings->wants_body &&
        (!settings->ops->wants_body || settings->ops->wants_body(inspector, head->payload));
    return inspector->shows ? check_head(inspector, head) : IO_OK;
}

static enum io hold_next_part(struct inspector *inspector)
{
    uint64_t max_body = inspector_settings(inspector)->max_body;
    struct part part;
    if (inspector->waker.deadline.passed) {
        error_set(&inspector->why, CHECK_TIMEOUT, "it did not end within %g s (timeout)",
                  seconds_allowed(inspector));
        return inspector_give_up_body(inspector, RESULT_UNREADABLE, 408);
    }
    enum io result = hold_room(&inspector->hold, inspector_task(inspector), &inspector->why);
    if (result == IO_FAILED) {
        inspector->why.check = CHECK_FILTER;
        return inspector_give_up_body(inspector, RESULT_ERROR, 503);
    }
    if (result != IO_OK || (result = instance_pull(instance_of(inspector), &part)) != IO_OK)
        return result;
    if (!hold_part(inspector, &part))
        return IO_FAILED;
    bool sealed = body_is_sealed(instance_of(inspector));
    if (sealed && content_size(instance_of(inspector), &part)) {
        inspector->met_seal = true;
        return inspector_unreadable(inspector, 403, CHECK_FILTER,
                                    on_request(inspector) ? "the site seals request-body"
                                                          : "the site seals response-body");
    }
    if (!sealed && spool_length(inspector->hold.body) > max_body)
        return too_large(inspector);
    if (spool_length(inspector->hold.index) > INDEX_FREE + INDEX_RATIO * max_body)
        return inspector_unreadable(inspector, 413, CHECK_LIMIT,
                                    "its body comes in too many pieces (max-body)");
    if (part.end)
        inspector->state = INSPECTOR_FINISHING;
    return IO_OK;
}

/* ---- Releasing ---- */

static enum io give_edited(struct inspector *inspector, struct part *part)
{
    struct filter_instance *instance = instance_of(inspector);
    struct error error;
    if (!inspector_settings(inspector)->ops->edit ||
        (part->type != PART_HEAD && part->type != PART_TRAILERS))
        return IO_OK;
    part->inspected = true;
    enum filter_result result = instance->result;
    if (!inspector_edit(inspector, part, &instance->out, &error))
        return instance_at_final_head(instance, part)
                   ? respond_with_error(&inspector->responder,
                                        inspector_status_for_edit(inspector, &error), &error)
                   : io_outcome(IO_FAILED, &error, &instance->exchange.error);
    enum io given = instance_give(instance, part);
    instance->result = result;
    return given;
}

static enum io pass(struct inspector *inspector, struct part *part)
{
    enum io result = instance_pull(instance_of(inspector), part);
    return result == IO_OK ? give_edited(inspector, part) : result;
}

static void let_go(struct inspector *inspector)
{
    inspector_end_reading(inspector);
    hold_clear(&inspector->hold);
    rewriter_clear(&inspector->rewriter);
    buf_clear(&inspector->head);
    buf_clear(&inspector->new_head);
    buf_clear(&inspector->trailers);
    buf_clear(&inspector->detail);
    waker_clear(&inspector->waker);
    inspector->state = INSPECTOR_PASSING;
}

static enum io release(struct inspector *inspector, struct part *part)
{
    struct error *error = &instance_of(inspector)->exchange.error;
    enum io result = inspector->rewriter.active
                         ? rewrite_next(inspector, part, error)
                         : hold_next(&inspector->hold, inspector_task(inspector), part, error);
    if (result == IO_END) {
        let_go(inspector);
        return pass(inspector, part);
    }
    if (result != IO_OK || part->type != PART_HEAD)
        return result == IO_OK ? give_edited(inspector, part) : result;
    if (buf_len(&inspector->new_head))
        part->payload = buf_span(&inspector->new_head);
    return IO_OK;
}

enum io inspector_read(struct filter_instance *instance, struct part *part)
{
    struct inspector *inspector = inspector_of(instance);
    enum io result = IO_OK;
    if (instance->decision == FILTER_SKIPS || inspector->state == INSPECTOR_PASSING)
        return pass(inspector, part);
    if (inspector->state == INSPECTOR_AWAITING) {
        if ((result = instance_pull(instance, part)) != IO_OK)
            return result;
        if (!instance_at_final_head(instance, part))
            return give_edited(inspector, part);
        result = take_head(inspector, part);
    }
    while (result == IO_OK && inspector->state != INSPECTOR_RELEASING)
        result = inspector->state == INSPECTOR_HOLDING     ? hold_next_part(inspector)
                 : inspector->state == INSPECTOR_FINISHING ? inspector_start_judging(inspector)
                                                           : inspector_judge(inspector);
    if (result == IO_END || result == IO_FAILED)
        let_go(inspector);
    return result == IO_OK ? release(inspector, part) : result;
}

void inspector_clear(struct filter_instance *instance)
{
    let_go(inspector_of(instance));
}

/* The wait for a verdict has a deadline of its own. */
uint64_t inspector_progress(struct filter_instance *instance)
{
    const struct inspector *inspector = inspector_of(instance);
    bool judging = inspector->state >= INSPECTOR_DECODING && inspector->state < INSPECTOR_RELEASING;
    return inspector->parts + (judging ? loop_now() : 0);
}
