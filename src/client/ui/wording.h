/* What the drawing and the summaries both say, so that they say it alike. */
#pragma once

#include "common/audit/findings.h"

#define WORDS_BEYOND_GATEWAY "hearsay: only the gateway saw this segment and server"
#define WORDS_ENDORSED "endorsed by the server"
#define WORDS_FORWARDED "after it had passed the request on"
#define WORDS_HEARSAY "(hearsay)"
#define WORDS_ON_TUNNEL "on the tunnel around the layers"
#define WORDS_OUTDATED "not current: the audit of its release has holes"
#define WORDS_SEALED "could not read"
#define WORDS_UNCHANGED "changed nothing"
#define WORDS_UNVERIFIED "not verified"

static inline const char *change_sign(enum change_action action)
{
    return action == CHANGE_ADD ? "+" : action == CHANGE_CHANGE ? "~" : "-";
}

static inline const char *change_verb(enum change_action action)
{
    return action == CHANGE_ADD ? "added" : action == CHANGE_CHANGE ? "changed" : "removed";
}
