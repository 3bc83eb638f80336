/* One rule of a policy, as one section of one file states it. */
#pragma once

#include "client/policy/delegation.h"
#include "client/trust/pins.h"
#include "common/tls/layers/layers.h"

/* Beside each, the members of struct rule that hold its value. */
enum rule_kind {
    RULE_TLS_MIN,          /* number */
    RULE_TLS_MAX,          /* number */
    RULE_SUITES_1_2,       /* ids */
    RULE_SUITES_1_3,       /* ids */
    RULE_GROUPS,           /* ids */
    RULE_NO_PLAIN,         /* on */
    RULE_NO_PARTIAL,       /* on */
    RULE_REQUIRE,          /* texts: normalised names */
    RULE_REQUIRE_CURRENT,  /* on */
    RULE_REQUIRE_SEALED,   /* texts: normalised parts */
    RULE_READ_ONLY,        /* on */
    RULE_WITNESS,          /* on */
    RULE_DISTINCT_SUITES,  /* on */
    RULE_ORIGIN_CA,        /* texts: paths */
    RULE_MIDDLEBOX_CA,     /* texts: paths */
    RULE_LAYER_CA,         /* texts: paths */
    RULE_CRLS,             /* texts: paths */
    RULE_CERT_STATUS,      /* on */
    RULE_PINS,             /* on, pins */
    RULE_KNOWN_ORIGINS,    /* on, value: a path */
    RULE_REMEMBER,         /* number: an enum remember */
    RULE_SECOND_ADDRESS,   /* on, address */
    RULE_SECOND_INTERFACE, /* on, value */
    RULE_SECOND_PROXY,     /* on, value: a URL */
    RULE_MIN_LAYERS,       /* number */
    RULE_LAYERS,           /* layers */
    RULE_NO_KEY_LOG,       /* on */
    RULE_TUNNEL,           /* on, address */
    RULE_LEND,             /* delegation */
    RULE_KINDS,
};

/* Its file's config owns it. */
struct rule {
    const char *key, *value; /* for printing */
    const char *file;
    unsigned line;

    bool on;
    uint64_t number;
    size_t count; /* of `ids` or `texts` */
    const uint16_t *ids;
    const char **texts;
    const struct layers *layers;
    const struct pins *pins;
    struct host_port address;
    const struct delegation *delegation;
};

/* At most one of each kind; NULL where nothing is stated. */
struct rules {
    const struct rule *of[RULE_KINDS];
};

/* Reads the rules among the keys of `mapping`. Errors stay in its config. */
void rules_read(struct node mapping, struct rules *rules);

/* The rule if it is stated and is `on`; otherwise NULL. */
static inline const struct rule *rule_on(const struct rules *rules, enum rule_kind kind)
{
    return rules->of[kind] && rules->of[kind]->on ? rules->of[kind] : NULL;
}

/* Ends the error's message with the rule's key, file and line, cutting it to make room, and sets
 * ERROR_BY_RULE. Always false. */
bool rule_cite(const struct rule *rule, struct error *error);
