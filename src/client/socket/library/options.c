/* setsockopt() and getsockopt(): TLS options go to the daemon, and most others to the TCP socket.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/socket/library/library.h"

/* These concern the descriptor that the program reads and writes. SO_LINGER is among them because
 * the daemon's close() must not wait. */
static bool stays_here(int level, int option)
{
    return level == SOL_SOCKET &&
           (option == SO_RCVTIMEO || option == SO_SNDTIMEO || option == SO_RCVLOWAT ||
            option == SO_LINGER || option == SO_TYPE);
}

static int set_tls(int fd, int option, const void *value, size_t len)
{
    struct library_call call = {
        .type = CALL_SET, .number = (uint32_t)option, .value = value, .len = len};
    if (call_daemon(fd, &call) < 0)
        return -1;
    return option == TLS_REMOTE_HOSTNAME || option == TLS_PRIVATE_KEY ? continue_upgrade(fd) : 0;
}

/* The file is read here, so the daemon never opens one for a caller. */
static int set_from_file(int fd, int option, const char *name, size_t name_len)
{
    char path[PATH_MAX];
    if (name_len >= sizeof path)
        return fail_with(ENAMETOOLONG);
    memcpy(path, name, name_len);
    path[name_len] = '\0';
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    char *bytes = file < 0 ? NULL : malloc(WIRE_VALUE_MAX + 1);
    if (!bytes)
        return close_after(file, -1);
    size_t len = 0;
    ssize_t got;
    while ((got = read(file, bytes + len, WIRE_VALUE_MAX + 1 - len)) > 0)
        len += (size_t)got;
    int result = close_after(file, got < 0 ? -1 : set_tls(fd, option, bytes, len));
    explicit_bzero(bytes, len);
    free(bytes);
    return result;
}

static bool names_file(int option, const void *value, size_t len)
{
    static const char pem[] = "-----BEGIN ";
    return (option == TLS_TRUSTED_PEER_CERTIFICATES || option == TLS_CERTIFICATE_CHAIN ||
            option == TLS_PRIVATE_KEY) &&
           len && !memmem(value, len, pem, strlen(pem));
}

int tls_setsockopt(int fd, int level, int option, const void *value, socklen_t len)
{
    /* TCP_FASTOPEN_KEY has the same number, and is for listeners. */
    union wire_address peer;
    if (level == IPPROTO_TCP && option == TCP_UPGRADE_TLS && (value || !len) &&
        libc()->getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) == 0)
        return upgrade(fd, value, len);
    if (stays_here(level, option) || !is_tls_socket(fd))
        return libc()->setsockopt(fd, level, option, value, len);
    if (len && !value)
        return fail_with(EFAULT);
    if (level == IPPROTO_TLS)
        return (names_file(option, value, len) ? set_from_file(fd, option, value, len)
                                               : set_tls(fd, option, value, len));
    int tcp = borrow_tcp(fd);
    return tcp < 0 ? -1 : close_after(tcp, libc()->setsockopt(tcp, level, option, value, len));
}

static int give_int(int number, void *value, socklen_t *len)
{
    *len = *len < sizeof number ? *len : sizeof number;
    memcpy(value, &number, *len);
    return 0;
}

static int get_tls(int fd, int option, void *value, socklen_t *len)
{
    struct library_call call = {
        .type = CALL_GET, .number = (uint32_t)option, .answer = value, .answer_len = *len};
    if (option == TLS_SESSION_TTL && *len == sizeof(long))
        memset(value, 0, *len);
    int result = call_daemon(fd, &call);
    if (result == 0 || errno == ERANGE)
        *len = (socklen_t)call.answer_len;
    return result;
}

int tls_getsockopt(int fd, int level, int option, void *value, socklen_t *len)
{
    if (stays_here(level, option) || !is_tls_socket(fd))
        return libc()->getsockopt(fd, level, option, value, len);
    if (!value || !len)
        return fail_with(EFAULT);
    if (level == IPPROTO_TLS)
        return get_tls(fd, option, value, len);
    if (level == SOL_SOCKET && option == SO_PROTOCOL)
        return give_int(IPPROTO_TLS, value, len);
    if (level == SOL_SOCKET && option == SO_ERROR) {
        /* Not from the kernel, which would then let a cut stream read as ended. */
        struct wire_status status;
        return give_int(ask_status(fd, true, &status) < 0 ? errno : (int)status.error, value, len);
    }
    int tcp = borrow_tcp(fd);
    return tcp < 0 ? -1 : close_after(tcp, libc()->getsockopt(tcp, level, option, value, len));
}
