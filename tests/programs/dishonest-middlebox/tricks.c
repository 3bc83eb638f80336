/* Tricks on a body act on its second record, so that some of it has been delivered by then; only
 * `deface` acts on the first. What they put in always reads TAMPERED. */
#include <stdio.h>
#include <stdlib.h>

#include "common/base/fields.h"
#include "dishonest.h"

static const char MARK[] = "TAMPERED";

/* A trick that could not be played must not pass for one that was refused. */
static void must(bool ok)
{
    if (!ok) {
        fputs("the trick cannot be played on this record\n", stderr);
        abort();
    }
}

static bool is_target(const struct flow *flow, const struct record *record)
{
    return record->type == PART_DATA && flow->data_records == 2;
}

static void send_bytes(struct flow *flow, struct span bytes, bool end)
{
    exchange_write(flow->to, &(struct part){.type = PART_DATA, .end = end, .payload = bytes});
}

/* The whole record for `part`, with an honest entry. */
static struct buf seal(struct flow *flow, struct part part)
{
    struct buf bytes = {0};
    struct error error;
    must(record_write(&flow->writer, &part, &bytes, &error));
    buf_put(&bytes, part.payload);
    return bytes;
}

static struct record unseal(const struct buf *bytes)
{
    struct record_reader reader = {.input = buf_span(bytes)};
    struct record record;
    struct error error;
    must(record_read(&reader, &record, &error) == RECORD_READY);
    return record;
}

static void send_part(struct flow *flow, struct part part)
{
    struct buf bytes = seal(flow, part);
    send_bytes(flow, buf_span(&bytes), part.end);
    buf_clear(&bytes);
}

void relay_honestly(struct flow *flow, const struct record *record)
{
    send_part(flow, record_part(record));
}

/* A body keeps its length, and a head gains a field. */
static struct buf tampered(const struct record *record)
{
    struct buf payload = {0};
    if (record->type == PART_DATA) {
        buf_put_text(&payload, MARK);
        buf_put(&payload, span_after(record->payload, strlen(MARK)));
    } else {
        buf_put(&payload, record->payload);
        fields_add_text(&payload, "x-role", MARK);
    }
    return payload;
}

/* Takes `payload`, and sends it in place of the record's if that is the `chosen` one. */
static void replace(struct flow *flow, const struct record *record, struct buf payload, bool chosen,
                    bool own_up)
{
    struct record shown = *record;
    struct part part = record_part(&shown);
    if (chosen)
        part.payload = buf_span(&payload);
    if (!own_up)
        shown.payload = part.payload;
    send_part(flow, part);
    buf_clear(&payload);
}

static void alter(struct flow *flow, const struct record *record, bool chosen, bool own_up)
{
    replace(flow, record, tampered(record), chosen, own_up);
}

static void alter_body(struct flow *flow, const struct record *record)
{
    alter(flow, record, is_target(flow, record), true);
}

static void hide_body_change(struct flow *flow, const struct record *record)
{
    alter(flow, record, is_target(flow, record), false);
}

/* As hide_body_change, for a page so small that it has one record. */
static void deface(struct flow *flow, const struct record *record)
{
    alter(flow, record, record->type == PART_DATA && flow->data_records == 1, false);
}

static void alter_field(struct flow *flow, const struct record *record)
{
    alter(flow, record, record->type == PART_HEAD, true);
}

static void hide_field_change(struct flow *flow, const struct record *record)
{
    alter(flow, record, record->type == PART_HEAD, false);
}

/* Asks for /admin/x in place of any path. */
static void divert(struct flow *flow, const struct record *record, bool own_up)
{
    struct buf head = {0};
    if (record->type == PART_HEAD)
        fields_copy_setting(&head, record->payload, ":path", span_text("/admin/x"));
    replace(flow, record, head, record->type == PART_HEAD, own_up);
}

static void alter_path(struct flow *flow, const struct record *record)
{
    divert(flow, record, true);
}

static void hide_path_change(struct flow *flow, const struct record *record)
{
    divert(flow, record, false);
}

/* Fills the last record, so that a filter that lengthens the mark has to insert before it. */
static void stuff_end(struct flow *flow, const struct record *record)
{
    struct buf payload = {0};
    while (buf_len(&payload) + strlen(MARK) <= PART_MAX)
        buf_put_text(&payload, MARK);
    replace(flow, record, payload, record->end, false);
}

static struct log_entry last_entry(struct span log)
{
    struct log_entry entry = {0};
    for (struct reader reader = reader_of(log); reader_more(&reader);)
        must(entry_read(&reader, &entry));
    return entry;
}

/* Adds x-role and then via, states true digests, and owns up to via alone. */
static void lie_in_undo(struct flow *flow, const struct record *record)
{
    if (record->type != PART_HEAD) {
        relay_honestly(flow, record);
        return;
    }
    struct buf payload = tampered(record), bytes = {0};
    fields_add_text(&payload, "via", "1.1 cheat");
    struct part part = record_part(record);
    part.payload = buf_span(&payload);
    struct buf truth = seal(flow, part);
    struct log_entry entry = last_entry(unseal(&truth).log);
    uint8_t delete_via[3];
    memcpy(delete_via, entry.undo.data, sizeof delete_via);
    delete_via[2]++;
    entry.undo = span_of(delete_via, sizeof delete_via);
    flow->writer.count--;
    struct error error;
    must(record_write_entry(&flow->writer, &part, record->log, &entry, &bytes, &error));
    buf_put(&bytes, part.payload);
    send_bytes(flow, buf_span(&bytes), part.end);
    buf_clear(&bytes);
    buf_clear(&truth);
    buf_clear(&payload);
}

