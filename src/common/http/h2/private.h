/* What the files of the HTTP/2 codec share.
 *
 *   http2.c     the session: its task, and how it ends
 *   stream.c    a stream as an exchange
 *   window.c    how much a peer may send
 *   backlog.c   how much an owner may write
 *   allowance.c how many streams a client may open
 *   receive.c   frames that arrive
 *   send.c      frames that leave
 *   pages.h     the framer's memory
 *   messages.h  what they mean as HTTP
 *
 * nghttp2 does framing, HPACK and flow control. The rules of HTTP are checked here, so that they
 * are the same on every protocol. Only the session's task, and closing it, make nghttp2 call back.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "common/base/head.h"
#include "common/http/h2/http2.h"
#include "common/http/h2/messages.h"
#include "common/http/h2/pages.h"
#include "common/http/part_queue.h"

/* The payload of the PING that a draining server sends. */
#define HTTP2_DRAIN_PING ((const uint8_t *)"draining")

/* Counts events, and forgets them at a steady rate. */
struct leaky_count {
    uint64_t thousandths, at;
};

struct http2 {
    struct session session;
    struct task task;
    struct pipe *pipe;
    nghttp2_session *framer; /* NULL once the session is over */
    struct framer_pages pages;
    enum side side;
    struct session_limits limits;
    const struct http2_hooks *hooks; /* may be NULL */
    const void *context;

    struct list streams;
    struct list unaccepted;
    struct list writing;       /* streams with parts that the framer does not know of */
    struct list resetting;     /* streams to reset once their output has had its chance */
    uint32_t live;             /* streams that are not STREAM_CLOSED */
    uint32_t held;             /* streams that have an owner, or wait for one */
    uint32_t abandoned;        /* of those, how many were reset */
    uint32_t streams_allowed;  /* by our latest SETTINGS */
    uint32_t streams_budgeted; /* by the budget, when it was last asked */
    struct leaky_count resets; /* by the client */

    size_t shares;          /* of HTTP2_ALLOWANCE, that its streams have */
    size_t forgiven;        /* of the wide windows of quiet streams, which `shares` leaves out */
    struct deadline review; /* of the shares, and of what the budget allows */

    size_t backlog;    /* written, and perhaps waiting for the pipe or the connection's window */
    struct list turns; /* streams that wait for that to shrink */
    uint64_t sent_to;  /* the place of the latest DATA among the socket's bytes */

    uint32_t round_frames; /* DATA frames in this round of the streams */
    bool round_awaited;    /* by a stream that has had its turn */

    struct buf fields; /* the field block that is arriving */
    bool fields_overflowed;
    bool pipe_full;   /* after a frame that bypassed the batch */
    struct buf batch; /* frames on their way to the pipe */

    uint64_t settings_sent, settings_acked; /* of our own */
    bool probe_queued;

    bool settings_seen, draining, open_waits;
    bool warned;           /* the peer was told that we will drain */
    bool lenient;          /* and given RETIRE_GRACE_MS */
    struct deadline grace; /* from then until we do */
    bool pipe_unusable;
    struct error fault; /* found inside a callback; the task ends the session with it */
    struct deadline idle;
    uint64_t active_at, delivered; /* the second by the socket, when idleness was last judged */
    int32_t newest_id;             /* that the peer has opened */
    int32_t skipped_after, skipped_until; /* the last numbers that it left out lie between these */
};

static inline bool carries_connections(const struct http2 *http2)
{
    return http2 && http2->hooks && http2->hooks->carries_connections;
}

enum stream_state {
    STREAM_UNSENT, /* opened by us, and unknown to the framer */
    STREAM_OPEN,
    STREAM_CLOSED,
};

enum stream_input {
    INPUT_HEAD,
    INPUT_BODY,
    INPUT_ENDED,
};

struct stream_window {
    size_t size;
    size_t share, offered, forgiven; /* as counted by the session, the budget and the session */
    size_t lent;   /* DATA that the owner has, which is credited when it is back */
    size_t recent; /* read by the owner, and halved each second */
    uint64_t counted_at, halved_at, credited_at;
};

/* It lives until it is both closed and not held. */
struct stream {
    struct exchange exchange;
    struct http2 *http2; /* NULL once the session is freed */
    struct list link, accept_link, write_link, reset_link, turn_link;
    int32_t id;
    enum stream_state state;
    bool held, abandoned;
    struct stream_message message;

    struct part_queue in;
    enum stream_input input;
    struct stream_window window;
    uint64_t discarded; /* since the response was sent whole */

