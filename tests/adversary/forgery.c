#include "adversary/forgery.h"

#include "common/audit/record/undo.h"
#include "support/talk.h"

enum {
    PASS_SIZE = 1 + RECORD_TAG_SIZE,
    WITNESS_SIZE = PASS_SIZE + RECORD_DIGEST_SIZE,
};

struct copy copy_of(enum part_type type, bool end, struct span log, struct span payload)
{
    struct copy copy = {.type = type, .end = end};
    buf_put(&copy.log, log);
    buf_put(&copy.payload, payload);
    return copy;
}

void copy_clear(struct copy *copy)
{
    buf_clear(&copy->log);
    buf_clear(&copy->payload);
}

/* ---- Payloads ---- */

/* Without a value the field is removed, and without a name the whole list is replaced. */
struct edit {
    const char *name, *value;
};

static void apply_edit(struct edit edit, struct span list, struct buf *out)
{
    if (!edit.name) {
        *out = talk_fields(edit.value);
    } else if (!edit.value) {
        fields_copy_without(out, list, edit.name);
    } else if (edit.name[0] == ':' && !fields_find(list, edit.name, NULL)) {
        fields_add_text(out, edit.name, edit.value);
        buf_put(out, list);
    } else {
        fields_copy_setting(out, list, edit.name, span_text(edit.value));
    }
}

static void forge_fields(struct game *game, enum direction direction, struct span list,
                         bool disguise, struct buf *out)
{
    enum {
        DISGUISES = 4 /* so many of each direction's come first, led by that of a tunnel */
    };
    static const struct edit edits[][12] = {
        [DIRECTION_REQUEST] = {{NULL, ":method CONNECT\n:authority origin.test:22"},
                               {":path", "/admin/x"},
                               {":path", "/page"},
                               {":method", "HEAD"},
                               {":protocol", "websocket"},
                               {"range", "bytes=0-9"},
                               {"if-none-match", "*"},
                               {"x-token", "stolen"},
                               {"x-role", "admin"},
                               {"content-length", NULL},
                               {"content-length", "20"},
                               {DECLARATION_FIELD, "00"}},
        [DIRECTION_RESPONSE] = {{":status", "101"},
                                {":status", "204"},
                                {":status", "403"},
                                {":status", "200"},
                                {":status", "206"},
                                {"x-token", "stolen"},
                                {"x-id", NULL},
                                {"location", "https://elsewhere.test/"},
                                {"content-length", NULL},
                                {"content-length", "20"},
                                {ANSWER_FIELD, NULL},
                                {ANSWER_FIELD, "00"}},
    };
    size_t count = !disguise ? COUNT_OF(edits[0]) : choose(game, 2) ? DISGUISES : 1;
    apply_edit(edits[direction][choose(game, count)], list, out);
}

static void forge_data(struct game *game, struct span data, bool disguise, struct buf *out)
{
    if (disguise && choose(game, 2)) {
        buf_put_text(out, "harmless");
        return;
    }
    switch (choose(game, 5)) {
    case 0:
        buf_put_text(out, choose(game, 3) == 2 ? "an evil virus" : "an evil secret");
        break;
    case 1: /* of the same length */
        buf_put(out, span_first(span_text("evil"), data.len));
        buf_put(out, span_after(data, strlen("evil")));
        break;
    case 2:
        break;
    default: /* more than a record holds, once a redactor has been at it */
        while (buf_len(out) + strlen("evil secret ") <= PART_MAX)
            buf_put_text(out, "evil secret ");
        break;
    }
}

void forge_payload(struct game *game, enum direction direction, const struct copy *record,
                   bool disguise, struct buf *out)
{
    if (record_has_fields(record->type))
        forge_fields(game, direction, buf_span(&record->payload), disguise, out);
    else if (record->type == PART_DATA)
        forge_data(game, buf_span(&record->payload), disguise, out);
    else
        buf_put_text(out, "\1\1\1\3via");
}

/* ---- Entries ---- */

/* A cheat's own edits can leave a list malformed, and its digest is then of no account. */
static void digest_of(struct tagger *tagger, enum part_type type, struct span payload,
                      struct hashed_fields *fields, uint8_t digest[RECORD_DIGEST_SIZE])
{
    struct error error;
    fields->count = 0;
    bool listed = record_has_fields(type) && fields_hash(tagger, payload, fields, &error);
    assert_true(listed ? fields_digest(tagger, fields, digest, &error)
                       : tagger_hash(tagger, payload, digest, &error));
}

/* Each field of the output is inserted once more at the front, and deleted again. */
static void pad_undo(struct buf *undo, const struct hashed_fields *output)
{
    for (size_t i = 0; i < output->count; i++) {
        if (output->fields[i].name.len > CHANGE_FIELD_MAX)
            continue;
        buf_put(undo, span_of("\2\0\0", 3));
        buf_put_block(undo, 1, output->fields[i].name);
        buf_put(undo, span_of(output->fields[i].value_hash, RECORD_DIGEST_SIZE));
        buf_put(undo, span_of("\1\0\0", 3));
    }
}

