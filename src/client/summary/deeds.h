/* What one logline shows that each middlebox or gateway did. It claims no more than the line knows.
 */
#pragma once

#include "client/summary/logline.h"

enum deed {
    /* One of these, for each party on the path. */
    DEED_READ,
    DEED_READ_CIPHERTEXT, /* of inner layers */
    DEED_READ_TUNNEL,     /* in a log, which cannot tell whether that held inner layers */
    DEED_MAY_HAVE_READ,
    DEED_BYPASSED, /* by an earlier party's answer */

    DEED_CHANGED,
    DEED_ANSWERED,
    DEED_UNCHANGED,
    DEED_UNCHANGED_HEARSAY,
    DEED_UNDECLARED,
    DEED_UNCHECKED, /* the reporter could not have seen every change */
    DEED_SUSPECTED,
    DEEDS,
};

/* A response that a party made in the server's place. */
struct substitute {
    uint16_t status;
    bool redirect; /* it only wrote the status or the location */
    bool forwarded, hearsay;
};

/* A middlebox or a gateway, or a party in a role that is newer than we are. */
bool logline_party_is_between(const struct logline_party *party);

/* The party between the ends that `name` stands for, or NULL. Of several it is the weakest, so that
 * nothing is put down to a verified party that a namesake may have done. */
const struct logline_party *logline_find(const struct logline *logline, struct span name);

/* A name that is not on the path is not verified. */
enum name_standing logline_standing(const struct logline *logline, struct span name);

/* False unless a party answered. Its `name` is empty if the line does not give it. */
bool logline_answer(const struct logline *logline, struct span *name, struct substitute *answer);

bool logline_suspects(const struct logline *logline, struct span name);

/* As logline_standing(), but a suspect may also be an end. */
enum name_standing logline_suspect_standing(const struct logline *logline, struct span name);

/* Fills in the sealed parts that the party could not read, and returns their number. A refused
 * exchange has none, since one may have come in the clear. `replaced` says that another line of the
 * exchange shows a middlebox's answer. */
size_t logline_sealed_from(const struct logline *logline, const struct logline_party *party,
                           bool replaced, struct span parts[SEALS_MAX]);

/* A set with the bit of each deed. It leaves out DEED_CHANGED and DEED_ANSWERED. */
unsigned logline_deeds(const struct logline *logline, const struct logline_party *party);
