#include "common/audit/record/undo.h"

#include "common/audit/record/difference.h"

enum {
    STEP_DELETE = 1,
    STEP_INSERT = 2,
};

bool fields_hash(struct tagger *tagger, struct span list, struct hashed_fields *hashed,
                 struct error *error)
{
    struct reader reader = reader_of(list);
    hashed->count = 0;
    for (struct field field; hashed->count < FIELDS_MAX && fields_next(&reader, &field);) {
        struct hashed_field *next = &hashed->fields[hashed->count++];
        next->name = field.name;
        if (!tagger_hash(tagger, field.value, next->value_hash, error))
            return false;
    }
    return reader_done(&reader) ||
           fail(error, CHECK_RECORD_FORMAT, "a field list is malformed, or has more than %d fields",
                FIELDS_MAX);
}

bool fields_digest(struct tagger *tagger, const struct hashed_fields *hashed,
                   uint8_t digest[RECORD_DIGEST_SIZE], struct error *error)
{
    struct buf text = {0};
    for (size_t i = 0; i < hashed->count; i++) {
        buf_put_block(&text, 2, hashed->fields[i].name);
        buf_put(&text, span_of(hashed->fields[i].value_hash, RECORD_DIGEST_SIZE));
    }
    bool ok =
        text.failed ? fail_memory(error) : tagger_hash(tagger, buf_span(&text), digest, error);
    buf_clear(&text);
    return ok;
}

/* Pairs of equal fields, which stand in the same order in both lists and need no step. */
struct pairing {
    const struct hashed_fields *before, *after;
    bool before_paired[FIELDS_MAX], after_paired[FIELDS_MAX];
};

static bool same_field(const struct hashed_field *a, const struct hashed_field *b)
{
    return memcmp(a->value_hash, b->value_hash, RECORD_DIGEST_SIZE) == 0 &&
           span_equal(a->name, b->name);
}

static size_t find_name(const struct hashed_fields *list, size_t from, struct span name)
{
    while (from < list->count && !span_equal(list->fields[from].name, name))
        from++;
    return from;
}

static bool kept_its_values(const struct pairing *pairing, struct span name)
{
    const struct hashed_fields *before = pairing->before, *after = pairing->after;
    for (size_t b = 0, a = 0;; b++, a++) {
        b = find_name(before, b, name);
        a = find_name(after, a, name);
        if (b == before->count || a == after->count)
            return b == before->count && a == after->count;
        if (!same_field(&before->fields[b], &after->fields[a]))
            return false;
    }
}

/* Pairs each field with its first twin that crosses no pair made so far. */
static void pair_up(struct pairing *pairing, bool only_kept_names)
{
    const struct hashed_fields *before = pairing->before, *after = pairing->after;
    size_t next = 0;
    for (size_t a = 0; a < after->count; a++) {
        if (pairing->after_paired[a]) {
            while (next < before->count && !pairing->before_paired[next++])
                continue;
            continue;
        }
        if (only_kept_names && !kept_its_values(pairing, after->fields[a].name))
            continue;
        for (size_t b = next; b < before->count && !pairing->before_paired[b]; b++) {
            if (same_field(&before->fields[b], &after->fields[a])) {
                pairing->before_paired[b] = pairing->after_paired[a] = true;
                next = b + 1;
                break;
            }
        }
    }
}

static bool check_name_length(struct span name, struct error *error)
{
    return name.len <= CHANGE_FIELD_MAX ||
           fail(error, CHECK_LIMIT, "cannot change a field whose name is longer than %d bytes",
                CHANGE_FIELD_MAX);
}

bool undo_write(struct buf *out, const struct hashed_fields *before,
                const struct hashed_fields *after, struct error *error)
{
    /* The shortest list of steps may move a field that nobody touched, in order to keep one of a
     * name that was. So untouched names choose first. */
    struct pairing pairing = {.before = before, .after = after};
    pair_up(&pairing, true);
    pair_up(&pairing, false);

    size_t position = 0;
    for (size_t a = 0; a < after->count; a++) {
        if (pairing.after_paired[a]) {
            position++;
            continue;
        }
        if (!check_name_length(after->fields[a].name, error))
            return false;
        buf_put_uint(out, 1, STEP_DELETE);
        buf_put_uint(out, 2, position);
    }
    for (size_t b = 0; b < before->count; b++) {
        if (pairing.before_paired[b])
            continue;
        if (!check_name_length(before->fields[b].name, error))
            return false;
        buf_put_uint(out, 1, STEP_INSERT);
        buf_put_uint(out, 2, b);
        buf_put_block(out, 1, before->fields[b].name);
        buf_put(out, span_of(before->fields[b].value_hash, RECORD_DIGEST_SIZE));
    }
    return !out->failed || fail_memory(error);
}

