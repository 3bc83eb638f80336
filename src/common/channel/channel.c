#include <inttypes.h>
#include <stdlib.h>

#include "common/channel/carrier.h"
#include "common/channel/private.h"

static struct channel *channel_of(struct session *session)
{
    return CONTAINER_OF(session, struct channel, session);
}

void channel_fail(struct channel *channel, const struct error *why)
{
    if (channel->failed)
        return;
    channel->failed = true;
    channel->session.error = *why;
    session_close(channel->session.lower, why);
    channel->session.lower = NULL;
    task_wake(channel->session.owner);
}

void channel_release(struct channel *channel)
{
    if (--channel->references)
        return;
    tagger_clear(&channel->tagger);
    path_release(channel->path);
    free(channel);
}

/* Passes on an answer of the carrier. */
static enum io carried(struct session *session, enum io io)
{
    return io_outcome(io, &session->lower->error, &session->error);
}

static enum io wrap(struct channel *channel, struct exchange *stream, uint64_t number,
                    struct exchange **exchange)
{
    *exchange = channel_exchange_new(channel, stream, number);
    if (*exchange)
        return IO_OK;
    struct error error;
    fail_memory(&error);
    channel_fail(channel, &error);
    return IO_FAILED;
}

static bool read_number(struct exchange *stream, uint64_t *number, uint64_t *never_indexed,
                        struct error *error)
{
    struct part part;
    struct span path;
    if (exchange_read(stream, &part) != IO_OK)
        return fail(error, CHECK_CONNECTION, "an exchange was reset as it opened");
    if (!fields_find(part.payload, ":path", &path) ||
        !span_to_number(span_after(path, 1), number) || *number == 0)
        return fail(error, CHECK_RECORD_FORMAT, "an exchange has no number");
    *never_indexed = never_indexed_of(part.payload);
    return true;
}

/* A middlebox that tagged two streams under one number could have their records spliced. */
static bool admit_number(struct channel *channel, uint64_t number, struct error *error)
{
    enum window_result result = window_admit(&channel->window, number);
    if (result == WINDOW_SEEN)
        return fail(error, CHECK_RECORD_ORDER, "exchange %" PRIu64 " was replayed", number);
    if (result == WINDOW_TOO_OLD)
        return fail(error, CHECK_LIMIT, "exchange %" PRIu64 " is %d or more behind the newest",
                    number, WINDOW_SIZE);
    return true;
}

static enum io channel_accept(struct session *session, struct exchange **exchange)
{
    struct channel *channel = channel_of(session);
    while (!channel->failed) {
        struct exchange *stream;
        enum io io = session_accept(session->lower, &stream);
        if (io != IO_OK)
            return carried(session, io);
        uint64_t number, never_indexed;
        struct error error;
        if (read_number(stream, &number, &never_indexed, &error) &&
            admit_number(channel, number, &error)) {
            io = wrap(channel, stream, number, exchange);
            if (io == IO_OK)
                CONTAINER_OF(*exchange, struct channel_exchange, exchange)->never_indexed_in =
                    never_indexed;
            return io;
        }
        if (check_is_refusal(error.check)) {
            error.suspects = channel->senders;
            channel_fail(channel, &error);
        }
        exchange_close(stream, &error);
    }
    return IO_FAILED;
}

enum io channel_open_numbered(struct channel *channel, uint64_t number, struct exchange **exchange)
{
    if (channel->failed)
        return IO_FAILED;
    struct exchange *stream;
    enum io io = session_open(channel->session.lower, &stream);
    return io == IO_OK ? wrap(channel, stream, number, exchange) : carried(&channel->session, io);
}

static enum io channel_open(struct session *session, struct exchange **exchange)
{
    struct channel *channel = channel_of(session);
    if (!at_end(channel))
        return fail_io(&session->error, CHECK_INTERNAL,
                       "a middlebox can only continue an exchange");
    enum io io = channel_open_numbered(channel, channel->last_number + 1, exchange);
    if (io == IO_OK)
        channel->last_number++;
    return io;
}

static enum io channel_state(struct session *session)
{
    return channel_of(session)->failed ? IO_FAILED
                                       : carried(session, session_state(session->lower));
}

static void channel_drain(struct session *session)
{
    if (session->lower)
        (session->lower->unhurried ? session_retire : session_drain)(session->lower);
}

