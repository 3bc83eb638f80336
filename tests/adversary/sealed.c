#include "adversary/sealed.h"

#include <ctype.h>

#define LENGTH "content-length"

/* By bit of a game's `seals`. */
static const struct {
    const char *part;
    enum direction direction;
    const char *field;
} sealable[] = {
    {"request-header:x-token", DIRECTION_REQUEST, "x-token"},
    {"request-header:cookie", DIRECTION_REQUEST, "cookie"},
    {"request-body", DIRECTION_REQUEST, LENGTH},
    {"response-header:x-token", DIRECTION_RESPONSE, "x-token"},
    {"response-header:set-cookie", DIRECTION_RESPONSE, "set-cookie"},
    {"response-body", DIRECTION_RESPONSE, LENGTH},
};

enum {
    SEALABLE = COUNT_OF(sealable)
};

void sealed_choose(struct game *game)
{
    struct span choices = game->choices;
    if (!choices.len || choices.data[choices.len / 2] % 3 != 2)
        return;
    game->seals = 1 + (unsigned)choose(game, (1U << SEALABLE) - 1);
    for (size_t i = 0; i < SEALABLE; i++) {
        if (!(game->seals >> i & 1))
            continue;
        buf_put_block(&game->seal_list, 1, span_text(sealable[i].part));
        game_note(game, "the site seals %s\n", sealable[i].part);
    }
}

static bool is_listed(const struct game *game, size_t index, enum direction direction)
{
    return game->seals >> index & 1 && sealable[index].direction == direction;
}

bool site_seals_field(const struct game *game, enum direction direction, struct span name)
{
    for (size_t i = 0; i < SEALABLE; i++)
        if (is_listed(game, i, direction) && span_is(name, sealable[i].field))
            return true;
    return false;
}

bool site_seals_body(const struct game *game, enum direction direction)
{
    return site_seals_field(game, direction, span_text(LENGTH));
}

bool field_looks_sealed(const struct game *game, enum direction direction, struct span name)
{
    uint8_t dashed[32];
    name = span_first(name, sizeof dashed);
    for (size_t i = 0; i < name.len; i++)
        dashed[i] = isalnum(name.data[i]) ? name.data[i] : '-';
    return site_seals_field(game, direction, span_of(dashed, name.len));
}

const char *choose_sealed_name(struct game *game, enum direction direction)
{
    const char *names[SEALABLE];
    size_t count = 0;
    for (size_t i = 0; i < SEALABLE; i++)
        if (is_listed(game, i, direction))
            names[count++] = sealable[i].field;
    return count ? names[choose(game, count)] : NULL;
}
