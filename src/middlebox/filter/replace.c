/* The filter that replaces text in a body as it streams by. */
#include "middlebox/filter/kinds.h"

#include "middlebox/filter/body.h"
#include "middlebox/filter/sealed.h"

enum {
    REPLACE_FIND_MAX = 1024, /* fewer bytes than this are ever held back */
};

struct replacer {
    struct filter_instance instance;
    struct buf held;   /* the end of the body so far, which could still begin a match */
    struct buf joined; /* what was held, and then the payload of `input` */

    bool measured;      /* the body's length is known, */
    uint64_t remaining; /* and this much of it is yet to come */

    /* Nothing is pulled until `input` has been answered, so spans into it stay valid. */
    bool led; /* the part that has to come first for `input` has been given */
    struct part input;
    struct buf postponed;             /* output that waits behind the warning */
    struct span literal, replacement; /* to be output next, in this order */
    struct span unsearched;
};

/* ---- Which bodies can be searched ---- */

static bool check_searchable(const struct filter_instance *instance, struct span head,
                             struct error *error)
{
    const char *message = direction_name(instance->direction);
    bool request = instance->direction == DIRECTION_REQUEST;
    struct span coding;
    if (body_is_coded(instance, head, &coding))
        return fail(
            error, CHECK_FILTER, "replace-body cannot search a %s with content-encoding %.*s: %s",
            message, SPAN_ARGS(span_first(coding, 32)),
            request ? "send it uncompressed; gzip, deflate, br and zstd are decoded with "
                      "--allow request-header:content-encoding"
                    : "turn off compression at the server, or issue the middlebox's "
                      "certificate with --allow request-header:accept-encoding; gzip, deflate, "
                      "br and zstd are decoded with --allow response-header:content-encoding");
    if (body_is_range(instance, head))
        return fail(error, CHECK_FILTER, "replace-body cannot search a %s that is a range: %s",
                    message,
                    request ? "send the whole body"
                            : "ask for the whole body, or issue the middlebox's certificate with "
                              "--allow request-header:range");
    return true;
}

static enum io read_searchable(struct filter_instance *instance, struct part *part)
{
    enum io result = instance_pull(instance, part);
    if (result == IO_OK && instance_at_final_head(instance, part) && body_follows(instance, part) &&
        !check_searchable(instance, part->payload, &instance->exchange.error))
        return IO_FAILED;
    return result;
}

/* ---- Replacing ---- */

/* The length of the longest end of `text` that `find` starts with, short of all of `find`. */
static size_t overlap(struct span text, struct span find)
{
    for (size_t len = text.len < find.len ? text.len : find.len - 1; len > 0; len--)
        if (memcmp(text.data + text.len - len, find.data, len) == 0)
            return len;
    return 0;
}

/* Moves on to the next match, or to the end of the input. */
static void search(struct replacer *replacer)
{
    const struct replace_settings *settings = replacer->instance.filter->settings;
    struct span text = replacer->unsearched;
    const uint8_t *match = memmem(text.data, text.len, settings->find.data, settings->find.len);
    if (match) {
        replacer->literal = span_first(text, (size_t)(match - text.data));
        replacer->replacement = settings->with;
        if (!span_equal(settings->find, settings->with))
            instance_note_body_change(&replacer->instance);
        replacer->unsearched = span_after(text, replacer->literal.len + settings->find.len);
        return;
    }
    size_t hold =
        replacer->input.end || replacer->input.last_data ? 0 : overlap(text, settings->find);
    replacer->literal = span_first(text, text.len - hold);
    buf_put(&replacer->held, span_after(text, replacer->literal.len));
    replacer->unsearched = span_of(NULL, 0);
}

/* Fills `out` up to PART_MAX. True if that leaves nothing of the input. */
static bool fill(struct replacer *replacer)
{
    struct buf *out = &replacer->instance.out;
    while (!out->failed) {
        struct span *next = replacer->literal.len ? &replacer->literal : &replacer->replacement;
        if (next->len) {
            struct span fitting = span_first(*next, PART_MAX - buf_len(out));
            if (!fitting.len)
                return false;
            buf_put(out, fitting);
            *next = span_after(*next, fitting.len);
        } else if (replacer->unsearched.len) {
            search(replacer);
        } else {
            return true;
        }
    }
    return false;
}

/* What does not fit in the input's own record is inserted after it, so that the far end has
 * verified the input before it releases anything made of it. Only a record that ends the message
 * has to go last. Whatever goes before that is led by an empty insertion, as a warning. */
static enum io answer_input(struct replacer *replacer, struct part *part)
{
    struct filter_instance *instance = &replacer->instance;
    const struct part *input = &replacer->input;
    bool is_data = input->type == PART_DATA;
    if (buf_len(&replacer->postponed))
        instance->out = buf_take(&replacer->postponed);
    bool done = fill(replacer);
    instance->out.failed |= replacer->held.failed || replacer->joined.failed;
    bool own_record = input->end ? done && (is_data || !buf_len(&instance->out)) : !replacer->led;
    if (input->end && input->record && !own_record && !replacer->led && !instance->out.failed)
        replacer->postponed = buf_take(&instance->out);
    *part = own_record ? *input : (struct part){.type = PART_DATA};
    replacer->led = replacer->instance.busy = input->end ? !own_record : !done;
    part->last_data = input->last_data && !replacer->instance.busy;
    if (!replacer->instance.busy)
        buf_clear(&replacer->joined);
    return part->type == PART_DATA || instance->out.failed ? instance_give(instance, part) : IO_OK;
}

