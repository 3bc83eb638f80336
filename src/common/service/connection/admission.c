#include "common/service/connection/admission.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/budget.h"
#include "common/net/proxy_protocol.h"
#include "common/net/socket.h"
#include "common/net/trim.h"
#include "common/service/connection/plain_http.h"
#include "common/service/connection_limits.h"
#include "common/service/telemetry/log.h"
#include "common/service/telemetry/metrics.h"

struct admission {
    struct task task;
    struct list link;
    struct socket_tracker socket;
    struct household *household;

    /* Until the service has the socket. */
    const struct service *service;
    const struct service_settings *settings;
    struct resident resident;
    struct deadline deadline;
    struct endpoints ends;
    uint16_t https_port;
    uint64_t began_at;
};

static _Thread_local struct list admissions;

static void report_refusal(const union address *peer, const struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];
    struct report report = {.peer = address_text(peer, text), .error = error};
    metrics_count_error(report.error);
    log_report(&report, true);
}

static void stop_admitting(struct admission *admission)
{
    resident_leave(&admission->resident);
    deadline_clear(&admission->deadline);
    config_release(admission->settings->config);
    admission->settings = NULL;
}

static void drop(struct resident *resident)
{
    struct admission *admission = CONTAINER_OF(resident, struct admission, resident);
    pipe_abort(admission->socket.pipe);
    stop_admitting(admission);
}

static enum io read_proxy_header(struct admission *admission, struct error *error)
{
    if (!cidrs_contain(&admission->settings->proxy_from, &admission->ends.peer))
        return IO_OK;
    enum io result = proxy_header_read(admission->socket.pipe, &admission->ends, error);
    if (result == IO_WAIT && !admission->deadline.task)
        deadline_set(&admission->deadline, &admission->task, admission->settings->handshake_ms);
    if (result != IO_WAIT || !admission->deadline.passed)
        return result;
    return fail_io(error, CHECK_TIMEOUT, "the PROXY header took too long");
}

static void admit(struct admission *admission)
{
    const struct service_settings *settings = admission->settings;
    const union address *peer = &admission->ends.peer;
    struct error error;
    enum io result = read_proxy_header(admission, &error);
    if (result == IO_OK && settings->per_ip &&
        !(admission->household = connection_limits_enter_from(peer, settings->per_ip, &error)))
        result = IO_FAILED;
    if (result == IO_FAILED)
        report_refusal(peer, &error);
    if (result == IO_OK) {
        struct pipe *pipe = admission->socket.pipe;
        if (admission->https_port)
            plain_http_accept(admission->service, settings, pipe, &admission->ends,
                              admission->https_port);
        else
            admission->service->accept(settings, pipe, &admission->ends);
        stop_admitting(admission);
    } else if (result != IO_WAIT) {
        drop(&admission->resident);
    }
}

static void run(struct task *task)
{
    struct admission *admission = CONTAINER_OF(task, struct admission, task);
    if (admission->settings)
        admit(admission);
    if (admission->socket.pipe)
        return;
    connection_limits_leave_from(admission->household);
    connection_limits_leave();
    trim_soon();
    list_remove(&admission->link);
    task_cancel(task);
    free(admission);
}

/* Takes its `fd`. */
static bool begin(const struct service *service, const struct accepted_socket *accepted,
                  struct error *error)
{
    struct pipe *pipe = socket_pipe(accepted->fd, error);
    struct admission *admission = pipe ? malloc(sizeof *admission) : NULL;
    if (!admission) {
        pipe_abort(pipe);
        return pipe && fail_memory(error);
    }
    *admission = (struct admission){.task.run = run,
                                    .service = service,
                                    .settings = accepted->settings,
                                    .ends.peer = accepted->peer,
                                    .https_port = accepted->https_port,
                                    .began_at = loop_now()};
    union address *local = &admission->ends.local;
    getsockname(accepted->fd, &local->any, &(socklen_t){sizeof *local});
    address_unmap(local);
    config_hold(accepted->settings->config);
    list_append(&admissions, &admission->link);
    resident_join(&admission->resident, drop);
    socket_track(pipe, &admission->socket, &admission->task);
    pipe_watch(pipe, &admission->task);
    return true;
}

bool admission_has_memory(struct error *error)
{
    return budget_stage() < BUDGET_REFUSING ||
           fail(error, CHECK_LIMIT,
                "too much data is buffered for a new connection (limits: memory)");
}

void admission_start(const struct service *service, const struct accepted_socket *accepted)
{
    struct error error;
    if (!admission_has_memory(&error) ||
        !connection_limits_enter(accepted->settings->connections, &error)) {
        report_refusal(&accepted->peer, &error);
        close(accepted->fd);
    } else if (!begin(service, accepted, &error)) {
        report_refusal(&accepted->peer, &error);
        connection_limits_leave();
    }
}

bool admissions_drain(void)
{
    bool busy = false;
    LIST_EACH (link, &admissions) {
        struct admission *admission = CONTAINER_OF(link, struct admission, link);
        if (admission->settings && loop_now() - admission->began_at >= DRAIN_GRACE_MS)
            drop(&admission->resident);
        busy = busy || (admission->socket.pipe && !socket_is_spent(admission->socket.pipe));
    }
    return busy;
}
