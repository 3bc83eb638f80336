#include "adversary/seal_moves.h"

#include "adversary/sealed.h"
#include "common/audit/handshake/attestations.h"
#include "common/audit/handshake/message.h"
#include "common/base/fields.h"

const char *const seal_move_names[SEAL_MOVES] = {
    [SEAL_STRIP] = "strips a seal",
    [SEAL_SWAP_EXCHANGES] = "takes a seal from another exchange",
    [SEAL_SWAP_DIRECTIONS] = "takes a seal from the other direction",
    [SEAL_REPLAY] = "replays a seal",
    [SEAL_RETARGET] = "retargets a request",
    [SEAL_ADD_NAME] = "adds a sealed name",
    [SEAL_ADD_LOOK_ALIKE] = "adds a look-alike",
    [SEAL_INSERT] = "inserts in a sealed body",
    [SEAL_REPLAY_NUMBER] = "replays an exchange",
    [SEAL_ANSWER] = "answers with a sealed name",
    [SEAL_STRIP_LIST] = "strips the list",
    [SEAL_UNANNOUNCE] = "leaves the ability out",
};

void seal_move_note(struct game *game, size_t position, enum seal_move move, bool hidden)
{
    game->moves++;
    game->seal_moves[move][hidden]++;
    game->tally->seal_moves[move][hidden]++;
    game_note(game, "m%zu %s%s\n", position, seal_move_names[move], hidden ? ", hidden" : "");
}

/* ---- Records ---- */

static bool find_seal(const struct game *game, const struct copy *record, struct span *seal)
{
    *seal = buf_span(&record->payload);
    if (record->type == PART_DATA)
        return site_seals_body(game, record->direction) && seal->len;
    return record_has_fields(record->type) && fields_find(*seal, SEAL_FIELD, seal);
}

/* A seal's place in a record of another type is tried too. */
static bool may_take(enum seal_move move, const struct copy *record, const struct copy *other)
{
    bool same_way = other->direction == record->direction;
    bool same_exchange = other->number == record->number;
    return record_has_fields(record->type) == record_has_fields(other->type) &&
           (move == SEAL_SWAP_DIRECTIONS ? !same_way && same_exchange
                                         : same_way && same_exchange == (move == SEAL_REPLAY));
}

static bool swap_seal(struct game *game, enum seal_move move, const struct copy *record,
                      struct copy *const *seen, size_t seen_count, struct buf *out)
{
    struct span own, seal;
    if (!find_seal(game, record, &own))
        return false;
    size_t start = choose(game, seen_count);
    for (size_t i = 0; i < seen_count; i++) {
        const struct copy *other = seen[(start + i) % seen_count];
        if (!may_take(move, record, other) || !find_seal(game, other, &seal) ||
            span_equal(seal, own))
            continue;
        if (record->type == PART_DATA)
            buf_put(out, seal);
        else
            fields_copy_setting(out, buf_span(&record->payload), SEAL_FIELD, seal);
        return true;
    }
    return false;
}

/* False if no name of the direction can be spelled another way. */
static bool add_name(struct game *game, enum direction direction, bool alike, struct buf *list)
{
    char name[32];
    const char *sealed = choose_sealed_name(game, direction);
    if (!sealed || (alike && !strchr(sealed, '-')))
        return false;
    memcpy(name, sealed, strlen(sealed) + 1);
    if (alike)
        *strchr(name, '-') = choose(game, 2) ? '.' : '_';
    fields_add_text(list, name, "14");
    return true;
}

static bool retarget(struct game *game, struct span head, struct buf *out)
{
    static const char *const targets[][2] = {
        {":path", "/elsewhere"}, {":method", "PUT"}, {":authority", "origin.test:8443"}};
    const char *const *target = targets[choose(game, COUNT_OF(targets))];
    if (!fields_find(head, target[0], NULL))
        return false;
    fields_copy_setting(out, head, target[0], span_text(target[1]));
    return true;
}

