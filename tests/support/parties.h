/* Every party of one channel's handshake, run in memory a step at a time. A test changes the
 * settings before the first step, or the messages between two steps. */
#pragma once

#include "common/audit/handshake/handshake.h"
#include "support/pki.h"

struct parties {
    /* Settings. Arrays go by position; segment i joins parties i and i + 1. */
    size_t last; /* the position of the server */
    const struct credential *credentials[PARTIES_MAX];
    struct ephemeral ephemerals[PARTIES_MAX];
    struct tls_params near[PARTIES_MAX], far[PARTIES_MAX]; /* seen by party i, and by party i + 1 */
    struct audit_policy client_policy, server_policy;
    struct client_policy relay_clients; /* at every middlebox */
    bool relays_take_pooled;
    const struct hearsay *before, *beyond;

    /* Results. */
    struct buf attestations, confirm;
    struct client_handshake *client;
    struct middlebox_handshake *middleboxes[PARTIES_MAX];
    struct server_handshake *server;
    struct middlebox_outcome outcomes[PARTIES_MAX];
    struct keyring client_keys, server_keys;
    struct hello hello;
    struct error error;
};

/* An honest path to origin.test through m1.test, m2.test and so on, on which everyone trusts `pki`.
 * Without a `pki`, credentials and anchors are left to the caller. */
void parties_init(struct parties *parties, struct pki *pki, size_t middleboxes);

/* Drops the results and keeps the settings. */
void parties_clear(struct parties *parties);

/* The steps, in order. Each leaves its refusal in `error`. */
bool parties_greet(struct parties *parties);
bool parties_attest(struct parties *parties);
bool parties_confirm(struct parties *parties);
bool parties_relay(struct parties *parties);
bool parties_accept(struct parties *parties);

/* Clears the results, and runs the steps until one refuses. */
bool parties_run(struct parties *parties);

/* In place of parties_confirm(): a client that checks nothing, so the server's checks are reached.
 */
bool parties_confirm_blindly(struct parties *parties);

/* The step of parties_attest() that the middlebox at `position` takes. */
bool parties_attest_at(struct parties *parties, size_t position);
