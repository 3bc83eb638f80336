#include "middlebox/modsecurity/modsecurity.h"

#include "middlebox/inspect/inspector.h"
#include "middlebox/modsecurity/transaction.h"

enum {
    MODSECURITY_MAX_BODY = 16 * 1024 * 1024
};

struct modsecurity_settings {
    struct inspector_settings inspector;
    struct msc_rule_source rules;
};

struct firewall {
    struct inspector inspector;
    struct msc_transaction *running; /* on the present view */
    struct msc_transaction *waiting; /* in the request's instance: for the response */
};

static struct firewall *firewall_at(struct filter_instance *instance)
{
    return CONTAINER_OF(instance, struct firewall, inspector.responder.instance);
}

static struct filter_instance *instance_of(struct inspector *inspector)
{
    return &inspector->responder.instance;
}

static const struct modsecurity_settings *settings_of(struct inspector *inspector)
{
    return instance_of(inspector)->filter->settings;
}

static bool wants_body(struct inspector *inspector, struct span head)
{
    struct filter_instance *instance = instance_of(inspector);
    if (instance->direction == DIRECTION_REQUEST)
        return true;
    const struct msc_transaction *transaction = firewall_at(instance->leader)->waiting;
    return transaction && msc_probe_reads_body(transaction->rules->probe, head);
}

/* The library cuts a target at "#", and some applications do not. */
static bool check_target(struct inspector *inspector, struct error *error)
{
    struct span target = {0};
    fields_find(buf_span(&inspector->head), ":path", &target);
    if (settings_of(inspector)->rules.first->detection_only || !span_has(target, '#'))
        return true;
    inspector->failure_status = 400;
    return fail(error, CHECK_PROTOCOL,
                "the request's target has a \"#\", past which no rule would look");
}

static bool start(struct firewall *firewall, struct error *error)
{
    struct inspector *inspector = &firewall->inspector;
    struct filter_instance *instance = instance_of(inspector);
    const struct filter_context *context = instance->context;
    bool request = instance->direction == DIRECTION_REQUEST;
    if (request) {
        firewall->running =
            msc_transaction_new(msc_rules_take(&settings_of(inspector)->rules),
                                (struct endpoints){context->client, context->local});
    } else {
        firewall->running = firewall_at(instance->leader)->waiting;
        firewall_at(instance->leader)->waiting = NULL;
    }
    if (!firewall->running)
        return request ? fail_memory(error)
                       : fail(error, CHECK_FILTER, "they did not finish with the request");
    /* Rules take a POST that states no framing for an attack, and a GET that states one too. */
    if (request && inspector->view.is_unmeasured)
        fields_add_text(&inspector->view.head, "transfer-encoding", "chunked");
    if (inspector->view.head.failed)
        return fail_memory(error);
    return msc_transaction_run(firewall->running, instance->direction,
                               buf_span(&inspector->view.head), inspector->view.body,
                               !request || inspector->view.is_second, inspector_task(inspector),
                               error);
}

static void take_verdict(struct inspector *inspector, const struct msc_transaction *transaction)
{
    struct inspector_verdict *verdict = &inspector->verdict;
    if (buf_len(&transaction->ids))
        inspector_say(inspector, "matched rules%.*s", SPAN_ARGS(buf_span(&transaction->ids)));
    if (!transaction->status) {
        if (transaction->partial)
            verdict->partial = "the rules take only the start of its body (ProcessPartial)";
        return;
    }
    verdict->status = refusal_status(transaction->status);
    if (transaction->location && field_value_valid(span_text(transaction->location)))
        fields_add_text(&verdict->fields, "location", transaction->location);
    if (!buf_len(&transaction->ids))
        inspector_say(inspector, "the body is past SecRequestBodyLimit or SecResponseBodyLimit");
}

static enum io judge(struct inspector *inspector, struct error *error)
{
    struct firewall *firewall = firewall_at(instance_of(inspector));
    bool request = instance_of(inspector)->direction == DIRECTION_REQUEST;
    /* Rules for responses look for text, and a transaction has only one. */
    if (!request && inspector->view.is_second)
        return IO_OK;
    if (!firewall->running && (!check_target(inspector, error) || !start(firewall, error)))
        return IO_FAILED;
    struct msc_transaction *transaction = firewall->running;
    if (transaction->job.busy)
        return IO_WAIT;
    if (transaction->error.check)
        return io_outcome(IO_FAILED, &transaction->error, error);
    take_verdict(inspector, transaction);
    if (request && !inspector->view.is_second) {
        firewall->waiting = transaction;
        firewall->running = NULL;
    }
    return IO_OK;
}

static void stop(struct inspector *inspector)
{
    struct firewall *firewall = firewall_at(instance_of(inspector));
    msc_transaction_drop(firewall->running);
    firewall->running = NULL;
}

static void clear(struct filter_instance *instance)
{
    inspector_clear(instance);
    msc_transaction_drop(firewall_at(instance)->waiting);
}

static const struct sealed_part *reads_sealed(const struct filter *filter,
                                              const struct seals *seals)
{
    const struct modsecurity_settings *settings = filter->settings;
    const struct msc_rules *rules = msc_rules_take(&settings->rules);
    bool reads_responses = rules->probe->reads_some_body;
    config_release(rules->edition);
    for (const struct sealed_part *part = seals->parts; part < seals->parts + seals->count; part++)
        if (part->field.len || part->direction == DIRECTION_REQUEST || reads_responses)
            return part;
    return NULL;
}

static void configure(struct filter *filter, struct node node, const struct grant *grant)
{
    static const struct inspector_ops ops = {judge, stop, wants_body,
                                             .silence = "no verdict from the rules"};
    struct modsecurity_settings *settings = config_alloc(node.config, 1, sizeof *settings);
    if (!settings)
        return;
    bool watches = node_bool(node_get(node, "detection-only"), false);
    settings->inspector = (struct inspector_settings){.ops = &ops,
                                                      .grant = grant,
                                                      .wants_body = true,
                                                      .max_body = MODSECURITY_MAX_BODY,
                                                      .timeout_ms = INSPECTOR_TIMEOUT_MS,
                                                      .passes_unreadable = {watches, watches},
                                                      .passes_errors = watches};
    const struct inspector_settings *read = &settings->inspector;
    inspector_configure(filter, &settings->inspector, node);
    if (!watches || !read->passes_errors || !read->passes_unreadable[DIRECTION_REQUEST] ||
        !read->passes_unreadable[DIRECTION_RESPONSE])
        responder_configure(filter, node, grant);
    settings->rules = msc_rules_read(node_require(node, "rules"), watches);
}

const struct filter_kind modsecurity_filter = {
    .name = "modsecurity",
    .instance_size = sizeof(struct firewall),
    .both_directions = true,
    .configure = configure,
    .read = inspector_read,
    .reads_sealed = reads_sealed,
    .clear = clear,
    .progress = inspector_progress,
};
