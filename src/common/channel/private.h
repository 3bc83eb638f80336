/* What the parts of a channel share: the session (channel.c), its exchanges, their writing, and
 * their way through a middlebox (onward.c).
 *
 * An exchange is one stream of the carrier. Its request head is POST https://hopseal/NUMBER, with
 * the exchange number in decimal, and its response head is 200. After them each direction's DATA is
 * a run of records, without regard to frames, and the stream ends with the record that has END.
 * Nothing after that record is read. The client numbers its exchanges from 1. */
#pragma once

#include "common/audit/record/declaration.h"
#include "common/audit/record/verifier.h"
#include "common/audit/record/window.h"
#include "common/audit/record/writer.h"
#include "common/channel/channel.h"
#include "common/http/upgrade.h"

/* In a stream's head: a part's `never_indexed`, in decimal. */
#define NEVER_INDEXED_FIELD "hopseal-never-indexed"

struct channel {
    struct session session; /* `lower` is the carrier, until the channel fails or is closed */
    unsigned references;    /* the session's owner, and each exchange */
    enum side side;
    enum role role;    /* ours */
    struct path *path; /* held for its exchanges */
    uint32_t senders;  /* the suspects of a fault in a stream itself */
    bool witness;      /* at a middlebox */
    bool speaks;       /* the end that we send to understands the protocol's own fields */
    bool declares;     /* and we are a gateway */
    bool ends_empty;   /* a record of our own that has END must have no DATA */
    bool failed;
    uint32_t header_bytes;
    struct tagger tagger;
    uint64_t last_number;  /* at the client */
    struct window window;  /* wherever exchanges are accepted */
    struct list held;      /* at a middlebox: accepted exchanges that have not gone on */
    bool awaits_held;      /* others have had to wait for one of those */
    bool next_is_released; /* and our next hop is a middlebox that would not pass a place on */
    char self[];           /* our name in notices */
};

struct channel_exchange {
    struct exchange exchange; /* `lower` is the stream, until this exchange is reset */
    struct channel *channel;

    bool stream_head_read;
    struct record_reader reader;
    struct record record;
    struct verifier verifier; /* a middlebox uses only its sequence */
    struct release release;
    size_t released; /* how many of those parts have been read */

    bool stream_head_written;
    struct record_writer writer;
    struct sequence sent;     /* at an endpoint */
    bool unrepeatable;        /* at the client: it has sent a request that is not idempotent */
    size_t receipted;         /* at the server: how many of its findings the client has been told */
    struct declarer declarer; /* at a gateway */
    struct withdrawal withdrawal; /* at the client */

    uint64_t never_indexed_in, never_indexed_out;

    /* At a middlebox that may answer later: the log of the request's head, and then its payload. */
    struct buf kept_head;
    size_t kept_log_len;
    bool continued; /* the request has gone on */

    /* While a middlebox holds the request. */
    struct list held_link;
    struct exchange *place; /* the onward exchange, if that had to be opened early */
};

/* A gateway is an end. A middlebox only relays, and can verify nothing. */
static inline bool at_end(const struct channel *channel)
{
    return channel->role != ROLE_MIDDLEBOX;
}

static inline bool at_server(const struct channel_exchange *self)
{
    return at_end(self->channel) && self->channel->side == SIDE_SERVER;
}

/* The marks travel in the clear, where one would tell of a sealed field. So an end sends none of
 * these bits, and takes them all as set. */
static inline uint64_t sealed_marks(const struct channel *channel, enum direction direction)
{
    const struct seals *seals = channel->path->seals;
    return seals && at_end(channel) ? seals->marks[direction] : 0;
}

static inline uint64_t never_indexed_of(struct span head)
{
    uint64_t marks;
    return fields_find_number(head, NEVER_INDEXED_FIELD, &marks) ? marks : 0;
}

/* Writes the records for a part. After a failure the exchange has to be reset. */
MUST_CHECK bool channel_send(struct channel_exchange *self, const struct part *part,
                             struct error *error);

/* Ends the channel and all its exchanges, and tells the peer why. */
void channel_fail(struct channel *channel, const struct error *why);

void channel_release(struct channel *channel);

/* Takes `stream`, whose head has been read if it was accepted, and resets it if out of memory. */
struct exchange *channel_exchange_new(struct channel *channel, struct exchange *stream,
                                      uint64_t number);

/* The channel's exchange that `exchange` is or runs on; NULL if there is none. */
struct channel_exchange *channel_exchange_of(const struct exchange *exchange);

/* As session_open(), under `number`. */
MUST_CHECK enum io channel_open_numbered(struct channel *channel, uint64_t number,
                                         struct exchange **exchange);

/* Opens the stream, ahead of any record. */
MUST_CHECK bool channel_send_stream_head(struct channel_exchange *self, struct error *error);

/* The request will not go on, or has. */
void channel_stop_holding(struct channel_exchange *self);
