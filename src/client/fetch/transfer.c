#include "client/fetch/transfer.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "client/fetch/delivery.h"
#include "client/fetch/redirects.h"
#include "client/fetch/request_options.h"
#include "client/fetch/resume.h"
#include "client/fetch/retry.h"
#include "client/ui/blocking.h"
#include "common/service/connection/proxy_answer.h"

enum {
    DISCARD_MAX = 1024 * 1024 /* of a body that is not wanted, read to keep the connection */
};

enum transfer_state {
    STATE_START,
    STATE_PAUSE, /* before a retry */
    STATE_TRY,
    STATE_REQUEST,
    STATE_RESPONSE,
    STATE_REPORT, /* an exchange is over */
};

/* What follows the exchange. */
enum sequel {
    SEQUEL_NONE,
    SEQUEL_REDIRECT,
    SEQUEL_RESTART, /* the same request, for the whole body */
    SEQUEL_RETRY,
};

struct transfer {
    struct task task;
    struct task *owner;
    enum transfer_state state;
    struct transfer_settings settings;
    const struct options *options;
    char remote_name[sizeof "./" + NAME_MAX];
    const char *output_path;
    struct upload *file; /* of -T */
    bool file_dropped;
    struct buf referer;
    struct measures measures;

    struct redirects redirects;
    struct resume resume;
    struct delivery delivery;
    struct deadline limit; /* of the try, or of the pause before it */
    uint64_t retries, delay_ms;
    bool acted; /* a request that is not idempotent may have reached a peer */

    /* Of the exchange. */
    struct fetch_request request;
    unsigned status;
    bool wanted;            /* its body goes to the output */
    bool ended;             /* its last part has been read */
    struct deadline breath; /* while the output is slow */
    uint64_t discarded;
    const char *unfollowed; /* why -L does not follow its redirect */
    enum sequel sequel;
    struct error error;
    struct error after_body; /* of --fail-with-body */
};

/* The name is taken as it was typed, so no server has a say in it. */
static bool take_remote_name(struct transfer *transfer)
{
    struct span rest = transfer->redirects.first.target, path = span_split(&rest, '?');
    size_t start = path.len;
    while (path.data[start - 1] != '/')
        start--;
    struct span name = span_after(path, start);
    if (!name.len || name.len > NAME_MAX)
        return fail(&transfer->error, CHECK_OUTPUT,
                    "-O: the URL does not end in a file name; use -o FILE");
    snprintf(transfer->remote_name, sizeof transfer->remote_name, "%s%.*s",
             span_is(name, "-") ? "./" : "", SPAN_ARGS(name));
    transfer->delivery.output.path = transfer->output_path = transfer->remote_name;
    return true;
}

static bool open_file(struct transfer *transfer)
{
    struct data_piece piece = {DATA_UPLOAD, transfer->settings.file};
    transfer->file = upload_open(&(struct data){&piece, 1}, &transfer->error);
    return transfer->file;
}

static bool sends_file(const struct transfer *transfer)
{
    return transfer->settings.file && !transfer->file_dropped;
}

static struct upload *body_of(const struct transfer *transfer)
{
    if (sends_file(transfer))
        return transfer->file;
    return redirects_has_body(&transfer->redirects, transfer->options) ? transfer->settings.upload
                                                                       : NULL;
}

static const char *method_of(const struct transfer *transfer)
{
    if (sends_file(transfer) && !transfer->options->method)
        return "PUT";
    return redirects_method(&transfer->redirects, transfer->options);
}

/* Each state's function returns the next state, which is its own in order to wait. */

static enum transfer_state run_start(struct transfer *transfer)
{
    const struct transfer_settings *settings = &transfer->settings;
    struct url *url = &transfer->redirects.first;
    bool ok = url_parse(settings->url, url, &transfer->error) &&
              (!settings->output || settings->output[0] || take_remote_name(transfer)) &&
              request_complete_url(url, transfer->options, settings->file, settings->query,
                                   &transfer->error) &&
              (!settings->file || open_file(transfer));
    return ok ? STATE_TRY : STATE_REPORT;
}

static enum transfer_state run_pause(struct transfer *transfer)
{
    return transfer->limit.passed ? STATE_TRY : STATE_PAUSE;
}