static void drop_last_entry(struct buf *log)
{
    struct log_entry entry = {0};
    struct reader reader = reader_of(buf_span(log));
    size_t kept = 0;
    for (size_t read = 0; reader_more(&reader) && entry_read(&reader, &entry);) {
        kept = read;
        read = buf_len(log) - reader.rest.len;
    }
    if (kept)
        log->end = log->start + kept;
}

static void append_entry(struct record_writer *writer, struct copy *record, struct span payload,
                         const struct log_entry *entry)
{
    struct buf front = {0};
    struct error error;
    struct part part = {.type = record->type, .end = record->end, .payload = payload};
    if (!record_write_entry(writer, &part, buf_span(&record->log), entry, &front, &error)) {
        /* A cheat sends a record that is too large all the same, and does not trouble to tag it. */
        static const uint8_t no_tag[RECORD_TAG_SIZE];
        assert_int_equal(error.check, CHECK_LIMIT);
        record_write_header(&front, part.type, part.end, 0, 0);
        buf_put(&front, buf_span(&record->log));
        entry_write(&front, entry);
        buf_put(&front, span_of(no_tag, sizeof no_tag));
    }
    struct copy next = copy_of(record->type, record->end,
                               span_after(buf_span(&front), RECORD_HEADER_SIZE), payload);
    buf_clear(&front);
    copy_clear(record);
    *record = next;
}

void forge_entry(struct record_writer *writer, struct copy *record, struct span payload,
                 enum account account)
{
    static struct hashed_fields before, after;
    uint8_t input[RECORD_DIGEST_SIZE], output[RECORD_DIGEST_SIZE];
    digest_of(writer->tagger, record->type, buf_span(&record->payload), &before, input);
    digest_of(writer->tagger, record->type, payload, &after, output);
    struct buf undo = {0};
    struct error error;
    if (account == ACCOUNT_PADDED)
        pad_undo(&undo, &after);
    /* A name that no step can carry leaves the cheat with half an account. */
    if (account != ACCOUNT_FALSE_UNDO && !undo_write(&undo, &before, &after, &error))
        assert_int_equal(error.check, CHECK_LIMIT);
    struct log_entry entry = {ENTRY_WRITE, span_of(input, sizeof input),
                              span_of(output, sizeof output), .undo = buf_span(&undo)};
    if (account == ACCOUNT_FRAME) {
        drop_last_entry(&record->log);
        entry_write(&record->log, &entry);
        buf_put(&record->log, span_of(input, RECORD_TAG_SIZE));
    }
    bool changed = memcmp(input, output, sizeof input) != 0;
    if (account == ACCOUNT_SOURCE) {
        buf_clear(&record->log);
        entry.kind = ENTRY_SOURCE;
    } else if (account == ACCOUNT_SILENT) {
        entry.kind = writer->witness ? ENTRY_WITNESS : ENTRY_PASS;
    } else if (account == ACCOUNT_WITNESS || account == ACCOUNT_FRAME || !changed) {
        entry.kind = ENTRY_WITNESS;
    }
    if (entry.kind == ENTRY_PASS)
        entry.output = span_of(NULL, 0);
    append_entry(writer, record, payload, &entry);
    buf_clear(&undo);
}

void forge_history(struct record_writer *writer, struct copy *record, size_t parties)
{
    struct record_writer stand_in = *writer;
    struct buf payload = {0};
    buf_put(&payload, buf_span(&record->payload));
    for (size_t i = 0; i < parties; i++)
        forge_entry(&stand_in, record, buf_span(&payload), i ? ACCOUNT_SILENT : ACCOUNT_SOURCE);
    buf_clear(&payload);
}

/* The start of a WRITE, whose undo list and tag are to be the next `entries` of honest parties. */
static void leave_entry_open(struct game *game, struct buf *log, size_t entries)
{
    static const uint8_t digests[2 * RECORD_DIGEST_SIZE] = {1};
    buf_put_uint(log, 1, ENTRY_WRITE);
    buf_put(log, span_of(digests, sizeof digests));
    buf_put_uint(log, 3, entries * (choose(game, 2) ? PASS_SIZE : WITNESS_SIZE) - RECORD_TAG_SIZE);
}

void forge_damage(struct game *game, struct copy *record)
{
    struct buf *log = &record->log;
    switch (choose(game, 6)) {
    case 0:
        log->data[log->start + choose(game, buf_len(log))] ^= (uint8_t)(1U << choose(game, 8));
        break;
    case 1:
        drop_last_entry(log);
        break;
    case 2:
        leave_entry_open(game, log, 1);
        break;
    case 3:
        drop_last_entry(log);
        leave_entry_open(game, log, 1 + choose(game, 2));
        break;
    case 4:
        record->end = !record->end;
        break;
    default:
        record->type = (enum part_type)(1 + choose(game, 5));
        break;
    }
}
