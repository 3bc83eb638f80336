/* How the user wants origins reached, and what they demand of the path. */
#pragma once

#include "client/connect/resolve.h"
#include "client/connect/second_route.h"
#include "client/trust/known.h"
#include "client/trust/pins.h"
#include "common/base/texts.h"
#include "common/tls/layers/layers.h"

/* Single texts are borrowed, and are NULL if not given. */
struct connect_settings {
    struct layers layers;
    bool http1_only;
    struct host_port via; /* port 0 if not given */
    struct texts connect_to;
    struct resolve *resolve;
    sa_family_t family;          /* 0 for both */
    bool https_barred;           /* by --proto */
    uint64_t connect_timeout_ms; /* 0 for none */
    const char *proxy, *noproxy;

    struct texts cacerts;
    const char *bundle; /* of CURL_CA_BUNDLE: in place of the system's anchors */
    struct credential *credential;
    struct texts middlebox_cas, crl_files;
    bool cert_status;
    struct tls_policy tls;
    struct texts required;  /* normalised */
    struct texts must_seal; /* normalised, and none twice */
    bool allow_partial, require_audit, require_current, read_only, witness, distinct_suites;

    struct policy *policy; /* the machine's, and those of --policy */
    struct pins pins;
    struct known_origins known;
    struct second_route second;
};
