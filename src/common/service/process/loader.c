#include "common/service/process/loader.h"

#include "common/config/files.h"

/* A state of the files is tried once, so a half-finished renewal costs one line in the log. */
static bool files_have_changed(struct loader *loader)
{
    uint64_t before = loader->stamp_seen;
    uint64_t now = loader->stamp_seen = config_stamp_now(loader->running);
    if (now != before || now == loader->stamp_tried ||
        (!loader->stamp_tried && now == config_stamp_then(loader->running)))
        return false;
    loader->stamp_tried = now;
    return true;
}

static void discard(struct loader *loader)
{
    config_release(loader->loaded ? loader->loaded->settings.config : NULL);
    loader->loaded = NULL;
}

static void work(uv_work_t *request)
{
    struct loader *loader = request->data;
    loader->error.check = CHECK_NONE;
    if (loader->kind == LOAD_CHANGED && !files_have_changed(loader))
        return;
    struct config *config = loader->kind == LOAD_ASKED
                                ? config_open(loader->path, &loader->error)
                                : config_parse_again(loader->running, &loader->error);
    loader->loaded = setup_read(loader->service, config, &loader->error);
    if (loader->loaded && !setup_start(loader->service, loader->loaded, &loader->error))
        discard(loader);
    buf_release_pool();
}

static void on_done(uv_work_t *request, int status)
{
    (void)status;
    struct loader *loader = request->data;
    config_release(loader->running);
    loader->state = LOADER_DONE;
    task_wake(loader->owner);
    if (!loader->owner)
        discard(loader);
}

static void start(struct loader *loader, struct config *running)
{
    loader->kind = loader->asked ? LOAD_ASKED : LOAD_CHANGED;
    loader->asked = false;
    loader->running = config_hold(running);
    loader->state = LOADER_WORKING;
    loader->work.data = loader;
    deadline_clear(&loader->rest);
    uv_queue_work(loop_uv(), &loader->work, work, on_done);
}

enum io loader_poll(struct loader *loader, struct config *running, const struct setup **setup,
                    struct error *error)
{
    if (loader->state == LOADER_DONE) {
        loader->state = LOADER_RESTING;
        task_wake(loader->owner);
        *setup = loader->loaded;
        *error = loader->error;
        loader->loaded = NULL;
        if (*setup)
            loader->stamp_tried = 0;
        return *setup ? IO_OK : error->check ? IO_FAILED : IO_WAIT;
    }
    if (loader->state == LOADER_RESTING && (loader->asked || loader->rest.passed))
        start(loader, running);
    else if (loader->state == LOADER_RESTING && !loader->rest.task)
        deadline_set(&loader->rest, loader->owner, LOADER_POLL_MS);
    return IO_WAIT;
}

void loader_stop(struct loader *loader)
{
    loader->owner = NULL;
    deadline_clear(&loader->rest);
    if (loader->state == LOADER_DONE)
        discard(loader);
}
