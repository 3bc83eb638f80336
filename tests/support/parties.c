#include "support/parties.h"

#include <stdio.h>

#include "common/audit/handshake/attestations.h"
#include "common/tls/params.h"

enum {
    AES_128_GCM = 0x1301,
    X25519 = 29,
};

void parties_init(struct parties *parties, struct pki *pki, size_t middleboxes)
{
    *parties = (struct parties){.last = middleboxes + 1};
    for (size_t i = 0; i <= parties->last; i++) {
        memset(parties->ephemerals[i].key, 0x10 + (int)i, SHARE_SIZE);
        memset(parties->ephemerals[i].nonce, 0x80, NONCE_SIZE);
        parties->near[i] =
            (struct tls_params){TLS_1_3, (uint16_t)(AES_128_GCM + i % 3), X25519, {0}, false};
        memset(parties->near[i].binding, 0xb0 + (int)i, BINDING_SIZE);
        parties->far[i] = parties->near[i];
    }
    tls_policy_default(&parties->client_policy.tls);
    tls_policy_default(&parties->server_policy.tls);
    if (!pki)
        return;
    parties->client_policy.origin_anchors = pki->anchors;
    parties->client_policy.middlebox_anchors = pki->anchors;
    parties->server_policy.middlebox_anchors = pki->anchors;
    parties->credentials[parties->last] = pki_server(pki, "origin.test");
    for (size_t i = 1; i < parties->last; i++) {
        char name[32];
        snprintf(name, sizeof name, "m%zu.test", i);
        parties->credentials[i] = pki_middlebox(pki, name, "");
    }
}

void parties_clear(struct parties *parties)
{
    client_handshake_free(parties->client);
    server_handshake_free(parties->server);
    parties->client = NULL;
    parties->server = NULL;
    for (size_t i = 0; i < PARTIES_MAX; i++) {
        middlebox_handshake_free(parties->middleboxes[i]);
        identity_release(parties->outcomes[i].client);
        parties->middleboxes[i] = NULL;
        parties->outcomes[i] = (struct middlebox_outcome){0};
    }
    buf_clear(&parties->attestations);
    buf_clear(&parties->confirm);
    parties->error = (struct error){0};
}

bool parties_greet(struct parties *parties)
{
    struct ephemeral ephemeral = parties->ephemerals[0];
    parties->client_policy.credential = parties->credentials[0];
    parties->client = client_handshake_new(&ephemeral, "origin.test", &parties->client_policy,
                                           parties->before, &parties->error);
    if (parties->client)
        parties->hello = *client_handshake_hello(parties->client);
    return parties->client;
}

bool parties_attest_at(struct parties *parties, size_t position)
{
    struct buf received = buf_take(&parties->attestations);
    struct ephemeral ephemeral = parties->ephemerals[position];
    struct middlebox_view view = {&parties->hello,
                                  buf_span(&received),
                                  parties->credentials[position + 1]->identity,
                                  &parties->far[position - 1],
                                  &parties->near[position],
                                  parties->relay_clients.anchors,
                                  parties->relays_take_pooled};
    middlebox_handshake_free(parties->middleboxes[position]);
    parties->middleboxes[position] = middlebox_handshake_attest(
        &ephemeral, parties->credentials[position], &view, &parties->attestations, &parties->error);
    buf_clear(&received);
    return parties->middleboxes[position];
}

bool parties_attest(struct parties *parties)
{
    size_t last = parties->last;
    struct ephemeral ephemeral = parties->ephemerals[last];
    parties->server = server_handshake_attest(
        &ephemeral, parties->credentials[last], &parties->hello, &parties->server_policy,
        &parties->far[last - 1], parties->beyond, &parties->attestations, &parties->error);
    bool ok = parties->server;
    for (size_t i = last - 1; ok && i > 0; i--)
        ok = parties_attest_at(parties, i);
    return ok;
}

bool parties_confirm(struct parties *parties)
{
    return client_handshake_finish(parties->client, buf_span(&parties->attestations),
                                   &parties->near[0], parties->credentials[1]->identity,
                                   &parties->confirm, &parties->client_keys, time(NULL),
                                   &parties->error);
}

bool parties_confirm_blindly(struct parties *parties)
{
    struct error *error = &parties->error;
    struct statement own = {.form = FORM_CONFIRM, .server_side = parties->near[0]};
    struct attestations list;
    uint8_t key[KEY_SIZE];
    EVP_PKEY *pair = share_new(parties->ephemerals[0].key, own.share, error);
    bool ok = pair &&
              attestations_read(buf_span(&parties->attestations), &parties->hello,
                                parties->credentials[1]->identity, &list, error) &&
              pair_keys_derive(pair, list.statements.items[0].share, &list.transcript,
                               (struct pair_keys){.confirm = key}, CHECK_ATTESTATION, error) &&
              confirm_write(&parties->confirm, &list, &own, parties->credentials[0], key, error);
    EVP_PKEY_free(pair);
    return ok;
}

bool parties_relay(struct parties *parties)
{
    for (size_t i = 1; i < parties->last; i++) {
        if (!middlebox_handshake_finish(parties->middleboxes[i], buf_span(&parties->confirm),
                                        &parties->relay_clients, &parties->outcomes[i], time(NULL),
                                        &parties->error))
            return false;
        buf_consume(&parties->confirm,
                    buf_len(&parties->confirm) - parties->outcomes[i].confirm.len);
    }
    return true;
}

bool parties_accept(struct parties *parties)
{
    return server_handshake_finish(parties->server, buf_span(&parties->confirm),
                                   &parties->server_keys, time(NULL), &parties->error);
}

bool parties_run(struct parties *parties)
{
    parties_clear(parties);
    return parties_greet(parties) && parties_attest(parties) && parties_confirm(parties) &&
           parties_relay(parties) && parties_accept(parties);
}
