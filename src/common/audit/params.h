/* TLS versions, cipher suites and groups, by their IANA numbers, and policies over them. */
#pragma once

#include "common/base/error.h"

enum {
    TLS_1_2 = 0x0303,
    TLS_1_3 = 0x0304,
    BINDING_SIZE = 32,
};

/* What the channel adds to TLS. */
#define HOPSEAL_ALPN "hopseal/1"

/* A segment's binding is BINDING_SIZE bytes from the TLS exporter: this label, and an empty context
 * unless the segment is pooled. */
#define BINDING_LABEL "EXPERIMENTAL hopseal/1 binding"

enum {
    HELLO_EXTENSION = 0xff48,
    HELLO_EXTENSION_MAX = 512,
};

/* What one end saw of a TLS connection. */
struct tls_params {
    uint16_t version, suite, group;
    uint8_t binding[BINDING_SIZE]; /* from the exporter; zeros outside a channel */
    bool shared;                   /* it is pooled: other channels have the same connection */
};

/* A name is such as "1.3", "TLS_AES_128_GCM_SHA256" or "X25519". An unknown number is written to
 * `spare` as 0xNNNN. */
enum {
    TLS_NAME_SIZE = 8
};
const char *tls_version_name(uint16_t version, char spare[TLS_NAME_SIZE]);
const char *tls_number_name(uint16_t number, char spare[TLS_NAME_SIZE]);

/* What only a TLS library knows of suites and groups. */
struct tls_catalog {
    const char *(*suite_name)(uint16_t suite, char spare[TLS_NAME_SIZE]);
    const char *(*group_name)(uint16_t group, char spare[TLS_NAME_SIZE]);
    bool (*needs_group)(uint16_t suite);
};

enum {
    POLICY_SUITES_MAX = 128,
    POLICY_GROUPS_MAX = 16,
};

enum library {
    LIBRARY_OPENSSL,
    LIBRARY_GNUTLS, /* only for an inner layer */
};

static inline const char *library_name(enum library library)
{
    return library == LIBRARY_GNUTLS ? "gnutls" : "openssl";
}

enum policy_part {
    POLICY_MIN = 1 << 0,
    POLICY_MAX = 1 << 1,
    POLICY_SUITES_1_2 = 1 << 2,
    POLICY_SUITES_1_3 = 1 << 3,
};

/* What is offered and accepted, in order of preference. */
struct tls_policy {
    const struct tls_catalog *catalog;
    enum library library;
    uint16_t min, max;
    unsigned named; /* a set of enum policy_part: what the user chose, and so is no default */
    uint16_t suites[POLICY_SUITES_MAX];
    size_t suite_count;
    uint16_t groups[POLICY_GROUPS_MAX];
    size_t group_count;
};

static inline uint16_t suite_version(uint16_t id)
{
    return id >> 8 == 0x13 ? TLS_1_3 : TLS_1_2;
}

bool numbers_hold(const uint16_t *list, size_t count, uint16_t value);

/* Fails with CHECK_SEGMENT_POLICY, naming what is not allowed. */
MUST_CHECK bool tls_policy_allows(const struct tls_policy *policy, const struct tls_params *params,
                                  struct error *error);
