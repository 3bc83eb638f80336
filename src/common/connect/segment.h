/* A segment toward the server: dial, TLS, and, if the peer takes the channel, its attestations. It
 * is the first half of every opening, and all that a middlebox needs which relays a channel. */
#pragma once

#include "common/audit/handshake/hello.h"
#include "common/connect/forward_proxy.h"
#include "common/tls/layers/layer_stack.h"

struct segment_pooling;

/* What these point to must outlive the segment. */
struct segment_settings {
    const char *origin;
    struct dial_target hop;
    const struct forward_proxy *proxy; /* if set, it is asked for `hop.where` */
    struct tls_context *tls;           /* NULL: it is ready once it is connected */
    unsigned protocols;
    const struct hello *hello; /* with `trail`, if `protocols` has the channel */
    struct trail trail;
    const struct segment_pooling *pooling; /* with those two; may be NULL; see segment_pool.h */
    uint16_t suite; /* if set, it is offered first, and no session with another is resumed */
    struct anchors *origin_anchors, *middlebox_anchors;
    const struct credential *credential; /* for a stock server that asks; may be NULL */
    const struct layers *layers;         /* its outer ones are built first; may be NULL */
    struct tls_guest *guest;             /* may be NULL */
    struct endpoints *ends;              /* if set, gets those of the socket that was dialled */
};

enum segment_state {
    SEGMENT_DIALLING,
    SEGMENT_POOLED,       /* the hello is out on a pooled connection, and nothing has come back */
    SEGMENT_PROXYING,     /* the proxy has been asked */
    SEGMENT_OUTER_LAYERS, /* the outer layers */
    SEGMENT_GREETED,      /* the ClientHello is out, and nothing has come back */
    SEGMENT_REFUSED,      /* a notice is coming in place of the ServerHello */
    SEGMENT_HANDSHAKING,
    SEGMENT_ATTESTING,
    SEGMENT_READY,
};

/* A zeroed segment may be cleared. */
struct segment {
    struct segment_settings settings;
    enum segment_state state;
    struct dial *dial;
    uint64_t resolved_at, connected_at; /* by uv_hrtime(); 0 until then */
    struct deadline deadline; /* of `hop.timeout_ms`, until the hop has done its part of TLS */
    struct deadline patience; /* with a pooled connection that may be dead */
    struct hop *hop;          /* that one's place in `hop.hops`; may be NULL */
    struct layer_stack stack;
    struct built_layers layers; /* the caller may take them */
    struct pipe *pipe;          /* the caller may take it once the segment is ready */
    struct buf attestations;
};

MUST_CHECK bool segment_start(struct segment *segment, const struct segment_settings *settings,
                              struct task *owner, struct error *error);

/* IO_OK once ready. An error names the hop. */
MUST_CHECK enum io segment_poll(struct segment *segment, struct error *error);

/* The error for a deadline that passed: what was still awaited, and from whom. */
void segment_time_out(const struct segment *segment, struct error *error);

/* Frees what it holds. If the peer waits for confirm, it is told `why`, which may be NULL. */
void segment_clear(struct segment *segment, const struct error *why, const char *self);

/* The context's suites, with those on the trail last. */
void suite_order_for(const struct tls_context *context, const struct trail *trail,
                     struct suite_order *order);
