#include "common/service/process/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/base/budget.h"
#include "common/config/section.h"
#include "common/service/connection/reliance.h"
#include "common/service/connection_limits.h"
#include "common/service/first_certificate.h"
#include "common/service/process/acceptor.h"
#include "common/service/process/loader.h"
#include "common/service/process/renewer.h"
#include "common/service/telemetry/log.h"
#include "common/tls/tickets/ticket_keys.h"

enum {
    DRAIN_POLL_MS = 10
};

enum daemon_state {
    SERVING,
    DELAYING, /* unhealthy, and still accepting */
    DRAINING,
    STOPPED,
};

struct daemon {
    enum daemon_state state;
    const struct setup *setup;
    uid_t uid; /* of `user`, as at the start */
    struct daemon_facts facts;
    struct acceptor acceptor;
    struct loader loader;
    struct renewer renewer;
    bool load_failed;    /* and nothing has been renewed since */
    bool round_is_stale; /* the renewer's began under the configuration before this one */
    struct task task, sweep;
    struct deadline deadline, poll, next_sweep;
};

/* ---- Configurations ---- */

static void log_waiting(const char *sentence, void *unused)
{
    (void)unused;
    log_event("certificate-awaited", "%s", sentence);
}

static void use(struct daemon *daemon, const struct setup *setup, const struct listeners *listeners)
{
    daemon->setup = setup;
    daemon->facts.settings = &setup->settings;
    daemon->facts.loaded_at = time(NULL);
    budget_set_limit(setup->memory);
    reliance_use(&setup->settings);
    keylog_file_use(setup->keylog);
    if (daemon->facts.service->use)
        daemon->facts.service->use(&setup->settings);
    acceptor_use(&daemon->acceptor, &setup->settings, listeners);
    first_certificate_each(setup->settings.config, log_waiting, NULL);
}

static void note_what_stays(const struct daemon *daemon, const struct setup *setup)
{
    if (setup->settings.workers != daemon->acceptor.worker_count)
        log_event("restart-needed", "workers stays at %zu until a restart",
                  daemon->acceptor.worker_count);
    if (setup->account.uid != daemon->uid)
        log_event("restart-needed", "user stays as it is until a restart");
}

