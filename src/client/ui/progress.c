#include "client/ui/progress.h"

#include <stdio.h>

enum {
    RATE_WINDOW_MS = 3000,
    BAR_MIN = 8,
    CLOCK_SIZE = 16,
    CLOCK_MAX_SECONDS = 100 * 3600,
};

struct progress progress_start(uint64_t total, uint64_t now)
{
    return (struct progress){.total = total, .started = now, .now = now};
}

void progress_advance(struct progress *progress, uint64_t bytes, uint64_t now, bool finished)
{
    uint64_t elapsed = now - progress->started;
    uint64_t step = now - progress->now;
    if (finished || elapsed < RATE_WINDOW_MS)
        progress->rate = (double)bytes * 1000 / (double)(elapsed ? elapsed : 1);
    else
        progress->rate =
            (progress->rate * RATE_WINDOW_MS + (double)(bytes - progress->bytes) * 1000) /
            (double)(RATE_WINDOW_MS + step);
    progress->bytes = bytes;
    progress->now = now;
    progress->finished = finished;
}

static const char *clock_text(double seconds, char text[CLOCK_SIZE])
{
    if (seconds >= CLOCK_MAX_SECONDS)
        return "--:--";
    unsigned whole = (unsigned)(seconds + 0.5);
    if (whole < 3600)
        snprintf(text, CLOCK_SIZE, "%u:%02u", whole / 60, whole % 60);
    else
        snprintf(text, CLOCK_SIZE, "%u:%02u:%02u", whole / 3600, whole / 60 % 60, whole % 60);
    return text;
}

static double fraction_done(const struct progress *progress)
{
    if (progress->bytes >= progress->total)
        return 1;
    return (double)progress->bytes / (double)progress->total;
}

/* The figures have fixed widths, so that the bar keeps its length as they change. */
static void write_figures(const struct progress *progress, char *text, size_t size)
{
    char bytes[SIZE_TEXT_SIZE], rate[SIZE_TEXT_SIZE], clock[CLOCK_SIZE], percent[8] = "";
    bool estimate = progress->total && !progress->finished;
    double seconds = (double)(progress->now - progress->started) / 1000;
    if (estimate)
        seconds = progress->rate < 1 ? CLOCK_MAX_SECONDS
                                     : (double)(progress->total - progress->bytes) / progress->rate;
    if (progress->total)
        snprintf(percent, sizeof percent, " %3u%%", (unsigned)(fraction_done(progress) * 100));
    snprintf(text, size, "%s %10s %10s/s %8s %s", percent, size_text(progress->bytes, bytes),
             size_text((uint64_t)progress->rate, rate), clock_text(seconds, clock),
             estimate ? "left" : "    ");
}

void progress_put_line(struct buf *out, const struct progress *progress,
                       const struct terminal *terminal)
{
    char figures[80];
    write_figures(progress, figures, sizeof figures);
    size_t room = terminal->columns - 1;
    if (progress->total && room >= strlen(figures) + BAR_MIN) {
        size_t bar = room - strlen(figures);
        size_t filled = (size_t)(fraction_done(progress) * (double)bar);
        put_repeated(out, terminal->utf8 ? "█" : "#", filled);
        put_repeated(out, terminal->utf8 ? "░" : ".", bar - filled);
        room -= bar;
    }
    buf_printf(out, "%-*.*s", (int)room, (int)room, figures);
}

void progress_show(const struct progress *progress)
{
    struct terminal terminal = terminal_of_stderr();
    struct buf line = {0};
    buf_put_text(&line, "\r");
    progress_put_line(&line, progress, &terminal);
    buf_put_text(&line, progress->finished ? "\n" : "");
    terminal_print(&line);
}
