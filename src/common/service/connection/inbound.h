/* An inbound connection: what both daemons keep for it, from accept to close.
 */
#pragma once

#include "common/audit/handshake/handshake.h"
#include "common/connect/pool_client.h"
#include "common/connect/recheck.h"
#include "common/service/connection/early.h"
#include "common/service/connection/forwarder.h"
#include "common/service/connection/greeting.h"
#include "common/service/connection/router.h"
#include "common/service/service.h"

/* What the peer expects next, and so how it can be told of a failure. */
enum accept_phase {
    ACCEPT_GREETING,     /* an answer to its ClientHello */
    ACCEPT_TLS,          /* nothing that could carry a reason */
    ACCEPT_ATTESTATIONS, /* the attestations, or a notice */
    ACCEPT_CONFIRM,      /* HTTP/2, once it has sent confirm */
};

struct inbound;

/* What a daemon does with its connections. */
struct inbound_ops {
    size_t
        size; /* of the daemon's own struct, which starts with `inbound` and is zeroed at first */

    /* IO_OK to be called again at once. IO_FAILED leaves the cause in `error`. */
    enum io (*step)(struct inbound *inbound);

    /* The deadline has passed: may make `error` more exact. */
    void (*time_out)(struct inbound *inbound);

    /* Calls inbound_end(), and frees what the daemon's struct holds. */
    void (*end)(struct inbound *inbound);

    /* NULL if it has no TLS. Its context is the inbound connection. The path is NULL while there is
     * no session. */
    reviewer *review;
};

struct inbound {
    const struct inbound_ops *ops;
    struct task task;
    struct resident resident;
    const struct service_settings *settings;
    struct config *config; /* held, so that `settings` last; NULL once an edition of it is held */
    struct list link;
    union address peer, local;
    char name[NAME_SIZE]; /* that it asked for, once known */
    char *user;           /* owned: who logged in at the forward proxy; may be NULL */
    struct deadline deadline;
    struct error error;
    uint64_t began_at;
    const struct route_label *route; /* once known */
    struct tally *tally;
    const char *next;       /* the hop that the whole connection goes to, once one is tried */
    struct recheck recheck; /* asked for when the session starts */
    bool unconfirmed, draining, hung_up;
    bool is_pooled_channel;
    struct pooled_inbound *pooled; /* that it is, or is a channel of; see pooled_inbound.h */

    /* Until there is a session. */
    enum accept_phase phase;
    struct pipe *pipe;
    struct greeting *greeting;
    const char *certificate; /* the name in the one that we answered with */
    struct server_handshake *handshake;
    struct buf confirm;

    /* From then on. */
    struct session *session;
    struct path *path;          /* held; may be NULL */
    struct forwarder forwarder; /* setting `error` in its `open` ends the connection */
    struct pool_client client;
    struct deadline age; /* of timeouts.max-age */

    struct pipe *early_pipe; /* borrowed: `pipe`, if its handshake took early data */
    struct early early;
};

/* Takes `pipe`, starts the handshake deadline, and from the next turn of the loop calls `step`
 * until the inbound connection ends and frees itself. NULL for lack of memory, and the pipe is
 * aborted. */
struct inbound *inbound_begin(const struct inbound_ops *ops,
                              const struct service_settings *settings, struct pipe *pipe,
                              const struct endpoints *ends);

static inline struct inbound *inbound_of(struct forwarder *forwarder)
{
    return CONTAINER_OF(forwarder, struct inbound, forwarder);
}

/* As greeting_peek(), and sets `name`. */
MUST_CHECK enum io inbound_greet(struct inbound *inbound);

/* Says which route or site has taken it. The config owns `route`. */
void inbound_route(struct inbound *inbound, const struct route_label *route);

/* What a PROXY header on its behalf says; zeroed if its route sends none. */
struct endpoints inbound_announced(const struct inbound *inbound);

/* Answers the greeting: `pipe` becomes the TLS pipe, or NULL on failure. */
MUST_CHECK bool inbound_answer(struct inbound *inbound, struct tls_context *context,
                               unsigned protocols, const struct client_policy *clients);

/* Drives the TLS handshake of `pipe`. */
MUST_CHECK enum io inbound_handshake(struct inbound *inbound);

/* Ends the channel here: sends our attestation, as server_handshake_attest() makes it. */
MUST_CHECK bool inbound_attest(struct inbound *inbound, const struct credential *credential,
                               const struct audit_policy *policy, const struct hearsay *beyond);

/* Then waits for confirm and checks it. On IO_OK the channel is being served by `ops`. */
MUST_CHECK enum io inbound_confirm(struct inbound *inbound, const char *self,
                                   const struct forwarder_ops *ops);

/* Ends the handshake: frees the greeting and clears the deadline. */
void inbound_establish(struct inbound *inbound);

/* Takes `session`, which has taken `pipe`, and ends the handshake. IO_FAILED if it is NULL.
 * Without `ops` the caller accepts the exchanges itself, and no path is reviewed. */
enum io inbound_start_serving(struct inbound *inbound, struct session *session,
                              const struct forwarder_ops *ops);

/* A `report` and an `is_fatal` for those `ops`. The first counts the exchange and logs it. */
void inbound_report(struct forwarder *forwarder, const struct request *request,
                    const struct exchange *answer, struct report *report);
bool inbound_has_failed(struct forwarder *forwarder);

/* Accepts exchanges. IO_WAIT while the session lives. */
MUST_CHECK enum io inbound_serve(struct inbound *inbound);

void inbound_drain(struct inbound *inbound);

/* As session_retire(), unless it is being drained already. */
void inbound_retire(struct inbound *inbound);

/* After inbound_serve() gave IO_END: closes the peer's connection, for a daemon that has more to
 * do.
 */
void inbound_hang_up(struct inbound *inbound);

/* Logs the connection as a whole, with `error` if there is one. `path` is NULL for its own. */
void inbound_log(const struct inbound *inbound, const struct path *path, uint64_t bytes);

/* Logs the exchanges that its session has refused unread since the last call. */
void inbound_log_refusals(const struct inbound *inbound);

/* Logs `error`, if there is one, tells the peer as `self`, and frees all that it holds. */
void inbound_end(struct inbound *inbound, const char *self);

/* For a draining worker, again and again: drains each session that this thread serves, and drops
 * the inbound connections that have not said what they want within DRAIN_GRACE_MS. */
void inbound_drain_all(void);
