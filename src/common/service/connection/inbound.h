/* A visit: what both daemons keep for one accepted connection, from accept to close. */
#pragma once

#include "common/audit/handshake/handshake.h"
#include "common/service/connection/early.h"
#include "common/service/connection/forwarder.h"
#include "common/service/connection/greeting.h"
#include "common/service/connection/router.h"
#include "common/service/service.h"

/* What the peer expects next, and so how it can be told of a failure. */
enum accept_phase {
    STAGE_GREETING,     /* an answer to its ClientHello */
    STAGE_TLS,          /* nothing that could carry a reason */
    STAGE_ATTESTATIONS, /* the attestations, or a notice */
    STAGE_CONFIRM,      /* HTTP/2, once it has sent confirm */
};

struct visit;

/* What a daemon does with its connections. */
struct visit_ops {
    size_t
        size; /* of the daemon's own struct, which starts with the visit and is zeroed at first */

    /* IO_OK to be called again at once. IO_FAILED leaves the cause in the visit's error. */
    enum io (*step)(struct visit *visit);

    /* The deadline has passed: may make the visit's error more exact. */
    void (*time_out)(struct visit *visit);

    /* Calls visit_end(), and frees what the daemon's struct holds. */
    void (*end)(struct visit *visit);
};

struct visit {
    const struct visit_ops *ops;
    struct task task;
    struct resident resident;
    const struct service_settings *settings; /* its config is held */
    struct list link;
    union address peer, local;
    char name[NAME_SIZE]; /* that it asked for, once known */
    struct deadline deadline;
    struct error error;
    uint64_t began_at;
    const struct route_label *route; /* once known */
    struct tally *tally;
    bool unconfirmed, draining, hung_up;

    /* Until there is a session. */
    enum accept_phase stage;
    struct pipe *pipe;
    struct greeting *greeting;
    const char *certificate; /* the name in the one that we answered with */
    struct server_handshake *handshake;
    struct buf confirm;

    /* From then on. */
    struct session *session;
    struct path *path;          /* held; may be NULL */
    struct forwarder forwarder; /* setting `error` in its `open` ends the whole visit */

    struct pipe *early_pipe; /* borrowed: `pipe`, if its handshake took early data */
    struct early early;
};

/* Takes `pipe`, starts the handshake deadline, and from the next turn of the loop calls `step`
 * until the visit ends and frees itself. NULL for lack of memory, and the pipe is aborted. */
struct visit *visit_begin(const struct visit_ops *ops, const struct service_settings *settings,
                          struct pipe *pipe, const struct endpoints *ends);

static inline struct visit *visit_of(struct forwarder *forwarder)
{
    return CONTAINER_OF(forwarder, struct visit, forwarder);
}

/* As greeting_peek(), and sets `name`. */
MUST_CHECK enum io visit_greet(struct visit *visit);

/* Says which route or site has taken the visit. The config owns `route`. */
void visit_route(struct visit *visit, const struct route_label *route);

/* What a PROXY header on the visit's behalf says; zeroed if its route sends none. */
struct endpoints visit_announced(const struct visit *visit);

/* Answers the greeting: `pipe` becomes the TLS pipe, or NULL on failure. */
MUST_CHECK bool visit_answer(struct visit *visit, struct tls_context *context, unsigned protocols,
                             const struct client_policy *clients);

/* Drives the TLS handshake of `pipe`. */
MUST_CHECK enum io visit_handshake(struct visit *visit);

/* Ends the channel here: sends our attestation, as server_handshake_attest() makes it. */
MUST_CHECK bool visit_attest(struct visit *visit, const struct credential *credential,
                             const struct audit_policy *policy, const struct hearsay *beyond);

/* Then waits for confirm and checks it. On IO_OK the channel is being served by `ops`. */
MUST_CHECK enum io visit_confirm(struct visit *visit, const char *self,
                                 const struct forwarder_ops *ops);

/* Ends the handshake stage: frees the greeting and clears the deadline. */
void visit_establish(struct visit *visit);

/* Takes `session`, which has taken `pipe`, and ends the handshake stage. IO_FAILED if it is NULL.
 */
enum io visit_start_serving(struct visit *visit, struct session *session,
                            const struct forwarder_ops *ops);

/* A `report` and an `is_fatal` for those `ops`. The first counts the exchange and logs it. */
void visit_report(struct forwarder *forwarder, const struct request *request,
                  const struct exchange *answer, struct report *report);
bool visit_has_failed(struct forwarder *forwarder);

/* Accepts exchanges. IO_WAIT while the session lives. */
MUST_CHECK enum io visit_serve(struct visit *visit);

/* After visit_serve() gave IO_END: closes the peer's connection, for a visit that has more to do.
 */
void visit_hang_up(struct visit *visit);

/* Logs the connection as a whole, with `error` if there is one. `path` is NULL for its own. */
void visit_log(const struct visit *visit, const struct path *path, uint64_t bytes);

/* Logs `error`, if there is one, tells the peer as `self`, and frees all that it holds. */
void visit_end(struct visit *visit, const char *self);

/* For a draining worker, again and again: drains each session that this thread serves, and drops
 * the visits that have not said what they want within DRAIN_GRACE_MS. */
void visits_drain(void);