static void channel_close(struct session *session, const struct error *why)
{
    session_close(session->lower, why);
    session->lower = NULL;
    channel_release(channel_of(session));
}

static const struct session_ops channel_ops = {
    .accept = channel_accept,
    .open = channel_open,
    .state = channel_state,
    .drain = channel_drain,
    .close = channel_close,
};

static void release_path(void *path)
{
    path_release(path);
}

struct session *session_set_path(struct session *session, struct path *path)
{
    if (session) {
        session->peer = path_hold(path);
        session->release_peer = release_path;
    }
    return session;
}

struct path *session_path(const struct session *session)
{
    return session->peer;
}

static void take_place(struct channel *channel, const struct path *path, size_t position)
{
    bool requests = channel->side == SIDE_CLIENT; /* are what we send */
    enum role role = channel->role = path->parties[position].role;
    channel->senders =
        path_senders(path, position, requests ? DIRECTION_RESPONSE : DIRECTION_REQUEST);
    channel->witness = role == ROLE_MIDDLEBOX && path->flags & FLAG_WITNESS;
    channel->speaks = path->parties[requests ? path->count - 1 : 0].current;
    channel->declares = role == ROLE_GATEWAY && channel->speaks;
    channel->next_is_released = role == ROLE_MIDDLEBOX && position + 2 < path->count &&
                                !path->parties[position + 1].current;
    /* A middlebox does not know the others' permissions. */
    channel->ends_empty =
        role == ROLE_MIDDLEBOX ||
        (path_has_grant(path, requests ? "request-body" : "response-body") &&
         !seals_hide_body(path->seals, requests ? DIRECTION_REQUEST : DIRECTION_RESPONSE));
}

static struct channel *channel_new(struct pipe *pipe, enum side side, struct path *path,
                                   const struct keyring *keys, const struct session_limits *limits,
                                   const char *self, struct error *error)
{
    struct channel *channel = calloc(1, sizeof *channel + strlen(self) + 1);
    if (!channel) {
        pipe_abort(pipe);
        return fail_memory_null(error);
    }
    memcpy(channel->self, self, strlen(self) + 1);
    channel->references = 1;
    channel->side = side;
    channel->header_bytes = limits->header_bytes;
    channel->session.ops = &channel_ops;
    channel->session.protocol = "hopseal/1";
    take_place(channel, path, keys->position);
    enum direction sent = side == SIDE_CLIENT ? DIRECTION_REQUEST : DIRECTION_RESPONSE;
    if (!tagger_init(&channel->tagger, keys, sent, at_end(channel) ? path->count : 0, error))
        pipe_abort(pipe);
    else if (side == SIDE_CLIENT && !at_end(channel))
        channel->session.lower = carrier_onward(pipe, limits, channel->self, error);
    else
        channel->session.lower = carrier_session(pipe, side, limits, channel->self, error);
    if (!channel->session.lower) {
        channel_release(channel);
        return NULL;
    }
    channel->path = path_hold(path);
    if (at_end(channel))
        session_set_path(&channel->session, path);
    return channel;
}

struct session *channel_endpoint(struct pipe *pipe, enum side side, struct path *path,
                                 const struct keyring *keys, const struct session_limits *limits,
                                 const char *self, struct error *error)
{
    struct channel *channel = channel_new(pipe, side, path, keys, limits, self, error);
    return channel ? &channel->session : NULL;
}

bool channel_relay(struct pipe *client_pipe, struct pipe *server_pipe, struct path *path,
                   const struct keyring *keys, const struct session_limits *limits,
                   const char *self, struct session **client, struct session **server,
                   struct error *error)
{
    *client = *server = NULL;
    struct channel *near = channel_new(client_pipe, SIDE_SERVER, path, keys, limits, self, error);
    if (!near) {
        pipe_abort(server_pipe);
        return false;
    }
    /* It outlasts the client's side, which still takes requests while it drains for idleness. */
    struct session_limits onward = *limits;
    onward.idle_ms += onward.idle_ms ? 2 * DRAIN_GRACE_MS : 0;
    struct channel *far = channel_new(server_pipe, SIDE_CLIENT, path, keys, &onward, self, error);
    if (!far) {
        session_close(&near->session, error);
        return false;
    }
    *client = &near->session;
    *server = &far->session;
    return true;
}
