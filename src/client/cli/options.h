/* The options, from --config and then from the command line. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/request_head.h"
#include "client/connect/resolve.h"
#include "client/connect/second_route.h"
#include "client/trust/known.h"
#include "client/trust/pins.h"
#include "common/tls/layers/layers.h"

/* Owned copies. Zeroed is empty. */
struct texts {
    char **items;
    size_t count;
};

/* -C */
struct continuation {
    bool automatic;
    uint64_t offset;
};

/* Single texts point into the arguments or the config, and are NULL if not given. */
struct options {
    const struct command *command;
    const char *config_path;
    struct config *config;
    struct layers layers;

    union address listen;
    struct host_port to;
    const char *address, *socket;

    struct texts urls;
    struct texts outputs; /* for the URL at the same index; "" for -O */
    struct headers headers;
    const char *method;
    struct texts data;
    const char *range;
    struct continuation continuation;
    uint64_t max_redirects, retries, retry_delay_ms;
    bool head, include, fail, follow, follow_middlebox, retry_refused;

    bool http1_only;
    struct host_port via; /* port 0 if not given */
    struct resolve *resolve;
    uint64_t max_time_ms, connect_timeout_ms; /* 0 for none */
    const char *proxy, *noproxy;

    const char *cacert, *cert, *key;
    struct credential *credential; /* from `cert` and `key` */
    struct texts middlebox_cas, crl_files;
    bool cert_status;
    struct tls_policy tls;
    struct texts required; /* normalised */
    bool allow_partial, require_audit, require_current, read_only, witness, distinct_suites;

    struct texts policy_files;
    struct policy *policy; /* the machine's, and those files */
    const char *program;   /* for the command policy */
    struct pins pins;
    struct known_origins known;
    struct second_route second;

    const char *report;
    bool verbose, silent, show_error, help, version;
};

/* Reads the NULL-terminated `arguments`, which lack the program's name. Fails with CHECK_CONFIG.
 * Call options_clear() whatever the result. */
MUST_CHECK bool options_parse(struct options *options, char *const *arguments, struct error *error);

static inline bool options_show_errors(const struct options *options)
{
    return !options->silent || options->show_error;
}

void options_clear(struct options *options);

void options_print_help(FILE *to, const struct command *command);
