#include <errno.h>
#include <stdlib.h>

#include "common/audit/handshake/handshake.h"
#include "common/audit/handshake/message.h"
#include "common/audit/handshake/path_check.h"

/* An unconfirmed channel costs this much, however long the attestations were. */
struct middlebox_handshake {
    uint8_t send[2][KEY_SIZE];
    unsigned flags, abilities;
    bool ends_at_gateway, next_is_current, last_is_current;
    struct seals *seals;
    struct transcript transcript; /* after our attestation */

    /* The middleboxes' attestations that we sent, with which confirm has to start. */
    size_t sent_count, sent_len;
    uint8_t sent_hash[TRANSCRIPT_SIZE];
};

static bool derive_keys(struct middlebox_handshake *handshake, EVP_PKEY *key,
                        const struct hello *hello, const struct statement *server,
                        struct error *error)
{
    struct pair_keys with_client = {.response = handshake->send[DIRECTION_RESPONSE]};
    struct pair_keys with_server = {.request = handshake->send[DIRECTION_REQUEST]};
    const struct transcript *salt = &handshake->transcript;
    return pair_keys_derive(key, hello->share, salt, with_client, CHECK_HELLO, error) &&
           pair_keys_derive(key, server->share, salt, with_server, CHECK_ATTESTATION, error);
}

/* `message` is the one that we made of `list`. */
static bool remember_sent(struct middlebox_handshake *handshake, const struct attestations *list,
                          struct span message, struct error *error)
{
    size_t server_len = list->all.len - list->middleboxes.len;
    struct span sent = span_after(message, MESSAGE_HEADER_SIZE + server_len);
    handshake->sent_count = list->statements.count;
    handshake->sent_len = sent.len;
    return hash_pair(sent, span_of(NULL, 0), handshake->sent_hash, error);
}

static bool attest(struct middlebox_handshake *handshake, const struct ephemeral *ephemeral,
                   const struct credential *credential, const struct middlebox_view *view,
                   struct buf *message, struct error *error)
{
    struct attestations list;
    if (!attestations_read(view->attestations, view->hello, view->next_hop, &list, error))
        return false;
    if (list.statements.count > MIDDLEBOXES_MAX)
        return fail(error, CHECK_LIMIT, "the path has more than %d middleboxes", MIDDLEBOXES_MAX);
    const struct statement *server = &list.statements.items[0];
    handshake->flags = view->hello->flags | server->flags;
    handshake->ends_at_gateway = server->role == ROLE_GATEWAY;
    handshake->next_is_current =
        list.statements.items[list.statements.count - 1].abilities & ABILITY_CURRENT;
    handshake->last_is_current = server->abilities & ABILITY_CURRENT;
    handshake->transcript = list.transcript;
    handshake->abilities = OWN_ABILITIES | (view->asks_client ? ABILITY_ASKS_CLIENT : 0);
    if (view->takes_pooled && view->client_side->version == TLS_1_3)
        handshake->abilities |= ABILITY_POOLS;
    if (server->seals.len) {
        handshake->abilities |= ABILITY_ACCEPTS_SEALS;
        if (!(handshake->seals = seals_parse(server->seals)))
            return fail_memory(error);
    }

    struct statement own = {.form = FORM_ATTESTATION,
                            .role = ROLE_MIDDLEBOX,
                            .abilities = handshake->abilities,
                            .client_side = *view->client_side,
                            .server_side = *view->server_side};
    EVP_PKEY *key = share_new(ephemeral->key, own.share, error);
    bool ok =
        key &&
        attestations_write(message, list.all, &own, credential, &handshake->transcript, error) &&
        derive_keys(handshake, key, view->hello, server, error) &&
        remember_sent(handshake, &list, buf_span(message), error);
    EVP_PKEY_free(key);
    return ok;
}

struct middlebox_handshake *middlebox_handshake_attest(struct ephemeral *ephemeral,
                                                       const struct credential *credential,
                                                       const struct middlebox_view *view,
                                                       struct buf *out, struct error *error)
{
    struct buf message = {0};
    struct middlebox_handshake *handshake = calloc(1, sizeof *handshake);
    errno = 0;
    bool ok = handshake ? attest(handshake, ephemeral, credential, view, &message, error) ||
                              excuse_if_starved(error)
                        : fail_memory(error);
    explicit_bzero(ephemeral, sizeof *ephemeral);
    if (message_deliver(out, &message, ok, error))
        return handshake;
    middlebox_handshake_free(handshake);
    return NULL;
}

