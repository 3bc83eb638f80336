#include "adversary/game.h"
#include "adversary/oracle.h"
#include "adversary/seal_moves.h"
#include "common/audit/handshake/message.h"

enum plot {
    PLOT_NONE,
    PLOT_ALTER_HELLO,
    PLOT_FLIP_BEFORE_SIGNING, /* a bit of the attestations that it was given */
    PLOT_FLIP_AFTER_SIGNING,
    PLOT_MISREPORT,
    PLOT_HIDE,         /* it adds no attestation */
    PLOT_IMPERSONATE,  /* it attests under another's name */
    PLOT_FLIP_CONFIRM, /* which the next cheat puts right */
    PLOTS,
    PLOT_LIE_OF_POOLING = PLOTS, /* chosen aside */
    PLOT_STRIP_LIST,             /* these four only against seals */
    PLOT_SHORTEN_LIST,
    PLOT_UNANNOUNCE,
    PLOT_UNANNOUNCE_SIGNED,
};

static void flip_bit(struct game *game, struct buf *message)
{
    /* Confirm ends in what its sender says of itself, which is little. */
    size_t body = buf_len(message) - MESSAGE_HEADER_SIZE;
    size_t back = choose(game, choose(game, 2) ? body : 40);
    message->data[message->end - 1 - back] ^= (uint8_t)(1U << choose(game, 8));
    game_note(game, "  flips a bit %zu bytes from the end\n", back);
}

static void alter_hello(struct game *game, struct hello *hello)
{
    size_t what = choose(game, 3);
    if (what == 0)
        hello->flags ^= FLAG_WITNESS;
    else
        (what == 1 ? hello->nonce : hello->share)[0] ^= 1;
}

/* A cheat passes on even what it could not attest to. */
static void attest_dishonestly(struct game *game, size_t position, enum plot plot)
{
    struct parties *parties = &game->parties;
    const struct credential *own = parties->credentials[position];
    if (plot == PLOT_FLIP_BEFORE_SIGNING)
        flip_bit(game, &parties->attestations);
    if (plot == PLOT_STRIP_LIST || plot == PLOT_SHORTEN_LIST)
        seal_move_strip_list(game, position, plot == PLOT_SHORTEN_LIST);
    if (plot == PLOT_UNANNOUNCE) {
        seal_move_unannounce(game, position, false);
        return;
    }
    if (plot == PLOT_MISREPORT)
        (choose(game, 2) ? &parties->near[position] : &parties->far[position - 1])->binding[0] ^= 1;
    if (plot == PLOT_IMPERSONATE)
        parties->credentials[position] = cast_impostor(1 + choose(game, game->last - 1));
    struct buf given = {0};
    buf_put(&given, buf_span(&parties->attestations));
    if (plot != PLOT_HIDE && !parties_attest_at(parties, position))
        parties->attestations = buf_take(&given);
    buf_clear(&given);
    parties->credentials[position] = own;
    if (plot == PLOT_UNANNOUNCE_SIGNED)
        seal_move_unannounce(game, position, true);
    if (plot == PLOT_FLIP_AFTER_SIGNING)
        flip_bit(game, &parties->attestations);
}

static bool attest(struct game *game, const enum plot *plots)
{
    struct parties *parties = &game->parties;
    struct hello hellos[POSITIONS] = {parties->hello}; /* as each party sends it on */
    for (size_t i = 1; i <= game->last; i++) {
        hellos[i] = hellos[i - 1];
        if (plots[i] == PLOT_ALTER_HELLO)
            alter_hello(game, &hellos[i]);
    }
    pooling_bind(game, hellos);
    parties->server = server_handshake_attest(
        &parties->ephemerals[game->last], parties->credentials[game->last], &hellos[game->last],
        &parties->server_policy, &parties->far[game->last - 1], NULL, &parties->attestations,
        &parties->error);
    assert_non_null(parties->server);
    for (size_t i = game->last - 1; i > 0; i--) {
        parties->hello = hellos[i - 1];
        if (plots[i] == PLOT_LIE_OF_POOLING)
            pooling_lie(game, i, hellos);
        if (is_dishonest(game, i))
            attest_dishonestly(game, i, plots[i]);
        else if (!parties_attest_at(parties, i))
            return false;
    }
    return true;
}

static bool relay_confirm(struct game *game, const enum plot *plots)
{
    struct parties *parties = &game->parties;
    struct buf truth = {0};
    buf_put(&truth, buf_span(&parties->confirm));
    bool ok = true;
    for (size_t i = 1; ok && i < game->last; i++) {
        if (is_dishonest(game, i)) {
            buf_clear(&parties->confirm);
            buf_put(&parties->confirm, buf_span(&truth));
        }
        ok = parties->middleboxes[i] &&
             middlebox_handshake_finish(parties->middleboxes[i], buf_span(&parties->confirm), NULL,
                                        &parties->outcomes[i], time(NULL), &parties->error);
        if (plots[i] == PLOT_FLIP_CONFIRM)
            flip_bit(game, &parties->confirm);
    }
    buf_clear(&truth);
    return ok;
}

bool handshake_play(struct game *game)
{
    struct parties *parties = &game->parties;
    enum plot plots[POSITIONS] = {PLOT_NONE};
    bool plotted = choose(game, 8) == 7;
    for (size_t i = 1; plotted && i < game->last; i++) {
        if (!is_dishonest(game, i))
            continue;
        plots[i] = (enum plot)choose(game, PLOTS);
        if (game->pooled && choose_aside(game, 2))
            plots[i] = PLOT_LIE_OF_POOLING;
        if (plots[i]) {
            game->moves++;
            game_note(game, "m%zu has plot %d for the handshake\n", i, plots[i]);
        }
    }

    /* One plot at a time, since these need attestations that can be read. */
    size_t plotter = game->seals && !plotted ? choose(game, 16) : 0;
    if (plotter < game->last && is_dishonest(game, plotter))
        plots[plotter] = (enum plot)(PLOT_STRIP_LIST + choose(game, 4));

    /* What a middlebox refuses reaches the ends only as a hint, of which nothing is promised. */
    assert_true(parties_greet(parties));
    if (!attest(game, plots))
        return oracle_stopped(game);
    bool confirmed = parties_confirm(parties);
    oracle_path(game, 0, client_handshake_path(parties->client),
                confirmed ? NULL : &parties->error);
    if (!confirmed || !relay_confirm(game, plots))
        return oracle_stopped(game);
    bool accepted = parties_accept(parties);
    oracle_path(game, game->last, server_handshake_path(parties->server),
                accepted ? NULL : &parties->error);
    return accepted || oracle_stopped(game);
}
