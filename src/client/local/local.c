#include "client/local/local.h"

#include <stdarg.h>

#include "client/ui/failure.h"
#include "common/net/listener.h"
#include "common/net/socket.h"

void local_join(struct local *local, struct resident *resident, void (*drop)(struct resident *))
{
    resident->drop = drop;
    list_append(&local->residents, &resident->link);
}

static void complain(const struct local *local, const struct error *error, const struct path *path)
{
    if (options_show_errors(local->options))
        failure_print(error, path, local->options);
}

void local_report(struct local *local, const struct report *report)
{
    struct report explained = *report;
    struct error cause, error;
    report_tell_answer(report, local->options);
    if (report->error) {
        cause = *report->error;
        explained.error = &cause;
        effective_policy_explain(local->plan.effective, report->path, &cause);
        complain(local, &cause, report->path);
    }
    if (!reporter_append(&local->reporter, &explained, &error))
        complain(local, &error, NULL);
}

void local_say(const struct local *local, const char *format, ...)
{
    if (local->options->silent)
        return;
    va_list arguments;
    va_start(arguments, format);
    fputs("hopseal-client: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

void local_give_up(struct local *local, enum check check)
{
    local->outcome = check;
    loop_stop();
}

static void accept_all(struct task *task)
{
    struct local *local = CONTAINER_OF(task, struct local, task);
    int fd;
    union address peer;
    struct error error;
    enum io result;
    while ((result = listener_accept(local->listener, &fd, &peer, &error)) == IO_OK) {
        struct pipe *pipe = socket_pipe(fd, &error);
        if (pipe)
            local->command->accept(local, pipe);
        else
            complain(local, &error, NULL);
    }
    if (result == IO_FAILED)
        complain(local, &error, NULL);
}

static bool start_listening(struct local *local, struct error *error)
{
    const union address *address = &local->options->listen;
    char text[ADDRESS_TEXT_SIZE];
    descriptors_raise_limit();
    local->listener = listener_open(address, &local->task, error);
    if (local->listener)
        local_say(local, "listening on %s", address_text(address, text));
    return local->listener;
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)handle, (void)number;
    loop_stop();
}

static void draw_path(void *context, const struct path *path, const struct error *error)
{
    const struct local *local = context;
    report_draw(&(struct report){.method = span_text("Connection to"),
                                 .url = buf_span(&local->url.text),
                                 .path = path,
                                 .error = error});
}

static bool start(struct local *local, struct error *error)
{
    const struct options *options = local->options;
    const struct local_command *command = local->command;
    if (!url_parse(options->urls.items[0], &local->url, error))
        return false;
    local->connector = connector_new(&options->connect, error);
    if (!local->connector || !reporter_open(&local->reporter, options, error))
        return false;
    struct destination destination = {.origin = local->url.origin};
    if (!connector_plan(local->connector, &destination, &local->plan, error))
        return false;
    local->plan.settings.raw = command->has_one_target;
    local->pool = pool_entry_new(&(struct pool_settings){
        .opener = &local->plan.settings,
        .backs_off = true,
        .opened = options->verbose && !command->draws_exchanges ? draw_path : NULL,
        .context = local,
    });
    return (local->pool || fail_memory(error)) &&
           loop_catch_signals(false, on_signal, NULL, error) &&
           (!command->start || command->start(local, error)) &&
           (!command->accept || start_listening(local, error));
}

static void stop(struct local *local)
{
    struct error why;
    error_set(&why, CHECK_CONNECTION, "%s", local->command->stopped);
    local->stopping = true;
    listener_close(local->listener);
    forwarder_report_all(&local->forwarder, &why);
    forwarder_close_all(&local->forwarder, &why);
    for (struct list *link; (link = list_pop(&local->residents));) {
        struct resident *resident = CONTAINER_OF(link, struct resident, link);
        resident->drop(resident);
    }
    pool_entry_free(local->pool);
    connector_free(local->connector);
    reporter_close(&local->reporter);
    url_clear(&local->url);
    task_cancel(&local->task);
}

int local_run(const struct options *options, const struct local_command *command)
{
    struct local local = {.options = options,
                          .command = command,
                          .task.run = accept_all,
                          .forwarder = {.ops = command->ops, .origin = ""}};
    struct error error;
    if (start(&local, &error)) {
        loop_run();
    } else {
        local.outcome = error.check;
        failure_print(&error, NULL, NULL);
    }
    stop(&local);
    return exit_status(local.outcome);
}
