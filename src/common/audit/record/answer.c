#include "common/audit/record/answer.h"

#include "common/audit/record/record_log.h"

/* Takes the fields back past every WRITE. `*sound` is false if an undo list does not fit. */
static bool undo_all(struct record_log *history, struct findings *found, bool *sound,
                     struct error *error)
{
    for (size_t i = history->count; *sound && i-- > 1;) {
        if (history->entries[i].kind != ENTRY_WRITE)
            continue;
        struct touched_fields touched;
        *sound = undo_apply(history->entries[i].undo, &history->fields, &touched);
        for (size_t k = *sound ? touched.count : 0; k-- > 0;) {
            struct stated_change change = {.by = history->count - i,
                                           .part = CHANGE_HEADER,
                                           .action = touched.fields[k].action,
                                           .field = touched.fields[k].name};
            if (!findings_add(found, 0, &change, error))
                return false;
        }
    }
    return true;
}

bool answer_write(struct buf *out, struct tagger *tagger, const struct record *record,
                  struct error *error)
{
    struct record_log history;
    struct findings found = {0};
    uint8_t digest[RECORD_DIGEST_SIZE] = {0};
    bool sound = record_log_split(record->log, MIDDLEBOXES_MAX, &history);
    bool ok = fields_hash(tagger, record->payload, &history.fields, error) &&
              undo_all(&history, &found, &sound, error) &&
              (!sound || fields_digest(tagger, &history.fields, digest, error));
    buf_put(out, span_of(digest, sizeof digest));
    for (size_t i = 0; sound && i < found.change_count; i++)
        change_write(out, found.changes[i].by, &found.changes[i]);
    findings_clear(&found);
    return ok;
}

bool answer_read_change(struct reader *statement, size_t responder, struct stated_change *change)
{
    size_t distance;
    if (!change_read(statement, &distance, change))
        return false;
    change->by = responder - distance;
    change->direction = DIRECTION_REQUEST;
    change->hearsay = true;
    return distance > 0 && distance < responder && change->part == CHANGE_HEADER;
}
