/* A throwaway certificate authority for tests. It owns all that it returns, until pki_free(), and
 * aborts the program if it cannot do what is asked.
 *
 *     struct pki *pki = pki_new();
 *     struct credential *origin = pki_server(pki, "origin.test");
 *     struct credential *waf = pki_middlebox(pki, "waf.test", "response-header:via respond");
 *     anchors_verify(pki->anchors, origin->identity->chain, USAGE_ORIGIN, "origin.test",
 * time(NULL), &error);
 */
#pragma once

#include "common/pki/anchors.h"
#include "common/pki/issue.h"
#include "common/pki/ocsp.h"

struct pki {
    const char *folder; /* temporary; holds ca.pem and ca.key */
    struct credential *ca;
    struct anchors *anchors; /* trust `ca` */
    struct pki_owned *owned;
};

struct pki *pki_new(void);
void pki_free(struct pki *pki); /* also removes the folder and the files in it */

/* Lists are separated by spaces. Only `names` has to be given. */
struct pki_order {
    enum cert_kind kind; /* default: a server */
    const char *names;
    enum key_type key_type;            /* default: P-256 */
    const char *origins, *permissions; /* a middlebox's; default: "*" and none */
    const char *service, *url;
    bool expired;
    time_t not_before, not_after;    /* default: from a day ago, until 30 days from now */
    const struct credential *issuer; /* default: `ca` */
    const char *file;                /* if set, also saved as FILE.pem and FILE.key in the folder */
};

struct credential *pki_issue(struct pki *pki, struct pki_order order);

struct credential *pki_server(struct pki *pki, const char *names);
struct credential *pki_client(struct pki *pki, const char *name);
struct credential *pki_middlebox(struct pki *pki, const char *name, const char *permissions);

/* An OCSP response, made now and written to `der`. A `lifetime` of 0 leaves nextUpdate out. */
struct span pki_staple(struct pki *pki, const struct credential *subject, int status, long lifetime,
                       uint8_t der[STAPLE_MAX]);

/* The path of a file in the folder, such as "ca.pem". */
const char *pki_path(struct pki *pki, const char *file);

/* Writes a file in the folder, and returns its path. */
const char *pki_write(struct pki *pki, const char *file, struct span contents);

/* cmocka fixtures that keep a pki in the state. */
int pki_setup(void **state);
int pki_teardown(void **state);
