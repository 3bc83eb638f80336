#include "common/audit/record/answer.h"
#include "common/audit/record/own_fields.h"
#include "common/audit/record/receipt.h"
#include "common/audit/record/sealing.h"
#include "common/base/text.h"
#include "common/channel/private.h"

enum {
    RECORD_SMALL = 16 * 1024
};

/* ---- Records ---- */

static void write_stream(struct channel_exchange *self, enum part_type type, struct span bytes,
                         bool end)
{
    exchange_write(self->exchange.lower,
                   &(struct part){.type = type, .end = end, .payload = bytes});
}

bool channel_send_stream_head(struct channel_exchange *self, struct error *error)
{
    struct buf head = {0};
    if (self->channel->side == SIDE_CLIENT) {
        char text[1 + NUMBER_TEXT_SIZE];
        char *path = text_number(self->writer.number, text + 1) - 1;
        path[0] = '/';
        fields_add_text(&head, ":method", "POST");
        fields_add_text(&head, ":scheme", "https");
        fields_add_text(&head, ":authority", "hopseal");
        fields_add_text(&head, ":path", path);
    } else {
        fields_add_text(&head, ":status", "200");
    }
    if (self->never_indexed_out)
        fields_add_number(&head, NEVER_INDEXED_FIELD, self->never_indexed_out);
    self->stream_head_written = !head.failed;
    if (!head.failed)
        write_stream(self, PART_HEAD, buf_span(&head), false);
    buf_clear(&head);
    return self->stream_head_written || fail_memory(error);
}

static bool write_record(struct channel_exchange *self, const struct part *part,
                         struct error *error)
{
    struct buf front = {0};
    bool ok = record_write(&self->writer, part, &front, error) &&
              (self->stream_head_written || channel_send_stream_head(self, error));
    if (ok) {
        write_stream(self, PART_DATA, buf_span(&front), false);
        write_stream(self, PART_DATA, part->payload, part->end);
    }
    buf_clear(&front);
    return ok;
}

static bool must_seal(const struct channel_exchange *self, enum part_type type)
{
    return at_end(self->channel) &&
           sealing_applies(self->channel->path->seals, self->sent.direction, type);
}

/* For one record that we are the source of. */
static bool write_sealed(struct channel_exchange *self, const struct part *plain,
                         struct error *error)
{
    struct channel *channel = self->channel;
    struct sealing sealing = {&channel->tagger, channel->path->seals, self->sent.direction,
                              self->writer.number, self->writer.count};
    struct part part = *plain;
    struct buf sealed = {0};
    bool ok = !must_seal(self, part.type) || part_seal(&sealing, &part, &sealed, error);
    if (ok && part.type == PART_HEAD && channel->side == SIDE_CLIENT)
        ok = verifier_note_request(&self->verifier, plain->payload, part.payload, error);
    ok = ok && write_record(self, &part, error);
    buf_clear(&sealed);
    return ok;
}

/* For a part that we are the source of. See note_warning() for why END may have to be empty. */
static bool write_own(struct channel_exchange *self, struct part part, struct error *error)
{
    /* Every hop holds a record whole, so one that the next hop's window would stall is kept small.
     */
    size_t space = self->exchange.lower->space;
    size_t most = !space || space > PART_MAX / 2 ? PART_MAX
                  : space > RECORD_SMALL         ? space
                                                 : RECORD_SMALL;
    most -= must_seal(self, PART_DATA) ? SEAL_TAG_SIZE : 0;
    size_t last_max = part.end && self->channel->ends_empty ? 0 : most;
    while (part.type == PART_DATA && part.payload.len > last_max) {
        struct part piece = {.type = PART_DATA, .payload = span_first(part.payload, most)};
        if (!write_sealed(self, &piece, error))
            return false;
        part.payload = span_after(part.payload, most);
    }
    return write_sealed(self, &part, error);
}

static bool write_receipts(struct channel_exchange *self, struct error *error)
{
    const struct findings *findings = &self->verifier.findings;
    bool ok = true;
    while (ok && receipt_next(findings, self->receipted) < findings->change_count) {
        struct buf payload = {0};
        self->receipted = receipt_write(&payload, findings, self->receipted);
        struct part receipt = {.type = PART_RECEIPT, .payload = buf_span(&payload)};
        ok = payload.failed ? fail_memory(error) : write_record(self, &receipt, error);
        buf_clear(&payload);
    }
    return ok;
}

/* ---- The protocol's own fields ---- */

/* Writes a head or trailers of our own: without any copies of those fields that came from outside,
 * and with `value`, unless it is empty, in the one called `name`. */
static bool write_own_fields(struct channel_exchange *self, struct part part, const char *name,
                             const struct buf *value, struct error *error)
{
    struct buf list = {0};
    bool adds = buf_len(value) || value->failed, ok = true;
    if (adds || own_fields_present(part.payload)) {
        own_fields_strip(&list, part.payload);
        ok = adds ? own_field_add(&list, name, value, error) : !list.failed || fail_memory(error);
        part.payload = buf_span(&list);
    }
    ok = ok && write_sealed(self, &part, error);
    buf_clear(&list);
    return ok;
}

