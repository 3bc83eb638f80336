/* Edge-triggered watching of descriptors, which libuv does not offer. One set for each thread. */
#pragma once

#include "common/net/loop.h"

/* A zeroed edge watches nothing. */
struct edge {
    struct task *task;
    int fd;
    uint32_t seen; /* every EPOLL event so far; its owner may clear some */
};

MUST_CHECK bool edges_open(struct error *error);
void edges_close(void);

/* Wakes `task` whenever something happens to `fd`, and once if it is ready already. */
MUST_CHECK bool edge_watch(struct edge *edge, int fd, struct task *task);

/* Call it before closing the descriptor. */
void edge_forget(struct edge *edge);
