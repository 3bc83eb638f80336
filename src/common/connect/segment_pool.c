#include "common/connect/segment_pool.h"

#include <stdlib.h>

#include "common/audit/handshake/attestations.h"
#include "common/config/section.h"
#include "common/connect/pool.h"
#include "common/connect/pooled_stream.h"
#include "common/http/h2/http2.h"

enum {
    FIRST_SUITE = 0x1301, /* of TLS 1.3 */
    SUITES = 5,
};

/* All that decides where a connection of the channel's own would lead, and with which suite. */
struct segment_key {
    const struct config *edition;
    uint16_t used[SUITES]; /* those of the trail, the latest first */
    uint16_t port;
    char names[2 * NAME_SIZE]; /* the origin and the hop, each with its NUL */
};

/* The context of an entry. */
struct segment_plan {
    struct segment_pooling pooling;
    struct pool_entry *entry;
    struct opening_settings opener;
    struct audit_policy policy;
    struct identity *announcer;
    char origin[NAME_SIZE];
};

static _Thread_local size_t plans;

static struct span key_of(const struct segment_settings *settings, const struct host_port *where,
                          struct segment_key *key)
{
    memset(key, 0, offsetof(struct segment_key, names));
    key->edition = settings->pooling->edition;
    key->port = where->port;
    for (size_t i = settings->trail.hops, count = 0; i--;) {
        uint16_t suite = settings->trail.suites[i];
        if (suite >= FIRST_SUITE && suite < FIRST_SUITE + SUITES &&
            !numbers_hold(key->used, count, suite))
            key->used[count++] = suite;
    }
    char *end = stpcpy(stpcpy(key->names, settings->origin) + 1, where->host) + 1;
    return span_of(key, (size_t)(end - (char *)key));
}

/* ---- Using one ---- */

static bool still_verifies(const struct segment_settings *settings, const struct exchange *exchange)
{
    const struct identity *peer = tls_facts(http2_connection(exchange))->peer;
    struct error ignored; /* a connection of the channel's own will meet it again */
    struct identity *verified = anchors_verify(
        peer->grant ? settings->middlebox_anchors : settings->origin_anchors, peer->chain,
        peer->grant ? USAGE_MIDDLEBOX : USAGE_ORIGIN, settings->origin, time(NULL), &ignored);
    bool ok = verified != NULL;
    identity_release(verified);
    return ok;
}

struct exchange *segment_pool_take(struct segment_settings *settings, struct hop **hop)
{
    struct hops *hops = settings->hop.hops;
    *hop = hops ? hops_peek(hops) : NULL;
    const struct host_port *where = *hop ? &(*hop)->where : &settings->hop.where;
    struct segment_key key;
    struct pool_entry *entry = pool_find(key_of(settings, where, &key));
    struct exchange *exchange = entry ? pool_entry_open_now(entry) : NULL;
    if (!exchange)
        return NULL;
    if (!still_verifies(settings, exchange)) {
        http2_shun(exchange);
        exchange_close(exchange, NULL);
        return NULL;
    }
    if (hops) {
        hops_pass_turn(hops);
        settings->hop.where = *where;
    }
    return exchange;
}

/* ---- Opening one ---- */

/* A released middlebox takes the new protocol for a stock client's, and may pass it through. Then
 * it is the hop behind it that answers. */
static bool is_the_announcer(const void *context, const struct path *path, struct error *error)
{
    const struct segment_plan *plan = context;
    const struct identity *peer = path->parties[1].identity;
    return identity_same_key(peer, plan->announcer) ||
           fail(error, CHECK_PATH,
                "%s answered, with another key than the hop that offered to pool", peer->name);
}

/* The channels on a replaced route's connections are each held to the anchors in force. */
static bool review_or_retire(void *context, const struct path *path, struct review *review)
{
    struct segment_plan *plan = context;
    if (!config_is_replaced(plan->pooling.edition))
        return opening_review(&plan->opener, path, review);
    pool_entry_retire(plan->entry);
    return true;
}

static void note_opening(void *context, const struct path *path, const struct error *error)
{
    (void)path;
    const struct segment_plan *plan = context;
    char hop[HOST_PORT_TEXT_SIZE];
    if (error)
        plan->pooling.failed(plan->origin, host_port_text(&plan->opener.first_hop.where, hop),
                             error);
}

static void release(void *context)
{
    struct segment_plan *plan = context;
    identity_release(plan->announcer);
    config_release(plan->pooling.edition);
    free(plan);
    plans--;
}

static struct session *make_session(struct pipe *pipe, const struct session_limits *limits,
                                    struct error *error)
{
    return pooled_session(pipe, SIDE_CLIENT, limits->idle_ms, error);
}

static struct segment_plan *plan_new(const struct segment_settings *settings, struct span key)
{
    const struct segment_pooling *pooling = settings->pooling;
    struct segment_plan *plan = plans < SEGMENT_POOLS_MAX ? calloc(1, sizeof *plan) : NULL;
    if (!plan)
        return NULL;
    plans++;
    plan->pooling = *pooling;
    config_hold(pooling->edition);
    memcpy(plan->origin, settings->origin, strlen(settings->origin));
    plan->policy.origin_anchors = settings->origin_anchors;
    plan->policy.middlebox_anchors = settings->middlebox_anchors;
    plan->opener = (struct opening_settings){.origin = plan->origin,
                                             .first_hop = settings->hop,
                                             .proxy = settings->proxy,
                                             .tls = settings->tls,
                                             .policy = &plan->policy,
                                             .stock_only = true,
                                             .pooled = true,
                                             .timeout_ms = pooling->open_ms,
                                             .idle_ms = pooling->idle_ms,
                                             .make_session = make_session,
                                             .approves = is_the_announcer,
                                             .context = plan,
                                             .review = review_or_retire,
                                             .review_context = plan};
    plan->opener.first_hop.hops = NULL;
    bool sooner = pooling->max_age_ms && pooling->max_age_ms < SEGMENT_POOL_AGE_MS;
    struct pool_entry *entry = pool_entry_new(
        &(struct pool_settings){.opener = &plan->opener,
                                .key = key,
                                .backs_off = true,
                                .max_age_ms = sooner ? pooling->max_age_ms : SEGMENT_POOL_AGE_MS,
                                .opened = note_opening,
                                .release = release,
                                .context = plan});
    if (!entry)
        return NULL;
    plan->entry = entry;
    return plan;
}

static bool announces_pooling(const struct segment *segment, const struct tls_facts *facts)
{
    struct attestations list;
    struct error ignored;
    return attestations_read(buf_span(&segment->attestations), segment->settings.hello, facts->peer,
                             &list, &ignored) &&
           list.statements.items[list.statements.count - 1].abilities & ABILITY_POOLS;
}

void segment_pool_learn(const struct segment *segment)
{
    const struct segment_settings *settings = &segment->settings;
    const struct tls_facts *facts = tls_facts(segment->pipe);
    if (facts->unanchored || facts->params.version != TLS_1_3 ||
        config_is_replaced(settings->pooling->edition) || !announces_pooling(segment, facts))
        return;
    struct segment_key parts;
    struct span key = key_of(settings, &settings->hop.where, &parts);
    struct pool_entry *entry = pool_find(key);
    struct segment_plan *plan = entry ? pool_entry_context(entry) : plan_new(settings, key);
    if (!plan)
        return;
    identity_release(plan->announcer);
    plan->announcer = identity_hold(facts->peer);
    plan->opener.suite = facts->params.suite;
    pool_entry_prepare(plan->entry);
}
