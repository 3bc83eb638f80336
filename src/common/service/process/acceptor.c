#include "common/service/process/acceptor.h"

#include <stdlib.h>

#include "common/service/process/admin.h"
#include "common/service/process/worker.h"
#include "common/service/telemetry/log.h"

enum {
    ACCEPTS_PER_TURN = 64,    /* from one door */
    LAST_ACCEPTS = 4096,      /* from one that is about to close */
    BUSY_PAUSE_MS = 5,        /* when no worker has room */
    COMPLAINT_MS = 10 * 1000, /* between lines about failing to accept */
};

static struct worker *worker_with_room(struct dealer *dealer)
{
    for (size_t tried = 0; tried < dealer->worker_count; tried++, dealer->turn++)
        if (worker_has_room(dealer->workers[dealer->turn % dealer->worker_count]))
            return dealer->workers[dealer->turn % dealer->worker_count];
    return NULL;
}

static bool accept_one(struct dealer *dealer, const struct door *door, int *fd, union address *peer)
{
    struct error error;
    enum io result = listener_accept(door->listener, fd, peer, &error);
    if (result == IO_FAILED && loop_now() >= dealer->complain_after) {
        log_event("accept-paused", "%s", error.message);
        dealer->complain_after = loop_now() + COMPLAINT_MS;
    }
    return result == IO_OK;
}

static void deal_from(struct dealer *dealer, const struct door *door, int most)
{
    for (int i = 0; i < most; i++) {
        struct worker *worker = door->admin ? NULL : worker_with_room(dealer);
        if (!door->admin && !worker) {
            deadline_set(&dealer->resume, &dealer->task, BUSY_PAUSE_MS);
            return;
        }
        int fd;
        union address peer;
        if (!accept_one(dealer, door, &fd, &peer))
            return;
        if (door->admin) {
            admin_accept(fd, dealer->facts);
            continue;
        }
        worker_give(worker, dealer->settings, fd, &peer);
        dealer->facts->accepted++;
        dealer->turn++;
    }
    /* A timer, so that signals and the other doors are looked at in between. */
    deadline_set(&dealer->resume, &dealer->task, 0);
}

static void deal(struct task *task)
{
    struct dealer *dealer = CONTAINER_OF(task, struct dealer, task);
    for (size_t i = 0; i < dealer->doors.count; i++)
        deal_from(dealer, &dealer->doors.items[i], ACCEPTS_PER_TURN);
}

void dealer_init(struct dealer *dealer, struct daemon_facts *facts)
{
    *dealer = (struct dealer){.task.run = deal, .facts = facts};
}

bool dealer_hire(struct dealer *dealer, const struct service *service, size_t workers,
                 struct error *error)
{
    dealer->workers = calloc(workers, sizeof(struct worker *));
    if (!dealer->workers)
        return fail_memory(error);
    for (; dealer->worker_count < workers; dealer->worker_count++)
        if (!(dealer->workers[dealer->worker_count] = worker_start(service, error)))
            return false;
    return true;
}

void dealer_use(struct dealer *dealer, const struct service_settings *settings,
                const struct doors *doors)
{
    doors_publish(doors);
    /* Closing resets what waits in the backlog. That of an inherited socket is kept for the
     * daemon that follows. */
    for (size_t i = 0; i < dealer->doors.count; i++) {
        const struct door *door = &dealer->doors.items[i];
        if (!door->inherited && !doors_find(doors, &door->address)) {
            listener_look_again(door->listener);
            deal_from(dealer, door, LAST_ACCEPTS);
        }
    }
    doors_close_except(&dealer->doors, doors);
    char text[ADDRESS_TEXT_SIZE];
    for (size_t i = 0; i < doors->count; i++)
        if (!doors_find(&dealer->doors, &doors->items[i].address))
            log_event(doors->items[i].admin ? "admin-listening" : "listening", "%s",
                      address_text(&doors->items[i].address, text));
    dealer->doors = *doors;
    dealer->settings = settings;
}

void dealer_drain(struct dealer *dealer)
{
    struct doors admin = {0};
    for (size_t i = 0; i < dealer->doors.count; i++)
        if (dealer->doors.items[i].admin)
            admin.items[admin.count++] = dealer->doors.items[i];
    dealer_use(dealer, dealer->settings, &admin);
    for (size_t i = 0; i < dealer->worker_count; i++)
        worker_drain(dealer->workers[i]);
}

bool dealer_is_drained(const struct dealer *dealer)
{
    for (size_t i = 0; i < dealer->worker_count; i++)
        if (!worker_is_drained(dealer->workers[i]))
            return false;
    return true;
}

void dealer_stop(struct dealer *dealer)
{
    doors_close_except(&dealer->doors, &(struct doors){0});
    deadline_clear(&dealer->resume);
    task_cancel(&dealer->task);
    for (size_t i = 0; i < dealer->worker_count; i++)
        worker_stop(dealer->workers[i]);
    free(dealer->workers);
}
