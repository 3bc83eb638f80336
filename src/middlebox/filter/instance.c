#include "middlebox/filter/instance.h"

#include <stdlib.h>

#include "common/audit/record/difference.h"
#include "common/base/spares.h"
#include "common/service/telemetry/filter_metrics.h"
#include "middlebox/filter/condition.h"

static enum direction direction_at(struct node in)
{
    static const char *const directions[] = {"request", "response", NULL};
    return node_choice(in, directions, 0) ? DIRECTION_RESPONSE : DIRECTION_REQUEST;
}

enum direction filter_direction(struct node node)
{
    return direction_at(node_require(node, "in"));
}

enum direction filter_direction_or_request(struct node node)
{
    return direction_at(node_get(node, "in"));
}

static struct filter_instance *instance_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct filter_instance, exchange);
}

/* ---- Notes ---- */

static bool copy(struct buf *to, struct span from)
{
    buf_clear(to);
    buf_put(to, from);
    return !to->failed;
}

bool instance_note_coding(struct filter_instance *instance, struct span head)
{
    struct buf *codings = &instance->notes->codings[instance->direction];
    buf_clear(codings);
    fields_copy_named(codings, head, "content-encoding");
    return !codings->failed;
}

/* A copy, since a filter may hold the list back and pull on. */
static bool note_arrival(struct filter_instance *first, const struct part *part)
{
    if (part->type == PART_TRAILERS)
        return copy(&first->notes->trailers[first->direction], part->payload);
    return part->type != PART_HEAD ||
           (copy(&first->notes->heads[first->direction], part->payload) &&
            instance_note_coding(first, part->payload) &&
            (first->direction == DIRECTION_RESPONSE || exchange_keep_head(&first->exchange)));
}

static void notes_free(struct filter_notes *notes)
{
    for (size_t i = 0; i < COUNT_OF(notes->heads); i++) {
        buf_clear(&notes->heads[i]);
        buf_clear(&notes->trailers[i]);
        buf_clear(&notes->codings[i]);
    }
    buf_clear(&notes->sent);
    for (struct inspection *each; (each = notes->inspections); free(each))
        notes->inspections = each->next;
    free(notes);
}

/* ---- For the kinds ---- */

/* Heads are valid already, so a pseudo-field tells which direction one belongs to. */
static void observe(struct filter_instance *instance, const struct part *part)
{
    struct head head = {0};
    if (part->type != PART_HEAD)
        return;
    unsigned status = status_of(part->payload);
    if (status) {
        instance->response = response_kind_of(instance->request, status);
    } else if (fields_find(part->payload, ":method", &head.method)) {
        fields_find(part->payload, ":protocol", &head.protocol);
        instance->request = request_kind_of(&head);
    }
}

static enum io pass_up(struct filter_instance *instance, enum io result)
{
    return instance->failed ? result : exchange_pass_up(&instance->exchange, result);
}

enum io instance_pull(struct filter_instance *instance, struct part *part)
{
    if (instance->peeked) {
        *part = *instance->peeked;
        instance->peeked = NULL;
        return IO_OK;
    }
    enum io result = exchange_read(instance->exchange.lower, part);
    if (result != IO_OK)
        return pass_up(instance, result);
    if (instance->withdraws && !part->record &&
        (instance->withdrawal.active || upgrade_has_body(part))) {
        if (!upgrade_withdraw(&instance->withdrawal, part, &instance->withdrawn))
            return IO_END;
        if (instance->withdrawn.failed)
            return fail_io_memory(&instance->exchange.error);
    }
    if (instance->is_first && instance->notes && !note_arrival(instance, part))
        return fail_io_memory(&instance->exchange.error);
    observe(instance, part);
    instance->pulled = part->payload;
    part->inspected |= part->type == PART_HEAD;
    instance->has_result |= instance_at_final_head(instance, part);
    return IO_OK;
}

bool instance_at_final_head(const struct filter_instance *instance, const struct part *part)
{
    return part->type == PART_HEAD &&
           (instance->direction == DIRECTION_REQUEST || instance->response != RESPONSE_INTERIM);
}

/* The two sides would disagree on where the message ends if, say, a GET became a HEAD. */
bool instance_check_head(const struct filter_instance *instance, struct span list,
                         struct error *error)
{
    struct head head;
    if (!head_parse(list, instance->direction, &head, error))
        return false;
    if (instance->direction == DIRECTION_REQUEST
            ? request_kind_of(&head) == instance->request
            : response_kind_of(instance->request, head.status) == instance->response)
        return true;
    return fail(error, CHECK_FILTER, "the change would alter whether a body or a tunnel follows");
}