static void set_limit(struct transfer *transfer, uint64_t milliseconds)
{
    /* The loop's clock stood still while output was blocked. */
    uv_update_time(loop_uv());
    deadline_clear(&transfer->limit);
    if (milliseconds)
        deadline_set(&transfer->limit, &transfer->task, milliseconds);
}

static enum transfer_state run_try(struct transfer *transfer)
{
    uint64_t limit = transfer->options->max_time_ms;
    struct output *output = &transfer->delivery.output;
    set_limit(transfer, limit);
    output->until = limit ? blocking_now() + limit : 0;
    redirects_reset(&transfer->redirects);
    transfer->file_dropped = false;
    transfer->measures = (struct measures){.started_at = uv_hrtime()};
    transfer->delivery.head_bytes = 0;
    request_set_referer(&transfer->referer, transfer->options, NULL);
    return resume_plan(&transfer->resume, transfer->options,
                       buf_span(&transfer->redirects.first.text), output, &transfer->error)
               ? STATE_REQUEST
               : STATE_REPORT;
}

static enum transfer_state run_request(struct transfer *transfer)
{
    const struct options *options = transfer->options;
    const struct redirects *redirects = &transfer->redirects;
    struct upload *body = body_of(transfer);
    transfer->measures.asked_at = uv_hrtime();
    transfer->measures.answered_at = transfer->measures.final_head_at = 0;
    if (body && !upload_rewind(body, &transfer->error))
        return STATE_REPORT;
    struct buf defaults = {0};
    resume_put_fields(&transfer->resume, &defaults);
    request_put_defaults(&defaults, options, buf_span(&transfer->referer), body);
    defaults.failed |= transfer->referer.failed;
    struct outline outline = {
        .method = method_of(transfer),
        .url = redirects_url(redirects),
        .userinfo = redirects_userinfo(redirects),
        .defaults = buf_span(&defaults),
        .foreign = redirects_is_foreign(redirects),
    };
    transfer->request = (struct fetch_request){
        .owner = &transfer->task,
        .connector = transfer->settings.connector,
        .destination = {outline.url->origin,
                        .redirected_from = outline.foreign ? redirects->first.origin.host : NULL},
        .body = body,
        .headers = outline.foreign ? NULL : &options->headers,
        .idempotent = method_is_idempotent(span_text(outline.method)),
    };
    bool ok = defaults.failed ? fail_memory(&transfer->error)
                              : request_head(&transfer->request.head, &outline, &options->headers,
                                             &transfer->error);
    buf_clear(&defaults);
    return ok ? STATE_RESPONSE : STATE_REPORT;
}

/* For a transient failure. `fields` are those of the response, if that is the failure. */
static bool plan_retry(struct transfer *transfer, struct span fields)
{
    const struct fetch_request *request = &transfer->request;
    struct upload *upload = transfer->file ? transfer->file : transfer->settings.upload;
    if (transfer->retries == transfer->options->retries || transfer->acted ||
        (request->sent && !request->idempotent) || !output_can_rewind(&transfer->delivery.output) ||
        (upload && !upload_can_rewind(upload)))
        return false;
    transfer->delay_ms = retry_delay_ms(transfer->options, transfer->retries, fields, time(NULL));
    if (transfer->delay_ms > RETRY_AFTER_MAX_MS)
        return false;
    transfer->sequel = SEQUEL_RETRY;
    return true;
}

static bool print_fields(struct transfer *transfer, unsigned status, struct span fields)
{
    return delivery_fields(&transfer->delivery, pool_exchange_protocol(transfer->request.exchange),
                           status, fields, &transfer->error);
}

static void describe_status(struct error *error, unsigned status)
{
    const char *reason = status_reason(status);
    error_set(error, CHECK_STATUS, "the response has status %u%s%s", status, reason[0] ? " " : "",
              reason);
}

/* The name of the middlebox whose answer the response is, or NULL. */
static const char *answerer_of(const struct transfer *transfer)
{
    struct report report = {.status = transfer->status};
    report_describe(&report, transfer->request.exchange);
    size_t position = report_answerer(&report);
    return position ? path_party_name(report.path, position) : NULL;
}

