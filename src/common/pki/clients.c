#include "common/pki/clients.h"

#include "common/schema/certificates.h"

void client_policy_read(struct node mapping, struct client_policy *policy)
{
    static const char *const modes[] = {"require", "optional", NULL};
    struct node ca = node_get(mapping, "client-ca");
    struct node mode = node_get(mapping, "client-auth");
    struct node list = node_get(mapping, "client-names");
    if (!node_present(ca) && (node_present(mode) || node_present(list)))
        node_fail(node_present(mode) ? mode : list, "this needs client-ca beside it");
    if (node_present(list) && node_count(list) == 0)
        node_fail_named(list, "client-names is empty; list at least one, or leave it out");
    policy->anchors = scope_anchors(mapping, "client-ca");
    policy->optional = node_choice(mode, modes, 0);
    size_t count = node_count(list);
    const char **names = count ? config_alloc(mapping.config, count, sizeof *names) : NULL;
    for (size_t i = 0; names && i < count; i++)
        names[i] = node_text(node_at(list, i), "");
    policy->names = names;
    policy->name_count = names ? count : 0;
}

/* A client's name need not be a host name, and then only the certificate's own name matches. */
static bool is_named(const struct identity *identity, const char *name)
{
    char host[NAME_SIZE];
    return span_is_nocase(span_text(identity->name), name) ||
           (name_normalise(span_text(name), host) && identity_has_name(identity, host));
}

struct identity *client_policy_verify(const struct client_policy *policy, struct span chain,
                                      struct error *error)
{
    return client_policy_verify_stapled(policy, chain, span_of(NULL, 0), error);
}

struct identity *client_policy_verify_stapled(const struct client_policy *policy, struct span chain,
                                              struct span staple, struct error *error)
{
    struct presented presented = {.chain = chain, .staple = staple};
    struct identity *client =
        anchors_verify_presented(policy->anchors, &presented, USAGE_CLIENT, "", time(NULL), error);
    if (!client || !policy->name_count)
        return client;
    for (size_t i = 0; i < policy->name_count; i++)
        if (is_named(client, policy->names[i]))
            return client;
    error_set(error, CHECK_CLIENT_CERTIFICATE, "%s is not among the allowed clients", client->name);
    identity_release(client);
    return NULL;
}