static unsigned declared_flags(const struct channel_exchange *self, const struct part *part)
{
    if (!at_server(self))
        return 0;
    unsigned answer = DECLARED_ANSWER | (self->declarer.own->forwarded ? DECLARED_FORWARDED : 0);
    if (self->declarer.own->answered)
        return part->type == PART_HEAD ? answer : 0;
    /* Our filters may yet change a request that outlasts its response. */
    bool request_read =
        self->verifier.sequence.phase == AWAITS_NOTHING && self->released == self->release.count;
    return part->end && !request_read && !self->sent.tunnel ? DECLARED_INCOMPLETE : 0;
}

/* Appends what a gateway has to declare with `part`. A body waits with that until its end. */
static void declare(struct channel_exchange *self, const struct part *part, struct buf *out)
{
    if (self->channel->declares && self->declarer.own && self->sent.phase != AWAITS_HEAD &&
        (part->type != PART_DATA || part->end || self->sent.tunnel))
        declaration_write(out, &self->declarer, declared_flags(self, part));
}

static bool write_declaring(struct channel_exchange *self, struct part part,
                            const struct buf *declaration, struct error *error)
{
    if (part.type != PART_DATA)
        return write_own_fields(self, part, DECLARATION_FIELD, declaration, error);
    if (!buf_len(declaration) && !declaration->failed)
        return write_own(self, part, error);
    if (self->sent.tunnel)
        return fail(error, CHECK_FILTER, "a filter changed the bytes of a tunnel");
    part.end = false;
    return (!part.payload.len || write_own(self, part, error)) &&
           write_own_fields(self, (struct part){.type = PART_TRAILERS, .end = true},
                            DECLARATION_FIELD, declaration, error);
}

/* ---- By role ---- */

/* Checks our own part as the far end will, where a fault would end the whole channel. */
static bool send_as_end(struct channel_exchange *self, const struct part *given,
                        struct error *error)
{
    struct part part = {.type = given->type, .end = given->end, .payload = given->payload};
    struct verifier *verifier = &self->verifier;
    if (at_server(self))
        self->sent.request = verifier->sequence.request;
    if (!sequence_step(&self->sent, &part, error))
        return fail(error, CHECK_PROTOCOL, "%s", error->message);
    if (at_server(self)) {
        verifier->findings.has_source = self->sent.phase != AWAITS_HEAD;
        verifier->findings.source = self->channel->path->count - 1;
        if (!write_receipts(self, error))
            return false;
    } else {
        struct span method;
        if (part.type == PART_HEAD && fields_find(part.payload, ":method", &method))
            self->unrepeatable = !method_is_idempotent(method);
        verifier->sequence.request = self->sent.request;
    }
    struct buf declaration = {0};
    declare(self, &part, &declaration);
    bool ok = write_declaring(self, part, &declaration, error);
    buf_clear(&declaration);
    return ok;
}

static bool state_request(struct channel_exchange *self, struct buf *statement, struct error *error)
{
    struct span kept = buf_span(&self->kept_head);
    struct record head = {.type = PART_HEAD,
                          .log = span_first(kept, self->kept_log_len),
                          .payload = span_after(kept, self->kept_log_len)};
    if (!kept.len && self->record.type != PART_HEAD)
        return fail(error, CHECK_INTERNAL, "the head of the request to answer was not kept");
    if (!answer_write(statement, &self->channel->tagger, kept.len ? &head : &self->record, error))
        return false;
    if (self->continued)
        buf_put_uint(statement, 1, ANSWER_FORWARDED);
    return true;
}

/* An answer goes without the fields that the site seals, which the client would refuse. */
static bool drop_sealed(const struct seals *seals, struct part *part, struct buf *out,
                        struct error *error)
{
    struct reader reader = reader_of(part->payload);
    for (struct field field; fields_next(&reader, &field);)
        if (!seals_find_like(seals, DIRECTION_RESPONSE, field.name))
            fields_add(out, field.name, field.value);
    part->payload = buf_span(out);
    return !out->failed || fail_memory(error);
}

static bool send_as_middlebox(struct channel_exchange *self, const struct part *part,
                              struct error *error)
{
    if (part->record)
        return write_record(self, part, error);
    if (part->type == PART_DATA)
        return write_own(self, *part, error);
    const struct seals *seals = self->channel->path->seals;
    struct part answer = *part;
    struct buf list = {0}, statement = {0};
    bool ok = !seals || drop_sealed(seals, &answer, &list, error);
    if (ok && part->type == PART_HEAD && self->channel->speaks)
        ok = state_request(self, &statement, error);
    ok = ok && write_own_fields(self, answer, ANSWER_FIELD, &statement, error);
    buf_clear(&list);
    buf_clear(&statement);
    return ok;
}

bool channel_send(struct channel_exchange *self, const struct part *given, struct error *error)
{
    self->never_indexed_out |=
        given->never_indexed & ~sealed_marks(self->channel, self->sent.direction);
    if (!at_end(self->channel))
        return send_as_middlebox(self, given, error);
    if (!self->withdrawal.active && !upgrade_has_body(given))
        return send_as_end(self, given, error);
    /* A request for a tunnel has no body on a channel, so this one goes without its offer. */
    struct part part = *given;
    struct buf head = {0};
    bool ok = !upgrade_withdraw(&self->withdrawal, &part, &head) ||
              (head.failed ? fail_memory(error) : send_as_end(self, &part, error));
    buf_clear(&head);
    return ok;
}
