#include "middlebox/inspect/rewrite.h"

#include "common/audit/record/difference.h"
#include "common/audit/record/verifier.h"
#include "middlebox/filter/body.h"
#include "middlebox/filter/sealed.h"

static bool may_change(const struct inspector *inspector, struct span name)
{
    return grant_allows_field(inspector_settings(inspector)->grant,
                              inspector->responder.instance.direction, name);
}

/* An earlier writer's warning says that what follows it was made from the last record. */
void rewrite_note_part(struct inspector *inspector, const struct part *part)
{
    bool data = part->type == PART_DATA;
    bool warning = data && !part->end && !part->payload.len && !part->rewritten &&
                   !(part->record && part->record->payload.len);
    inspector->end_is_input |= warning || buf_len(&inspector->trailers) ||
                               (data && part->end && part->record && part->record->payload.len);
}

/* Whether the new body may be made from a forged last record. That takes an earlier middlebox, and
 * a warning helps only if both ends are current. */
static bool needs_warning(const struct inspector *inspector)
{
    const struct filter_instance *instance = &inspector->responder.instance;
    const struct path *path = instance->context->path;
    if (!inspector->end_is_input || instance->context->drops_claims)
        return false;
    if (!path)
        return true;
    size_t beside_source = instance->direction == DIRECTION_REQUEST ? 1 : path->count - 2;
    return path->self != beside_source && path->parties[0].current &&
           path->parties[path->count - 1].current;
}

bool rewrite_body(struct inspector *inspector, struct error *error)
{
    struct inspector_verdict *verdict = &inspector->verdict;
    const struct filter_instance *instance = &inspector->responder.instance;
    const struct sealed_part *sealed = sealed_body(instance->context->seals, instance->direction);
    if (sealed)
        return fail_sealed(error, "it", span_of(NULL, 0), sealed);
    if (!inspector->shows || inspector->parts == 1 ||
        body_is_absent(&inspector->responder.instance))
        return fail(error, CHECK_FILTER, "it gave a body to a message that was shown with none");
    if (needs_warning(inspector) && spool_length(verdict->body) > HELD_MAX)
        return fail(
            error, CHECK_LIMIT,
            "its new body has more than %d bytes, and depends on the message's last record, "
            "such as trailers",
            HELD_MAX);
    struct buf *head = &inspector->new_head;
    if (!buf_len(head))
        buf_put(head, buf_span(&inspector->head));
    struct span length;
    uint64_t before;
    if (fields_find(buf_span(head), "content-length", &length) &&
        !(span_to_number(length, &before) && before == spool_length(verdict->body))) {
        fields_remove(head, "content-length");
        if (may_change(inspector, span_text("content-length")))
            fields_add_number(head, "content-length", spool_length(verdict->body));
    }
    /* A body that was shown as it is, and came back under the same coding, leaves that alone. */
    if (!span_equal(buf_span(&verdict->codings),
                    buf_span(&inspector->responder.instance.notes
                                  ->codings[inspector->responder.instance.direction]))) {
        fields_remove(head, "content-encoding");
        buf_put(head, buf_span(&verdict->codings));
    }
    inspector->rewriter = (struct rewriter){.active = true, .reader.spool = verdict->body};
    verdict->body = NULL;
    return (!head->failed && !verdict->codings.failed) || fail_memory(error);
}

bool rewrite_is_permitted(const struct inspector *inspector, struct error *error)
{
    enum direction direction = inspector->responder.instance.direction;
    const struct seals *seals = inspector->responder.instance.context->seals;
    const char *lacks = "its change is not permitted: the certificate lacks --allow";
    if (inspector->rewriter.active &&
        !grant_allows_body(inspector_settings(inspector)->grant, direction))
        return fail(error, CHECK_FILTER, "%s %s-body", lacks, direction_name(direction));
    struct field_array lists[2];
    field_array_read(buf_span(&inspector->head), &lists[0]);
    field_array_read(buf_span(&inspector->new_head), &lists[1]);
    for (const struct field_array *list = lists; list < lists + COUNT_OF(lists); list++) {
        for (size_t i = 0; i < list->count; i++) {
            struct span name = list->fields[i].name;
            enum change_action action;
            if (!difference_of(name, &lists[0], &lists[1], &action))
                continue;
            const struct sealed_part *sealed =
                sealed_against(seals, direction, name, action == CHANGE_REMOVE);
            if (sealed)
                return fail_sealed(error, "it", name, sealed);
            if (!may_change(inspector, name) &&
                !(inspector->rewriter.active && span_is(name, "content-length")))
                return fail(error, CHECK_FILTER, "%s %s-header:%.*s", lacks,
                            direction_name(direction),
                            SPAN_ARGS(span_first(name, CHANGE_FIELD_MAX)));
        }
    }
    return true;
}

/* The new body is made of all the old records, any of which may be forged. So those go first,
 * emptied, and are verified before any of it arrives. Only the last has to follow it, behind a
 * warning unless it is empty. */
static enum io next_of_old(struct inspector *inspector, struct part *part, struct error *error)
{
    struct rewriter *rewriter = &inspector->rewriter;
    enum io result;
    do
        result = hold_next(&inspector->hold, inspector_task(inspector), part, error);
    while (result == IO_OK && part->type == PART_DATA && !part->record && !part->end);
    if (result != IO_OK)
        return result;
    part->last_data = false;
    if (part->type == PART_DATA)
        part->payload.len = 0;
    if (part->end) {
        rewriter->at_last = true;
        rewriter->last = *part;
        rewriter->warns = spool_left(&rewriter->reader) && needs_warning(inspector);
    }
    return IO_OK;
}

enum io rewrite_next(struct inspector *inspector, struct part *part, struct error *error)
{
    struct rewriter *rewriter = &inspector->rewriter;
    enum io result;
    if (!rewriter->at_last &&
        ((result = next_of_old(inspector, part, error)) != IO_OK || !part->end))
        return result;
    *part = (struct part){.type = PART_DATA};
    if (rewriter->warns) {
        rewriter->warns = false;
        return IO_OK;
    }
    if (!spool_left(&rewriter->reader)) {
        *part = rewriter->last;
        rewriter->at_last = false;
        return IO_OK;
    }
    result =
        spool_peek(&rewriter->reader, PART_MAX, inspector_task(inspector), &part->payload, error);
    rewriter->reader.offset += part->payload.len;
    return result;
}

void rewriter_clear(struct rewriter *rewriter)
{
    spool_reader_clear(&rewriter->reader);
    spool_close(rewriter->reader.spool);
    *rewriter = (struct rewriter){0};
}