static const char *objection_of(const struct transfer *transfer)
{
    const struct redirects *redirects = &transfer->redirects;
    return redirect_objection(span_text(method_of(transfer)), redirects_url(redirects),
                              &redirects->next, transfer->options->follow_middlebox);
}

/* A middlebox's answer is never the content that was asked for, nor the rest of it. And no error's
 * body goes after a part. */
static bool judge_status(struct transfer *transfer, const char *answerer)
{
    const struct options *options = transfer->options;
    unsigned status = transfer->status;
    uint64_t offset = transfer->resume.offset;
    if (!options->fail && !options->fail_with_body)
        return !answerer || !offset ||
               fail(&transfer->error, CHECK_RESUME,
                    "cannot continue at %" PRIu64 ": the response has status %u, and is from %s",
                    offset, status, answerer);
    struct error *error =
        options->fail_with_body && !offset ? &transfer->after_body : &transfer->error;
    if (answerer)
        error_set(error, CHECK_STATUS, "the response has status %u, and is from %s", status,
                  answerer);
    else if (status >= 400 && !(status == 416 && offset))
        describe_status(error, status);
    return !transfer->error.check;
}

/* Decides what becomes of the response. False ends the exchange. */
static bool take_final_head(struct transfer *transfer, const struct head *head, struct span fields)
{
    const struct options *options = transfer->options;
    unsigned status = transfer->status = head->status;
    transfer->measures.final_head_at = uv_hrtime();
    if (retry_status_is_transient(status) && plan_retry(transfer, fields))
        return false;
    if (!print_fields(transfer, status, fields))
        return false;
    struct span location = redirect_location(options, status, fields);
    const char *answerer = answerer_of(transfer);
    if (location.len) {
        if (!redirects_plan(&transfer->redirects, options, location, &transfer->error))
            return false;
        transfer->unfollowed = answerer ? objection_of(transfer) : NULL;
        if (!transfer->unfollowed) {
            transfer->sequel = SEQUEL_REDIRECT;
            return true;
        }
    }
    if (!judge_status(transfer, answerer))
        return false;
    /* Only now, past any redirects, is it known whose rules the part is under. */
    bool allowed = connector_allows(transfer->settings.connector, &transfer->request.destination,
                                    transfer->resume.verdict);
    enum resumption resumption = resume_judge(&transfer->resume, allowed, status, fields,
                                              &transfer->delivery.output, &transfer->error);
    if (resumption == RESUME_RESTART)
        transfer->sequel = SEQUEL_RESTART;
    transfer->wanted = resumption == RESUME_WRITE && !options->head;
    delivery_expect(&transfer->delivery, head->length);
    return resumption == RESUME_WRITE || resumption == RESUME_WHOLE;
}

static bool take_data(struct transfer *transfer, const struct part *part)
{
    if (!transfer->wanted) {
        transfer->discarded += part->payload.len;
        return transfer->discarded <= DISCARD_MAX || !transfer->sequel;
    }
    if (!delivery_data(&transfer->delivery, part->payload, &transfer->error))
        return false;

    /* Only a part that is the start of what a GET of the URL gives can be continued. */
    const struct options *options = transfer->options;
    if (!part->end && part->payload.len && !options->include && !options->data.count &&
        !options->method && !transfer->file && !transfer->delivery.decoding.decoder) {
        struct report report = {0};
        report_describe(&report, transfer->request.exchange);
        resume_keep_note(&transfer->resume, buf_span(&transfer->redirects.first.text), &report,
                         &transfer->delivery.output);
    }
    return true;
}

static bool take_part(struct transfer *transfer, const struct part *part)
{
    if (part->type == PART_DATA)
        return take_data(transfer, part);
    if (part->type == PART_TRAILERS)
        return print_fields(transfer, 0, part->payload);
    struct head head;
    if (!transfer->measures.answered_at)
        transfer->measures.answered_at = uv_hrtime();
    if (!head_parse(part->payload, DIRECTION_RESPONSE, &head, &transfer->error))
        return false;
    return head.status >= 200 ? take_final_head(transfer, &head, part->payload)
                              : print_fields(transfer, head.status, part->payload);
}

