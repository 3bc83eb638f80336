#include "common/audit/record/writer.h"

#include "common/audit/record/undo.h"

/* The storage that an entry points into. */
struct draft {
    uint8_t input[RECORD_DIGEST_SIZE], output[RECORD_DIGEST_SIZE];
    struct buf undo;
};

static enum entry_kind kind_for(const struct record_writer *writer, const struct part *part)
{
    if (!part->record)
        return ENTRY_SOURCE;
    struct span before = part->record->payload, after = part->payload;
    if ((before.data != after.data || before.len != after.len) && !span_equal(before, after))
        return ENTRY_WRITE;
    return part->inspected || writer->witness ? ENTRY_WITNESS : ENTRY_PASS;
}

static bool draft_fields(struct tagger *tagger, const struct part *part, bool changed,
                         struct draft *draft, struct error *error)
{
    struct hashed_fields before, after;
    if (!fields_hash(tagger, part->payload, &after, error) ||
        !fields_digest(tagger, &after, draft->output, error))
        return false;
    return !changed || (fields_hash(tagger, part->record->payload, &before, error) &&
                        fields_digest(tagger, &before, draft->input, error) &&
                        undo_write(&draft->undo, &before, &after, error));
}

static bool draft_bytes(struct tagger *tagger, const struct part *part, bool changed,
                        struct draft *draft, struct error *error)
{
    return tagger_hash(tagger, part->payload, draft->output, error) &&
           (!changed || tagger_hash(tagger, part->record->payload, draft->input, error));
}

bool record_write(struct record_writer *writer, const struct part *part, struct buf *out,
                  struct error *error)
{
    const struct record *record = part->record;
    if (record && (record->type != part->type || record->end != part->end))
        return fail(error, CHECK_INTERNAL, "a record's type and end cannot be changed");
    struct span log = record ? record->log : span_of(NULL, 0);
    struct log_entry entry = {.kind = kind_for(writer, part)};
    if (entry.kind == ENTRY_PASS)
        return record_write_entry(writer, part, log, &entry, out, error);

    struct draft draft = {0};
    bool ok = (record_has_fields(part->type) ? draft_fields : draft_bytes)(
        writer->tagger, part, entry.kind == ENTRY_WRITE, &draft, error);
    entry.input = span_of(draft.input, sizeof draft.input);
    entry.output = span_of(draft.output, sizeof draft.output);
    entry.undo = buf_span(&draft.undo);
    ok = ok && record_write_entry(writer, part, log, &entry, out, error);
    buf_clear(&draft.undo);
    return ok;
}

static bool append_record(struct record_writer *writer, const struct part *part, struct span log,
                          struct span stated, struct buf *out, struct error *error)
{
    size_t log_len = log.len + stated.len + RECORD_TAG_SIZE;
    if (log_len > RECORD_LOG_MAX || part->payload.len > PART_MAX)
        return fail(error, CHECK_LIMIT,
                    "a record would have more than %d bytes of payload or %d of log", PART_MAX,
                    RECORD_LOG_MAX);
    struct tag_input input = {
        .number = writer->number,
        .count = writer->count++,
        .type = part->type,
        .end = part->end,
        .entry = stated,
        .previous = span_after(log, log.len > RECORD_TAG_SIZE ? log.len - RECORD_TAG_SIZE : 0),
    };
    uint8_t tag[RECORD_TAG_SIZE];
    if (!tag_make(writer->tagger->send, &input, tag, error))
        return false;
    record_write_header(out, part->type, part->end, log_len, part->payload.len);
    buf_put(out, log);
    buf_put(out, stated);
    buf_put(out, span_of(tag, sizeof tag));
    return !out->failed || fail_memory(error);
}

bool record_write_entry(struct record_writer *writer, const struct part *part, struct span log,
                        const struct log_entry *entry, struct buf *out, struct error *error)
{
    struct buf stated = {0};
    entry_write(&stated, entry);
    bool ok = stated.failed ? fail_memory(error)
                            : append_record(writer, part, log, buf_span(&stated), out, error);
    buf_clear(&stated);
    return ok;
}
