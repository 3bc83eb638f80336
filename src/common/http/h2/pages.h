/* The allocator of a session's framer. nghttp2 begins each session with a frame buffer and a table
 * of streams, and never shrinks them. Here they get whole pages, which go back to the kernel while
 * the session rests, and return as zeros when they are next touched. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "common/net/loop.h"

struct framer_pages {
    nghttp2_mem allocator;
    bool collecting;
    struct span frames, table; /* empty if this version of nghttp2 has no such block */
    bool stirred;              /* since `rest` was set */
    struct deadline rest;
};

/* The allocator for making a session. Call pages_settle() once that is made. */
nghttp2_mem *pages_allocator(struct framer_pages *pages);
void pages_settle(struct framer_pages *pages);

/* Notes that the framer has sent a frame. */
static inline void pages_stir(struct framer_pages *pages)
{
    pages->stirred = true;
}

/* For the end of each run of the session's task, which it wakes when it may be time to rest. */
void pages_review(struct framer_pages *pages, nghttp2_session *framer, struct task *task);

/* After the session is deleted. */
void pages_close(struct framer_pages *pages);
