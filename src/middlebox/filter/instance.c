#include "middlebox/filter/instance.h"

#include <stdlib.h>

#include "common/audit/record/difference.h"

enum direction filter_direction(struct node node)
{
    static const char *const directions[] = {"request", "response", NULL};
    return node_choice(node_require(node, "in"), directions, 0) ? DIRECTION_RESPONSE
                                                                : DIRECTION_REQUEST;
}

static struct stage *stage_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct stage, exchange);
}

/* Heads are valid already, so a pseudo-field tells which direction one belongs to. */
static void observe(struct stage *stage, const struct part *part)
{
    struct head head = {0};
    struct span text;
    uint64_t status;
    if (part->type != PART_HEAD)
        return;
    if (fields_find(part->payload, ":status", &text) && span_to_number(text, &status)) {
        stage->response = response_kind_of(stage->request, (unsigned)status);
    } else if (fields_find(part->payload, ":method", &head.method)) {
        fields_find(part->payload, ":protocol", &head.protocol);
        stage->request = request_kind_of(&head);
    }
}

static enum io pass_up(struct stage *stage, enum io result)
{
    return stage->failed ? result : exchange_pass_up(&stage->exchange, result);
}

enum io stage_pull(struct stage *stage, struct part *part)
{
    enum io result = exchange_read(stage->exchange.lower, part);
    if (result == IO_OK) {
        observe(stage, part);
        stage->pulled = part->payload;
        part->inspected |= part->type == PART_HEAD;
    }
    return pass_up(stage, result);
}

bool stage_at_final_head(const struct stage *stage, const struct part *part)
{
    return part->type == PART_HEAD &&
           (stage->filter->direction == DIRECTION_REQUEST || stage->response != RESPONSE_INTERIM);
}

enum io stage_give(struct stage *stage, struct part *part)
{
    if (stage->out.failed) {
        fail_memory(&stage->exchange.error);
        return IO_FAILED;
    }
    if (!span_equal(buf_span(&stage->out), part->payload))
        part->payload = buf_span(&stage->out);
    return IO_OK;
}

void stage_note_body_change(struct stage *stage)
{
    findings_note(stage->own, &(struct stated_change){.direction = stage->filter->direction,
                                                      .part = CHANGE_BODY,
                                                      .action = CHANGE_CHANGE});
}

static void note_field_changes(struct stage *last, const struct part *part)
{
    if ((part->type != PART_HEAD && part->type != PART_TRAILERS) ||
        part->payload.data == last->first->pulled.data)
        return;
    struct stated_change like = {.direction = last->filter->direction,
                                 .part = part->type == PART_HEAD ? CHANGE_HEADER : CHANGE_TRAILER};
    difference_note(last->own, like, last->first->pulled, part->payload);
}

static enum io stage_read(struct exchange *exchange, struct part *part)
{
    struct stage *stage = stage_of(exchange);
    if (stage->own_response)
        return IO_END;
    buf_clear(&stage->out);
    enum io result = stage->failed ? IO_FAILED : stage->filter->kind->read(stage, part);
    stage->failed = result == IO_FAILED;
    if (result != IO_OK)
        *part = (struct part){0};
    else if (stage->first)
        note_field_changes(stage, part);
    return result;
}

static void stage_write(struct exchange *exchange, const struct part *part)
{
    observe(stage_of(exchange), part);
    exchange_write(exchange->lower, part);
}

static enum io stage_room(struct exchange *exchange)
{
    return pass_up(stage_of(exchange), exchange_room(exchange->lower));
}

static void stage_close(struct exchange *exchange, const struct error *why)
{
    struct stage *stage = stage_of(exchange);
    exchange_close(exchange->lower, why);
    if (stage->filter->kind->clear)
        stage->filter->kind->clear(stage);
    buf_clear(&stage->out);
    free(stage);
}

static const struct exchange_ops ops = {stage_read, stage_write, stage_room, stage_close};

const struct own_response *filters_response(const struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &ops);
    while (found && !stage_of(found)->own_response)
        found = exchange_find(found->lower, &ops);
    return found ? stage_of(found)->own_response : NULL;
}

void chain_add(struct chain *chain, const struct filter *filter)
{
    struct exchange *lower = chain->exchange;
    struct stage *stage = lower ? calloc(1, filter->kind->stage_size) : NULL;
    if (!stage) {
        exchange_close(lower, NULL);
        chain->exchange = NULL;
        return;
    }
    stage->exchange.ops = &ops;
    stage->exchange.owner = lower->owner;
    stage->exchange.lower = lower;
    stage->filter = filter;
    stage->context = chain->context;
    stage->own = chain->own;
    stage->response = RESPONSE_INTERIM;
    if (chain->first)
        stage_of(lower)->first = NULL;
    else
        chain->first = stage;
    stage->first = chain->first;
    chain->exchange = &stage->exchange;
}