static void time_out(struct transfer *transfer)
{
    double seconds = (double)transfer->options->max_time_ms / 1000;
    if (transfer->status)
        error_set(&transfer->error, CHECK_TIMEOUT,
                  "timed out after %g s, with %" PRIu64 " bytes received", seconds,
                  transfer->delivery.bytes);
    else
        error_set(&transfer->error, CHECK_TIMEOUT, "timed out after %g s, %s %s", seconds,
                  transfer->request.sent ? "waiting for a response from" : "connecting to",
                  redirects_url(&transfer->redirects)->origin.host);
}

/* A slow reader of the output must not keep the connection from running, or the peer would hear
 * nothing and take the exchange for idle. */
static enum transfer_state breathe(struct transfer *transfer, bool moved)
{
    if (moved)
        exchange_encourage(transfer->request.exchange);
    uv_update_time(loop_uv());
    deadline_set(&transfer->breath, &transfer->task, 1);
    return STATE_RESPONSE;
}

/* Reads a part and starts on it, or writes more of the last one. IO_END ends the exchange. */
static enum io advance(struct transfer *transfer)
{
    struct delivery *delivery = &transfer->delivery;
    if (delivery_is_behind(delivery)) {
        if (!delivery_catch_up(delivery, &transfer->error))
            return IO_END;
    } else {
        struct part part;
        enum io result = fetch_request_read(&transfer->request, &part, &transfer->error);
        if (result != IO_OK)
            return result;
        transfer->ended = part.end;
        if (!take_part(transfer, &part))
            return IO_END;
    }
    if (!transfer->ended || delivery_is_behind(delivery))
        return IO_OK;
    if (!transfer->sequel && !delivery_commit(delivery, &transfer->error))
        return IO_END;
    /* After anything but a success, the rest of the request is not wanted. */
    return transfer->status >= 300 ? IO_END : IO_OK;
}

static enum transfer_state run_response(struct transfer *transfer)
{
    const struct delivery *delivery = &transfer->delivery;
    if (transfer->breath.task && !transfer->breath.passed)
        return STATE_RESPONSE;
    deadline_clear(&transfer->breath);
    uint64_t until = blocking_now() + OUTPUT_TURN_MS;
    uint64_t written = delivery->written;
    enum io result;
    while ((result = advance(transfer)) == IO_OK) {
        if (blocking_now() < until)
            continue;
        /* Decoding can lag behind the network for good, and then nothing is ever waited for. */
        if (!transfer->limit.passed || !delivery->decoding.busy)
            return breathe(transfer, delivery->written != written);
        time_out(transfer);
        return STATE_REPORT;
    }
    if (result == IO_WAIT && !transfer->limit.passed) {
        delivery_redraw(&transfer->delivery);
        return STATE_RESPONSE;
    }
    if (result == IO_WAIT)
        time_out(transfer);
    return STATE_REPORT;
}

static void end_exchange(struct transfer *transfer)
{
    const struct options *options = transfer->options;
    if (!transfer->error.check)
        transfer->error = transfer->after_body;
    measures_end_request(&transfer->measures, &transfer->request);
    enum check check = transfer->error.check;
    if (check) {
        transfer->sequel = SEQUEL_NONE;
        if (retry_error_is_transient(options, check))
            plan_retry(transfer, span_of(NULL, 0));
    }
    delivery_pause(&transfer->delivery, options->verbose || (check && !options->silent));
    if (!transfer->sequel)
        delivery_close(&transfer->delivery);
    task_wake(transfer->owner);
}

static void run(struct task *task)
{
    static enum transfer_state (*const states[])(struct transfer *) = {
        [STATE_START] = run_start,     [STATE_PAUSE] = run_pause,       [STATE_TRY] = run_try,
        [STATE_REQUEST] = run_request, [STATE_RESPONSE] = run_response,
    };
    struct transfer *transfer = CONTAINER_OF(task, struct transfer, task);
    if (transfer->state == STATE_REPORT)
        return;
    enum transfer_state before;
    do {
        before = transfer->state;
        transfer->state = states[before](transfer);
    } while (transfer->state != before && transfer->state != STATE_REPORT);
    if (transfer->state == STATE_REPORT)
        end_exchange(transfer);
}

