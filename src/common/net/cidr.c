#include "common/net/cidr.h"

enum {
    MAPPED_BITS = 96
};

struct span address_bytes(const union address *address)
{
    return address->any.sa_family == AF_INET
               ? span_of(&address->v4.sin_addr, sizeof address->v4.sin_addr)
               : span_of(&address->v6.sin6_addr, sizeof address->v6.sin6_addr);
}

bool cidr_parse(struct span text, struct cidr *cidr, struct error *error)
{
    struct span length = text;
    struct span host = span_split(&length, '/');
    char name[NAME_SIZE];
    if (!name_normalise(host, name) || !address_of(name, 0, &cidr->address))
        return fail(error, CHECK_CONFIG,
                    "\"%.*s\" is not an address or a range such as 192.0.2.0/24",
                    SPAN_ARGS(span_first(text, NAME_SIZE)));
    bool mapped = cidr->address.any.sa_family == AF_INET && memchr(host.data, ':', host.len);
    unsigned least = mapped ? MAPPED_BITS : 0;
    unsigned most = least + 8 * (unsigned)address_bytes(&cidr->address).len;
    uint64_t bits = most;
    if (host.len < text.len && (!span_to_number(length, &bits) || bits < least || bits > most))
        return fail(error, CHECK_CONFIG, "the prefix length of \"%.*s\" must be from %u to %u",
                    SPAN_ARGS(span_first(text, NAME_SIZE)), least, most);
    cidr->bits = (unsigned)bits - least;
    return true;
}

static bool same_prefix(const uint8_t *a, const uint8_t *b, unsigned bits)
{
    unsigned whole = bits / 8;
    return memcmp(a, b, whole) == 0 &&
           (bits % 8 == 0 || (a[whole] ^ b[whole]) >> (8 - bits % 8) == 0);
}

bool cidr_contains(const struct cidr *cidr, const union address *address)
{
    union address plain = *address;
    address_unmap(&plain);
    return plain.any.sa_family == cidr->address.any.sa_family &&
           same_prefix(address_bytes(&plain).data, address_bytes(&cidr->address).data, cidr->bits);
}

bool cidrs_contain(const struct cidrs *list, const union address *address)
{
    for (size_t i = 0; i < list->count; i++)
        if (cidr_contains(&list->items[i], address))
            return true;
    return false;
}

/* ---- What is public, after IANA's registries of special-purpose addresses ---- */

struct prefix {
    uint8_t bytes[16];
    unsigned bits;
};

static const struct prefix special_v4[] = {
    {{0}, 8},             /* this network */
    {{10}, 8},            /* private */
    {{100, 64}, 10},      /* carrier-grade NAT */
    {{127}, 8},           /* loopback */
    {{169, 254}, 16},     /* link-local */
    {{172, 16}, 12},      /* private */
    {{192, 0, 0}, 24},    /* protocol assignments */
    {{192, 0, 2}, 24},    /* documentation */
    {{192, 88, 99}, 24},  /* 6to4 relays */
    {{192, 168}, 16},     /* private */
    {{198, 18}, 15},      /* benchmarking */
    {{198, 51, 100}, 24}, /* documentation */
    {{203, 0, 113}, 24},  /* documentation */
    {{224}, 3},           /* multicast, reserved and broadcast */
};

static const struct prefix global_v6 = {{0x20}, 3};
static const struct prefix nat64 = {{0, 0x64, 0xff, 0x9b}, 96};
static const struct prefix six_to_four = {{0x20, 0x02}, 16};

static const struct prefix special_v6[] = {
    {{0x20, 0x01}, 23},             /* protocol assignments, Teredo among them */
    {{0x20, 0x01, 0x0d, 0xb8}, 32}, /* documentation */
    {{0x3f, 0xff}, 20},             /* documentation */
};

static bool in_any(const uint8_t *bytes, const struct prefix *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (same_prefix(bytes, prefixes[i].bytes, prefixes[i].bits))
            return true;
    return false;
}

static bool is_public_v4(const uint8_t *bytes)
{
    return !in_any(bytes, special_v4, COUNT_OF(special_v4));
}

bool address_is_public(const union address *address)
{
    union address plain = *address;
    address_unmap(&plain);
    const uint8_t *bytes = address_bytes(&plain).data;
    if (plain.any.sa_family == AF_INET)
        return is_public_v4(bytes);
    if (in_any(bytes, &nat64, 1))
        return is_public_v4(bytes + nat64.bits / 8);
    if (in_any(bytes, &six_to_four, 1))
        return is_public_v4(bytes + six_to_four.bits / 8);
    return in_any(bytes, &global_v6, 1) && !in_any(bytes, special_v6, COUNT_OF(special_v6));
}