bool seal_move_forge(struct game *game, enum seal_move move, const struct copy *record,
                     struct copy *const *seen, size_t seen_count, struct buf *out)
{
    struct span payload = buf_span(&record->payload), seal;
    bool fields = record_has_fields(record->type);
    switch (move) {
    case SEAL_STRIP:
        if (fields)
            fields_copy_without(out, payload, SEAL_FIELD);
        return find_seal(game, record, &seal);
    case SEAL_SWAP_EXCHANGES:
    case SEAL_SWAP_DIRECTIONS:
    case SEAL_REPLAY:
        return swap_seal(game, move, record, seen, seen_count, out);
    case SEAL_RETARGET:
        return fields && retarget(game, payload, out);
    case SEAL_ADD_NAME:
    case SEAL_ADD_LOOK_ALIKE:
        buf_put(out, payload);
        return fields && add_name(game, record->direction, move == SEAL_ADD_LOOK_ALIKE, out);
    case SEAL_INSERT:
        buf_put_text(out, "an evil secret");
        return record->type == PART_DATA && site_seals_body(game, record->direction);
    default:
        return false;
    }
}

void seal_move_claim(struct game *game, struct buf *list)
{
    size_t how = choose(game, 3);
    if (how == 2 || !add_name(game, DIRECTION_RESPONSE, how == 1, list))
        fields_add_text(list, SEAL_FIELD, "AAAA");
}

/* ---- Attestations ---- */

/* False if another cheat has spoiled them. */
static bool read_attestations(struct game *game, size_t position, struct attestations *list)
{
    struct parties *parties = &game->parties;
    struct error error;
    return attestations_read(buf_span(&parties->attestations), &parties->hello,
                             parties->credentials[position]->identity, list, &error);
}

/* The signer's key only lays the statement out: it keeps the signature that it had. */
static void restate(struct game *game, const struct attestations *list, size_t index,
                    const struct statement *statement)
{
    struct parties *parties = &game->parties;
    struct span before = index ? list->statements.items[index - 1].signature : (struct span){0};
    struct span signature = statement->signature;
    size_t start = index ? (size_t)(before.data + before.len - list->all.data) : 0;
    size_t end = (size_t)(signature.data + signature.len - list->all.data);
    struct transcript ignored = list->transcript;
    struct buf message = {0};
    struct error error;
    struct block body = message_open(&message, MESSAGE_ATTESTATIONS);
    buf_put(&message, span_first(list->all, start));
    assert_true(statement_write(&message, statement, parties->credentials[game->last - index],
                                &ignored, &error));
    assert_int_equal(signature.len, 64);
    message.end -= signature.len;
    buf_put(&message, signature);
    buf_put(&message, span_after(list->all, end));
    buf_close_block(&message, body);
    buf_clear(&parties->attestations);
    parties->attestations = message;
}

void seal_move_strip_list(struct game *game, size_t position, bool hidden)
{
    static struct attestations list;
    if (!read_attestations(game, position + 1, &list) || !list.statements.items[0].seals.len)
        return;
    seal_move_note(game, position, SEAL_STRIP_LIST, hidden);
    struct statement server = list.statements.items[0];
    server.seals = span_after(server.seals, hidden ? 1U + server.seals.data[0] : server.seals.len);
    restate(game, &list, 0, &server);
}

void seal_move_unannounce(struct game *game, size_t position, bool hidden)
{
    static struct attestations list;
    struct parties *parties = &game->parties;
    if (!read_attestations(game, hidden ? position : position + 1, &list) ||
        list.statements.count != game->last - position + hidden)
        return;
    seal_move_note(game, position, SEAL_UNANNOUNCE, hidden);
    game->unannounced = true;
    if (hidden) {
        size_t index = 1 + choose(game, list.statements.count - 1);
        struct statement victim = list.statements.items[index];
        victim.abilities &= ~(unsigned)ABILITY_ACCEPTS_SEALS;
        restate(game, &list, index, &victim);
        return;
    }
    struct statement own = {.form = FORM_ATTESTATION,
                            .role = ROLE_MIDDLEBOX,
                            .abilities = OWN_ABILITIES,
                            .client_side = parties->far[position - 1],
                            .server_side = parties->near[position]};
    struct buf message = {0};
    struct error error;
    EVP_PKEY_free(share_new(parties->ephemerals[position].key, own.share, &error));
    assert_true(attestations_write(&message, list.all, &own, parties->credentials[position],
                                   &list.transcript, &error));
    buf_clear(&parties->attestations);
    parties->attestations = message;
}
