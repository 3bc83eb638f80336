/* Opening a session to an origin: dial, the layers, and the channel if the peer takes it. */
#pragma once

#include "common/audit/policy.h"
#include "common/channel/channel.h"
#include "common/connect/forward_proxy.h"
#include "common/connect/review.h"
#include "common/tls/context.h"

struct segment_pooling;

/* How far an opening has come, and when, by uv_hrtime(). What it has not reached is zero. */
struct opening_trace {
    uint64_t resolved_at, connected_at, opened_at;
    struct endpoints ends;
};

/* What the settings point to must outlive the opening. */
struct opening_settings {
    const char *origin; /* a normalised name or address */
    struct dial_target first_hop;
    const struct forward_proxy *proxy; /* before the first hop; may be NULL */
    struct tls_context *tls;           /* for `policy->tls`; NULL only with `cleartext` */
    bool cleartext;                    /* for an upstream: no TLS, and so none of the checks */
    const struct audit_policy *policy;
    const struct layers *layers;  /* may be NULL */
    const struct hearsay *before; /* at a gateway: its stock client */
    bool stock_only;              /* offer no channel */
    bool http1_only;              /* toward a stock server; the channel is still offered */
    bool raw;                     /* a peer that negotiates no protocol gets a session of raw.h */
    bool replica;                 /* with `stock_only`: the peer has to take PROTOCOL_REPLICA */
    bool pooled;         /* with `make_session`: PROTOCOL_POOL is offered, and only `suite` */
    bool h2c;            /* in cleartext: HTTP/2 by prior knowledge */
    uint16_t suite;      /* if set, the one to ask for; the peer may pick another */
    uint64_t timeout_ms; /* for all of it; 0 for none */
    uint64_t idle_ms;    /* of a session that is no channel; 0 for the default */

    /* If set, neither HTTP nor the channel is offered, and the session is one of raw.h. */
    struct tls_guest *guest;
    /* If set, neither is offered either, and this makes the session, as http1_session() does. */
    session_maker *make_session;
    /* If set, a channel's first segment may be a pooled one. */
    const struct segment_pooling *pooling;
    /* If set, a channel opened by these has to confirm the handshake; see second_path.h. */
    const struct opening_settings *second;

    /* If set, each opening starts it afresh and keeps it up to date. */
    struct opening_trace *trace;

    /* If set, it has the last word on a path that has passed the policy. It is asked before confirm
     * or anything else is sent on the segment layer, and again once any inner layers are built. */
    bool (*approves)(const void *context, const struct path *path, struct error *error);
    const void *context;

    /* A pool holds its sessions to opening_review() of these settings, or to `review` if that is
     * set, unless they are `unreviewed`. */
    reviewer *review;
    void *review_context;
    bool unreviewed;
};

/* Reviews a path by the anchors that these settings would open one with. */
MUST_CHECK bool opening_review(const struct opening_settings *settings, const struct path *path,
                               struct review *review);

struct opening;

/* NULL for lack of memory. */
struct opening *opening_start(const struct opening_settings *settings, struct task *owner);

/* IO_OK once, with a session that the caller owns and whose path satisfies the policy. */
MUST_CHECK enum io opening_poll(struct opening *opening, struct session **session,
                                struct error *error);

/* Without a session: as much of the path as was learned, for naming suspects; or NULL. Parties that
 * were not verified have TRUST_NONE. */
struct path *opening_path(const struct opening *opening);

/* Those of the socket that it dialled; zeroed until then. */
const struct endpoints *opening_ends(const struct opening *opening);

void opening_free(struct opening *opening); /* NULL is allowed */

/* As tunnel_open(), for a session that was just opened. */
struct pipe *opening_tunnel(struct session *session, const char *target, struct span fields,
                            struct error *error);
