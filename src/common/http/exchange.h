/* An exchange: one request and its response, or one tunnel, as seen from one side.
 *
 * HTTP/1.1 and HTTP/2 implement it, as does whatever answers a request or wraps an exchange, so
 * whatever is written against it works with all of them. The side that opened an exchange writes
 * the request and reads the response; the side that accepted it does the opposite. Owners are woken
 * as a pipe's are. An exchange may outlive its session, and then fails. */
#pragma once

#include "common/base/part.h"
#include "common/net/loop.h"

struct exchange {
    const struct exchange_ops *ops;
    struct task *owner;
    struct exchange *lower; /* the exchange that this one runs on and owns, if any */
    struct error error;     /* after IO_FAILED */
    bool unprocessed;       /* after IO_FAILED: the peer says that it did not act */
    bool needs_http1;       /* after IO_FAILED: HTTP/2 cannot carry the request there */

    /* On the lowest exchange, and 0 for any size: how many bytes it could pass on at once when it
     * last had room, and how many its owner wants in a part. */
    size_t space, wanted;
    size_t largest;  /* on the lowest too, or 0: a larger part would have to be split */
    size_t gathered; /* on the lowest too: what was read from it toward an unfinished record */
};

/* For implementations; each is described at the function of the same name below. */
struct exchange_ops {
    enum io (*read)(struct exchange *exchange, struct part *part);
    void (*write)(struct exchange *exchange, const struct part *part);
    enum io (*room)(struct exchange *exchange);
    void (*close)(struct exchange *exchange, const struct error *why);

    /* These may be NULL. The last is asked only of the lowest exchange. */
    void (*pause)(struct exchange *exchange);
    uint64_t (*progress)(struct exchange *exchange);
    void (*encourage)(struct exchange *exchange);
};

/* Makes `owner` the task to wake, and wakes it once. */
void exchange_watch(struct exchange *exchange, struct task *owner);

/* The next part, which stays valid until the next read or close. IO_END after the part that had
 * `end`. What arrived whole before a failure is delivered first; a direction cut short fails with
 * CHECK_TRUNCATED or a more exact cause, and never ends. Parts come in a valid order, heads have
 * passed head_parse(), and a body is as long as its content-length says. DATA may be of any size.
 */
MUST_CHECK enum io exchange_read(struct exchange *exchange, struct part *part);

/* Always takes the whole part; a failure shows in exchange_room(). The queue is bounded by writers
 * asking exchange_room() before they produce more. Parts come in a valid order with valid heads. */
void exchange_write(struct exchange *exchange, const struct part *part);

/* IO_OK if more may be written now, IO_WAIT while the queue is full, IO_END if the peer has sent
 * its whole response and wants no more of the request, or IO_FAILED. An owner is also woken when
 * this turns to IO_FAILED, so one that is idle learns that its peer has gone. */
MUST_CHECK enum io exchange_room(struct exchange *exchange);

/* Before a read whose part will be written to `sink`: has the source take from its peer no more
 * than the sink can pass on, so that little is held if the sink then stalls. */
void exchange_pace(struct exchange *source, struct exchange *sink);

/* For a source: how much to read from its peer for the next part. */
static inline size_t exchange_wanted(const struct exchange *exchange, size_t most)
{
    return exchange->wanted && exchange->wanted < most ? exchange->wanted : most;
}

/* In place of a read, while the sink has no room: the last part is no longer valid, so that its
 * memory can go. */
void exchange_pause(struct exchange *exchange);

/* A number that changes whenever the peer moves by less than a part: it takes bytes, sends some
 * that are waited for, or encourages us. So it does while a wrapper gathers what it will give
 * later. It may cost a system call. For this and the next, a NULL exchange is allowed. */
uint64_t exchange_progress(struct exchange *exchange);

/* Tells the peer, if the protocol can, that the exchange moves though nothing has reached it. */
void exchange_encourage(struct exchange *exchange);

/* Before closing an accepted exchange that nobody has acted on: the peer is told so, if the
 * protocol can. */
void exchange_decline(struct exchange *exchange);

/* Frees the exchange. A response that was written to its end is still delivered. Anything else
 * unfinished is reset, so that the peer cannot take it for whole; `why` may be NULL, and is passed
 * on as far as the protocol can. A NULL exchange is allowed. */
void exchange_close(struct exchange *exchange, const struct error *why);

/* For an exchange that wraps its `lower`. The first passes on an answer of that one, with its
 * failure. The others are operations for a wrapper that has nothing to add. */
enum io exchange_pass_up(struct exchange *exchange, enum io result);
void exchange_write_lower(struct exchange *exchange, const struct part *part);
enum io exchange_room_lower(struct exchange *exchange);
void exchange_pause_lower(struct exchange *exchange);
/* The first with these `ops` among `exchange`, which may be NULL, and those below it; or NULL. */
struct exchange *exchange_find(const struct exchange *exchange, const struct exchange_ops *ops);

/* Writes a head with status 100. False for lack of memory. */
bool exchange_invite(struct exchange *exchange);

/* Writes a whole response whose body is a line of plain text. `fields` are added to its head. */
void exchange_reply(struct exchange *exchange, unsigned status, struct span fields, bool head_only);

/* The same with a text of the caller's. `type` is its media type, or NULL for plain text. */
void exchange_reply_text(struct exchange *exchange, unsigned status, struct span fields,
                         const char *type, struct span text, bool head_only);