    uint64_t moves;     /* for exchange_progress() */
    uint64_t moved_at;  /* when its owner last read, or its DATA last left */
    uint64_t sent_to;   /* the place of its latest DATA among the socket's bytes */
    uint64_t delivered; /* by the socket, up to that place */

    struct part_queue out;
    uint64_t written;
    uint32_t round_frames;
    bool room_wanted;
    bool end_written; /* by the owner */
    bool end_sent;    /* to the pipe */
    bool deferred;    /* the framer waits to hear of more DATA */
    bool unwanted;    /* the response is whole, and the peer wants no more of the request */
    uint32_t reset_code;
    bool probed;              /* its owner waits to learn whether the peer took it */
    uint64_t settings_before; /* that left before its request's head; 0 until that has left */
};

/* stream.c */

/* NULL for lack of memory. It is not held yet. */
struct stream *stream_new(struct http2 *http2, enum stream_state state);
void stream_hold(struct stream *stream);

/* The stream of that number, unless it has closed or failed. */
struct stream *stream_find(const struct http2 *http2, int32_t id);

/* Its owner has gone and the response is sent, so tells the peer to stop, now or after a while. */
void stream_decline_rest(struct stream *stream);

/* Fails the exchange, unless it has failed already, and resets the stream. */
void stream_fail(struct stream *stream, uint32_t code, const struct error *error);
void stream_fail_memory(struct stream *stream);

/* Fails the exchange with `cause`, as a truncation if a message was arriving. */
void stream_cut(struct stream *stream, const struct error *cause);

/* The stream is gone from the wire. Frees it unless it is held. */
void stream_finish(struct stream *stream);

/* Sends SETTINGS behind the head of a `probed` stream, if that has left and none follow it. */
void stream_probe(struct stream *stream);

/* http2.c */

/* Notes that the client has reset a stream. */
void http2_count_reset(struct http2 *http2);

/* A client opens no more exchanges, or if it `outstays`, has its owner see to that. */
void http2_retire(struct http2 *http2);

/* Has the session look at its shares and the budget again before long. */
void http2_review_soon(struct http2 *http2);

/* window.c */

/* Widens the window of a stream that we have just opened, if there is plenty to share. */
void window_open(struct stream *stream);

/* After the stream's input has changed. */
void window_count(struct stream *stream);

/* The owner's next part, as part_queue_lend(). Credits the one before it. */
MUST_CHECK bool window_lend(struct stream *stream, struct part *part);

/* Returns the credit that is due. To `encourage` the peer, it returns some in any case. */
void window_refill(struct stream *stream, bool encourage);

/* Drops the stream's input, and gives up its share. */
void window_close(struct stream *stream);

/* Takes their shares from the streams that have gone quiet. */
void windows_review(struct http2 *http2);

/* Whether the budget is spent and the streams hold much, so that the connection must wait. One that
 * carries connections never does, and resets those streams instead. */
bool windows_are_overdrawn(struct http2 *http2);

/* allowance.c */

/* How many streams the client may have at this moment. */
uint32_t allowance_now(const struct http2 *http2);

/* Tells the client at once if it may have fewer, and when a review is `due` if more. */
void allowance_review(struct http2 *http2, bool due);

/* backlog.c */

/* Queues a part of the output. False for lack of memory. */
MUST_CHECK bool backlog_put(struct stream *stream, const struct part *part);

/* If there is no room, the owner is woken when there may be. */
bool backlog_has_room(struct stream *stream);

/* Removes what was sent from the first part of the output. */
void stream_sent(struct stream *stream, size_t len);

/* After the peer has changed the stream's window. */
void backlog_wake(struct stream *stream);

/* After a round of sending. */
void backlog_review(struct http2 *http2);

/* receive.c */

void http2_receive_callbacks(nghttp2_session_callbacks *callbacks);

/* Gives the framer a turn's worth of input. IO_OK if there may be more; otherwise as pipe_read().
 */
MUST_CHECK enum io http2_receive(struct http2 *http2);

/* send.c */

void http2_send_callbacks(nghttp2_session_callbacks *callbacks);

/* Sends what the pipe has room for. */
void http2_send(struct http2 *http2);

/* Sends all that flow control allows, and then GOAWAY. */
void http2_send_last(struct http2 *http2, uint32_t code, struct span debug);

/* The source of a stream's DATA, for the framer. */
ssize_t http2_on_want_data(nghttp2_session *framer, int32_t id, uint8_t *into, size_t size,
                           uint32_t *flags, nghttp2_data_source *source, void *context);