static bool is_same_log(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Takes the setup. On failure nothing has changed, but the log is still opened afresh. */
static bool apply(struct daemon *daemon, struct loaded *loaded)
{
    struct acceptor *acceptor = &daemon->acceptor;
    const struct setup *setup = loaded->setup, *former = daemon->setup;
    struct listeners listeners;
    bool ok = setup && listeners_prepare(&acceptor->listeners, setup, &acceptor->task, &listeners,
                                         &loaded->error);
    if (setup && !ok && !is_same_log(setup->log, former->log)) {
        struct error ignored;
        close(loaded->log);
        loaded->log = log_open_file(former->log, &ignored);
    }
    if (loaded->log >= 0)
        log_switch(loaded->log);
    if (ok) {
        config_succeed(setup->settings.config, former->settings.config);
        use(daemon, setup, &listeners);
        note_what_stays(daemon, setup);
    }
    if (setup)
        loader_dispose(ok ? former : setup);
    return ok;
}

static void reload(struct daemon *daemon)
{
    struct loaded loaded;
    if (!loader_poll(&daemon->loader, daemon->setup, &loaded))
        return;
    daemon->load_failed = !apply(daemon, &loaded);
    daemon->facts.reload_failed = daemon->load_failed;
    if (daemon->load_failed) {
        keylog_file_warn(daemon->setup->keylog);
        log_event("reload-failed", "%s", loaded.error.message);
    } else {
        daemon->round_is_stale = daemon->renewer.job;
        log_event("reloaded", "SIGHUP");
    }
    if (!daemon->loader.asked)
        system_notify("READY=1");
}

static void renew_config(void *config, struct renewal *renewal)
{
    config_renew(config, renewal);
}

static void hold_config(void *config)
{
    config_hold(config);
}

static void release_config(void *config)
{
    config_release(config);
}

static const struct renewer_ops renewer_ops = {renew_config, hold_config, release_config};

static void renew(struct daemon *daemon)
{
    struct renewal renewal;
    if (!renewer_poll(&daemon->renewer, daemon->setup->settings.config, &renewal))
        return;
    if (daemon->round_is_stale) {
        daemon->round_is_stale = false;
        return;
    }
    if (renewal.renewed) {
        recheck_all();
        daemon->load_failed = false;
        daemon->facts.loaded_at = time(NULL);
    }
    daemon->facts.reload_failed = daemon->load_failed || renewal.failing;
    renewal_log(&renewal);
}

/* ---- Stopping ---- */

static void start_delaying(struct daemon *daemon)
{
    daemon->state = DELAYING;
    daemon->facts.draining = true;
    loader_stop(&daemon->loader);
    deadline_set(&daemon->deadline, &daemon->task, daemon->setup->drain_delay_ms);
}

static void start_draining(struct daemon *daemon)
{
    daemon->state = DRAINING;
    acceptor_drain(&daemon->acceptor);
    deadline_set(&daemon->deadline, &daemon->task, daemon->setup->drain_ms);
}

static void stop_now(struct daemon *daemon)
{
    daemon->state = STOPPED;
    loop_stop();
}

static void await_workers(struct daemon *daemon)
{
    if (acceptor_is_drained(&daemon->acceptor)) {
        stop_now(daemon);
    } else if (daemon->deadline.passed) {
        log_event("drain-cut", "closing the connections that outlasted the drain timeout: %llu",
                  (unsigned long long)connection_limits_connections());
        stop_now(daemon);
    } else {
        deadline_set(&daemon->poll, &daemon->task, DRAIN_POLL_MS);
    }
}

static void run(struct task *task)
{
    struct daemon *daemon = CONTAINER_OF(task, struct daemon, task);
    if (daemon->state == SERVING)
        reload(daemon);
    if (daemon->state != STOPPED) /* a drain may be long, and must not shelter a revoked peer */
        renew(daemon);
    if (daemon->state == DELAYING && daemon->deadline.passed)
        start_draining(daemon);
    if (daemon->state == DRAINING)
        await_workers(daemon);
}

/* So that a site with no traffic forgets its ticket keys too. */
static void sweep(struct task *task)
{
    struct daemon *daemon = CONTAINER_OF(task, struct daemon, sweep);
    ticket_keys_sweep(ticket_clock());
    deadline_set(&daemon->next_sweep, task, TICKET_SWEEP_MS);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct daemon *daemon = handle->data;
    if (number != SIGHUP) {
        log_event("stopping", "%s", number == SIGTERM ? "SIGTERM" : "SIGINT");
        system_notify("STOPPING=1");
        (number == SIGTERM && daemon->state == SERVING ? start_delaying : stop_now)(daemon);
    } else if (daemon->state == SERVING) {
        system_notify_reloading();
        daemon->loader.asked = true;
        task_wake(&daemon->task);
    }
}

/* ---- Life ---- */

static void log_closed(const char *message)
{
    log_event("connection-closed", "%s", message);
}

static bool start(struct daemon *daemon, const struct service *service, struct error *error)
{
    const struct setup *setup = daemon->setup;
    struct task *deal = &daemon->acceptor.task;
    struct listeners inherited = {0}, listeners;
    acceptor_init(&daemon->acceptor, &daemon->facts);
    recheck_tell_to(log_closed);
    if (!loop_catch_signals(true, on_signal, daemon, error) ||
        !setup_start(service, setup, error) || !listeners_inherit(&inherited, deal, error) ||
        !listeners_prepare(&inherited, setup, deal, &listeners, error)) {
        listeners_close_except(&inherited, &daemon->acceptor.listeners);
        return false;
    }
    if (!system_become(&setup->account, error) ||
        !acceptor_add_worker(&daemon->acceptor, service, setup->settings.workers, error)) {
        listeners_close_except(&listeners, &daemon->acceptor.listeners);
        return false;
    }
    use(daemon, setup, &listeners);
    task_wake(&daemon->task);
    task_wake(&daemon->sweep);
    system_notify("READY=1");
    return true;
}

static void stop(struct daemon *daemon)
{
    daemon->state = STOPPED;
    loader_stop(&daemon->loader);
    renewer_stop(&daemon->renewer);
    deadline_clear(&daemon->deadline);
    deadline_clear(&daemon->poll);
    deadline_clear(&daemon->next_sweep);
    task_cancel(&daemon->task);
    task_cancel(&daemon->sweep);
    if (daemon->facts.service->use)
        daemon->facts.service->use(NULL);
    acceptor_stop(&daemon->acceptor);
    reliance_use(NULL);
}

static bool serve(struct daemon *daemon, const struct service *service, struct error *error)
{
    if (!loop_open(error))
        return false;
    bool started = start(daemon, service, error);
    if (started)
        loop_run();
    stop(daemon);
    loop_close();
    metrics_free();
    return started;
}

bool daemon_run(const struct service *service, const char *path, const struct setup *setup,
                struct error *error)
{
    struct daemon daemon = {
        .setup = setup,
        .uid = setup->account.uid,
        .facts = {.service = service, .started_at = time(NULL)},
        .loader = {.service = service, .path = path, .owner = &daemon.task},
        .renewer = {.ops = &renewer_ops, .owner = &daemon.task},
        .task.run = run,
        .sweep.run = sweep,
    };
    /* A closed reader or an oversized log is a failed write, and no reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    descriptors_raise_limit();

    if (setup->log && setup->account.name)
        log_create_for(setup->log, LOG_MODE, setup->account.uid, setup->account.gid);
    bool started = log_open(setup->log, error);
    if (started) {
        started = serve(&daemon, service, error);
        log_close();
    }
    config_release(daemon.setup->settings.config);
    return started;
}
