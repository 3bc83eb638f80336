#include "client/connect/revocation.h"

#include "common/pki/revocation.h"

/* As in curl, an origin's every issuer needs a list once one is given. */
static bool apply(const struct connect_settings *user, const STACK_OF(X509_CRL) * lists,
                  struct anchors *anchors, bool for_origins, struct error *error)
{
    if (anchors && for_origins && user->cert_status)
        anchors_demand_staples(anchors);
    return !anchors || !lists || anchors_add_crls(anchors, lists, for_origins, error);
}

static bool load(const struct connect_settings *user, STACK_OF(X509_CRL) * *lists,
                 struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < user->crl_files.count; i++)
        ok = crls_load(lists, user->crl_files.items[i], error);
    return ok;
}

static bool finish(bool ok, STACK_OF(X509_CRL) * lists, struct error *error)
{
    crls_free(lists);
    if (!ok)
        error_prefix(error, "--crlfile");
    return ok;
}

bool revocation_apply(const struct connect_settings *user, const struct audit_policy *policy,
                      struct error *error)
{
    STACK_OF(X509_CRL) *lists = NULL;
    bool ok = load(user, &lists, error) &&
              apply(user, lists, policy->origin_anchors, true, error) &&
              apply(user, lists, policy->middlebox_anchors, false, error);
    return finish(ok, lists, error);
}

bool revocation_apply_layers(const struct connect_settings *user, const struct layers *layers,
                             struct error *error)
{
    STACK_OF(X509_CRL) *lists = NULL;
    bool ok = !layers->count || load(user, &lists, error);
    for (size_t i = 0; ok && i < layers->count; i++)
        ok = apply(user, lists, layers->items[i].anchors, i >= layers->outer, error);
    return finish(ok, lists, error);
}
