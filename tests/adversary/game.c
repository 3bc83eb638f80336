#include "adversary/game.h"

#include <stdio.h>

#include "adversary/coalition.h"
#include "adversary/honest.h"
#include "adversary/oracle.h"
#include "adversary/seal_oracle.h"
#include "adversary/sealed.h"
#include "adversary/wiretap.h"
#include "common/base/fields.h"
#include "common/base/text.h"
#include "support/talk.h"

enum {
    ROUNDS_MAX = 8, /* there and back; two suffice unless a cheat waits */
    SHOWN_MAX = 120,
};

size_t choose(struct game *game, size_t count)
{
    size_t value = 0;
    for (size_t range = 1; range < count && game->choices.len; range <<= 8) {
        value = value << 8 | game->choices.data[0];
        game->choices = span_after(game->choices, 1);
    }
    return value % count;
}

size_t choose_aside(struct game *game, uint8_t count)
{
    return game->choices.len ? game->choices.data[--game->choices.len] % count : 0;
}

void game_note(struct game *game, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buf_put_text(&game->diary, text);
}

void game_note_part(struct game *game, const struct part *part)
{
    struct buf shown = {0};
    char text[4 * SHOWN_MAX];
    if (part->type == PART_RECEIPT)
        buf_put_text(&shown, "a receipt");
    else
        talk_show(&shown, part);
    game_note(game, "%s\n",
              text_printable(span_first(buf_span(&shown), SHOWN_MAX), text, sizeof text));
    buf_clear(&shown);
}

void message_take(struct message *message, const struct part *part)
{
    struct span status;
    if (part->type == PART_RECEIPT)
        return;
    if (part->type == PART_HEAD && fields_find(part->payload, ":status", &status) &&
        span_starts(status, "1") && !span_is(status, "101")) {
        message->has_interim = true;
        return;
    }
    message->has_head |= part->type == PART_HEAD;
    message->ended |= part->end;
    buf_put(part->type == PART_HEAD   ? &message->head
            : part->type == PART_DATA ? &message->body
                                      : &message->trailers,
            part->payload);
}

const uint8_t *find_word(struct span text, const char *word)
{
    return text.len ? memmem(text.data, text.len, word, strlen(word)) : NULL;
}

/* Not by memmem(), for which a sanitizer checks all the rest of the text each time. */
void redact(struct span text, struct buf *out)
{
    size_t copied = 0, len = strlen("secret");
    for (size_t at = 0; at + len <= text.len; at++) {
        if (text.data[at] != 's' || memcmp(text.data + at, "secret", len) != 0)
            continue;
        buf_put(out, span_after(span_first(text, at), copied));
        buf_put_text(out, "[removed]");
        copied = at + len;
    }
    buf_put(out, span_after(text, copied));
}

static void message_clear(struct message *message)
{
    buf_clear(&message->head);
    buf_clear(&message->body);
    buf_clear(&message->trailers);
    buf_clear(&message->sealed);
}

static void story_clear(struct story *story)
{
    for (size_t i = 0; i < COUNT_OF(story->sent); i++) {
        message_clear(&story->sent[i]);
        message_clear(&story->released[i]);
    }
    for (size_t i = 0; i < POSITIONS; i++) {
        message_clear(&story->answers[i]);
        buf_clear(&story->shown[i]);
        message_clear(&story->relayed[i][DIRECTION_REQUEST]);
        message_clear(&story->relayed[i][DIRECTION_RESPONSE]);
        buf_clear(&story->sightings[i].body);
    }
}

/* The honest parties do all that they can before each cheat has its turn. */
static void play_exchanges(struct game *game)
{
    struct pipe *toward_client[POSITIONS] = {0}, *toward_server[POSITIONS] = {0};
    for (size_t i = 0; i < game->last; i++) {
        wire_pair(&toward_server[i], &toward_client[i + 1]);
        if (!game->seals)
            continue;
        toward_server[i] = wiretap_pipe(toward_server[i], &game->wires[2 * i]);
        toward_client[i + 1] = wiretap_pipe(toward_client[i + 1], &game->wires[2 * i + 1]);
    }
    wiretap_cipher(game);
    struct honest *honest = honest_start(game, toward_client, toward_server);
    struct coalition *coalition = coalition_start(game, toward_client, toward_server);
    bool acted = true;
    for (size_t round = 0; acted && round < ROUNDS_MAX; round++) {
        acted = false;
        for (size_t turn = 1; turn + 1 < 2 * game->last; turn++) {
            size_t position = turn < game->last ? turn : 2 * game->last - 1 - turn;
            if (!is_dishonest(game, position))
                continue;
            honest_run(honest);
            acted |= coalition_act(coalition, position);
        }
    }
    honest_run(honest);
    oracle_conclude(game);
    coalition_free(coalition);
    honest_free(honest);
    wire_settle();
    wiretap_cipher(NULL);
    seal_oracle_conclude(game);
}

void game_play(struct span choices, struct tally *tally)
{
    struct game game = {.choices = choices, .tally = tally};
    sealed_choose(&game);
    cast_choose(&game);
    pooling_choose(&game);
    if (handshake_play(&game))
        play_exchanges(&game);
    tally->games++;
    tally->pooled_games += game.seen_pooled;
    tally->sealed_games += game.seals != 0;
    tally->moves += game.moves;
    for (size_t i = 0; i < COUNT_OF(game.stories); i++)
        story_clear(&game.stories[i]);
    parties_clear(&game.parties);
    for (size_t i = 0; i < COUNT_OF(game.wires); i++)
        buf_clear(&game.wires[i]);
    buf_clear(&game.seal_list);
    buf_clear(&game.traces);
    buf_clear(&game.nonces);
    buf_clear(&game.diary);
}
