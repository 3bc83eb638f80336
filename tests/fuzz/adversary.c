/* The games of tests/adversary, with the fuzzer making the choices. */
#include <signal.h>
#include <stdlib.h>

#include "adversary/game.h"
#include "fuzz/harness/fuzz.h"
#include "support/wire.h"

enum {
    SEEDS = 64,
    SEED_SIZE = 128,
};

void fuzz_start(void)
{
    signal(SIGPIPE, SIG_IGN);
    cast_open();
    atexit(cast_close);
    assert_int_equal(wire_setup(NULL), 0);
    uint64_t state = 1;
    for (size_t seed = 0; seed < SEEDS; seed++) {
        uint8_t choices[SEED_SIZE];
        for (size_t i = 0; i < sizeof choices; i++)
            choices[i] = (uint8_t)random_below(&state, 256);
        fuzz_seed(choices[0], span_of(choices + 1, sizeof choices - 1));
    }
}

void fuzz_run(struct span input)
{
    struct tally ignored = {0};
    game_play(input, &ignored);
}
