#include "common/pki/clients.h"

/* A client's name need not be a host name, and then only the certificate's own name matches. */
static bool is_named(const struct identity *identity, const char *name)
{
    char host[NAME_SIZE];
    return span_is_nocase(span_text(identity->name), name) ||
           (name_normalise(span_text(name), host) && identity_has_name(identity, host));
}

struct identity *client_policy_verify(const struct client_policy *policy, struct span chain,
                                      struct span staple, time_t now, struct error *error)
{
    struct presented presented = {.chain = chain, .staple = staple};
    struct identity *client =
        anchors_verify_presented(policy->anchors, &presented, USAGE_CLIENT, "", now, error);
    if (!client || !policy->name_count)
        return client;
    for (size_t i = 0; i < policy->name_count; i++)
        if (is_named(client, policy->names[i]))
            return client;
    error_set(error, CHECK_CLIENT_CERTIFICATE, "%s is not among the allowed clients", client->name);
    identity_release(client);
    return NULL;
}
