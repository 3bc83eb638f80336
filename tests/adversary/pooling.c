/* Pooled segments as the audit sees them: both ends report the segment as shared, under a binding
 * made from the product's context. A hash stands in for the TLS exporter. */
#include <openssl/sha.h>

#include "adversary/game.h"
#include "common/audit/handshake/keys.h"

enum {
    STREAM = 5
};

/* Without a `hello` the context is empty. */
static void export_binding(size_t segment, const struct hello *hello, uint32_t stream,
                           uint8_t binding[BINDING_SIZE])
{
    struct buf input = {0};
    struct error error;
    buf_put_uint(&input, 1, segment);
    assert_true(!hello || pooled_binding_context(&input, hello, stream, &error));
    SHA256(buf_span(&input).data, buf_len(&input), binding);
    buf_clear(&input);
}

/* Half of the games pool any of the segments that a middlebox opens. */
void pooling_choose(struct game *game)
{
    if (!choose_aside(game, 2))
        return;
    game->pooled = (uint32_t)(1 + choose_aside(game, (uint8_t)((1U << (game->last - 1)) - 1))) << 1;
    game->parties.relays_take_pooled = game->parties.server_policy.takes_pooled = true;
    game_note(game, "the segments 0x%x are pooled\n", game->pooled);
}

void pooling_bind(struct game *game, const struct hello *hellos)
{
    struct parties *parties = &game->parties;
    for (size_t i = 0; i < game->last; i++) {
        if (!is_pooled(game, i))
            continue;
        parties->near[i].shared = true;
        export_binding(i, &hellos[i], STREAM, parties->near[i].binding);
        parties->far[i] = parties->near[i];
    }
}

void pooling_lie(struct game *game, size_t position, const struct hello *hellos)
{
    struct parties *parties = &game->parties;
    size_t segment = position - choose_aside(game, 2);
    struct tls_params *report = &(segment == position ? parties->near : parties->far)[segment];
    enum lie lie = is_pooled(game, segment) ? (enum lie)choose_aside(game, LIES) : LIE_SHARING;
    struct hello hello = hellos[segment];
    hello.nonce[1] ^= lie == LIE_OTHER_HELLO;
    if (lie == LIE_SHARING)
        report->shared = !is_pooled(game, segment);
    else
        export_binding(segment, lie == LIE_WHOLE_CONNECTION ? NULL : &hello,
                       lie == LIE_OTHER_STREAM ? STREAM + 2 : STREAM, report->binding);
    game->lied_about |= 1U << segment;
    game->lies |= 1U << lie;
    game_note(game, "  tells lie %d of the segment after position %zu\n", lie, segment);

    /* A cheat at the other end, which has yet to attest, may say the same. */
    if (segment < position && is_dishonest(game, segment) && choose_aside(game, 2))
        parties->near[segment] = *report;
}