static void note_change(struct filter_instance *instance)
{
    if (instance->result == RESULT_CLEAN)
        instance->result = RESULT_CHANGED;
}

enum io instance_give(struct filter_instance *instance, struct part *part)
{
    if (instance->out.failed)
        return fail_io_memory(&instance->exchange.error);
    if (span_equal(buf_span(&instance->out), part->payload))
        return IO_OK;
    part->payload = buf_span(&instance->out);
    if (part->type != PART_DATA && !instance->filter->reads_body)
        note_change(instance);
    return IO_OK;
}

void instance_note_body_change(struct filter_instance *instance)
{
    note_change(instance);
    findings_note(instance->own, &(struct stated_change){.direction = instance->direction,
                                                         .part = CHANGE_BODY,
                                                         .action = CHANGE_CHANGE});
}

static void wake_owner(struct task *task)
{
    task_wake(CONTAINER_OF(task, struct instance_waker, task)->instance->exchange.owner);
}

struct task *waker_task(struct instance_waker *waker, struct filter_instance *instance)
{
    waker->instance = instance;
    waker->task.run = wake_owner;
    return &waker->task;
}

void waker_clear(struct instance_waker *waker)
{
    deadline_clear(&waker->deadline);
    task_cancel(&waker->task);
}

/* ---- The exchange ---- */

static void note_field_changes(struct filter_instance *last, const struct part *part)
{
    if (part->type != PART_HEAD && part->type != PART_TRAILERS)
        return;
    struct span before = last->first->pulled;
    if (last->notes)
        before = buf_span(part->type == PART_HEAD ? &last->notes->heads[last->direction]
                                                  : &last->notes->trailers[last->direction]);
    if (part->payload.data == before.data || (last->notes && span_equal(part->payload, before)))
        return;
    struct stated_change like = {.direction = last->direction,
                                 .part = part->type == PART_HEAD ? CHANGE_HEADER : CHANGE_TRAILER};
    difference_note(last->own, like, before, part->payload);
}

/* A 1xx head is judged by itself, and decides nothing. */
static enum io decide_and_read(struct filter_instance *instance, struct part *part)
{
    struct part head;
    enum io result = instance_pull(instance, &head);
    *part = head;
    if (result != IO_OK || head.type != PART_HEAD)
        return result;
    const struct filter_instance *leader = instance->leader;
    bool applies = leader ? leader->decision == FILTER_APPLIES && !leader->spares_follower
                          : conditions_hold(instance, head.payload);
    if (instance_at_final_head(instance, &head)) {
        instance->decision = applies ? FILTER_APPLIES : FILTER_SKIPS;
        if (leader ? leader->result == RESULT_SKIPPED : !applies)
            instance->result = RESULT_SKIPPED;
    }
    if (!applies && !instance->filter->kind->reads_when_skipped)
        return IO_OK;
    instance->peeked = &head;
    result = instance->filter->kind->read(instance, part);
    instance->peeked = NULL;
    return result;
}

static enum io instance_read(struct exchange *exchange, struct part *part)
{
    struct filter_instance *instance = instance_of(exchange);
    if (instance->own_response)
        return IO_END;
    buf_clear(&instance->out);
    const struct filter_kind *kind = instance->filter->kind;
    enum io result = IO_FAILED;
    if (!instance->failed && instance->decision == FILTER_UNDECIDED)
        result = decide_and_read(instance, part);
    else if (!instance->failed)
        result = instance->decision == FILTER_APPLIES || kind->reads_when_skipped
                     ? kind->read(instance, part)
                     : instance_pull(instance, part);
    instance->failed = result == IO_FAILED;
    if (instance->failed && instance->result < RESULT_REFUSED && !exchange->lower->error.check)
        instance->result = RESULT_ERROR;
    if (result != IO_OK)
        *part = (struct part){0};
    else if (instance->first)
        note_field_changes(instance, part);
    return result;
}

static void instance_write(struct exchange *exchange, const struct part *part)
{
    struct filter_instance *instance = instance_of(exchange);
    if (instance->own_response || (instance->invited && part_is_invitation(part)))
        return;
    observe(instance, part);
    if (instance->is_first && instance->notes && instance->direction == DIRECTION_RESPONSE &&
        part->type == PART_HEAD && !copy(&instance->notes->sent, part->payload)) {
        instance->failed = true;
        fail_memory(&exchange->error);
    }
    exchange_write(exchange->lower, part);
}

