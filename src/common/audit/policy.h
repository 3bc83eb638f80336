/* What an end of a channel demands of the path. */
#pragma once

#include "common/audit/path.h"
#include "common/pki/clients.h"
#include "common/pki/credential.h"

struct audit_policy {
    struct tls_policy tls;             /* for every segment */
    struct anchors *origin_anchors;    /* at the client */
    struct anchors *middlebox_anchors; /* NULL: none */
    const char *const *required;       /* normalised middlebox names, in path order */
    size_t required_count;

    /* More that no responder may leave out. Whoever sets these checks that they are on the path. */
    const char *const *also_required;
    size_t also_required_count;

    struct span seals;            /* at the server: the list that it attests; may be empty */
    const char *const *must_seal; /* at the client: normalised parts that this list has to have */
    size_t must_seal_count;

    unsigned flags; /* FLAG_WITNESS, and at the client FLAG_READ_ONLY */
    bool distinct_suites;
    bool require_audit;   /* refuse the verdict plain */
    bool require_current; /* refuse a middlebox or gateway that does not announce the rules */
    bool accept_vouched;  /* at the server: middleboxes that only the client trusts */
    bool takes_pooled;    /* at the server: it announces that on TLS 1.3 */
    bool allow_partial;   /* accept a gateway as the channel's other end */

    const struct credential *credential; /* at the client: signs confirm; NULL to stay anonymous */

    /* Without that one: shown only to an anchored first hop that asks, and to nobody beyond it. */
    const struct credential *first_hop_credential;
    const char *first_hop_covers; /* if set, an origin that its certificate has to cover as well */

    const struct identity *const *endorsed; /* at the server: its own middleboxes */
    size_t endorsed_count;
    struct client_policy clients; /* at the server */
};
