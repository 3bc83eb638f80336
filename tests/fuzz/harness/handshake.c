#include "fuzz/harness/handshake.h"

#include <openssl/ocsp.h>

#include "common/report/report.h"
#include "fuzz/harness/fuzz.h"

static struct parties settings[PATH_KINDS], honest[PATH_KINDS];

static void put_gateways(struct parties *parties, struct pki *pki)
{
    static struct hearsay before, beyond;
    before = (struct hearsay){.present = true,
                              .segment = parties->near[0],
                              .identity = pki_client(pki, "stock")->identity};
    beyond = (struct hearsay){.present = true,
                              .segment = parties->near[0],
                              .identity = pki_server(pki, "origin.test")->identity};
    parties->before = &before;
    parties->beyond = &beyond;
    parties->credentials[0] = pki_middlebox(pki, "near.test", "gateway");
    parties->credentials[parties->last] = pki_middlebox(pki, "far.test", "gateway");
    parties->client_policy.allow_partial = parties->server_policy.allow_partial = true;
}

/* The server staples a response, and endorses the first middlebox. */
static void put_extensions(struct parties *parties, struct pki *pki)
{
    static const struct identity *endorsed[1];
    uint8_t der[STAPLE_MAX];
    struct credential *server = pki_server(pki, "origin.test");
    buf_put(&server->staple, pki_staple(pki, server, V_OCSP_CERTSTATUS_GOOD, 0, der));
    parties->credentials[parties->last] = server;
    parties->credentials[1] = pki_middlebox(pki, "cdn.test", "response-header:via respond");
    endorsed[0] = parties->credentials[1]->identity;
    parties->server_policy.endorsed = endorsed;
    parties->server_policy.endorsed_count = 1;
}

const struct parties *honest_path(unsigned kind)
{
    struct parties *parties = &honest[kind];
    if (parties->last)
        return parties;
    struct pki *pki = fuzz_pki();
    bool gateways = kind == PATH_KINDS - 1;
    parties_init(parties, pki, gateways ? 1 : kind);
    parties->credentials[0] = pki_client(pki, "alice");
    parties->relay_clients = (struct client_policy){.anchors = pki->anchors, .optional = true};
    parties->server_policy.clients = parties->relay_clients;
    parties->server_policy.accept_vouched = true;
    if (kind == 2)
        put_extensions(parties, pki);
    if (gateways)
        put_gateways(parties, pki);
    settings[kind] = *parties;
    assert_true(parties_run(parties));
    return parties;
}

struct parties fresh_path(unsigned kind)
{
    return settings[kind];
}

void check_outcome(bool ok, const struct path *path, const struct error *error)
{
    if (!ok) {
        fuzz_check_error(error);
        assert_true(error->reporter[0] || error->suspects >> path->count == 0);
    }
    struct buf line = {0};
    report_write(&line, &(struct report){.path = path, .error = ok ? NULL : error});
    struct span rest = buf_span(&line);
    assert_int_equal(span_split(&rest, '\n').len + 1, buf_len(&line));
    buf_clear(&line);
}
