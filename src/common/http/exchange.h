/* An exchange: one request and its response, or one tunnel, as seen from one side.
 *
 * HTTP/1.1, HTTP/2 and the channel each implement it, as do files and filters, so whatever is
 * written against it works with all of them. The side that opened an exchange writes the request
 * and reads the response; the side that accepted it does the opposite. Owners are woken as a pipe's
 * are. An exchange may outlive its session, and then fails. */
#pragma once

#include "common/audit/findings.h"
#include "common/base/part.h"
#include "common/net/loop.h"

/* A response that a filter has written itself, so that the request goes no further. */
struct own_response {
    const char *filter;  /* its name */
    struct span request; /* the head that it answers */
    unsigned status;
    uint64_t bytes;
    const struct error *error; /* why the filter could not decide, or NULL */
};

struct exchange {
    const struct exchange_ops *ops;
    struct task *owner;
    struct exchange *lower;          /* the exchange that this one runs on and owns, if any */
    const struct findings *findings; /* at the end of a channel; NULL elsewhere */
    const struct findings *own;      /* see exchange_declare() */
    struct error error;              /* after IO_FAILED */
    bool unprocessed;                /* after IO_FAILED: the peer says that it did not act */

    /* After IO_END in place of a request's head, on this exchange or a lower one. */
    const struct own_response *own_response;
};

/* For implementations; each is described at the function of the same name below. */
struct exchange_ops {
    enum io (*read)(struct exchange *exchange, struct part *part);
    void (*write)(struct exchange *exchange, const struct part *part);
    enum io (*room)(struct exchange *exchange);
    void (*close)(struct exchange *exchange, const struct error *why);
};

/* Makes `owner` the task to wake, and wakes it once. */
void exchange_watch(struct exchange *exchange, struct task *owner);

/* For a gateway: `own` is where it keeps what it has done to the exchange. If that runs on a
 * channel, the far end is told. `own` must outlive the exchange. */
void exchange_declare(struct exchange *exchange, const struct findings *own);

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

/* Frees the exchange. A response that was written to its end is still delivered. Anything else
 * unfinished is reset, so that the peer cannot take it for whole; `why` may be NULL, and is passed
 * on as far as the protocol can. A NULL exchange is allowed. */
void exchange_close(struct exchange *exchange, const struct error *why);

/* Writes a whole response whose body is a line of plain text. `fields` are added to its head. */
void exchange_reply(struct exchange *exchange, unsigned status, struct span fields, bool head_only);

/* The same with a text of the caller's. */
void exchange_reply_text(struct exchange *exchange, unsigned status, struct span fields,
                         struct span text, bool head_only);
