#include "common/audit/record/own_fields.h"
#include "common/audit/record/receipt.h"
#include "common/audit/record/verifier_private.h"

void verifier_init(struct verifier *verifier, const struct path *path, struct tagger *tagger,
                   enum direction direction, uint64_t number)
{
    *verifier = (struct verifier){
        .checker = {.path = path, .tagger = tagger, .direction = direction, .number = number},
        .sequence = {.direction = direction,
                     .origin = path->origin,
                     .hides_length = seals_hide_body(path->seals, direction)},
    };
    const struct party *far = &path->parties[far_end(verifier)];
    verifier->findings.incomplete = far->role == ROLE_GATEWAY;
    verifier->gateway_withholds = far->role == ROLE_GATEWAY && !far->current;
}

void verifier_clear(struct verifier *verifier)
{
    findings_clear(&verifier->findings);
    buf_clear(&verifier->held);
    verifier_forget_release(verifier);
}

void verifier_forget_release(struct verifier *verifier)
{
    buf_clear(&verifier->opened);
    buf_clear(&verifier->stripped);
}

bool verifier_note_request(struct verifier *verifier, struct span head, struct span sent,
                           struct error *error)
{
    verifier->asked_range = fields_find(head, "range", NULL);
    verifier->asked_conditionally =
        fields_find(head, "if-none-match", NULL) || fields_find(head, "if-modified-since", NULL);
    if (!path_has_grant(verifier->checker.path, "respond"))
        return true;
    struct hashed_fields hashed;
    return fields_hash(verifier->checker.tagger, sent, &hashed, error) &&
           fields_digest(verifier->checker.tagger, &hashed, verifier->request_digest, error);
}

bool verifier_refuse(const struct verifier *verifier, enum check check, size_t position,
                     const char *deed, struct error *error)
{
    error_set(error, check, "%s %s", path_party_name(verifier->checker.path, position), deed);
    return verifier_blame(verifier, suspect_at(position), error);
}

bool verifier_accept_change(struct verifier *verifier, size_t at,
                            const struct stated_change *change, bool tunnel, struct error *error)
{
    const struct path *path = verifier->checker.path;
    verifier->authors |= suspect_at(change->by);
    if (change_permitted(change, path, tunnel, error))
        return findings_add(&verifier->findings, at, change, error) ||
               verifier_blame(verifier, verifier->authors, error);
    /* An honest middlebox does what its certificate allows to whatever it is shown. */
    if (change_granted(change, path_certified(path, change->by)))
        error->suspects = verifier->authors & suspects_between(1, path->count - 2);
    return false;
}

static bool accept_field_changes(struct verifier *verifier, size_t at, enum part_type type,
                                 struct record_log *history, size_t index, struct error *error)
{
    struct touched_fields touched;
    if (!record_log_undo(&verifier->checker, history, index, &touched, error))
        return false;
    for (size_t i = touched.count; i-- > 0;) {
        struct stated_change change = {.by = history->owners[index],
                                       .direction = verifier->checker.direction,
                                       .part = type == PART_HEAD ? CHANGE_HEADER : CHANGE_TRAILER,
                                       .action = touched.fields[i].action,
                                       .field = touched.fields[i].name};
        if (!verifier_accept_change(verifier, at, &change, false, error))
            return false;
    }
    return true;
}

/* Undoing goes from the last writer to the first. Each lists its changes before those of the later
 * ones, so that the findings are in the order in which things happened. */
static bool check_writes(struct verifier *verifier, enum part_type type, struct record_log *history,
                         struct error *error)
{
    size_t at = verifier->findings.change_count;
    for (size_t i = 1; i < history->count; i++)
        if (history->entries[i].kind == ENTRY_WRITE)
            verifier->authors |= suspect_at(history->owners[i]);
    for (size_t i = history->count; i-- > 1;) {
        if (history->entries[i].kind != ENTRY_WRITE)
            continue;
        struct stated_change body = {.by = history->owners[i],
                                     .direction = verifier->checker.direction,
                                     .part = CHANGE_BODY,
                                     .action = CHANGE_CHANGE};
        if (type == PART_RECEIPT)
            return verifier_refuse(verifier, CHECK_PERMISSION, body.by,
                                   "changed a receipt, which nobody may do", error);
        if (type == PART_DATA
                ? !verifier_accept_change(verifier, at, &body, verifier->sequence.tunnel, error)
                : !accept_field_changes(verifier, at, type, history, i, error))
            return false;
    }
    return true;
}

/* Whoever came before the last change was shown something else. */
static void note_witnesses(struct findings *findings, const struct record_log *history)
{
    uint32_t shown = 0;
    for (size_t i = 0; i < history->count; i++) {
        if (history->entries[i].kind == ENTRY_WRITE)
            shown = 0;
        if (history->entries[i].kind != ENTRY_PASS)
            shown |= suspect_at(history->owners[i]);
    }
    findings->witnesses = findings->has_witnesses ? findings->witnesses & shown : shown;
    findings->has_witnesses = true;
}

