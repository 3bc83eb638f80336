/* Socket addresses. */
#pragma once

#include <netinet/in.h>

#include "common/base/name.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* The two ends of a client's connection. */
struct endpoints {
    union address peer, local;
};

enum {
    ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN + 8
};

/* False unless `host` is an IP literal. */
MUST_CHECK bool address_of(const char *host, uint16_t port, union address *address);

/* Turns an IPv4-mapped address into the IPv4 one, so that each host has one form. */
void address_unmap(union address *address);

socklen_t address_size(const union address *address);
uint16_t address_port(const union address *address);
bool address_is_wildcard(const union address *address); /* 0.0.0.0 or :: */
bool address_same_host(const union address *a, const union address *b);
bool address_equal(const union address *a, const union address *b);

/* "192.0.2.1", and "192.0.2.1:443" or "[2001:db8::1]:443". Both return `text`. */
const char *address_host_text(const union address *address, char text[ADDRESS_TEXT_SIZE]);
const char *address_text(const union address *address, char text[ADDRESS_TEXT_SIZE]);