static struct touched_field *find_touched(struct touched_fields *touched, struct span name)
{
    for (size_t i = 0; i < touched->count; i++)
        if (span_equal(touched->fields[i].name, name))
            return &touched->fields[i];
    return NULL;
}

static bool touch(struct touched_fields *touched, struct span name)
{
    if (!find_touched(touched, name))
        touched->fields[touched->count++] = (struct touched_field){.name = name};
    return change_field_valid(name);
}

static bool apply_step(struct reader *undo, struct hashed_fields *hashed,
                       struct touched_fields *touched)
{
    uint64_t step = read_uint(undo, 1);
    size_t position = (size_t)read_uint(undo, 2);
    if (position > hashed->count)
        return false;
    struct hashed_field *field = hashed->fields + position;
    size_t following = hashed->count - position;
    if (step == STEP_DELETE && following > 0) {
        struct span name = field->name;
        memmove(field, field + 1, (following - 1) * sizeof *field);
        hashed->count--;
        return touch(touched, name);
    }
    if (step == STEP_INSERT && hashed->count < FIELDS_MAX) {
        memmove(field + 1, field, following * sizeof *field);
        hashed->count++;
        field->name = read_block(undo, 1);
        read_into(undo, field->value_hash, RECORD_DIGEST_SIZE);
        return touch(touched, field->name);
    }
    return false;
}

static void index_hashed(const struct hashed_fields *hashed, struct field_array *array)
{
    array->count = hashed->count;
    for (size_t i = 0; i < hashed->count; i++)
        array->fields[i] = (struct field){
            hashed->fields[i].name, span_of(hashed->fields[i].value_hash, RECORD_DIGEST_SIZE)};
}

/* Leaves the fields of the names that have no action. */
static void drop_acted_on(struct field_array *array, struct touched_fields *touched)
{
    size_t kept = 0;
    for (size_t i = 0; i < array->count; i++) {
        const struct touched_field *field = find_touched(touched, array->fields[i].name);
        if (!field || !field->action)
            array->fields[kept++] = array->fields[i];
    }
    array->count = kept;
}

/* Steps can be padded, so they only say which names to look at. */
static void name_actions(const struct hashed_fields *input, const struct hashed_fields *output,
                         struct touched_fields *touched)
{
    struct field_array before, after;
    index_hashed(input, &before);
    index_hashed(output, &after);
    for (size_t i = 0; i < touched->count; i++) {
        enum change_action action;
        if (difference_of(touched->fields[i].name, &before, &after, &action))
            touched->fields[i].action = action;
    }

    /* What is left are the same fields in both. One that the steps took elsewhere was changed. */
    drop_acted_on(&before, touched);
    drop_acted_on(&after, touched);
    for (size_t i = 0; i < before.count && i < after.count; i++) {
        struct touched_field *moved = find_touched(touched, before.fields[i].name);
        if (moved && !span_equal(moved->name, after.fields[i].name))
            moved->action = CHANGE_CHANGE;
    }

    size_t kept = 0;
    for (size_t i = 0; i < touched->count; i++)
        if (touched->fields[i].action)
            touched->fields[kept++] = touched->fields[i];
    touched->count = kept;
}

bool undo_apply(struct span undo, struct hashed_fields *hashed, struct touched_fields *touched)
{
    struct hashed_fields output;
    output.count = hashed->count;
    memcpy(output.fields, hashed->fields, hashed->count * sizeof output.fields[0]);
    struct reader reader = reader_of(undo);
    touched->count = 0;
    for (size_t steps = 0; steps < UNDO_STEPS_MAX && reader_more(&reader); steps++)
        if (!apply_step(&reader, hashed, touched))
            return false;
    name_actions(hashed, &output, touched);
    return reader_done(&reader);
}
