#include "server/tunnel/network.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/net/tun.h"
#include "common/service/telemetry/log.h"

struct network {
    struct list link;
    size_t references;
    struct cidr address;
    struct tun tun;
    int stop_fd;
    pthread_t reader;

    pthread_mutex_t lock; /* of what follows, and of each member's shared part */
    struct list members;
};

struct network_member {
    struct pipe pipe;
    struct network *network;
    union address address;
    uint8_t key[SPKI_HASH_SIZE];
    struct buf arriving; /* from the client: the start of a packet */
    struct buf leaving;  /* taken from `queue` */
    bool ended;
    uv_async_t bell;

    /* Shared. */
    struct list link; /* unlinked once another has taken over */
    struct buf queue;
};

static pthread_mutex_t networks_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list networks;

/* ---- The device ---- */

/* Also counts the members before it, or all. */
static struct network_member *find_member(struct network *network, const union address *address,
                                          size_t *count)
{
    *count = 0;
    LIST_EACH (link, &network->members) {
        struct network_member *member = CONTAINER_OF(link, struct network_member, link);
        if (address_equal(&member->address, address))
            return member;
        ++*count;
    }
    return NULL;
}

static void route(struct network *network, struct span frame)
{
    union address source;
    union address destination;
    size_t count;
    if (!packet_addresses(span_after(frame, 2), &source, &destination))
        return;
    pthread_mutex_lock(&network->lock);
    struct network_member *member = find_member(network, &destination, &count);
    if (member && buf_len(&member->queue) + frame.len <= NETWORK_QUEUE_BYTES) {
        buf_put(&member->queue, frame);
        if (member->queue.failed)
            buf_clear(&member->queue);
        uv_async_send(&member->bell);
    }
    pthread_mutex_unlock(&network->lock);
}

static void *read_device(void *argument)
{
    struct network *network = argument;
    struct pollfd watched[] = {{.fd = network->tun.fd, .events = POLLIN},
                               {.fd = network->stop_fd, .events = POLLIN}};
    uint8_t frame[TUN_FRAME_MAX];
    struct error error;
    enum io result = IO_WAIT;
    while (result == IO_WAIT && !watched[1].revents) {
        size_t size;
        poll(watched, COUNT_OF(watched), -1);
        while ((result = tun_read(&network->tun, frame, &size, &error)) == IO_OK)
            route(network, span_of(frame, size));
    }
    if (result == IO_FAILED)
        log_event("tun-failed", "%s", error.message);
    buf_release_pool();
    return NULL;
}

static void destroy(struct network *network)
{
    if (network->stop_fd >= 0)
        close(network->stop_fd);
    close(network->tun.fd);
    pthread_mutex_destroy(&network->lock);
    free(network);
}

static struct network *create(const struct cidr *address, struct error *error)
{
    struct network *network = calloc(1, sizeof *network);
    if (network ? !tun_open(&network->tun, address, error) : !fail_memory(error)) {
        free(network);
        return NULL;
    }
    network->address = *address;
    pthread_mutex_init(&network->lock, NULL);
    network->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (network->stop_fd < 0 || pthread_create(&network->reader, NULL, read_device, network)) {
        error_set(error, CHECK_INTERNAL, "cannot start the reader of %s", network->tun.name);
        destroy(network);
        return NULL;
    }
    pthread_setname_np(network->reader, "tun");
    list_append(&networks, &network->link);
    char text[ADDRESS_TEXT_SIZE];
    log_event("tun", "%s is %s/%u", network->tun.name, address_host_text(&address->address, text),
              address->bits);
    return network;
}

struct network *network_open(const struct cidr *address, struct error *error)
{
    struct network *found = NULL;
    pthread_mutex_lock(&networks_lock);
    LIST_EACH (link, &networks) {
        struct network *network = CONTAINER_OF(link, struct network, link);
        if (address_equal(&network->address.address, &address->address) &&
            network->address.bits == address->bits)
            found = network;
    }
    if (!found)
        found = create(address, error);
    if (found)
        found->references++;
    pthread_mutex_unlock(&networks_lock);
    return found;
}