const struct seals *middlebox_handshake_seals(const struct middlebox_handshake *handshake)
{
    return handshake->seals;
}

/* Checks that confirm's attestations start with those that we sent, and drops those from it. */
static bool skip_sent(const struct middlebox_handshake *handshake, struct confirm *confirm,
                      struct error *error)
{
    uint8_t hash[TRANSCRIPT_SIZE];
    struct span sent = span_first(confirm->middleboxes, handshake->sent_len);
    if (!hash_pair(sent, span_of(NULL, 0), hash, error))
        return false;
    if (memcmp(hash, handshake->sent_hash, sizeof hash) != 0)
        return fail(error, CHECK_CONFIRM,
                    "confirm does not hold this middlebox's attestation as it was sent");
    confirm->middleboxes = span_after(confirm->middleboxes, sent.len);
    return true;
}

bool middlebox_handshake_finish(struct middlebox_handshake *handshake, struct span confirm,
                                const struct client_policy *clients,
                                struct middlebox_outcome *outcome, time_t now, struct error *error)
{
    *outcome = (struct middlebox_outcome){.flags = handshake->flags};
    /* The places up to ours stay empty, and count toward the limit. */
    size_t through_ours = handshake->sent_count + 1;
    struct statements statements = {.count = through_ours};
    struct transcript transcript = handshake->transcript;
    struct confirm parts;
    if (!confirm_split(confirm, handshake->abilities, &parts, error) ||
        !skip_sent(handshake, &parts, error) ||
        !confirm_read(&parts, &transcript, &statements, error) ||
        !transcript_id(&transcript, outcome->id, error))
        return false;
    const struct statement *client = &statements.items[statements.count - 1];
    errno = 0;
    if (clients && clients->anchors &&
        !path_check_client(&statements, clients, &outcome->client, now, error))
        return excuse_if_starved(error);

    outcome->confirm = parts.message;
    outcome->seals = handshake->seals;
    outcome->parties = statements.count;
    outcome->first = client->role;
    outcome->last = handshake->ends_at_gateway ? ROLE_GATEWAY : ROLE_SERVER;
    outcome->first_is_current = client->abilities & ABILITY_CURRENT;
    outcome->next_is_current = handshake->next_is_current;
    outcome->last_is_current = handshake->last_is_current;
    bool partial = outcome->first == ROLE_GATEWAY || outcome->last == ROLE_GATEWAY;
    outcome->verdict = partial ? VERDICT_PARTIAL : VERDICT_AUDITED;
    outcome->keys.position = statements.count - through_ours;
    memcpy(outcome->keys.send, handshake->send, sizeof handshake->send);
    return true;
}

struct path *middlebox_path(const struct middlebox_outcome *outcome, const char *origin,
                            struct identity *own)
{
    struct path *path = path_new(origin);
    if (!path)
        return NULL;
    path->seals = seals_hold(outcome->seals);
    memcpy(path->id, outcome->id, sizeof path->id);
    path->verdict = outcome->verdict;
    path->flags = outcome->flags;
    path->count = outcome->parties;
    path->self = outcome->keys.position;
    for (size_t i = 1; i + 1 < path->count; i++)
        path->parties[i].role = ROLE_MIDDLEBOX;
    path->parties[0] = (struct party){.role = outcome->first, .current = outcome->first_is_current};
    path->parties[path->count - 1] =
        (struct party){.role = outcome->last, .current = outcome->last_is_current};
    if (outcome->client) {
        path->parties[0].identity = identity_hold(outcome->client);
        path->parties[0].trust = TRUST_ANCHOR;
    }
    path->parties[path->self] =
        (struct party){ROLE_MIDDLEBOX, TRUST_ANCHOR, identity_hold(own), .current = true};
    path->parties[path->self + 1].current = outcome->next_is_current;
    return path;
}

void middlebox_handshake_free(struct middlebox_handshake *handshake)
{
    if (!handshake)
        return;
    seals_release(handshake->seals);
    explicit_bzero(handshake, sizeof *handshake);
    free(handshake);
}
