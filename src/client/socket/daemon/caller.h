/* Who made a call, by the kernel's word. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/base/error.h"

struct caller {
    uid_t uid;
    pid_t pid;
    char program[PATH_MAX]; /* "" if the daemon may not look, or cannot see that file itself */
};

/* For a connection to the daemon. */
MUST_CHECK bool caller_identify(int line, struct caller *caller);
