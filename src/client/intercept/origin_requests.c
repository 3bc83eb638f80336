/* Requests for a connection's origin: inside the program's TLS, or that TLS itself, unopened. */
#include "client/intercept/connection.h"
#include "client/intercept/origins.h"
#include "client/local/proxy_refusal.h"
#include "common/service/connection/proxy_answer.h"

static struct local *local_for(struct forwarder *forwarder)
{
    return &program_connection_of(forwarder)->intercept->local;
}

static const struct destination *destination_of(struct forwarder *forwarder)
{
    const struct destination *destination = &program_connection_of(forwarder)->destination;
    return destination->origin.port ? destination : NULL;
}

/* A reload may bring rules by program, so it is asked for each request. */
static bool find_destination(struct program_connection *connection, struct error *error)
{
    const struct intercept *intercept = connection->intercept;
    const struct policy *policy = local_latest(&intercept->local)->edition->options->connect.policy;
    connection->destination = (struct destination){0};
    if (policy_names_programs(policy)) {
        struct texts *programs = &connection->programs;
        if (!programs->count && !peer_programs(&connection->peer, intercept->program, programs))
            return fail(error, CHECK_CONFIG,
                        "the policy has rules by program, and the proxy cannot tell which this is");
        connection->destination.program = programs->items[0];
        connection->destination.ancestors = programs->items + 1;
    }
    connection->destination.origin = connection->url.origin;
    return true;
}

static struct exchange *exchange_for(struct forwarder *forwarder, bool unopened,
                                     struct error *error)
{
    struct program_connection *connection = program_connection_of(forwarder);
    return find_destination(connection, error)
               ? origin_exchange(local_for(forwarder), &connection->destination, unopened, error)
               : NULL;
}

/* ---- Opened ---- */

static void put_url(struct forwarder *forwarder, const struct head *head, struct buf *url)
{
    buf_printf(url, "https://%.*s%.*s", SPAN_ARGS(program_connection_of(forwarder)->url.authority),
               SPAN_ARGS(head->path));
}

/* What was verified for one origin must not serve another. */
static unsigned check_target(const struct host_port *origin, const struct request *request,
                             struct error *error)
{
    struct span authority = request->head.authority;
    struct host_port named;
    if (request->kind == REQUEST_CONNECT) {
        error_set(error, CHECK_ROUTE, "this proxy takes no CONNECT inside a CONNECT");
        return 501;
    }
    if (!authority.len || (host_port_parse(authority, origin->port, &named, error) &&
                           named.port == origin->port && strcmp(named.host, origin->host) == 0))
        return 0;
    error_set(error, CHECK_ROUTE, "the request names %.*s, but its connection is for %s",
              SPAN_ARGS(span_first(authority, QUOTED_HOST_MAX)), origin->host);
    return 421;
}

static enum io open_origin(struct forwarder *forwarder, struct request *request,
                           struct exchange **answer, struct error *error)
{
    const struct url *url = &program_connection_of(forwarder)->url;
    const struct options *options = local_for(forwarder)->options;
    request->wants_page = request_wants_page(request->fields);
    if ((request->status = check_target(&url->origin, request, error)))
        return IO_FAILED;
    /* The program may have signed its spelling of the authority. */
    struct url as_sent = {.authority = request->head.authority.len ? request->head.authority
                                                                   : url->authority};
    struct exchange *pooled = request_head_from(&request->rewritten, request->fields,
                                                &request->head, &as_sent, &options->headers, error)
                                  ? exchange_for(forwarder, false, error)
                                  : NULL;
    if (!pooled)
        return IO_FAILED;
    *answer =
        proxy_answer(pooled, (struct answer_rules){.leaves_origin = options->follow_middlebox});
    pool_exchange_set_client(*answer, pool_client_of(request->exchange));
    return *answer ? IO_OK : fail_io_memory(error);
}

static unsigned refuse(struct request *request, const struct exchange *answer,
                       const struct error *error)
{
    return proxy_refuse(local_for(request->forwarder), destination_of(request->forwarder), request,
                        answer, error);
}

static void report_exchange(struct forwarder *forwarder, const struct request *request,
                            const struct exchange *answer, struct report *report)
{
    (void)request;
    report_describe(report, answer);
    local_report_for(local_for(forwarder), destination_of(forwarder), report);
}

const struct forwarder_ops origin_request_ops = {
    .put_url = put_url, .open = open_origin, .reply = refuse, .report = report_exchange};

/* ---- Unopened ---- */

static enum io open_tunnel(struct forwarder *forwarder, struct request *request,
                           struct exchange **answer, struct error *error)
{
    (void)request;
    *answer = exchange_for(forwarder, true, error);
    return *answer ? IO_OK : IO_FAILED;
}

static void report_tunnel(struct forwarder *forwarder, const struct request *request,
                          const struct exchange *answer, struct report *report)
{
    (void)request, (void)answer;
    /* We saw no party and no segment, and audited nothing. */
    static const struct path unopened = {.verdict = VERDICT_PLAIN};
    report->status = 0;
    report->path = &unopened;
    /* How the two ends part is their business: many programs just reset. */
    if (report->bytes)
        report->error = NULL;
    local_report_for(local_for(forwarder), NULL, report);
}

const struct forwarder_ops unopened_request_ops = {
    .open = open_tunnel, .report = report_tunnel, .fails_at_once = true};
