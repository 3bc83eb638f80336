/* The step of replace-body that undoes a body's content coding as it streams by. */
#include "middlebox/filter/kinds.h"

#include "common/http/decoder.h"
#include "middlebox/filter/body.h"

enum {
    DECODED_FREE = 64 * 1024 * 1024, /* what any body may decode to, */
    DECODED_RATIO = 200,             /* and so much more for each of its bytes */
    STEPS_IN_TURN = 16,              /* then other tasks have theirs */
};

struct decoding {
    struct filter_instance instance;
    struct decoder *decoder; /* NULL for a body that is left as it is */
    uint64_t taken;
    unsigned steps;

    /* Nothing is pulled while the instance is busy, so spans into `input` stay valid. */
    struct part input;
    struct span rest;
    bool led; /* the part that has to come first for `input` has been given */
    bool drained;
};

_Static_assert((size_t)DECODER_STEP <= PART_MAX, "a step's output has to fit a record");

static enum io take_head(struct decoding *decoding, struct part *head)
{
    struct filter_instance *instance = &decoding->instance;
    struct codings codings;
    struct error ignored; /* replace-body refuses what is left coded */
    if (!body_codings(instance, head->payload, &codings, &ignored) || !codings.count ||
        body_is_tunnel(instance) || body_is_range(instance, head->payload) ||
        seals_hide_body(instance->context->seals, instance->direction))
        return IO_OK;
    if (!(decoding->decoder = decoder_new(&codings)) ||
        !instance_note_coding(instance, span_of(NULL, 0)))
        return fail_io_memory(&instance->exchange.error);
    fields_copy_without(&instance->out, head->payload, "content-encoding");
    if (body_follows(instance, head))
        fields_remove(&instance->out, "content-length");
    return instance_give(instance, head);
}

static enum io refuse(struct filter_instance *instance)
{
    error_prefix(&instance->exchange.error, "replace-body cannot search the %s",
                 direction_name(instance->direction));
    return IO_FAILED;
}

/* As in replace.c, what is made of a record goes in it and after it; but before one that ends the
 * message, and then behind a warning. IO_END if there is nothing to give yet. */
static enum io answer_input(struct decoding *decoding, struct part *part)
{
    struct filter_instance *instance = &decoding->instance;
    const struct part *input = &decoding->input;
    bool leads = !decoding->led;
    decoding->led = true;
    *part = (struct part){.type = PART_DATA};
    if (input->end && leads && input->record && decoding->rest.len)
        return IO_OK;
    if (input->end && decoding->drained) {
        instance->busy = false;
        *part = *input;
        if (part->type == PART_DATA)
            part->payload.len = 0;
        return decoder_finish(decoding->decoder, &instance->exchange.error) ? IO_OK
                                                                            : refuse(instance);
    }
    enum decoder_result result =
        decoder_run(decoding->decoder, &decoding->rest, &instance->out,
                    DECODED_FREE + DECODED_RATIO * decoding->taken, &instance->exchange.error);
    if (result == DECODER_FAILED)
        return refuse(instance);
    decoding->drained = result == DECODER_HUNGRY;
    instance->busy = input->end || !decoding->drained;
    if (leads && !input->end)
        *part = *input;
    part->payload = buf_span(&instance->out);
    return part->payload.len || part->record ? IO_OK : IO_END;
}

/* Leaves the instance busy if the part has to be decoded. */
static enum io take_input(struct decoding *decoding, struct part *part)
{
    struct filter_instance *instance = &decoding->instance;
    enum io result = instance_pull(instance, part);
    if (result == IO_OK && instance_at_final_head(instance, part))
        return take_head(decoding, part);
    struct span bytes = part->type == PART_DATA ? part->payload : span_of(NULL, 0);
    if (result != IO_OK || !decoding->decoder || !(bytes.len || part->end))
        return result;
    if (bytes.len)
        instance_note_body_change(instance);
    part->inspected = instance->busy = true;
    part->last_data = decoding->led = false;
    decoding->input = *part;
    decoding->rest = bytes;
    decoding->drained = !bytes.len;
    decoding->taken += bytes.len;
    return IO_OK;
}

static enum io read_part(struct filter_instance *instance, struct part *part)
{
    struct decoding *decoding = CONTAINER_OF(instance, struct decoding, instance);
    for (;;) {
        enum io result = instance->busy ? IO_OK : take_input(decoding, part);
        if (!instance->busy)
            return result;
        if (++decoding->steps % STEPS_IN_TURN == 0) {
            task_wake(instance->exchange.owner);
            return IO_WAIT;
        }
        if ((result = answer_input(decoding, part)) != IO_END)
            return result;
    }
}

static void clear(struct filter_instance *instance)
{
    decoder_free(CONTAINER_OF(instance, struct decoding, instance)->decoder);
}

const struct filter_kind decode_body = {
    .name = "replace-body",
    .instance_size = sizeof(struct decoding),
    .read = read_part,
    .clear = clear,
};
