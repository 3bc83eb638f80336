/* Plays seeded games: adversary [COUNT [FIRST-SEED [PROMISE]]]. A broken promise aborts it. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "adversary/seal_moves.h"
#include "support/wire.h"

enum {
    GAMES = 5000,
    CHOICES = 1024,
    HANDSHAKE_CHECKS = 5, /* so many come first in was_thorough() */
};

static char playing[64];

static void name_the_seed(int number)
{
    (void)number;
    _exit(write(STDERR_FILENO, playing, strlen(playing)) < 0 ? 2 : 1);
}

static void play(uint64_t seed, struct tally *tally)
{
    snprintf(playing, sizeof playing, "to see it again: adversary 1 %" PRIu64 "\n", seed);
    uint8_t choices[CHOICES];
    for (size_t i = 0; i < sizeof choices; i++)
        choices[i] = (uint8_t)random_below(&seed, 256);
    game_play(span_of(choices, sizeof choices), tally);
}

static bool tried_seals(const struct tally *tally)
{
    printf("%u games had seals; accepted in them: %u responses, %u answers\n", tally->sealed_games,
           tally->sealed_responses, tally->sealed_answers);
    printf("%u nonces were used once, and %u traces of sealed parts were on no wire\n",
           tally->nonces, tally->traces_hidden);
    bool thorough =
        tally->sealed_responses && tally->sealed_answers && tally->nonces && tally->traces_hidden;
    for (enum trace kind = 0; kind < TRACES; kind++) {
        printf("trace %d of what is not sealed was found %u times\n", kind,
               tally->traces_found[kind]);
        thorough &= tally->traces_found[kind] > 0;
    }
    printf("moves against seals, and refusals of that move alone; open, and then hidden:\n");
    for (enum seal_move move = 0; move < SEAL_MOVES; move++) {
        const unsigned *made = tally->seal_moves[move], *refused = tally->seal_moves_refused[move];
        printf("%8u %8u %8u %8u %s\n", made[0], refused[0], made[1], refused[1],
               seal_move_names[move]);
        thorough &= refused[0] && refused[1];
    }
    return thorough;
}

/* So many games that none of these came up would prove nothing. */
static bool was_thorough(const struct tally *tally)
{
    static const enum check checks[] = {CHECK_ORIGIN_CERTIFICATE, CHECK_MIDDLEBOX_CERTIFICATE,
                                        CHECK_ATTESTATION,        CHECK_CONFIRM,
                                        CHECK_SEGMENT_REPORT,     CHECK_RECORD_FORMAT,
                                        CHECK_RECORD_TAG,         CHECK_RECORD_DIGEST,
                                        CHECK_RECORD_SOURCE,      CHECK_RECORD_ORDER,
                                        CHECK_PERMISSION,         CHECK_READ_ONLY,
                                        CHECK_TRUNCATED};
    printf("%u games, %u moves; %u games without one; accepted of cheats: %u changes, %u answers\n",
           tally->games, tally->moves, tally->untouched, tally->changes_accepted,
           tally->answers_accepted);
    bool thorough =
        tally->untouched && tally->changes_accepted && tally->answers_accepted && tally->witnesses;
    for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++) {
        printf("accepted of inspectors, for a %s: %u answers, %u rewrites\n", direction_name(way),
               tally->inspectors_answers[way], tally->rewrites[way]);
        thorough &= tally->inspectors_answers[way] && tally->rewrites[way];
    }
    printf("%u inspectors were witnesses\n", tally->witnesses);
    printf("%u games got past the handshake on a pooled segment; %u lies between cheats stood\n",
           tally->pooled_games, tally->lies_agreed);
    thorough &= tally->pooled_games > tally->games / 4 && tally->lies_agreed;
    for (enum lie lie = 0; lie < LIES; lie++) {
        printf("lie %d about pooling was refused %u times\n", lie, tally->lies_refused[lie]);
        thorough &= tally->lies_refused[lie] > 0;
    }
    printf("refusals, and those in such games:\n");
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        unsigned all = tally->refusals[checks[i]], pooled = tally->pooled_refusals[checks[i]];
        printf("%8u %8u %s\n", all, pooled, check_name(checks[i]));
        thorough &= all > pooled && (i < HANDSHAKE_CHECKS || pooled);
    }
    thorough &= tried_seals(tally);
    return thorough || tally->games < GAMES;
}

int main(int argc, char **argv)
{
    uint64_t count = GAMES, first = 1;
    if (argc > 4 || (argc > 1 && !span_to_number(span_text(argv[1]), &count)) ||
        (argc > 2 && !span_to_number(span_text(argv[2]), &first))) {
        fputs("usage: adversary [COUNT [FIRST-SEED [PROMISE]]]\n", stderr);
        return 2;
    }
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGABRT, name_the_seed);
    signal(SIGPIPE, SIG_IGN);
    struct tally tally = {.sought = argc > 3 ? argv[3] : NULL};
    cast_open();
    assert_int_equal(wire_setup(NULL), 0);
    for (uint64_t i = 0; i < count; i++)
        play(first + i, &tally);
    wire_teardown(NULL);
    cast_close();
    return was_thorough(&tally) ? 0 : 1;
}
