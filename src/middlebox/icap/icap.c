#include "middlebox/icap/icap.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <sys/param.h>

#include "common/audit/record/own_fields.h"
#include "common/service/connection/claims.h"
#include "middlebox/filter/sealed.h"
#include "middlebox/icap/message.h"
#include "middlebox/icap/servers.h"
#include "middlebox/icap/transaction.h"
#include "middlebox/inspect/inspector.h"

enum {
    ICAP_MAX_BODY = 100 * 1024 * 1024,
    ICAP_CONNECTIONS = 32,
    ICAP_CONNECT_MS = 3000,
    ICAP_GROWTH_MAX = 1024 * 1024, /* by which a new body may pass max-body */
};

struct icap_settings {
    struct inspector_settings inspector;
    struct icap_servers *servers;
    uint64_t connections; /* to each server, of all workers */
};

struct icap {
    struct inspector inspector;
    uint32_t tried;
    struct icap_server *server; /* NULL between attempts */
    struct icap_options options;
    bool asks_options;
    struct icap_transaction transaction;
    struct buf returned; /* the HTTP head in a 200, once it has been read */
};

static struct icap *icap_of(struct inspector *inspector)
{
    return CONTAINER_OF(inspector, struct icap, inspector);
}

static const struct filter_instance *instance_of(const struct icap *icap)
{
    return &icap->inspector.responder.instance;
}

static const struct icap_settings *settings_of(const struct icap *icap)
{
    return instance_of(icap)->filter->settings;
}

static bool on_request(const struct icap *icap)
{
    return instance_of(icap)->direction == DIRECTION_REQUEST;
}

static const char *method_of(const struct icap *icap)
{
    return on_request(icap) ? "REQMOD" : "RESPMOD";
}

/* ---- Asking ---- */

/* As Squid names a user, and as draft-stecher-icap-subid does. */
static void put_client(struct buf *out, const struct filter_context *context)
{
    char address[ADDRESS_TEXT_SIZE];
    buf_printf(out, "X-Client-IP: %s\r\n", address_host_text(&context->client, address));
    if (!context->client_name[0])
        return;
    struct buf user = {0};
    buf_printf(&user, "Local://%s", context->client_name);
    buf_put_text(out, "X-Client-Username: ");
    claim_put_name(out, context->client_name, "");
    buf_put_text(out, "\r\nX-Authenticated-User: ");
    uint8_t *room = buf_reserve(out, 2 * buf_len(&user) + 8);
    if (room && !user.failed)
        buf_commit(out, (size_t)EVP_EncodeBlock(room, buf_span(&user).data, (int)buf_len(&user)));
    buf_put_text(out, "\r\n");
    out->failed |= user.failed;
    buf_clear(&user);
}

static void put_adaptation(struct icap *icap)
{
    struct icap_transaction *transaction = &icap->transaction;
    const struct inspector_view *view = &icap->inspector.view;
    const struct filter_context *context = instance_of(icap)->context;
    struct span request = inspector_request(&icap->inspector), path = {0};
    struct buf *out = &transaction->head, heads = {0};
    fields_find(request, ":path", &path);
    transaction->body.spool = view->body;
    transaction->previews = view->body && icap_wants_preview(&icap->options, path);
    transaction->preview = MIN(icap->options.preview, spool_length(view->body));

    buf_put_text(out, "Allow: 204\r\n");
    put_client(out, context);
    if (transaction->previews)
        buf_printf(out, "Preview: %zu\r\n", transaction->preview);
    buf_put_text(out, "Encapsulated: req-hdr=0");
    if (!on_request(icap)) {
        struct buf shown = {0};
        own_fields_strip(&shown, request);
        icap_put_head(&heads, buf_span(&shown), context->origin);
        heads.failed |= shown.failed;
        buf_clear(&shown);
        buf_printf(out, ", res-hdr=%zu", buf_len(&heads));
    }
    icap_put_head(&heads, buf_span(&view->head), context->origin);
    buf_printf(out, ", %s-body=%zu\r\n\r\n",
               !view->body        ? "null"
               : on_request(icap) ? "req"
                                  : "res",
               buf_len(&heads));
    buf_put(out, buf_span(&heads));
    out->failed |= heads.failed;
    buf_clear(&heads);
}

