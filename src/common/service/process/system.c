#include "common/service/process/system.h"

#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <uv.h>

enum {
    PASSWD_ENTRY_MAX = 16 * 1024
};

static uint64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    uint64_t number;
    return text && span_to_number(span_text(text), &number) ? number : 0;
}

size_t system_inherited_count(void)
{
    return number_in("LISTEN_PID") == (uint64_t)getpid() ? (size_t)number_in("LISTEN_FDS") : 0;
}

void system_notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || !span_to_text(span_text(path), address.sun_path, sizeof address.sun_path))
        return;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    sendto(fd, state, strlen(state), MSG_NOSIGNAL, (const struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    close(fd);
}

void system_notify_reloading(void)
{
    char state[sizeof "RELOADING=1\nMONOTONIC_USEC=18446744073709551615"];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
    system_notify(state);
}

struct account node_account(struct node node)
{
    const char *name = node_text(node, NULL);
    if (!name)
        return (struct account){0};
    char room[PASSWD_ENTRY_MAX];
    struct passwd entry, *found = NULL;
    int number = getpwnam_r(name, &entry, room, sizeof room, &found);
    if (found)
        return (struct account){name, entry.pw_uid, entry.pw_gid};
    node_fail(node, "cannot find the user \"%s\"%s%s", name, number ? ": " : "",
              number ? strerror(number) : "");
    return (struct account){0};
}

bool system_become(const struct account *account, struct error *error)
{
    if (!account->name || (getuid() == account->uid && geteuid() == account->uid))
        return true;
    if (initgroups(account->name, account->gid) == 0 &&
        setresgid(account->gid, account->gid, account->gid) == 0 &&
        setresuid(account->uid, account->uid, account->uid) == 0)
        return true;
    return fail(error, CHECK_CONFIG,
                "cannot become the user %s: %s; start as root, or as that user", account->name,
                strerror(errno));
}