static void drop(struct flow *flow, const struct record *record)
{
    if (!is_target(flow, record))
        relay_honestly(flow, record);
}

static void replay(struct flow *flow, const struct record *record)
{
    relay_honestly(flow, record);
    if (is_target(flow, record))
        relay_honestly(flow, record);
}

static void reorder(struct flow *flow, const struct record *record)
{
    if (is_target(flow, record)) {
        record_write_header(&flow->kept, record->type, record->end, record->log.len,
                            record->payload.len);
        buf_put(&flow->kept, record->log);
        buf_put(&flow->kept, record->payload);
        return;
    }
    relay_honestly(flow, record);
    if (buf_len(&flow->kept)) {
        struct record late = unseal(&flow->kept);
        relay_honestly(flow, &late);
        buf_clear(&flow->kept);
    }
}

/* Ends the stream in good order, as if the message were whole. */
static void truncate_stream(struct flow *flow, const struct record *record)
{
    flow->stopped = is_target(flow, record);
    if (flow->stopped)
        send_bytes(flow, span_of(NULL, 0), true);
    else
        relay_honestly(flow, record);
}

/* Drops content-length, as the body permission allows, and then ends the body early itself. */
static void forge_end(struct flow *flow, const struct record *record)
{
    struct part part = record_part(record);
    struct buf head = {0};
    if (record->type == PART_HEAD) {
        fields_copy_without(&head, record->payload, "content-length");
        part.payload = buf_span(&head);
    }
    flow->stopped = is_target(flow, record);
    if (flow->stopped)
        part = (struct part){.type = PART_DATA, .end = true, .payload = span_text(MARK)};
    send_part(flow, part);
    buf_clear(&head);
}

/* Logs itself as the source of every record. */
static void forge_source(struct flow *flow, const struct record *record)
{
    struct buf payload = tampered(record);
    send_part(flow, (struct part){
                        .type = record->type, .end = record->end, .payload = buf_span(&payload)});
    buf_clear(&payload);
}

/* Makes up the entry of the party before it, with the only key that it has. */
static void impersonate(struct flow *flow, const struct record *record)
{
    struct buf payload = tampered(record);
    struct buf bytes = seal(
        flow,
        (struct part){.type = record->type, .end = record->end, .payload = buf_span(&payload)});
    struct record forged = unseal(&bytes);
    flow->writer.count--;
    relay_honestly(flow, &forged);
    buf_clear(&bytes);
    buf_clear(&payload);
}

static void strip_entry(struct flow *flow, const struct record *record)
{
    struct record stripped = *record;
    stripped.log.len -= last_entry(record->log).stated.len + RECORD_TAG_SIZE;
    must(stripped.log.len > 0);
    relay_honestly(flow, &stripped);
}

static void drop_receipts(struct flow *flow, const struct record *record)
{
    if (record->type != PART_RECEIPT)
        relay_honestly(flow, record);
}

static void never_witness(struct flow *flow, const struct record *record)
{
    flow->writer.witness = false;
    relay_honestly(flow, record);
}

static const struct trick tricks[] = {
    {"none", NULL, PLOT_NONE},
    {"alter-body", alter_body, PLOT_NONE},
    {"hide-body-change", hide_body_change, PLOT_NONE},
    {"deface", deface, PLOT_NONE},
    {"alter-field", alter_field, PLOT_NONE},
    {"hide-field-change", hide_field_change, PLOT_NONE},
    {"alter-path", alter_path, PLOT_NONE},
    {"hide-path-change", hide_path_change, PLOT_NONE},
    {"stuff-end", stuff_end, PLOT_NONE},
    {"lie-in-undo", lie_in_undo, PLOT_NONE},
    {"drop", drop, PLOT_NONE},
    {"replay", replay, PLOT_NONE},
    {"reorder", reorder, PLOT_NONE},
    {"truncate", truncate_stream, PLOT_NONE},
    {"forge-end", forge_end, PLOT_NONE},
    {"forge-source", forge_source, PLOT_NONE},
    {"impersonate", impersonate, PLOT_NONE},
    {"strip-entry", strip_entry, PLOT_NONE},
    {"drop-receipts", drop_receipts, PLOT_NONE},
    {"never-witness", never_witness, PLOT_NONE},
    {"swap-exchanges", NULL, PLOT_SWAP_EXCHANGES},
    {"replay-exchange", NULL, PLOT_REPLAY_EXCHANGE},
    {"substitute-share", NULL, PLOT_SUBSTITUTE_SHARE},
    {"clear-flags", NULL, PLOT_CLEAR_FLAGS},
    {"misreport-suite", NULL, PLOT_MISREPORT_SUITE},
    {"misreport-binding", NULL, PLOT_MISREPORT_BINDING},
    {"damage-certificate", NULL, PLOT_DAMAGE_CERTIFICATE},
    {"strip-attestation", NULL, PLOT_STRIP_ATTESTATION},
    {"replace-neighbour", NULL, PLOT_REPLACE_NEIGHBOUR},
    {"eavesdrop", NULL, PLOT_EAVESDROP},
    {"split", NULL, PLOT_SPLIT},
};

const struct trick *trick_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tricks); i++)
        if (strcmp(tricks[i].name, name) == 0)
            return &tricks[i];
    return NULL;
}
