#include "common/net/tun.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/ipv6.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/base/reader.h"

#define CLONE_DEVICE "/dev/net/tun"

bool tun_address_parse(struct span text, struct cidr *address, struct error *error)
{
    if (!cidr_parse(text, address, error))
        return false;
    if (address->bits == 0 || address->bits == 8 * address_bytes(&address->address).len)
        return fail(error, CHECK_CONFIG,
                    "\"%.*s\" needs the prefix length of the network that both ends share, as in "
                    "192.0.2.1/24",
                    SPAN_ARGS(text));
    return true;
}

static bool set_v4(int control, struct ifreq *request, const struct cidr *address)
{
    struct sockaddr_in mask = {.sin_family = AF_INET,
                               .sin_addr.s_addr = htonl(UINT32_MAX << (32 - address->bits))};
    memcpy(&request->ifr_addr, &address->address.v4, sizeof address->address.v4);
    if (ioctl(control, SIOCSIFADDR, request) < 0)
        return false;
    memcpy(&request->ifr_netmask, &mask, sizeof mask);
    return ioctl(control, SIOCSIFNETMASK, request) == 0;
}

static bool set_v6(int control, struct ifreq *request, const struct cidr *address)
{
    if (ioctl(control, SIOCGIFINDEX, request) < 0)
        return false;
    struct in6_ifreq v6 = {.ifr6_addr = address->address.v6.sin6_addr,
                           .ifr6_prefixlen = address->bits,
                           .ifr6_ifindex = request->ifr_ifindex};
    return ioctl(control, SIOCSIFADDR, &v6) == 0;
}

static bool bring_up(int control, struct ifreq *request)
{
    if (ioctl(control, SIOCGIFFLAGS, request) < 0)
        return false;
    request->ifr_flags |= IFF_UP;
    return ioctl(control, SIOCSIFFLAGS, request) == 0;
}

bool tun_open(struct tun *tun, const struct cidr *address, struct error *error)
{
    struct ifreq request = {.ifr_name = "hopseal%d", .ifr_flags = IFF_TUN | IFF_NO_PI};
    int family = address->address.any.sa_family;
    int control = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    tun->fd = control < 0 ? -1 : open(CLONE_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    bool ok = tun->fd >= 0 && ioctl(tun->fd, TUNSETIFF, &request) == 0 &&
              (family == AF_INET ? set_v4 : set_v6)(control, &request, address) &&
              bring_up(control, &request);
    int number = errno;
    if (control >= 0)
        close(control);
    if (ok) {
        memcpy(tun->name, request.ifr_name, sizeof tun->name);
        return true;
    }
    if (tun->fd >= 0)
        close(tun->fd);
    tun->fd = -1;
    char text[ADDRESS_TEXT_SIZE];
    return fail(
        error, CHECK_CONFIG,
        "cannot make a TUN device for %s/%u: %s; that takes CAP_NET_ADMIN and " CLONE_DEVICE,
        address_host_text(&address->address, text), address->bits, strerror(number));
}

enum io tun_read(const struct tun *tun, uint8_t frame[TUN_FRAME_MAX], size_t *size,
                 struct error *error)
{
    ssize_t got = read(tun->fd, frame + 2, TUN_PACKET_MAX);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return IO_WAIT;
    if (got < 0)
        return fail_io(error, CHECK_OUTPUT, "cannot read from %s: %s", tun->name, strerror(errno));
    frame[0] = (uint8_t)(got >> 8);
    frame[1] = (uint8_t)got;
    *size = 2 + (size_t)got;
    return IO_OK;
}

static bool comes_from(struct span packet, const union address *expected)
{
    union address source;
    union address destination;
    return packet_addresses(packet, &source, &destination) && address_equal(&source, expected);
}

void tun_write(const struct tun *tun, struct buf *stream, const union address *source)
{
    struct reader reader = reader_of(buf_span(stream));
    size_t left = buf_len(stream);
    for (struct span packet; packet = read_block(&reader, 2), !reader.failed;) {
        left = reader.rest.len;
        if (source && !comes_from(packet, source))
            continue;
        ssize_t written = write(tun->fd, packet.data, packet.len);
        (void)written; /* IP may lose a packet */
    }
    buf_consume(stream, buf_len(stream) - left);
}

bool packet_addresses(struct span packet, union address *source, union address *destination)
{
    struct reader reader = reader_of(packet);
    uint64_t version = read_uint(&reader, 1) >> 4;
    read_bytes(&reader, version == 4 ? 11 : 7);
    union address *const both[] = {source, destination};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        memset(both[i], 0, sizeof *both[i]);
        both[i]->any.sa_family = version == 4 ? AF_INET : AF_INET6;
        if (version == 4)
            read_into(&reader, &both[i]->v4.sin_addr, sizeof both[i]->v4.sin_addr);
        else
            read_into(&reader, &both[i]->v6.sin6_addr, sizeof both[i]->v6.sin6_addr);
    }
    return (version == 4 || version == 6) && !reader.failed;
}
