#include "client/tunnel/redial.h"

#include <stdlib.h>

#include "client/reporter.h"

struct attempt {
    struct redial *redial;
    struct task *owner;
    struct deadline pause;
    struct opening *opening; /* NULL during the pause */
};

uint64_t backoff_next(struct backoff *backoff)
{
    uint64_t ceiling = backoff->ceiling_ms ? 2 * backoff->ceiling_ms : BACKOFF_FIRST_MS;
    backoff->ceiling_ms = ceiling < BACKOFF_MAX_MS ? ceiling : BACKOFF_MAX_MS;
    uint64_t half = backoff->ceiling_ms / 2;
    return half + uv_hrtime() / 1000 % (half + 1);
}

static void *attempt_start(void *context, struct task *owner)
{
    struct redial *redial = context;
    struct attempt *attempt = calloc(1, sizeof *attempt);
    if (!attempt)
        return NULL;
    *attempt = (struct attempt){.redial = redial, .owner = owner};
    if (redial->not_before > loop_now())
        deadline_set(&attempt->pause, owner, redial->not_before - loop_now());
    return attempt;
}

static struct path *attempt_path(void *context)
{
    struct attempt *attempt = context;
    return attempt->opening ? opening_path(attempt->opening) : NULL;
}

static enum io attempt_poll(void *context, struct session **session, struct error *error)
{
    struct attempt *attempt = context;
    struct redial *redial = attempt->redial;
    if (attempt->pause.timer && !attempt->pause.passed)
        return IO_WAIT;
    if (!attempt->opening)
        attempt->opening = opening_start(&redial->settings, attempt->owner);
    if (!attempt->opening) {
        fail_memory(error);
        return IO_FAILED;
    }
    enum io result = opening_poll(attempt->opening, session, error);
    if (result == IO_WAIT)
        return result;
    if (result == IO_OK) {
        redial->backoff = (struct backoff){0};
        redial->not_before = 0;
    } else if (redial->not_before <= loop_now()) { /* attempts that fail together count once */
        redial->not_before = loop_now() + backoff_next(&redial->backoff);
    }
    if (redial->drawn_url.len)
        report_draw(&(struct report){
            .method = span_text("Connection to"),
            .url = redial->drawn_url,
            .path = result == IO_OK ? session_path(*session) : attempt_path(attempt),
            .error = result == IO_OK ? NULL : error,
        });
    return result;
}

static void attempt_free(void *context)
{
    struct attempt *attempt = context;
    opening_free(attempt->opening);
    deadline_clear(&attempt->pause);
    free(attempt);
}

const struct pool_opener redial_opener = {attempt_start, attempt_poll, attempt_path, attempt_free};