static bool start(struct icap *icap, struct error *error)
{
    const struct icap_settings *settings = settings_of(icap);
    const struct upstream *upstream = icap->server->upstream;
    struct icap_transaction *transaction = &icap->transaction;
    buf_printf(&transaction->head, "%s icap://%s%s ICAP/1.0\r\nHost: %s\r\n",
               icap->asks_options ? "OPTIONS" : method_of(icap), upstream->authority,
               upstream->target, upstream->authority);
    if (icap->asks_options)
        buf_put_text(&transaction->head, "Encapsulated: null-body=0\r\n\r\n");
    else
        put_adaptation(icap);
    transaction->owner = inspector_task(&icap->inspector);

    /* Connections that are open stay in use, so there is only one until the server names its limit.
     */
    uint64_t most = icap->options.known ? settings->connections : 1;
    uint64_t timeout_ms = settings->inspector.timeout_ms;
    if (icap->options.connections)
        most = MIN(most, icap->options.connections);
    /* With other servers to turn to, a silent one must not use up the time. */
    struct pool_entry *entry = upstream_entry(
        upstream,
        settings->servers->count > 1 ? MIN(ICAP_CONNECT_MS, timeout_ms / 2 + 1) : timeout_ms,
        (struct endpoints){0});
    if (entry)
        pool_entry_limit(entry, MAX(most / MAX(instance_of(icap)->context->workers, 1), 1),
                         2 * timeout_ms);
    return icap_transaction_start(transaction, entry, error);
}

/* ---- The answer ---- */

/* What scanners say that they found, in the first of these fields. */
static bool find_threat(const struct icap *icap, struct span *threat)
{
    struct span fields = buf_span(&icap->transaction.reader.answer.fields);
    return fields_find(fields, "x-infection-found", threat) ||
           fields_find(fields, "x-virus-id", threat) ||
           fields_find(fields, "x-violations-found", threat);
}

static void take_refusal(struct icap *icap)
{
    struct inspector_verdict *verdict = &icap->inspector.verdict;
    verdict->status = refusal_status(status_of(buf_span(&icap->returned)));
    verdict->has_page = true;
    struct reader reader = reader_of(buf_span(&icap->returned));
    for (struct field field; fields_next(&reader, &field);)
        if (!span_starts(field.name, ":") && !span_is(field.name, "content-length"))
            fields_add(&verdict->fields, field.name, field.value);
}

/* A response with a new status is the service's own, unless it is a success. */
static bool take_head(struct icap *icap, struct error *error)
{
    const struct icap_answer *answer = &icap->transaction.reader.answer;
    bool is_response = buf_len(&answer->response);
    struct span threat;
    if (!is_response && (!on_request(icap) || !buf_len(&answer->request)))
        return fail(error, CHECK_PROTOCOL, "its answer holds no %s",
                    direction_name(instance_of(icap)->direction));
    if (!icap_parse_head(buf_span(is_response ? &answer->response : &answer->request),
                         is_response ? DIRECTION_RESPONSE : DIRECTION_REQUEST,
                         instance_of(icap)->request, &icap->returned, error))
        return false;
    unsigned status = status_of(buf_span(&icap->returned));
    if (is_response &&
        (on_request(icap) ||
         (status >= RESPOND_STATUS_LEAST &&
          (status != status_of(buf_span(&icap->inspector.head)) || find_threat(icap, &threat)))))
        take_refusal(icap);
    else if (!(icap->inspector.verdict.body = spool_new(instance_of(icap)->filter->spool)))
        return fail_memory(error);
    return true;
}

static enum io take_body(struct icap *icap, struct error *error)
{
    struct inspector_verdict *verdict = &icap->inspector.verdict;
    uint64_t most = verdict->has_page ? INSPECTOR_PAGE_MAX
                                      : settings_of(icap)->inspector.max_body + ICAP_GROWTH_MAX;
    for (struct span bytes;;) {
        enum io result =
            verdict->body ? spool_room(verdict->body, icap->transaction.owner, error) : IO_OK;
        if (result != IO_OK ||
            (result = icap_transaction_body(&icap->transaction, &bytes, error)) != IO_OK)
            return result;
        if (buf_len(&verdict->page) + spool_length(verdict->body) + bytes.len > most)
            return fail_io(error, CHECK_LIMIT,
                           "the body in its answer has more than %" PRIu64 " bytes", most);
        if (!verdict->body)
            buf_put(&verdict->page, bytes);
        else if (!spool_put(verdict->body, bytes))
            return fail_io_memory(error);
    }
}