/* A body's last bytes need not wait for a match. More than the head allowed would get past us. */
static bool count_input(struct replacer *replacer, struct part *part, size_t len)
{
    if (!replacer->measured)
        return true;
    if (len > replacer->remaining)
        return fail(&replacer->instance.exchange.error, CHECK_FILTER,
                    "replace-body was given more body than its content-length");
    replacer->remaining -= len;
    part->last_data = !replacer->remaining;
    return true;
}

static enum io take_input(struct replacer *replacer, struct part *part)
{
    struct span bytes = part->type == PART_DATA ? part->payload : span_of(NULL, 0);
    if (!count_input(replacer, part, bytes.len))
        return IO_FAILED;
    part->inspected |= part->type == PART_DATA;
    replacer->input = *part;
    replacer->unsearched = bytes;
    if (buf_len(&replacer->held)) {
        replacer->joined = buf_take(&replacer->held);
        buf_put(&replacer->joined, bytes);
        replacer->unsearched = buf_span(&replacer->joined);
    } else if (bytes.len && bytes.len <= PART_MAX) {
        search(replacer);
        if (replacer->literal.len == bytes.len) {
            replacer->literal.len = 0;
            return IO_OK; /* untouched, and so not even copied */
        }
    }
    replacer->instance.busy = true;
    return answer_input(replacer, part);
}

/* The length is not known until the body has passed. A HEAD or 304 response loses it too, as it
 * would be that of the body before the change. */
static enum io drop_length(struct replacer *replacer, struct part *head)
{
    struct filter_instance *instance = &replacer->instance;
    /* An earlier writer could make it end in the middle of a match. */
    replacer->measured = body_follows(instance, head) && !head->rewritten &&
                         fields_find_number(head->payload, "content-length", &replacer->remaining);
    if (!body_follows(instance, head) && !body_is_absent(instance))
        return IO_OK;
    fields_copy_without(&instance->out, head->payload, "content-length");
    return instance_give(instance, head);
}

static enum io read_next(struct replacer *replacer, struct part *part)
{
    struct filter_instance *instance = &replacer->instance;
    if (replacer->instance.busy)
        return answer_input(replacer, part);
    enum io result = read_searchable(instance, part);
    if (result != IO_OK || part->type == PART_RECEIPT)
        return result;
    if (body_is_tunnel(instance)) {
        if (!buf_len(&replacer->held))
            return IO_OK;
        return fail_io(
            &instance->exchange.error, CHECK_FILTER,
            "replace-body took bytes sent before the 101 for a body: wait for the response "
            "before using an upgraded connection");
    }
    if (part->type == PART_HEAD)
        return instance_at_final_head(instance, part) ? drop_length(replacer, part) : IO_OK;
    return take_input(replacer, part);
}

/* Of an earlier filter's insertion nothing may be left, and that would pass for a warning. */
static bool is_emptied_insertion(const struct replacer *replacer, const struct part *part)
{
    return part->type == PART_DATA && !part->payload.len && !part->end && !part->record &&
           !replacer->input.record && replacer->input.payload.len &&
           !body_is_tunnel(&replacer->instance);
}

static const struct sealed_part *changes_sealed(const struct filter *filter,
                                                const struct seals *seals)
{
    return sealed_body(seals, filter->direction);
}

/* The head does not tell whether a sealed body is empty. */
static enum io pass_if_empty(struct filter_instance *instance, struct part *part,
                             const struct sealed_part *sealed)
{
    enum io result = instance_pull(instance, part);
    if (result != IO_OK || body_is_tunnel(instance) || !content_size(instance, part))
        return result;
    fail_sealed(&instance->exchange.error, instance->filter->kind->name, span_of(NULL, 0), sealed);
    return IO_FAILED;
}

static enum io read_replaced(struct filter_instance *instance, struct part *part)
{
    struct replacer *replacer = CONTAINER_OF(instance, struct replacer, instance);
    const struct sealed_part *sealed = changes_sealed(instance->filter, instance->context->seals);
    if (sealed)
        return pass_if_empty(instance, part, sealed);
    enum io result;
    do
        result = read_next(replacer, part);
    while (result == IO_OK && is_emptied_insertion(replacer, part));
    return result;
}

static void clear(struct filter_instance *instance)
{
    struct replacer *replacer = CONTAINER_OF(instance, struct replacer, instance);
    buf_clear(&replacer->held);
    buf_clear(&replacer->postponed);
    buf_clear(&replacer->joined);
}

static void configure(struct filter *filter, struct node node, const struct grant *grant)
{
    struct replace_settings *settings = config_alloc(node.config, 1, sizeof *settings);
    if (!settings)
        return;
    filter->settings = settings;
    filter->direction = filter_direction(node);
    filter->needs_notes = filter->reads_body = true;
    struct node find = node_require(node, "find");
    settings->find = span_text(node_text(find, ""));
    settings->with = span_text(node_text(node_require(node, "with"), ""));
    if (!settings->find.len || settings->find.len > REPLACE_FIND_MAX)
        node_fail_named(find, "find must have 1 to %d bytes", REPLACE_FIND_MAX);
    if (!grant_allows_body(grant, filter->direction))
        node_fail(node, "the certificate does not permit this %s: issue it with --allow %s-body",
                  filter->kind->name, direction_name(filter->direction));
}

const struct filter_kind replace_body = {
    .name = "replace-body",
    .instance_size = sizeof(struct replacer),
    .configure = configure,
    .read = read_replaced,
    .changes_sealed = changes_sealed,
    .clear = clear,
};
