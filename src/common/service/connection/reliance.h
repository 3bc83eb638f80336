/* What an inbound connection relies on: the editions of the configuration that it was routed by,
 * and the configuration in force, to whose anchors its certificates are held. */
#pragma once

#include "common/config/section.h"
#include "common/service/connection/inbound.h"

/* Start with only `inbound` set. Each failure leaves its cause in that one's `error`. */
struct reliance {
    struct inbound *inbound;
    struct relied_edition *editions;
    bool failed; /* and stays so, since some of these are called between steps */
};

/* Takes `edition`, and holds it to the end. */
MUST_CHECK bool reliance_hold(struct reliance *reliance, struct config *edition);

/* As section_take() and reliance_hold(). NULL on failure. */
const void *reliance_take(struct reliance *reliance, struct section *section);

/* Holds all that `other` does. */
void reliance_share(struct reliance *reliance, const struct reliance *other);

/* Whether a reload or a renewal has replaced any of them. */
bool reliance_is_outdated(const struct reliance *reliance);

/* Call it before each step: fails if one of those has. Once the connection is established it lets
 * go of the whole configuration, which after a reload is then not kept for its sake. */
MUST_CHECK bool reliance_check(struct reliance *reliance);

/* Call it last, since the settings go with it. */
void reliance_clear(struct reliance *reliance);

/* For the main thread: these have come into force, and last until the next call. NULL at the end.
 */
void reliance_use(const struct service_settings *settings);

/* The settings in force, with a hold on their config; NULL at the end. */
const struct service_settings *reliance_in_force(void);
/* The same, but NULL if they are still the inbound's own. */
const struct service_settings *reliance_newer(const struct inbound *inbound);
