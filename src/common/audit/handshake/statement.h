/* A statement: what one party says of itself and of its segments, with its signature. That of the
 * party who made the hello travels in confirm; every other one is an attestation. */
#pragma once

#include "common/audit/handshake/keys.h"
#include "common/base/reader.h"
#include "common/pki/credential.h"

enum statement_form {
    FORM_ATTESTATION,
    FORM_CONFIRM,
    FORM_INTRODUCTION, /* a client's, for the first hop alone; laid out as in confirm */
};

/* What a party announces that it does beyond the first release of hopseal/1. */
enum {
    ABILITY_CURRENT = 0x01,       /* it keeps the current rules of docs/internals/protocol.md */
    ABILITY_ASKS_CLIENT = 0x02,   /* it checks client certificates, and takes an introduction */
    ABILITY_POOLS = 0x04,         /* it takes pooled connections */
    ABILITY_ACCEPTS_SEALS = 0x08, /* a middlebox has read the server's list, and goes on */
    OWN_ABILITIES = ABILITY_CURRENT,
};

/* Its spans are borrowed. */
struct statement {
    enum statement_form form;
    enum role role;
    unsigned flags;            /* in an attestation */
    uint8_t share[SHARE_SIZE]; /* in an attestation */

    /* Its reports. At a gateway, the side with the stock peer is hearsay and has no binding. */
    struct tls_params client_side, server_side;

    struct span chain;       /* empty for an anonymous client */
    struct span stock_chain; /* at a gateway: the stock peer's, which may be empty */

    /* Its extensions, each of which may be empty. Writing takes `staple` from the signer. */
    struct span staple, stock_staple;
    struct span endorsements, seals; /* only in a server's attestation */
    unsigned abilities;

    /* Set by reading. */
    unsigned critical;            /* the type of a critical extension that we do not know, or 0 */
    struct transcript transcript; /* what the signature is over */
    struct span signature;
};

/* Both add the statement's body to `transcript`. Without a `signer`, chain and signature are empty.
 * Reading checks the layout and nothing else. */
MUST_CHECK bool statement_write(struct buf *out, const struct statement *statement,
                                const struct credential *signer, struct transcript *transcript,
                                struct error *error);
MUST_CHECK bool statement_read(struct reader *reader, enum statement_form form,
                               struct transcript *transcript, struct statement *statement,
                               struct error *error);

/* Checks the signature, and that no critical extension is unknown. `signer` is the parsed chain, or
 * NULL to take the statement as an anonymous client's. */
MUST_CHECK bool statement_verify(const struct statement *statement, const struct identity *signer,
                                 struct error *error);
