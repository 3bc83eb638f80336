/* Loads the configuration again, away from the thread that accepts: when asked to, and when a
 * certificate, key or other file that it names has changed. */
#pragma once

#include "common/service/process/setup.h"

enum {
    LOADER_POLL_MS = 500 /* a change is taken up once it has stood for this long */
};

enum load_kind {
    LOAD_ASKED,   /* reads the configuration file too */
    LOAD_CHANGED, /* keeps its text, which may have edits that are not meant to apply yet */
};

/* Start with `service`, `path` and `owner` set. It must outlive loop_close(). */
struct loader {
    const struct service *service;
    const char *path;
    struct task *owner;
    bool asked; /* set it, and call loader_poll() */

    enum {
        LOADER_RESTING,
        LOADER_WORKING,
        LOADER_DONE
    } state;
    struct deadline rest;

    /* While it works, these belong to the other thread. */
    uv_work_t work;
    enum load_kind kind;
    struct config *running;
    uint64_t stamp_seen, stamp_tried;
    const struct setup *loaded;
    struct error error;
};

/* Keeps it going. IO_OK with a setup that the caller owns, IO_FAILED, or IO_WAIT. After the first
 * two, `kind` says what was tried, and the owner is woken again. */
MUST_CHECK enum io loader_poll(struct loader *loader, struct config *running,
                               const struct setup **setup, struct error *error);

/* Loads no more. What is under way is discarded. */
void loader_stop(struct loader *loader);
