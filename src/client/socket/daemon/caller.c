#include "client/socket/daemon/caller.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* In a mount namespace of its own a user can put any file at any path, so the path counts only if
 * it leads to the same file here, or did until an upgrade replaced it. */
static bool find_program(pid_t pid, char program[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t len = readlink(link, program, PATH_MAX - 1);
    program[len < 0 ? 0 : len] = '\0';
    if (is_same_file(link, program))
        return true;
    static const char replaced[] = " (deleted)";
    ssize_t kept = len - (ssize_t)strlen(replaced);
    if (kept <= 0 || strcmp(program + kept, replaced) != 0)
        return false;
    program[kept] = '\0';
    snprintf(link, sizeof link, "/proc/%d/ns/mnt", pid);
    return is_same_file(link, "/proc/self/ns/mnt");
}

/* If it has ended, its number may be another process's by now. Kernels before 6.5 cannot say. */
static bool is_still_running(int line)
{
    enum {
        PEER_PIDFD = 77 /* SO_PEERPIDFD, which older headers lack */
    };
    int process;
    if (getsockopt(line, SOL_SOCKET, PEER_PIDFD, &process, &(socklen_t){sizeof process}) < 0)
        return errno == ENOPROTOOPT;
    bool running = poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, 0) == 0;
    close(process);
    return running;
}

bool caller_identify(int line, struct caller *caller)
{
    struct ucred peer;
    if (getsockopt(line, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    caller->uid = peer.uid;
    caller->pid = peer.pid;
    if (!find_program(peer.pid, caller->program) || !is_still_running(line))
        caller->program[0] = '\0';
    return true;
}
