/* A visit: what both daemons keep for one accepted connection, from accept to close. */
#pragma once

#include "common/audit/handshake.h"
#include "common/audit/report.h"
#include "common/base/head.h"
#include "common/service/early.h"
#include "common/service/greeting.h"
#include "common/service/router.h"
#include "common/service/service.h"

/* What the peer expects next, and so how it can be told of a failure. */
enum accept_phase {
    STAGE_GREETING,     /* an answer to its ClientHello */
    STAGE_TLS,          /* nothing that could carry a reason */
    STAGE_ATTESTATIONS, /* the attestations, or a notice */
    STAGE_CONFIRM,      /* HTTP/2, once it has sent confirm */
};

struct visit {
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
    struct buf confirm;

    /* From then on. */
    const struct visit_ops *ops;
    struct session *session;
    const struct path *path; /* for the log; borrowed, and may be NULL */
    struct list passages;
    struct task patrol; /* looks for passages that have stalled */
    struct deadline next_patrol;
    struct pipe *early_pipe; /* borrowed: `pipe`, if its handshake took early data */
    struct early early;
};

struct request {
    struct exchange *exchange; /* as accepted and wrapped */
    struct span fields;        /* its head */
    struct head head;
    struct findings own;  /* at a middlebox: what it has done to the exchange itself */
    unsigned status;      /* set it to have a failed `open` answered with this status, not 502 */
    uint64_t patience_ms; /* set it if the answer has a deadline of its own for the response head */
};

/* A response that `wrap` has written itself, so that the request goes no further. */
struct own_response {
    const char *filter;  /* its name */
    struct span request; /* the head that it answers */
    unsigned status;
    uint64_t bytes;
    const struct error *error; /* why the filter could not decide, or NULL */
};

/* How a daemon serves the exchanges of a visit. Only `open` is required. */
struct visit_ops {
    /* Takes the exchange of a request that is yet to be read, and returns the one to use, or NULL
     * for lack of memory. */
    struct exchange *(*wrap)(struct visit *visit, struct request *request);

    /* After the wrapped exchange gave IO_END in place of a head: what it answered, or NULL. */
    const struct own_response *(*own_response)(const struct exchange *exchange);
    /* Adds to the report of an exchange. `answer` may be NULL. */
    void (*describe)(struct visit *visit, const struct exchange *answer, struct report *report);

    /* Gives the exchange that will answer the request. After IO_WAIT it is asked again whenever
     * the visit is served. IO_END if it has replied with `request->status`, or has taken
     * `request->exchange` for itself. Setting the visit's error as well ends the whole visit. */
    enum io (*open)(struct visit *visit, struct request *request, struct exchange **answer,
                    struct error *error);

    /* An answer has failed. True if that ends the whole visit, which the daemon then sees to. */
    bool (*is_fatal)(struct visit *visit);

    /* A failure before the response is passed on as a reset: we may not be the source of a 502. */
    bool never_replies;
};

/* Takes `pipe`, starts the handshake deadline and wakes `run`. On failure the visit holds nothing
 * and the pipe is aborted. */
MUST_CHECK bool visit_begin(struct visit *visit, const struct service_settings *settings,
                            struct pipe *pipe, const struct endpoints *ends,
                            void (*run)(struct task *), void (*drop)(struct resident *));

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
struct server_handshake *visit_attest(struct visit *visit, const struct credential *credential,
                                      const struct audit_policy *policy,
                                      const struct hearsay *beyond);

/* Then waits for confirm and checks it. On IO_OK `channel` has taken the pipe. After a failure,
 * `handshake` has to outlive the visit, whose log borrows its path. */
MUST_CHECK enum io visit_confirm(struct visit *visit, struct server_handshake *handshake,
                                 const char *self, struct session **channel);

/* Ends the handshake stage: frees the greeting and clears the deadline. */
void visit_establish(struct visit *visit);

/* Takes `session`, which has taken `pipe`, and ends the handshake stage. */
void visit_start_serving(struct visit *visit, struct session *session, const struct visit_ops *ops);

/* Accepts exchanges. IO_WAIT while the session lives. */
MUST_CHECK enum io visit_serve(struct visit *visit);

/* After visit_serve() gave IO_END: closes the peer's connection, for a visit that has more to do.
 */
void visit_hang_up(struct visit *visit);

/* Logs the connection as a whole, with `error` if there is one. */
void visit_log(const struct visit *visit, uint64_t bytes);

/* Logs `error`, if there is one, tells the peer as `self`, and frees all that it holds. */
void visit_end(struct visit *visit, const char *self);

/* For a draining worker, again and again: drains each session that this thread serves, and drops
 * the visits that have not said what they want within DRAIN_GRACE_MS. */
void visits_drain(void);
