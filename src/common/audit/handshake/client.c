#include <errno.h>
#include <stdlib.h>

#include "common/audit/handshake/end.h"

struct client_handshake {
    struct handshake_end end;
    struct hello hello;
    struct transcript at_server;
};

static bool start(struct client_handshake *handshake, const struct ephemeral *ephemeral,
                  const char *origin, const struct audit_policy *policy,
                  const struct hearsay *before, struct error *error)
{
    struct handshake_end *end = &handshake->end;
    struct hello *hello = &handshake->hello;
    if (before && !policy->credential)
        return fail(error, CHECK_INTERNAL, "a gateway needs a credential to sign confirm");
    end->policy = policy;
    if (!handshake_end_start(end, FORM_CONFIRM, ephemeral, origin, before, error))
        return false;
    memcpy(hello->origin, end->path->origin, NAME_SIZE);
    memcpy(hello->nonce, ephemeral->nonce, NONCE_SIZE);
    memcpy(hello->share, end->own.share, SHARE_SIZE);
    end->path->flags = hello->flags = policy->flags;
    if (policy->credential)
        end->path->parties[0].identity = identity_hold(policy->credential->identity);
    return true;
}

struct client_handshake *client_handshake_new(struct ephemeral *ephemeral, const char *origin,
                                              const struct audit_policy *policy,
                                              const struct hearsay *before, struct error *error)
{
    struct client_handshake *handshake = calloc(1, sizeof *handshake);
    bool ok =
        handshake ? start(handshake, ephemeral, origin, policy, before, error) : fail_memory(error);
    explicit_bzero(ephemeral, sizeof *ephemeral);
    if (ok)
        return handshake;
    client_handshake_free(handshake);
    return NULL;
}

const struct hello *client_handshake_hello(const struct client_handshake *handshake)
{
    return &handshake->hello;
}

/* The first hop has to be one that the user trusts, and that the certificate was meant for. A
 * stock proxy or a passthrough may have led us to a middlebox of this origin's own. */
static bool introduces(const struct path_check *checker)
{
    const struct audit_policy *policy = checker->policy;
    const struct party *first = &checker->path->parties[1];
    return policy->first_hop_credential && !policy->credential && party_is_intermediary(first) &&
           first->trust == TRUST_ANCHOR &&
           (statement_at(checker, 1)->abilities & ABILITY_ASKS_CLIENT) &&
           (!policy->first_hop_covers ||
            grant_covers(first->identity->grant, policy->first_hop_covers));
}

static bool write_confirm(const struct handshake_end *end, const struct path_check *checker,
                          const struct attestations *attestations, struct buf *out,
                          struct keyring *keys)
{
    size_t server = end->path->count - 1;
    uint8_t confirm_key[KEY_SIZE];
    keys->has_seal = end->path->seals;
    struct pair_keys wanted = {keys->send[DIRECTION_REQUEST], keys->receive[server], confirm_key,
                               keys->has_seal ? keys->seal : NULL};
    bool ok = pair_keys_derive(end->key, statement_at(checker, server)->share,
                               &attestations->transcript, wanted, CHECK_ATTESTATION, checker->error)
                  ? confirm_write(out, attestations, &end->own, end->policy->credential,
                                  confirm_key, checker->error)
                  : path_check_blame(checker, server);
    explicit_bzero(confirm_key, sizeof confirm_key);
    return ok;
}

static bool write_reply(const struct handshake_end *end, const struct path_check *checker,
                        const struct attestations *attestations, struct buf *out,
                        struct keyring *keys)
{
    if (!introduces(checker))
        return write_confirm(end, checker, attestations, out, keys);
    struct buf confirm = {0};
    bool ok = write_confirm(end, checker, attestations, &confirm, keys) &&
              introduction_write(out, buf_span(&confirm), attestations, &end->own,
                                 end->policy->first_hop_credential, checker->error);
    buf_clear(&confirm);
    return ok;
}

/* An honest middlebox passes on only attestations that it could read. */
static void suspect_peer(struct handshake_end *end, const struct tls_params *segment,
                         struct identity *peer, struct error *error)
{
    if (!peer->grant || error->check == CHECK_INTERNAL)
        return;
    struct path *path = end->path;
    path->count = 2;
    path->parties[0].role = end->own.role;
    path->parties[1] = (struct party){.role = ROLE_MIDDLEBOX, .identity = identity_hold(peer)};
    path->segments[0] = *segment;
    error->suspects = suspect_at(1);
}

bool client_handshake_finish(struct client_handshake *handshake, struct span attestations,
                             const struct tls_params *segment, struct identity *peer,
                             struct buf *out, struct keyring *keys, time_t now, struct error *error)
{
    struct handshake_end *end = &handshake->end;
    *keys = (struct keyring){0};
    struct attestations list;
    errno = 0;
    if (!handshake_end_is_fresh(end, error) ||
        !attestations_read(attestations, &handshake->hello, peer, &list, error)) {
        suspect_peer(end, segment, peer, error);
        return handshake_end_finish(end, false, keys, error);
    }

    handshake->at_server = list.statements.items[0].transcript;
    end->own.server_side = *segment;
    list.statements.items[list.statements.count++] = end->own;
    struct path_check checker = {end->policy, &list.statements, 0, end->path, now, error};
    bool ok = path_check_run(&checker) && handshake_end_derive(end, &checker, keys) &&
              transcript_id(&list.transcript, end->path->id, error) &&
              write_reply(end, &checker, &list, out, keys);
    return handshake_end_finish(end, ok, keys, error);
}

struct path *client_handshake_path(const struct client_handshake *handshake)
{
    return handshake->end.path;
}

const struct transcript *client_handshake_transcript(const struct client_handshake *handshake)
{
    return &handshake->at_server;
}

void client_handshake_free(struct client_handshake *handshake)
{
    if (handshake)
        handshake_end_clear(&handshake->end);
    free(handshake);
}
