#include "adversary/seal_oracle.h"

#include <openssl/sha.h>

#include "adversary/oracle.h"
#include "adversary/sealed.h"
#include "common/base/fields.h"

void seal_oracle_path(struct game *game, const struct path *path)
{
    struct buf list = {0};
    for (size_t i = 0; path->seals && i < path->seals->count; i++)
        buf_put_block(&list, 1, span_text(path->seals->parts[i].text));
    promise(game, span_equal(buf_span(&list), buf_span(&game->seal_list)),
            "both ends know the seals");
    promise(game, !game->unannounced, "every middlebox has accepted the seals");
    buf_clear(&list);
}

/* ---- Secrecy ---- */

static void add_trace(struct game *game, enum trace kind, bool sealed, struct span bytes)
{
    buf_put_uint(&game->traces, 1, kind);
    buf_put_uint(&game->traces, 1, sealed);
    buf_put_block(&game->traces, 2, bytes);
}

static void add_hash(struct game *game, enum trace kind, bool sealed, struct span bytes)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    add_trace(game, kind, sealed, span_of(SHA256(bytes.data, bytes.len, hash), sizeof hash));
}

static void trace_fields(struct game *game, enum direction direction, struct span list)
{
    struct buf hashed = {0};
    bool any_sealed = false, any_secret = false;
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);) {
        uint8_t hash[SHA256_DIGEST_LENGTH];
        buf_put_block(&hashed, 2, field.name);
        buf_put(&hashed, span_of(SHA256(field.value.data, field.value.len, hash), sizeof hash));
        bool sealed = site_seals_field(game, direction, field.name);
        any_sealed |= sealed;
        if (span_starts(field.value, SECRET_START)) {
            any_secret = true;
            add_trace(game, TRACE_VALUE, sealed, field.value);
            add_hash(game, TRACE_VALUE_HASH, sealed, field.value);
        } else if (sealed && site_seals_body(game, !direction)) {
            /* A length is too short to look for but by its hash, and is the same both ways. */
            add_hash(game, TRACE_VALUE_HASH, true, field.value);
        }
    }
    if (any_secret)
        add_hash(game, TRACE_LIST_DIGEST, any_sealed, buf_span(&hashed));
    buf_clear(&hashed);
}

static bool was_on_the_wire(const struct game *game, struct span bytes)
{
    for (size_t i = 0; i < COUNT_OF(game->wires); i++) {
        struct span wire = buf_span(&game->wires[i]);
        if (wire.len && bytes.len && memmem(wire.data, wire.len, bytes.data, bytes.len))
            return true;
    }
    return false;
}

void seal_oracle_conclude(struct game *game)
{
    for (struct reader reader = reader_of(buf_span(&game->traces)); reader_more(&reader);) {
        size_t kind = (size_t)read_uint(&reader, 1);
        bool sealed = read_uint(&reader, 1), found = was_on_the_wire(game, read_block(&reader, 2));
        if (sealed && found)
            game_note(game, "a trace of kind %zu is on the wire\n", kind);
        promise(game, !sealed || !found, "no middlebox is sent a trace of a sealed part");
        game->tally->traces_found[kind] += found;
        game->tally->traces_hidden += sealed;
    }
}

void seal_oracle_nonce(struct game *game, struct span key, struct span nonce)
{
    struct reader reader = reader_of(buf_span(&game->nonces));
    while (reader_more(&reader)) {
        bool same_key = span_equal(read_block(&reader, 1), key);
        promise(game, !span_equal(read_block(&reader, 1), nonce) || !same_key,
                "no key and nonce seal twice");
    }
    buf_put_block(&game->nonces, 1, key);
    buf_put_block(&game->nonces, 1, nonce);
    game->tally->nonces++;
}

/* ---- Integrity ---- */

/* Appends all of `part` that is sealed, or could pass for that. Each head leaves a mark, since it
 * matters which one a field was in. */
static void take_sealed(const struct game *game, enum direction direction, const struct part *part,
                        struct buf *out)
{
    if (part->type == PART_DATA) {
        if (site_seals_body(game, direction))
            buf_put(out, part->payload);
        return;
    }
    buf_put_text(out, part->type == PART_HEAD ? "[]" : "");
    struct reader reader = reader_of(part->payload);
    for (struct field field; fields_next(&reader, &field);)
        if (field_looks_sealed(game, direction, field.name))
            fields_add(out, field.name, field.value);
}

void seal_oracle_send(struct game *game, struct story *story, enum direction direction,
                      const struct part *part)
{
    if (!game->seals)
        return;
    take_sealed(game, direction, part, &story->sent[direction].sealed);
    if (part->type != PART_DATA) {
        trace_fields(game, direction, part->payload);
        return;
    }
    add_trace(game, TRACE_DATA, site_seals_body(game, direction), part->payload);
    add_hash(game, TRACE_DATA_HASH, site_seals_body(game, direction), part->payload);
}

static struct buf pseudo_fields(struct span list)
{
    struct buf found = {0};
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (span_starts(field.name, ":"))
            fields_add(&found, field.name, field.value);
    return found;
}

static void check_target(const struct game *game, const struct story *story, struct span head)
{
    struct buf sent = pseudo_fields(buf_span(&story->sent[DIRECTION_REQUEST].head));
    struct buf given = pseudo_fields(head);
    promise(game, span_equal(buf_span(&sent), buf_span(&given)),
            "a request with seals keeps its pseudo-fields");
    buf_clear(&sent);
    buf_clear(&given);
}

/* An answer's length is its own. */
static void check_answer(struct game *game, const struct story *story, const struct part *part,
                         size_t responder)
{
    struct reader reader = reader_of(part->type == PART_DATA ? span_of(NULL, 0) : part->payload);
    for (struct field field; fields_next(&reader, &field);)
        promise(game,
                !field_looks_sealed(game, DIRECTION_RESPONSE, field.name) ||
                    span_starts(field.name, "content"),
                "a middlebox's answer holds no sealed name");
    if (!is_dishonest(game, responder))
        check_target(game, story, buf_span(&story->shown[responder]));
    game->tally->sealed_answers += part->end;
}

void seal_oracle_release(struct game *game, struct story *story, enum direction direction,
                         const struct part *part, const struct findings *findings)
{
    if (!game->seals)
        return;
    if (direction == DIRECTION_RESPONSE && findings->has_source && findings->source != game->last) {
        check_answer(game, story, part, findings->source);
        return;
    }
    if (direction == DIRECTION_REQUEST && part->type == PART_HEAD)
        check_target(game, story, part->payload);
    struct buf *released = &story->released[direction].sealed;
    struct span sent = buf_span(&story->sent[direction].sealed);
    take_sealed(game, direction, part, released);
    promise(game,
            span_equal(buf_span(released), part->end ? sent : span_first(sent, buf_len(released))),
            "a sealed part is released as it was sent");
    game->tally->sealed_responses += direction == DIRECTION_RESPONSE && part->end;
}

/* ---- Refusals ---- */

/* A refusal counts for a move only in a game that had no other. */
void seal_oracle_refusal(struct game *game, const struct error *error)
{
    if (!game->seals)
        return;
    add_trace(game, TRACE_NOTICE, false, span_text(error->message));
    for (enum seal_move move = 0; move < SEAL_MOVES; move++)
        for (size_t hidden = 0; hidden < 2; hidden++)
            game->tally->seal_moves_refused[move][hidden] +=
                game->moves && game->seal_moves[move][hidden] == game->moves;
}