static bool take_rewrite(struct icap *icap, struct error *error)
{
    struct inspector *inspector = &icap->inspector;
    struct inspector_verdict *verdict = &inspector->verdict;
    struct span returned = buf_span(&icap->returned);
    uint64_t stated, length = spool_length(verdict->body);
    if ((inspector->view.body || length) &&
        fields_find_number(returned, "content-length", &stated) && stated != length)
        return fail(error, CHECK_PROTOCOL,
                    "the body in its answer has %" PRIu64
                    " bytes, but a content-length of %" PRIu64,
                    length, stated);

    /* Only what the service changed counts, and not what a trip through HTTP/1.1 does. */
    struct buf written = {0}, sent = {0};
    icap_put_head(&written, buf_span(&inspector->view.head), instance_of(icap)->context->origin);
    bool ok = written.failed ? fail_memory(error)
                             : icap_parse_head(buf_span(&written), instance_of(icap)->direction,
                                               instance_of(icap)->request, &sent, error);
    /* Services add a Via for the trip to them, which is no reason to refuse a message. */
    const struct filter_instance *instance = instance_of(icap);
    if (!grant_allows_field(settings_of(icap)->inspector.grant, instance->direction,
                            span_text("via")) ||
        seals_guard_field(instance->context->seals, instance->direction, span_text("via"))) {
        fields_remove(&sent, "via");
        fields_remove(&icap->returned, "via");
        returned = buf_span(&icap->returned);
    }
    if (ok)
        icap_merge_heads(&verdict->head, inspector_head(inspector), buf_span(&sent), returned);
    if (ok && icap_trailers_differ(buf_span(&sent), returned)) {
        inspector_say(inspector, "it changed a trailer, which cannot be passed on");
        verdict->status = 403;
    }
    buf_clear(&written);
    buf_clear(&sent);
    fields_copy_named(&verdict->codings, returned, "content-encoding");
    return verdict->has_body = ok;
}

static enum io take_adaptation(struct icap *icap, struct error *error)
{
    struct inspector_verdict *verdict = &icap->inspector.verdict;
    enum io result =
        buf_len(&icap->returned) || take_head(icap, error) ? take_body(icap, error) : IO_FAILED;
    if (result == IO_END && (result = spool_finish(verdict->body)) == IO_FAILED)
        fail_memory(error);
    return result != IO_OK || verdict->has_page || take_rewrite(icap, error) ? result : IO_FAILED;
}

static void describe_verdict(struct icap *icap)
{
    struct inspector *inspector = &icap->inspector;
    struct span threat;
    if (find_threat(icap, &threat))
        inspector_say(inspector, "%.*s", SPAN_ARGS(threat));
    else if (inspector->verdict.status)
        inspector_say(inspector, "status %u", inspector->verdict.status);
    else if (spool_left(&icap->transaction.body))
        inspector_say(inspector, "it decided on the first %" PRIu64 " bytes",
                      icap->transaction.body.offset);
}

static enum io take_answer(struct icap *icap, struct error *error)
{
    const struct icap_answer *answer = &icap->transaction.reader.answer;
    enum io result = icap_transaction_answer(&icap->transaction, error);
    if (result != IO_OK)
        return result;
    if (answer->status != 200 && (answer->status != 204 || icap->asks_options))
        return fail_io(error, CHECK_PROTOCOL, "it answered %s with ICAP status %u",
                       icap->asks_options ? "OPTIONS" : method_of(icap), answer->status);
    if (icap->asks_options)
        return icap_server_learn(icap->server, buf_span(&answer->fields), method_of(icap),
                                 &icap->options, error)
                   ? IO_OK
                   : IO_FAILED;
    /* A service that sends the body back while it scans can refuse only by cutting it short. */
    icap->inspector.may_object |= answer->status == 200;
    return answer->status == 200 ? take_adaptation(icap, error) : IO_OK;
}

/* Whether as much of the answer as has come shows that the message is not to pass as it is. */
static bool has_objected(const struct icap *icap)
{
    struct span threat;
    return icap->inspector.verdict.has_page || find_threat(icap, &threat) ||
           (on_request(icap) && icap->transaction.reader.response_len);
}

/* An error page that comes back with a threat's name may be the very one that holds the threat. */
static bool page_may_be_echo(const struct icap *icap)
{
    const struct inspector *inspector = &icap->inspector;
    return inspector->verdict.has_page &&
           status_of(buf_span(&icap->returned)) == status_of(buf_span(&inspector->head)) &&
           buf_len(&inspector->verdict.page) == spool_length(inspector->view.body);
}

