#include "client/ui/reporter.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "client/ui/blocking.h"
#include "client/ui/drawing.h"

static bool fail_report(const char *path, struct error *error)
{
    return fail(error, CHECK_OUTPUT, "cannot write the report to %s: %s", path, strerror(errno));
}

bool reporter_open(struct reporter *reporter, const struct options *options, struct error *error)
{
    const char *path = options->report;
    if (!path)
        return true;
    int fd = strcmp(path, "-") == 0 ? dup(STDERR_FILENO)
                                    : blocking_open(path, O_WRONLY | O_CREAT | O_APPEND, 0);
    if (fd < 0)
        return fail_report(path, error);
    *reporter = (struct reporter){path, fd};
    return true;
}

bool reporter_append(const struct reporter *reporter, const struct report *report,
                     struct error *error)
{
    if (!reporter->path)
        return true;
    struct buf line = {0};
    report_write(&line, report);
    bool ok = line.failed ? fail_memory(error)
                          : blocking_write(reporter->fd, buf_span(&line), 0) ||
                                fail_report(reporter->path, error);
    buf_clear(&line);
    return ok;
}

void reporter_close(struct reporter *reporter)
{
    if (reporter->path)
        close(reporter->fd);
    reporter->path = NULL;
}

void report_tell_answer(const struct report *report, const struct options *options)
{
    size_t answerer = report_answerer(report);
    if (!answerer || !report->status || !options_show_errors(options))
        return;
    fprintf(stderr, "hopseal-client: warning: %s %s, with status %u\n",
            path_party_name(report->path, answerer),
            report_findings(report)->answered ? "answered in the server's place"
                                              : "answered by writing this redirect",
            report->status);
}

void report_draw(const struct report *report)
{
    struct terminal terminal = terminal_of_stderr();
    struct buf text = {0};
    drawing_put(&text, report, &terminal);
    terminal_print(&text);
}