static enum io instance_room(struct exchange *exchange)
{
    struct filter_instance *instance = instance_of(exchange);
    return instance->own_response ? IO_END : pass_up(instance, exchange_room(exchange->lower));
}

static void instance_pause(struct exchange *exchange)
{
    struct filter_instance *instance = instance_of(exchange);
    buf_clear(&instance->out);
    if (!instance->busy)
        exchange_pause_lower(exchange);
}

static uint64_t instance_progress(struct exchange *exchange)
{
    struct filter_instance *instance = instance_of(exchange);
    return instance->filter->kind->progress ? instance->filter->kind->progress(instance) : 0;
}

static void instance_close(struct exchange *exchange, const struct error *why)
{
    struct filter_instance *instance = instance_of(exchange);
    struct filter_counters *counters = instance->filter->counters[instance->direction];
    if (counters && instance->has_result)
        filter_metrics_count(counters, instance->result,
                             !instance->own_response && !instance->failed, instance->nanoseconds);
    if (instance->filter->kind->clear)
        instance->filter->kind->clear(instance);
    struct filter_notes *notes =
        instance->notes && instance->notes->first == instance ? instance->notes : NULL;
    exchange_close(exchange->lower, why);
    if (notes)
        notes_free(notes);
    buf_clear(&instance->out);
    buf_clear(&instance->withdrawn);
    state_free(instance, instance->filter->kind->instance_size);
}

static const struct exchange_ops ops = {instance_read,  instance_write,
                                        instance_room,  instance_close,
                                        instance_pause, .progress = instance_progress};

/* ---- Chains ---- */

/* The first instance among `exchange`, which may be NULL, and those below it; or NULL. */
static struct filter_instance *instance_in(const struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &ops);
    return found ? instance_of(found) : NULL;
}

static struct filter_notes *notes_in(const struct exchange *exchange)
{
    return instance_in(exchange) ? instance_in(exchange)->notes : NULL;
}

const struct own_response *filters_response(const struct exchange *exchange)
{
    struct filter_instance *instance = instance_in(exchange);
    while (instance && !instance->own_response)
        instance = instance_in(instance->exchange.lower);
    return instance ? instance->own_response : NULL;
}

struct span filters_held_head(const struct exchange *exchange)
{
    const struct filter_notes *notes = notes_in(exchange);
    return notes ? buf_span(&notes->heads[DIRECTION_REQUEST]) : span_of(NULL, 0);
}

const struct inspection *filters_inspections(const struct exchange *exchange)
{
    return notes_in(exchange) ? notes_in(exchange)->inspections : NULL;
}

static struct filter_instance *leader_of(const struct chain *chain, const struct filter *filter)
{
    if (filter->follows)
        return instance_of(chain->exchange);
    struct filter_instance *twin =
        filter->kind->both_directions ? instance_in(chain->request) : NULL;
    while (twin && twin->filter != filter)
        twin = instance_in(twin->exchange.lower);
    return twin;
}

static bool find_notes(const struct chain *chain, struct filter_instance *instance)
{
    if (chain->first || chain->request)
        instance->notes = chain->first ? chain->first->notes : notes_in(chain->request);
    else if ((instance->notes = calloc(1, sizeof *instance->notes)))
        instance->notes->first = instance;
    return instance->notes;
}

void chain_add(struct chain *chain, const struct filter *filter)
{
    struct exchange *lower = chain->exchange;
    struct filter_instance *instance = lower ? state_new(filter->kind->instance_size) : NULL;
    if (!instance || (chain->needs_notes && !find_notes(chain, instance))) {
        state_free(instance, filter->kind->instance_size);
        exchange_close(lower, NULL);
        chain->exchange = NULL;
        return;
    }
    instance->exchange.ops = &ops;
    instance->exchange.owner = lower->owner;
    instance->exchange.lower = lower;
    instance->filter = filter;
    instance->direction = chain->direction;
    instance->context = chain->context;
    instance->own = chain->own;
    instance->response = RESPONSE_INTERIM;
    instance->leader = leader_of(chain, filter);
    instance->decision = filter->conditions || instance->leader ? FILTER_UNDECIDED : FILTER_APPLIES;
    instance->is_first = !chain->first;
    if (chain->first)
        instance_of(lower)->first = NULL;
    else
        chain->first = instance;
    instance->first = chain->first;
    chain->first->withdraws |= filter->reads_body && chain->direction == DIRECTION_REQUEST;
    chain->exchange = &instance->exchange;
}
