#include <inttypes.h>

#include "common/audit/record/receipt.h"
#include "common/base/spares.h"
#include "common/channel/private.h"

static struct channel_exchange *self_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct channel_exchange, exchange);
}

static bool has_failed(struct channel_exchange *self)
{
    if (self->exchange.lower && self->channel->failed)
        self->exchange.error = self->channel->session.error;
    return !self->exchange.lower || self->channel->failed;
}

/* These two act on the exchange's error. The first spares the rest of the channel. */
static enum io reset(struct channel_exchange *self)
{
    exchange_close(self->exchange.lower, &self->exchange.error);
    self->exchange.lower = NULL;
    task_wake(self->exchange.owner);
    return IO_FAILED;
}

static enum io refuse(struct channel_exchange *self)
{
    channel_fail(self->channel, &self->exchange.error);
    return IO_FAILED;
}

/* For a fault in the stream itself, which any sender could have caused. */
static void suspect_senders(struct channel_exchange *self)
{
    if (self->exchange.error.check != CHECK_INTERNAL)
        self->exchange.error.suspects = self->channel->senders;
}

/* Passes on an answer of the stream. */
static enum io carried(struct channel_exchange *self, enum io io)
{
    /* Any middlebox can deliver a request and then say that it did not. */
    if (exchange_pass_up(&self->exchange, io) == IO_FAILED)
        self->exchange.unprocessed &= !self->unrepeatable;
    return io;
}

static enum io feed_reader(struct channel_exchange *self)
{
    struct error *error = &self->exchange.error;
    struct part part;
    struct span status;
    enum io io = exchange_read(self->exchange.lower, &part);
    if (io == IO_END) {
        error_set(error, CHECK_TRUNCATED, "the %s was cut off before its end",
                  direction_name(self->verifier.sequence.direction));
        suspect_senders(self);
        return reset(self);
    }
    if (io != IO_OK)
        return carried(self, io);
    if (part.type == PART_DATA) {
        self->reader.input = part.payload;
    } else if (self->stream_head_read || !fields_find(part.payload, ":status", &status) ||
               !span_is(status, "200")) {
        error_set(error, CHECK_RECORD_FORMAT, "a stream carries something other than records");
        suspect_senders(self);
        return refuse(self);
    }
    if (part.type == PART_HEAD)
        self->never_indexed_in = never_indexed_of(part.payload);
    self->stream_head_read = true;
    return IO_OK;
}

static bool relay_record(struct channel_exchange *self, struct error *error)
{
    struct record_log history;
    if (!record_log_split(self->record.log, MIDDLEBOXES_MAX, &history))
        return fail(error, CHECK_RECORD_FORMAT, "a record of the %s has a malformed log",
                    direction_name(self->verifier.sequence.direction));
    struct part *part = &self->release.parts[0];
    self->release.count = 1;
    *part = record_part(&self->record);
    for (size_t i = 0; i < history.count; i++)
        part->rewritten |= history.entries[i].kind == ENTRY_WRITE;
    return sequence_step_relayed(&self->verifier.sequence, part, error);
}

static bool check_record(struct channel_exchange *self, struct error *error)
{
    self->released = 0;
    if (at_end(self->channel))
        return verifier_check(&self->verifier, &self->record, &self->release, error);
    if (relay_record(self, error))
        return true;
    suspect_senders(self);
    return false;
}

static enum io take_record(struct channel_exchange *self)
{
    struct error *error = &self->exchange.error;
    if (!check_record(self, error))
        return refuse(self);
    if (record_has_fields(self->record.type) &&
        self->record.payload.len > self->channel->header_bytes) {
        error_set(error, CHECK_LIMIT, "the %s has more than %" PRIu32 " bytes of fields",
                  direction_name(self->verifier.sequence.direction), self->channel->header_bytes);
        return reset(self);
    }
    const struct findings *findings = &self->verifier.findings;
    if (at_server(self) && self->sent.phase == AWAITS_NOTHING &&
        receipt_next(findings, self->receipted) < findings->change_count) {
        error_set(error, CHECK_CONNECTION,
                  "the request was changed after the response had ended, too late for a receipt");
        return reset(self);
    }
    return IO_OK;
}