struct transfer *transfer_start(const struct transfer_settings *settings, struct task *owner)
{
    struct transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return NULL;
    *transfer = (struct transfer){
        .task = {.run = run},
        .owner = owner,
        .settings = *settings,
        .options = settings->options,
        .output_path = settings->output,
        .measures.started_at = uv_hrtime(),
        .delivery = {settings->options, &transfer->task, settings->heads,
                     .output = output_of(settings->output, 0)},
    };
    transfer->delivery.output.create_dirs = settings->options->create_dirs;
    task_wake(&transfer->task);
    return transfer;
}

bool transfer_poll(const struct transfer *transfer, struct report *report)
{
    if (transfer->state != STATE_REPORT)
        return false;
    *report = (struct report){
        .method = span_text(method_of(transfer)),
        .url = buf_span(&redirects_url(&transfer->redirects)->text),
        .user_agent = report_user_agent(buf_span(&transfer->request.head)),
        .duration_ns = report_interval(transfer->measures.asked_at, transfer->measures.ended_at),
        .wait_ns = report_interval(transfer->request.ended_at, transfer->measures.final_head_at),
        .status = transfer->status,
        .bytes = transfer->delivery.bytes,
        .error = transfer->error.check ? &transfer->error : NULL,
    };
    report_describe(report, transfer->request.exchange);
    return true;
}

bool transfer_is_over(const struct transfer *transfer)
{
    return !transfer->sequel;
}

const char *transfer_unfollowed(const struct transfer *transfer)
{
    return transfer->unfollowed;
}

void transfer_describe(const struct transfer *transfer, struct transfer_outcome *outcome)
{
    outcome->first = &transfer->redirects.first;
    outcome->last = redirects_url(&transfer->redirects);
    outcome->redirects = transfer->redirects.redirects;
    outcome->request = &transfer->request;
    outcome->head = buf_span(&transfer->delivery.head);
    outcome->head_bytes = transfer->delivery.head_bytes;
    outcome->output_path = transfer->output_path;
    outcome->measures = &transfer->measures;
}

static void follow(struct transfer *transfer)
{
    request_set_referer(&transfer->referer, transfer->options, redirects_url(&transfer->redirects));
    redirects_follow(&transfer->redirects, transfer->status);
    /* The older two turn only a POST into a GET. */
    transfer->file_dropped |= transfer->status == 303;
}

static void start_pause(struct transfer *transfer)
{
    char text[ERROR_TEXT_SIZE];
    uint64_t left = transfer->options->retries - transfer->retries++;
    if (!transfer->error.check)
        describe_status(&transfer->error, transfer->status);
    if (!transfer->options->silent)
        fprintf(stderr, "hopseal-client: warning: %s; will retry in %g s (%" PRIu64 " left)\n",
                error_text(&transfer->error, text), (double)transfer->delay_ms / 1000, left);
    set_limit(transfer, transfer->delay_ms);
}

void transfer_go_on(struct transfer *transfer)
{
    transfer->acted |= transfer->request.sent && !transfer->request.idempotent;
    fetch_request_clear(&transfer->request, transfer->error.check);
    if (transfer->sequel == SEQUEL_REDIRECT)
        follow(transfer);
    if (transfer->sequel == SEQUEL_RETRY)
        start_pause(transfer);
    transfer->state = transfer->sequel == SEQUEL_RETRY ? STATE_PAUSE : STATE_REQUEST;
    transfer->sequel = SEQUEL_NONE;
    transfer->status = 0;
    transfer->wanted = false;
    transfer->unfollowed = NULL;
    transfer->discarded = 0;
    delivery_reset(&transfer->delivery);
    transfer->error = transfer->after_body = (struct error){0};
    task_wake(&transfer->task);
}

void transfer_free(struct transfer *transfer)
{
    if (!transfer)
        return;
    fetch_request_clear(&transfer->request, transfer->error.check);
    delivery_reset(&transfer->delivery);
    delivery_close(&transfer->delivery);
    upload_free(transfer->file);
    buf_clear(&transfer->referer);
    deadline_clear(&transfer->limit);
    deadline_clear(&transfer->breath);
    task_cancel(&transfer->task);
    redirects_clear(&transfer->redirects);
    free(transfer);
}
