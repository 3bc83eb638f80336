/* A middlebox that cheats in one chosen way, so that tests can see the real programs refuse it. It
 * serves one connection, step by step, and exits. */
#pragma once

#include "common/audit/handshake/handshake.h"
#include "common/audit/record/writer.h"
#include "common/http/exchange.h"
#include "common/net/pipe.h"

/* Runs the loop while `poll` gives IO_WAIT, and leaves its last answer in `result`. */
#define AWAIT(result, poll)                                                                        \
    while (((result) = (poll)) == IO_WAIT)                                                         \
    run_one_turn()
void run_one_turn(void);

/* One direction of one exchange, on bare streams, so that nothing keeps it honest. */
struct flow {
    struct exchange *from, *to;
    enum direction direction;
    struct record_reader reader;
    struct record_writer writer;
    unsigned data_records; /* seen so far, with the one at hand */
    struct buf kept;       /* a record that is being held back */
    bool stopped;          /* nothing more is relayed */
};

enum plot {
    PLOT_NONE,
    PLOT_SPLIT, /* copies the hello, and then all bytes, between two TLS connections */
    PLOT_SUBSTITUTE_SHARE,
    PLOT_CLEAR_FLAGS,
    PLOT_MISREPORT_SUITE,
    PLOT_MISREPORT_BINDING,
    PLOT_DAMAGE_CERTIFICATE, /* flips a bit of its neighbour's */
    PLOT_STRIP_ATTESTATION,
    PLOT_REPLACE_NEIGHBOUR, /* strips its attestation, and adopts its report of the far side */
    PLOT_SWAP_EXCHANGES,    /* answers the second exchange with the response of the first */
    PLOT_REPLAY_EXCHANGE,
    PLOT_EAVESDROP, /* copies all that its streams carry to stdout */
};

struct trick {
    const char *name;
    void (*relay)(struct flow *flow, const struct record *record); /* NULL: honestly */
    enum plot plot;
};

/* NULL for an unknown name. */
const struct trick *trick_find(const char *name);
void relay_honestly(struct flow *flow, const struct record *record);

struct cheat {
    const struct trick *trick;
    enum direction direction; /* where the trick's `relay` is used */
    struct host_port next;
    struct credential *credential;
    struct anchors *anchors;
    struct tls_context *client_tls, *next_tls;

    struct pipe *client, *server;
    struct middlebox_outcome outcome;
    struct error error;
};

/* From an accepted socket in `client` to two segments, confirmed unless the plot is to split. */
MUST_CHECK bool cheat_handshake(struct cheat *cheat);

/* Takes both segments, and relays until either ends. */
void cheat_relay(struct cheat *cheat);
