#include "common/audit/record/record_log.h"

#include <openssl/crypto.h>

static uint32_t log_senders(const struct log_checker *checker)
{
    size_t receiver = checker->direction == DIRECTION_RESPONSE ? 0 : checker->path->count - 1;
    return path_senders(checker->path, receiver, checker->direction);
}

bool log_blame(const struct log_checker *checker, uint32_t suspects, struct error *error)
{
    if (error->check != CHECK_INTERNAL)
        error->suspects = suspects & log_senders(checker);
    return false;
}

static uint32_t owners_between(const struct record_log *history, size_t first, size_t last)
{
    size_t a = history->owners[first], b = history->owners[last];
    return a < b ? suspects_between(a, b) : suspects_between(b, a);
}

static const char *owner_name(const struct log_checker *checker, const struct record_log *history,
                              size_t index)
{
    return path_party_name(checker->path, history->owners[index]);
}

bool record_log_split(struct span bytes, size_t most, struct record_log *history)
{
    struct reader log = reader_of(bytes);
    for (history->count = 0; history->count < most && reader_more(&log); history->count++) {
        struct log_entry *entry = &history->entries[history->count];
        if (!entry_read(&log, entry) || (entry->kind == ENTRY_SOURCE) != (history->count == 0))
            return false;
    }
    return history->count > 0 && reader_done(&log);
}

static bool read_entries(const struct log_checker *checker, const struct record *record,
                         struct record_log *history)
{
    size_t senders = checker->path->count - 1;
    if (!record_log_split(record->log, senders, history))
        return false;
    for (size_t i = 0; i < history->count; i++) {
        size_t distance = history->count - i;
        history->owners[i] =
            checker->direction == DIRECTION_RESPONSE ? distance : senders - distance;
    }
    return true;
}

/* A party can leave an entry unfinished, so that it swallows those that honest parties add. A
 * current middlebox refuses such a log. Past any other, only a tag that holds shows whose an entry
 * is. */
static uint32_t behind_bad_tag(const struct log_checker *checker, const struct record_log *history,
                               size_t index)
{
    size_t last = history->count - 1;
    if (checker->path->parties[history->owners[index]].current)
        return owners_between(history, index, last);
    return index ? owners_between(history, index - 1, last) : log_senders(checker);
}

static bool check_tags(struct log_checker *checker, const struct record *record,
                       const struct record_log *history, struct error *error)
{
    struct tag_input input = {.number = checker->number, .type = record->type, .end = record->end};
    for (size_t i = 0; i < history->count; i++) {
        const struct log_entry *entry = &history->entries[i];
        size_t owner = history->owners[i];
        uint8_t tag[RECORD_TAG_SIZE];
        input.count = checker->counts[owner]++;
        input.entry = entry->stated;
        if (!tag_make(checker->tagger->receive[owner], &input, tag, error))
            return false;
        if (CRYPTO_memcmp(tag, entry->tag.data, sizeof tag) != 0) {
            error_set(error, CHECK_RECORD_TAG,
                      "the tag of %s on a record of the %s fails: a record was forged, dropped, "
                      "replayed or reordered, or a party was skipped",
                      owner_name(checker, history, i), direction_name(checker->direction));
            return log_blame(checker, behind_bad_tag(checker, history, i), error);
        }
        input.previous = entry->tag;
    }
    return true;
}

/* The tags hold by now, so an entry that should not be is its owner's doing. */
static bool check_entries(const struct log_checker *checker, const struct record *record,
                          const struct record_log *history, struct error *error)
{
    for (size_t i = 1; i < history->count; i++) {
        const struct log_entry *entry = &history->entries[i];
        if (entry->kind == ENTRY_PASS && (checker->path->flags & FLAG_WITNESS))
            error_set(error, CHECK_WITNESS,
                      "%s passed on a record of the %s without witnessing it, which is required",
                      owner_name(checker, history, i), direction_name(checker->direction));
        else if (entry->kind == ENTRY_WRITE &&
                 (span_equal(entry->input, entry->output) ||
                  (entry->undo.len && !record_has_fields(record->type))))
            error_set(error, CHECK_RECORD_FORMAT, "%s logged a change that cannot be one",
                      owner_name(checker, history, i));
        else
            continue;
        return log_blame(checker, owners_between(history, i, i), error);
    }
    return true;
}

static bool digest_payload(const struct log_checker *checker, const struct record *record,
                           struct record_log *history, uint8_t digest[RECORD_DIGEST_SIZE],
                           struct error *error)
{
    if (!record_has_fields(record->type))
        return tagger_hash(checker->tagger, record->payload, digest, error);
    return fields_hash(checker->tagger, record->payload, &history->fields, error) &&
           fields_digest(checker->tagger, &history->fields, digest, error);
}

static bool fail_unlogged(const struct log_checker *checker, const struct record *record,
                          const struct record_log *history, size_t first, size_t last,
                          struct error *error)
{
    static const char *const names[] = {[PART_HEAD] = "head",
                                        [PART_DATA] = "body",
                                        [PART_TRAILERS] = "trailer section",
                                        [PART_RECEIPT] = "receipt"};
    error_set(error, CHECK_RECORD_DIGEST,
              "the %s %s is not what %s says it sent, and nobody logged the change",
              direction_name(checker->direction), names[record->type],
              owner_name(checker, history, first));
    return log_blame(checker, owners_between(history, first, last), error);
}

static bool check_digests(const struct log_checker *checker, const struct record *record,
                          struct record_log *history, struct error *error)
{
    size_t stater = 0, last = history->count - 1;
    for (size_t i = 1; i <= last; i++) {
        if (history->entries[i].kind == ENTRY_PASS)
            continue;
        if (!span_equal(history->entries[stater].output, history->entries[i].input))
            return fail_unlogged(checker, record, history, stater, i, error);
        stater = i;
    }
    uint8_t digest[RECORD_DIGEST_SIZE];
    if (!digest_payload(checker, record, history, digest, error))
        return log_blame(checker, owners_between(history, stater, last), error);
    return span_equal(history->entries[stater].output, span_of(digest, sizeof digest)) ||
           fail_unlogged(checker, record, history, stater, last, error);
}

bool record_log_read(struct log_checker *checker, const struct record *record,
                     struct record_log *history, struct error *error)
{
    if (!read_entries(checker, record, history)) {
        error_set(error, CHECK_RECORD_FORMAT, "a record of the %s has a malformed log",
                  direction_name(checker->direction));
        return log_blame(checker, log_senders(checker), error);
    }
    return check_tags(checker, record, history, error) &&
           check_entries(checker, record, history, error) &&
           check_digests(checker, record, history, error);
}

bool record_log_undo(const struct log_checker *checker, struct record_log *history, size_t index,
                     struct touched_fields *touched, struct error *error)
{
    const struct log_entry *entry = &history->entries[index];
    if (undo_apply(entry->undo, &history->fields, touched)) {
        uint8_t digest[RECORD_DIGEST_SIZE];
        if (!fields_digest(checker->tagger, &history->fields, digest, error))
            return false;
        if (span_equal(entry->input, span_of(digest, sizeof digest)))
            return true;
    }
    error_set(error, CHECK_RECORD_DIGEST, "%s gave a false account of the %s fields it changed",
              owner_name(checker, history, index), direction_name(checker->direction));
    return log_blame(checker, owners_between(history, index, index), error);
}
