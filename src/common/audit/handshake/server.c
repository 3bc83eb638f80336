#include <errno.h>
#include <stdlib.h>

#include "common/audit/handshake/end.h"
#include "common/audit/handshake/endorsement.h"

struct server_handshake {
    struct handshake_end end;  /* the transcript in its `own` is T after our attestation */
    struct identity *identity; /* ours, until confirm tells where on the path it goes */
    uint8_t hello_share[SHARE_SIZE];
    struct buf endorsements;
};

static bool endorse(struct server_handshake *handshake, const char *origin, struct error *error)
{
    const struct audit_policy *policy = handshake->end.policy;
    for (size_t i = 0; i < policy->endorsed_count; i++)
        if (grant_covers(policy->endorsed[i]->grant, origin))
            endorsement_write(&handshake->endorsements, policy->endorsed[i]);
    handshake->end.own.endorsements = buf_span(&handshake->endorsements);
    return !handshake->endorsements.failed || fail_memory(error);
}

struct server_handshake *
server_handshake_attest(struct ephemeral *ephemeral, const struct credential *credential,
                        const struct hello *hello, const struct audit_policy *policy,
                        const struct tls_params *segment, const struct hearsay *beyond,
                        struct buf *out, struct error *error)
{
    struct server_handshake *handshake = calloc(1, sizeof *handshake);
    bool ok = handshake ? handshake_end_start(&handshake->end, FORM_ATTESTATION, ephemeral,
                                              hello->origin, beyond, error)
                        : fail_memory(error);
    explicit_bzero(ephemeral, sizeof *ephemeral);
    if (ok) {
        struct handshake_end *end = &handshake->end;
        handshake->identity = identity_hold(credential->identity);
        memcpy(handshake->hello_share, hello->share, SHARE_SIZE);
        end->policy = policy;
        end->path->flags = hello->flags;
        end->own.flags = policy->flags & FLAG_WITNESS;
        end->own.client_side = *segment;
        end->own.seals = policy->seals;
        if (beyond && policy->clients.anchors)
            end->own.abilities |= ABILITY_ASKS_CLIENT;
        if (policy->takes_pooled && segment->version == TLS_1_3)
            end->own.abilities |= ABILITY_POOLS;
        ok = endorse(handshake, hello->origin, error) &&
             transcript_start(&end->own.transcript, hello, error) &&
             attestations_write(out, span_of(NULL, 0), &end->own, credential, &end->own.transcript,
                                error);
    }
    if (ok)
        return handshake;
    server_handshake_free(handshake);
    return NULL;
}

/* Derives the keys that we share with the client, and checks confirm's MAC under one of them. */
static bool check_mac(const struct server_handshake *handshake, const struct confirm *confirm,
                      const struct transcript *final, struct keyring *keys, struct error *error)
{
    uint8_t confirm_key[KEY_SIZE], mac[CONFIRM_MAC_SIZE];
    keys->has_seal = handshake->end.own.seals.len;
    struct pair_keys wanted = {keys->receive[0], keys->send[DIRECTION_RESPONSE], confirm_key,
                               keys->has_seal ? keys->seal : NULL};
    bool ok = pair_keys_derive(handshake->end.key, handshake->hello_share, final, wanted,
                               CHECK_HELLO, error) &&
              confirm_mac(confirm_key, confirm->covered, mac, error);
    if (ok && CRYPTO_memcmp(mac, confirm->mac.data, sizeof mac) != 0)
        ok = fail(error, CHECK_CONFIRM, "the MAC of confirm fails: it was changed on the way");
    explicit_bzero(confirm_key, sizeof confirm_key);
    explicit_bzero(mac, sizeof mac);
    return ok;
}

static bool finish(struct server_handshake *handshake, struct span message, struct keyring *keys,
                   time_t now, struct error *error)
{
    struct handshake_end *end = &handshake->end;
    struct statements statements = {.count = 1, .items = {end->own}};
    struct transcript transcript = end->own.transcript;
    struct confirm confirm;
    if (!handshake_end_is_fresh(end, error) ||
        !confirm_split(message, end->own.abilities, &confirm, error) ||
        !confirm_read(&confirm, &transcript, &statements, error))
        return false;

    size_t self = statements.count - 1;
    struct path_check checker = {end->policy, &statements, self, end->path, now, error};
    end->path->parties[self].identity = identity_hold(handshake->identity);
    if (!check_mac(handshake, &confirm, &transcript, keys, error)) {
        path_check_abandon(&checker);
        if (check_is_refusal(error->check))
            error->suspects = suspects_between(0, self) & ~suspect_at(self);
        return false;
    }
    return path_check_run(&checker) && handshake_end_derive(end, &checker, keys) &&
           transcript_id(&transcript, end->path->id, error);
}

bool server_handshake_finish(struct server_handshake *handshake, struct span confirm,
                             struct keyring *keys, time_t now, struct error *error)
{
    *keys = (struct keyring){0};
    errno = 0;
    bool ok = finish(handshake, confirm, keys, now, error);
    return handshake_end_finish(&handshake->end, ok, keys, error);
}

struct path *server_handshake_path(const struct server_handshake *handshake)
{
    return handshake->end.path;
}

const struct transcript *server_handshake_transcript(const struct server_handshake *handshake)
{
    return &handshake->end.own.transcript;
}

void server_handshake_free(struct server_handshake *handshake)
{
    if (!handshake)
        return;
    handshake_end_clear(&handshake->end);
    buf_clear(&handshake->endorsements);
    identity_release(handshake->identity);
    free(handshake);
}