static bool accept_receipt(struct verifier *verifier, struct span payload, struct error *error)
{
    enum request_kind request = verifier->sequence.request;
    bool tunnel = request == REQUEST_CONNECT || request == REQUEST_UPGRADE;
    struct reader reader = reader_of(payload);
    do {
        struct stated_change change;
        size_t known = verifier->findings.change_count;
        if (!receipt_read(&reader, verifier->checker.path->count, &change))
            return verifier_refuse(verifier, CHECK_RECORD_FORMAT, far_end(verifier),
                                   "sent a malformed receipt", error);
        if (!verifier_accept_change(verifier, known, &change, tunnel, error)) {
            /* A receipt is its source's word, and that may be a gateway. */
            return verifier_blame(verifier, error->suspects | suspect_at(far_end(verifier)), error);
        }
        if (verifier->findings.change_count == known)
            return verifier_refuse(verifier, CHECK_RECORD_FORMAT, far_end(verifier),
                                   "sent a receipt for the same change twice", error);
    } while (reader_more(&reader));
    return true;
}

static bool strip_own_fields(struct verifier *verifier, const struct record *record,
                             struct part *part, struct error *error)
{
    if (!record_has_fields(part->type))
        return true;
    if (own_fields_present(part->payload)) {
        own_fields_strip(&verifier->stripped, part->payload);
        part->payload = buf_span(&verifier->stripped);
    }
    /* Trailers that only carried those are no part of the message. */
    if (!part->payload.len && record->payload.len)
        part->type = PART_DATA;
    return !verifier->stripped.failed || fail_memory(error);
}

static bool hold_more(struct verifier *verifier, struct span data, struct error *error)
{
    if (data.len && buf_len(&verifier->held) + data.len > HELD_MAX) {
        error_set(error, CHECK_RECORD_ORDER,
                  "more than %d bytes of the %s depend on its last record", HELD_MAX,
                  direction_name(verifier->checker.direction));
        return verifier_blame(verifier, verifier->authors, error);
    }
    buf_put(&verifier->held, data);
    return !verifier->held.failed || fail_memory(error);
}

static bool release_part(struct verifier *verifier, struct part part, struct release *release,
                         struct error *error)
{
    if (verifier->held_type) {
        /* A held head can be followed only by empty DATA and trailers. */
        if (part.type == PART_DATA && !hold_more(verifier, part.payload, error))
            return false;
        if (part.end)
            release->parts[release->count++] = (struct part){.type = verifier->held_type,
                                                             .end = part.type == PART_DATA,
                                                             .payload = buf_span(&verifier->held)};
        if (part.type == PART_DATA)
            return true;
    } else if (sequence_looks_whole(&verifier->sequence)) {
        size_t free_len = part.type == PART_DATA ? part.payload.len - 1 : 0;
        verifier->held_type = part.type;
        buf_put(&verifier->held, span_after(part.payload, free_len));
        if (verifier->held.failed)
            return fail_memory(error);
        if (!free_len)
            return true;
        part.payload.len = free_len;
    }
    release->parts[release->count++] = part;
    return true;
}

bool verifier_check(struct verifier *verifier, const struct record *record, struct release *release,
                    struct error *error)
{
    struct part part = {.type = record->type, .end = record->end, .payload = record->payload};
    struct record_log history;
    size_t at = verifier->findings.change_count;
    release->count = 0;
    verifier_forget_release(verifier);
    if (!record_log_read(&verifier->checker, record, &history, error))
        return false;
    verifier_note_source(verifier, record->type, history.owners[0]);
    if (!check_writes(verifier, record->type, &history, error) ||
        !verifier_open(verifier, history.owners[0], &part, error))
        return false;
    if (!sequence_step(&verifier->sequence, &part, error))
        return verifier_blame(verifier, verifier->authors, error);
    if (!verifier_check_source(verifier, record, &history, error))
        return false;
    if (record->type == PART_RECEIPT)
        return accept_receipt(verifier, record->payload, error);
    if (record_has_fields(record->type) && verifier->sequence.phase != AWAITS_HEAD &&
        (!verifier_take_hearsay(verifier, at, record, error) ||
         (record->type == PART_HEAD && !verifier_check_status(verifier, error))))
        return false;
    note_witnesses(&verifier->findings, &history);
    /* Only a message with a body can have trailers that declare more. */
    if (verifier->source == far_end(verifier) &&
        (record->end || verifier->sequence.tunnel || verifier->findings.answered))
        verifier->findings.incomplete = verifier->gateway_withholds;
    return strip_own_fields(verifier, record, &part, error) &&
           release_part(verifier, part, release, error);
}
