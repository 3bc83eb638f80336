/* Reaching libc and the daemon. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/socket/library/library.h"

static struct libc next;

static void find_libc(void)
{
#define FIND(name) *(void **)&next.name = dlsym(RTLD_NEXT, #name)
    FIND(socket);
    FIND(connect);
    FIND(bind);
    FIND(listen);
    FIND(accept);
    FIND(accept4);
    FIND(getsockname);
    FIND(getpeername);
    FIND(setsockopt);
    FIND(getsockopt);
    FIND(getaddrinfo);
}

const struct libc *libc(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_libc);
    return &next;
}

bool is_tls_socket(int fd)
{
    int saved = errno;
    struct sockaddr_un name = {0};
    libc()->getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name});
    errno = saved;
    return name.sun_family == AF_UNIX && !name.sun_path[0] &&
           memcmp(name.sun_path + 1, SOCKET_NAME_PREFIX, strlen(SOCKET_NAME_PREFIX)) == 0;
}

int close_after(int fd, int result)
{
    int saved = errno;
    if (fd >= 0)
        close(fd);
    errno = saved;
    return result;
}

static int reach_daemon(void)
{
    const char *path = secure_getenv("HOPSEAL_SOCKET");
    if (!path || !path[0])
        path = DAEMON_DEFAULT_PATH;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return fail_with(ENAMETOOLONG);
    memcpy(address.sun_path, path, strlen(path));
    int line = libc()->socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    while (line >= 0 && libc()->connect(line, (struct sockaddr *)&address, sizeof address) < 0)
        if (errno != EINTR)
            return close_after(line, fail_with(errno == EACCES ? EACCES : ENETDOWN));
    return line;
}

/* The daemon hangs up on a user who has too many calls under way. */
static int fail_line(ssize_t result)
{
    return fail_with(result == 0 || errno == EPIPE || errno == ECONNRESET ? ENOBUFS : errno);
}

static int send_all(int line, const void *bytes, size_t len, int fd)
{
    for (size_t done = 0; done < len;) {
        ssize_t sent = wire_send(line, (const char *)bytes + done, len - done, done ? -1 : fd);
        if (sent < 0 && errno != EINTR)
            return fail_line(sent);
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return 0;
}

static int receive_all(int line, void *into, size_t len, int *fd)
{
    for (size_t done = 0; done < len;) {
        ssize_t got = wire_receive(line, (char *)into + done, len - done, fd);
        if (got == 0 || (got < 0 && errno != EINTR))
            return fail_line(got);
        done += got < 0 ? 0 : (size_t)got;
    }
    return 0;
}

static int converse(int line, int fd, struct library_call *call, int *given)
{
    struct wire_header header = {WIRE_VERSION, call->type, call->number, (uint32_t)call->len};
    if (send_all(line, &header, sizeof header, fd) < 0 ||
        send_all(line, call->value, call->len, -1) < 0 ||
        receive_all(line, &header, sizeof header, given) < 0)
        return -1;
    if (header.number)
        return fail_with((int)header.number);
    size_t room = call->answer_len;
    call->answer_len = header.length;
    return header.length > room ? fail_with(ERANGE)
                                : receive_all(line, call->answer, header.length, given);
}

int call_daemon(int fd, struct library_call *call)
{
    if (call->len > WIRE_VALUE_MAX)
        return fail_with(EMSGSIZE);
    int given = -1, line = reach_daemon();
    int result = line < 0 ? -1 : close_after(line, converse(line, fd, call, &given));
    if (result < 0 || !call->given)
        return close_after(given, result);
    *call->given = given;
    return 0;
}

int ask_status(int fd, bool take_error, struct wire_status *status)
{
    return call_daemon(fd, &(struct library_call){.type = CALL_STATUS,
                                                  .number = take_error,
                                                  .answer = status,
                                                  .answer_len = sizeof *status});
}

int borrow_tcp(int fd)
{
    int tcp;
    if (call_daemon(fd, &(struct library_call){.type = CALL_BORROW, .given = &tcp}) == 0)
        return tcp;
    /* Programs set options on connections that have just ended, and expect that to work. */
    struct wire_status status = {0};
    if (errno != ESHUTDOWN || ask_status(fd, false, &status) < 0)
        return -1;
    return libc()->socket(status.local.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
}
