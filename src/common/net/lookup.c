#include "common/net/lookup.h"

#include <stdio.h>
#include <stdlib.h>

struct lookup {
    uv_getaddrinfo_t request;
    struct host_port where;
    struct task *owner; /* NULL once abandoned */
    bool done;
    int status;
    struct addrinfo *found;
};

static void destroy(struct lookup *lookup)
{
    uv_freeaddrinfo(lookup->found);
    free(lookup);
}

static void on_done(uv_getaddrinfo_t *request, int status, struct addrinfo *found)
{
    struct lookup *lookup = CONTAINER_OF(request, struct lookup, request);
    lookup->done = true;
    lookup->status = status;
    lookup->found = found;
    if (lookup->owner)
        task_wake(lookup->owner);
    else
        destroy(lookup);
}

struct lookup *lookup_start(const struct host_port *where, struct task *owner)
{
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return NULL;
    lookup->where = *where;
    lookup->owner = owner;
    char port[8];
    snprintf(port, sizeof port, "%u", where->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    lookup->status =
        uv_getaddrinfo(loop_uv(), &lookup->request, on_done, where->host, port, &hints);
    lookup->done = lookup->status < 0;
    return lookup;
}

enum io lookup_poll(struct lookup *lookup, union address *addresses, size_t most, size_t *count,
                    struct error *error)
{
    if (!lookup->done)
        return IO_WAIT;
    *count = 0;
    for (struct addrinfo *each = lookup->found; each && *count < most; each = each->ai_next) {
        if (each->ai_family != AF_INET && each->ai_family != AF_INET6)
            continue;
        union address *address = &addresses[(*count)++];
        memset(address, 0, sizeof *address);
        memcpy(address, each->ai_addr, each->ai_addrlen);
        address_unmap(address);
    }
    if (*count)
        return IO_OK;
    return fail_io(error, CHECK_RESOLVE, "cannot resolve %s: %s", lookup->where.host,
                   uv_strerror(lookup->status < 0 ? lookup->status : UV_EAI_NODATA));
}

void lookup_free(struct lookup *lookup)
{
    if (!lookup)
        return;
    if (lookup->done) {
        destroy(lookup);
        return;
    }
    lookup->owner = NULL;
    uv_cancel((uv_req_t *)&lookup->request);
}
