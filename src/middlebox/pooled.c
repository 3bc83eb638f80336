/* Pooled segments at a middlebox: those that it accepts, and the settings of those that it dials.
 */
#include "common/service/connection/pooled_inbound.h"
#include "common/service/telemetry/log.h"
#include "middlebox/connection.h"

/* A channel has passed the CONNECT and the login that its connection has. */
static struct reliance *accept_channel(const struct reliance *reliance,
                                       const struct service_settings *settings, struct pipe *pipe,
                                       const struct endpoints *ends)
{
    const struct middlebox_connection *outer = connection_of(reliance->inbound);
    struct middlebox_connection *channel = connection_begin(settings, pipe, ends);
    if (!channel)
        return NULL;
    channel->connect = outer->connect;
    const char *user = outer->inbound.user;
    if (user && !(channel->inbound.user = strdup(user)))
        channel->reliance.failed = !fail_memory(&channel->inbound.error);
    return &channel->reliance;
}

static enum io step(struct middlebox_connection *connection)
{
    /* A login is good for new channels only until the file of users changes. */
    const struct inbound *inbound = &connection->inbound;
    if (inbound->user && inbound->phase == ACCEPT_GREETING) {
        const struct routes *routes = inbound->settings->own;
        if (!reliance_take(&connection->reliance, routes->users))
            return IO_FAILED;
    }
    return pooled_inbound_step(&connection->reliance, connection->route->client_tls,
                               accept_channel);
}

const struct handler pooled_handler = {1, step, NULL, connection_end_inbound};

static void log_failure(const char *origin, const char *hop, const struct error *error)
{
    char text[ERROR_TEXT_SIZE];
    log_event("pool-failed", "no pooled connection to %s for %s: %s", hop, origin,
              error_text(error, text));
}

const struct segment_pooling *connection_pooling(const struct middlebox_connection *connection,
                                                 struct segment_pooling *pooling)
{
    const struct service_settings *settings = connection->inbound.settings;
    *pooling = (struct segment_pooling){.edition = connection->route->edition,
                                        .open_ms = settings->handshake_ms,
                                        .idle_ms = settings->limits.idle_ms,
                                        .max_age_ms = settings->max_age_ms,
                                        .failed = log_failure};
    return connection->route->pools ? pooling : NULL;
}