/* An objection stands even if the rest is broken or never comes: no other server, and no on-error,
 * may undo it. So until the answer is whole, the verdict is a refusal. */
static enum io hear(struct icap *icap, struct error *error)
{
    struct inspector_verdict *verdict = &icap->inspector.verdict;
    if (!verdict->has_page)
        verdict->status = 0;
    enum io result = take_answer(icap, error);
    if (icap->asks_options || (result != IO_OK && !has_objected(icap)))
        return result;
    if (result == IO_FAILED) {
        inspector_say(&icap->inspector, "%s", error->message);
        inspector_forget_verdict(&icap->inspector);
    }
    if (result == IO_OK && page_may_be_echo(icap)) {
        inspector_forget_verdict(&icap->inspector);
        verdict->status = 403;
    }
    if (result != IO_OK && !verdict->status)
        verdict->status = 403;
    if (result == IO_WAIT)
        return IO_WAIT;
    describe_verdict(icap);
    return IO_OK;
}

/* ---- One server after another ---- */

static void end_attempt(struct icap *icap)
{
    icap_transaction_clear(&icap->transaction);
    buf_clear(&icap->returned);
    icap->server = NULL;
}

static enum io attempt(struct icap *icap, struct error *error)
{
    for (;;) {
        enum io result =
            icap->transaction.exchange || start(icap, error) ? hear(icap, error) : IO_FAILED;
        if (result != IO_OK || !icap->asks_options)
            return result;
        icap_transaction_clear(&icap->transaction);
        icap->asks_options = false;
    }
}

static enum io judge(struct inspector *inspector, struct error *error)
{
    struct icap *icap = icap_of(inspector);
    while (icap->server ||
           (icap->server = icap_servers_choose(settings_of(icap)->servers, &icap->tried))) {
        if (!icap->transaction.exchange)
            icap->asks_options = !icap_server_options(icap->server, &icap->options);
        enum io result = attempt(icap, error);
        if (result == IO_OK)
            end_attempt(icap);
        if (result != IO_FAILED)
            return result;
        bool ours = error->check == CHECK_OUTPUT || error->check == CHECK_INPUT; /* the spool's */
        if (ours) {
            inspector->failure_status = 503;
            error->check = CHECK_FILTER;
        } else {
            error_prefix(error, "%s", icap->server->url);
            icap_server_failed(icap->server);
        }
        end_attempt(icap);
        inspector_forget_verdict(inspector);
        if (ours || inspector->may_object)
            break;
        if ((size_t)__builtin_popcount(icap->tried) < settings_of(icap)->servers->count)
            inspector_say(inspector, "%s", error->message);
    }
    return IO_FAILED;
}

static void stop(struct inspector *inspector)
{
    struct icap *icap = icap_of(inspector);
    if (icap->server && icap->transaction.sending != ICAP_SENDS_HEAD && inspector->timed_out)
        icap_server_failed(icap->server);
    end_attempt(icap);
    icap->tried = 0;
    inspector->may_object = false;
}

/* With a response, the service is sent the request's head too. */
static const struct sealed_part *reads_sealed(const struct filter *filter,
                                              const struct seals *seals)
{
    const struct sealed_part *part = sealed_body(seals, filter->direction);
    if (!part)
        part = sealed_field(seals, filter->direction);
    return part ? part : sealed_field(seals, DIRECTION_REQUEST);
}

/* ---- Configuration ---- */

static void configure(struct filter *filter, struct node node, const struct grant *grant)
{
    static const struct inspector_ops ops = {judge, stop, .silence = "no verdict from the service"};
    struct icap_settings *settings = config_alloc(node.config, 1, sizeof *settings);
    if (!settings)
        return;
    settings->inspector = (struct inspector_settings){.ops = &ops,
                                                      .grant = grant,
                                                      .wants_body = true,
                                                      .max_body = ICAP_MAX_BODY,
                                                      .timeout_ms = INSPECTOR_TIMEOUT_MS};
    filter->direction = filter_direction(node);
    settings->servers = icap_servers_read(node);
    settings->connections =
        node_number(node_get(node, "connections"), 1, POOL_SESSIONS_MAX, ICAP_CONNECTIONS);
    inspector_configure(filter, &settings->inspector, node);
    responder_configure(filter, node, grant);
}

const struct filter_kind icap_filter = {
    .name = "icap",
    .instance_size = sizeof(struct icap),
    .configure = configure,
    .read = inspector_read,
    .reads_sealed = reads_sealed,
    .clear = inspector_clear,
    .progress = inspector_progress,
};
