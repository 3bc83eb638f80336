#include "client/socket/wire.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

ssize_t wire_send(int socket, const void *bytes, size_t len, int fd)
{
    union control control = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, len}, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t wire_receive(int socket, void *into, size_t size, int *fd)
{
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){into, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = got < 0 ? NULL : CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        for (size_t at = 0; CMSG_LEN(at + sizeof *fd) <= header->cmsg_len; at += sizeof *fd) {
            int arrived;
            memcpy(&arrived, CMSG_DATA(header) + at, sizeof arrived);
            if (*fd < 0)
                *fd = arrived;
            else
                close(arrived);
        }
    }
    if (got < 0 || *fd >= 0 || !(message.msg_flags & MSG_CTRUNC))
        return got;
    errno = EMFILE;
    return -1;
}
