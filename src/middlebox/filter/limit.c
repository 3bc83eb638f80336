/* The filter that limits the rate of requests and the size of a body. */
#include "middlebox/filter/kinds.h"

#include <inttypes.h>

#include "common/net/cidr.h"
#include "middlebox/filter/body.h"
#include "middlebox/filter/rate.h"
#include "middlebox/filter/respond.h"
#include "middlebox/filter/sealed.h"

enum {
    RATE_MOST = 1000 * 1000,
    BURST_YEARS_MOST = 100, /* that a burst takes to pay off, so that no sum overflows */
};

enum limit_per {
    PER_IP,
    PER_CLIENT,
    PER_ROUTE,
};

struct limit_settings {
    struct rate rate; /* zeroed for none */
    enum limit_per per;
    uint64_t body_bytes; /* UINT64_MAX for any */
};

struct limiter {
    struct responder responder;
    uint64_t seen; /* of the body */
};

/* ---- At work ---- */

/* The counters stand for the filter: they are the same after a reload. But routes that differ only
 * in `inside` share them. */
static void put_key(struct buf *key, const struct filter_instance *instance)
{
    const struct limit_settings *settings = instance->filter->settings;
    const struct filter_context *context = instance->context;
    bool named = settings->per == PER_CLIENT && context->client_name[0];
    buf_put_uint(key, 8, (uintptr_t)instance->filter->counters[DIRECTION_REQUEST]);
    buf_put_uint(key, 8, settings->rate.interval_ns);
    buf_put_block(key, 1, span_text(context->inside ? context->inside : ""));
    buf_put_uint(key, 1, named);
    if (settings->per != PER_ROUTE)
        buf_put(key, named ? span_text(context->client_name) : address_household(&context->client));
}

static enum io check_rate(struct responder *responder)
{
    struct filter_instance *instance = &responder->instance;
    const struct limit_settings *settings = instance->filter->settings;
    struct buf key = {0};
    struct error error;
    uint64_t wait_ns;
    put_key(&key, instance);
    bool ok = key.failed
                  ? fail_memory(&error)
                  : rate_take(&settings->rate, buf_span(&key), uv_hrtime(), &wait_ns, &error);
    buf_clear(&key);
    if (!ok)
        return respond_with_error(responder, 500, &error);
    if (!wait_ns)
        return IO_OK;
    fields_add_number(&instance->out, "retry-after", (wait_ns + SECOND_NS - 1) / SECOND_NS);
    return respond_with_fields(responder, 429, &instance->out);
}

/* Once the response has begun, only a reset can say so. */
static enum io refuse_size(struct responder *responder, bool at_head)
{
    struct filter_instance *instance = &responder->instance;
    const struct limit_settings *settings = instance->filter->settings;
    bool request = instance->direction == DIRECTION_REQUEST;
    struct error why;
    error_set(&why, CHECK_LIMIT, "the %s's body has more than %" PRIu64 " bytes",
              direction_name(instance->direction), settings->body_bytes);
    instance->result = RESULT_REFUSED;
    responder_log(responder, &why);
    if (request ? instance->response != RESPONSE_INTERIM : !at_head)
        return IO_FAILED;
    return respond_with_reason(responder, request ? 413 : 403, &(struct buf){0}, why.message);
}

static enum io read_part(struct filter_instance *instance, struct part *part)
{
    struct limiter *limiter = CONTAINER_OF(instance, struct limiter, responder.instance);
    const struct limit_settings *settings = instance->filter->settings;
    enum io result = instance_pull(instance, part);
    if (result != IO_OK)
        return result;
    if (instance_at_final_head(instance, part)) {
        uint64_t length;
        if (settings->rate.burst && (result = check_rate(&limiter->responder)) != IO_OK)
            return result;
        if (body_follows(instance, part) &&
            fields_find_number(part->payload, "content-length", &length) &&
            length > settings->body_bytes)
            return refuse_size(&limiter->responder, true);
    } else if (part->type == PART_DATA && settings->body_bytes != UINT64_MAX &&
               !body_is_tunnel(instance)) {
        part->inspected = true;
        limiter->seen += content_size(instance, part);
        if (limiter->seen > settings->body_bytes)
            return refuse_size(&limiter->responder, false);
    }
    return IO_OK;
}

/* ---- Configuration ---- */

static struct rate read_rate(struct node node, struct node burst)
{
    static const struct {
        const char *name;
        uint64_t seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    const char *text = node_text(node, "");
    struct span unit = span_text(text);
    uint64_t count;
    if (span_to_number(span_trim(span_split(&unit, '/')), &count) && count && count <= RATE_MOST)
        for (size_t i = 0; i < COUNT_OF(units); i++) {
            uint64_t interval_ns = units[i].seconds * SECOND_NS / count;
            uint64_t most = SECOND_NS * 86400 * 365 * BURST_YEARS_MOST / interval_ns;
            if (span_is(span_trim(unit), units[i].name))
                return (struct rate){
                    interval_ns, node_number(burst, 1, most < RATE_MOST ? most : RATE_MOST, count)};
        }
    node_fail(node, "expected 1 to %d requests and s, m, h or d, such as 100/s, not \"%s\"",
              RATE_MOST, text);
    return (struct rate){0};
}

static void configure(struct filter *filter, struct node node, const struct grant *grant)
{
    static const char *const pers[] = {"ip", "client", "route", NULL};
    struct limit_settings *settings = config_alloc(node.config, 1, sizeof *settings);
    if (!settings)
        return;
    filter->settings = settings;
    filter->direction = filter_direction_or_request(node);
    filter->needs_notes = true;
    struct node rate = node_get(node, "rate"), burst = node_get(node, "burst");
    struct node per = node_get(node, "per");
    struct node size = node_get(node, "body-bytes");
    settings->body_bytes = node_size(size, UINT64_MAX);
    settings->per = node_choice(per, pers, PER_IP);
    if (node_present(rate) && filter->direction == DIRECTION_RESPONSE)
        node_fail(rate, "only requests have a rate");
    else if (node_present(rate))
        settings->rate = read_rate(rate, burst);
    else if (node_present(burst) || node_present(per) || !node_present(size))
        node_require(node, "rate");
    responder_configure(filter, node, grant);
}

const struct filter_kind limit_filter = {
    .name = "limit",
    .instance_size = sizeof(struct limiter),
    .configure = configure,
    .read = read_part,
};