void network_release(struct network *network)
{
    if (!network)
        return;
    pthread_mutex_lock(&networks_lock);
    if (--network->references == 0) {
        list_remove(&network->link);
        eventfd_write(network->stop_fd, 1);
        pthread_join(network->reader, NULL);
        destroy(network);
    }
    pthread_mutex_unlock(&networks_lock);
}

/* ---- A client, on its worker ---- */

static struct network_member *member_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct network_member, pipe);
}

static enum io member_room(struct pipe *pipe)
{
    struct network_member *member = member_of(pipe);
    pthread_mutex_lock(&member->network->lock);
    if (!list_linked(&member->link))
        error_set(&pipe->error, CHECK_CONNECTION, "a newer connection has taken the address over");
    pthread_mutex_unlock(&member->network->lock);
    return pipe->error.check ? IO_FAILED : IO_OK;
}

static enum io member_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    struct network_member *member = member_of(pipe);
    if (!buf_len(&member->leaving)) {
        pthread_mutex_lock(&member->network->lock);
        member->leaving = buf_take(&member->queue);
        pthread_mutex_unlock(&member->network->lock);
    }
    struct span bytes = span_first(buf_span(&member->leaving), size);
    if (!bytes.len)
        return member_room(pipe) == IO_FAILED ? IO_FAILED : member->ended ? IO_END : IO_WAIT;
    memcpy(into, bytes.data, bytes.len);
    *got = bytes.len;
    buf_consume(&member->leaving, bytes.len);
    return IO_OK;
}

static void member_write(struct pipe *pipe, struct span bytes)
{
    struct network_member *member = member_of(pipe);
    buf_put(&member->arriving, bytes);
    if (member->arriving.failed)
        fail_memory(&pipe->error);
    else
        tun_write(&member->network->tun, &member->arriving, &member->address);
}

static void member_shutdown(struct pipe *pipe)
{
    member_of(pipe)->ended = true;
    task_wake(pipe->owner);
}

static void free_member(uv_handle_t *bell)
{
    free(bell->data);
}

static void member_close(struct pipe *pipe, bool clean)
{
    (void)clean;
    struct network_member *member = member_of(pipe);
    pthread_mutex_lock(&member->network->lock);
    list_remove(&member->link);
    pthread_mutex_unlock(&member->network->lock);
    buf_clear(&member->queue);
    buf_clear(&member->arriving);
    buf_clear(&member->leaving);
    uv_close((uv_handle_t *)&member->bell, free_member);
}

static const struct pipe_ops member_ops = {member_read,     member_write, member_room,
                                           member_shutdown, member_close, NULL};

static void on_bell(uv_async_t *bell)
{
    task_wake(((struct network_member *)bell->data)->pipe.owner);
}

static bool admit(struct network *network, struct network_member *member, struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];
    size_t count;
    struct network_member *holder = find_member(network, &member->address, &count);
    if (holder && memcmp(holder->key, member->key, sizeof member->key) != 0)
        return fail(error, CHECK_CLIENT_CERTIFICATE, "another client has the address %s",
                    address_host_text(&member->address, text));
    if (!holder && count >= NETWORK_CLIENTS_MAX)
        return fail(error, CHECK_LIMIT, "%s has its limit of %d clients", network->tun.name,
                    NETWORK_CLIENTS_MAX);
    if (holder) {
        list_remove(&holder->link);
        uv_async_send(&holder->bell);
    }
    list_append(&network->members, &member->link);
    return true;
}

struct pipe *network_join(struct network *network, const union address *address,
                          const struct identity *client, struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];
    if (!cidr_contains(&network->address, address) ||
        address_equal(&network->address.address, address))
        return fail_null(error, CHECK_ROUTE,
                         "%s is the server's own address, or outside its prefix",
                         address_host_text(address, text));
    struct network_member *member = calloc(1, sizeof *member);
    if (!member || uv_async_init(loop_uv(), &member->bell, on_bell) < 0) {
        free(member);
        return fail_memory_null(error);
    }
    member->pipe.ops = &member_ops;
    member->network = network;
    member->address = *address;
    member->bell.data = member;
    memcpy(member->key, client->spki_sha256, sizeof member->key);
    pthread_mutex_lock(&network->lock);
    bool admitted = admit(network, member, error);
    pthread_mutex_unlock(&network->lock);
    if (admitted)
        return &member->pipe;
    pipe_abort(&member->pipe);
    return NULL;
}