static enum io channel_read(struct exchange *exchange, struct part *part)
{
    struct channel_exchange *self = self_of(exchange);
    if (has_failed(self))
        return IO_FAILED;
    while (self->released == self->release.count) {
        if (self->verifier.sequence.phase == AWAITS_NOTHING) {
            record_reader_clear(&self->reader);
            return IO_END;
        }
        enum record_result result = record_read(&self->reader, &self->record, &exchange->error);
        if (result == RECORD_FAILED) {
            suspect_senders(self);
            return refuse(self);
        }
        exchange->lower->gathered = result == RECORD_READY ? 0 : buf_len(&self->reader.partial);
        enum io io = result == RECORD_READY ? take_record(self) : feed_reader(self);
        if (io != IO_OK)
            return io;
    }
    *part = self->release.parts[self->released++];
    part->never_indexed =
        self->never_indexed_in | sealed_marks(self->channel, self->verifier.sequence.direction);
    return IO_OK;
}

static void channel_write(struct exchange *exchange, const struct part *part)
{
    struct channel_exchange *self = self_of(exchange);
    channel_stop_holding(self);
    if (!has_failed(self) && !channel_send(self, part, &exchange->error))
        reset(self);
}

static enum io channel_room(struct exchange *exchange)
{
    struct channel_exchange *self = self_of(exchange);
    return has_failed(self) ? IO_FAILED : carried(self, exchange_room(exchange->lower));
}

static void channel_pause(struct exchange *exchange)
{
    struct channel_exchange *self = self_of(exchange);
    if (self->released < self->release.count)
        return;
    record_reader_release(&self->reader);
    verifier_forget_release(&self->verifier);
    if (!self->reader.input.len)
        exchange_pause_lower(exchange);
}

static void channel_exchange_close(struct exchange *exchange, const struct error *why)
{
    struct channel_exchange *self = self_of(exchange);
    channel_stop_holding(self);
    exchange_close(exchange->lower, why);
    record_reader_clear(&self->reader);
    buf_clear(&self->kept_head);
    verifier_clear(&self->verifier);
    channel_release(self->channel);
    state_free(self, sizeof *self);
}

static const struct exchange_ops channel_exchange_ops = {
    .read = channel_read,
    .write = channel_write,
    .room = channel_room,
    .close = channel_exchange_close,
    .pause = channel_pause,
};

struct exchange *channel_exchange_new(struct channel *channel, struct exchange *stream,
                                      uint64_t number)
{
    struct channel_exchange *self = state_new(sizeof *self);
    if (!self) {
        exchange_close(stream, NULL);
        return NULL;
    }
    bool opened = channel->side == SIDE_CLIENT;
    enum direction received = opened ? DIRECTION_RESPONSE : DIRECTION_REQUEST;
    channel->references++;
    self->channel = channel;
    self->exchange.ops = &channel_exchange_ops;
    self->exchange.lower = stream;
    self->stream_head_read = !opened;
    self->writer = (struct record_writer){&channel->tagger, number, channel->witness, 0};
    self->verifier.sequence.direction = received;
    if (at_end(channel)) {
        verifier_init(&self->verifier, channel->path, &channel->tagger, received, number);
        self->sent.direction = opened ? DIRECTION_REQUEST : DIRECTION_RESPONSE;
        self->declarer.direction = self->sent.direction;
        self->sent.origin = channel->path->origin;
        if (seals_hide_body(channel->path->seals, self->sent.direction))
            stream->largest = PART_MAX - SEAL_TAG_SIZE;
    } else if (!opened) {
        list_append(&channel->held, &self->held_link);
    }
    return &self->exchange;
}

struct channel_exchange *channel_exchange_of(const struct exchange *exchange)
{
    struct exchange *found = exchange_find(exchange, &channel_exchange_ops);
    return found ? self_of(found) : NULL;
}

const struct findings *exchange_findings(const struct exchange *exchange)
{
    const struct channel_exchange *self = channel_exchange_of(exchange);
    return self && at_end(self->channel) ? &self->verifier.findings : NULL;
}

bool exchange_keep_head(struct exchange *exchange)
{
    struct channel_exchange *self = channel_exchange_of(exchange);
    if (!self || at_end(self->channel))
        return true;
    buf_put(&self->kept_head, self->record.log);
    buf_put(&self->kept_head, self->record.payload);
    self->kept_log_len = self->record.log.len;
    return !self->kept_head.failed;
}

void exchange_declare(struct exchange *exchange, const struct findings *own)
{
    if (channel_exchange_of(exchange))
        channel_exchange_of(exchange)->declarer.own = own;
}
