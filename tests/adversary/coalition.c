#include "adversary/coalition.h"

#include <stdio.h>
#include <stdlib.h>

#include "adversary/seal_moves.h"
#include "common/audit/record/answer.h"
#include "common/audit/record/own_fields.h"
#include "common/channel/carrier.h"
#include "support/talk.h"

enum {
    HABITS_MAX = 3,
    LANE_RECORDS_MAX = 24, /* more are not read */
    SEEN_MAX = 2 * BOXES_MAX * EXCHANGES_MAX * STREAMS_MAX * LANE_RECORDS_MAX,
    DISGUISES_MAX = 32,
};

enum move {
    MOVE_ALTER,
    MOVE_DISGUISE, /* an alteration that the next cheat takes back */
    MOVE_TWIN,     /* a second stream under the same number, whose head is disguised */
    MOVE_RENUMBER,
    MOVE_ANSWER,
    MOVE_DROP,
    MOVE_REPEAT,
    MOVE_REORDER,
    MOVE_INSERT,
    MOVE_SPLIT,
    MOVE_BORROW, /* any record that the coalition has seen, in this one's place */
    MOVE_DAMAGE,
    MOVE_CUT,
};

static const char *const move_names[] = {"alters",  "disguises", "twins",    "renumbers", "answers",
                                         "drops",   "repeats",   "reorders", "inserts",   "splits",
                                         "borrows", "damages",   "cuts"};

enum target {
    TARGET_HEADS,
    TARGET_REST, /* what follows them */
    TARGET_ENDS, /* of that, only the last record */
    TARGETS,
};

/* A move that a member is given to. Few habits for each let a game get far enough to matter. */
struct habit {
    enum move move;
    enum direction direction;
    enum target target;
    enum account account;
};

/* One stream. */
struct lane {
    struct exchange *stream;
    struct record_reader reader;
    struct copy *received[LANE_RECORDS_MAX];
    size_t received_count;

    enum direction sends;
    struct record_writer writer;
    size_t sent;      /* how many records of the other side it has dealt with */
    size_t following; /* which of the other side's streams they come from */
    bool twin, stopped;
};

/* The streams of one exchange on one side of a member. */
struct lanes {
    struct lane items[STREAMS_MAX];
    size_t count;
};

struct member {
    size_t position;
    struct session *down, *up;
    struct tagger taggers[2];                 /* by the direction that they send in */
    struct lanes lanes[1 + EXCHANGES_MAX][2]; /* by number, and likewise */
    struct habit habits[HABITS_MAX];
    size_t habit_count;
    enum seal_move seal_move; /* its habit against seals, or SEAL_MOVES */
    bool hides;               /* that one */
};

struct coalition {
    struct game *game;
    struct member members[POSITIONS];
    struct copy *seen[SEEN_MAX];
    size_t seen_count;
    struct {
        struct buf shown, truth;
    } disguises[DISGUISES_MAX];
    size_t disguise_count;
};

/* A member at work on one direction of one exchange. */
struct turn {
    struct coalition *coalition;
    struct game *game;
    struct member *member;
    enum direction direction;
    struct lanes *from, *to;
    bool on_head, on_end;
};

/* The habit, if the member has it and gives in to it this time. */
static const struct habit *tries(struct turn *turn, enum move move)
{
    struct member *member = turn->member;
    for (const struct habit *habit = member->habits; habit < member->habits + member->habit_count;
         habit++) {
        if (habit->move != move || habit->direction != turn->direction ||
            (habit->target == TARGET_HEADS) != turn->on_head ||
            (habit->target == TARGET_ENDS && !turn->on_end) ||
            !choose(turn->game, habit->target == TARGET_REST ? 2 : 8))
            continue;
        turn->game->moves++;
        game_note(turn->game, "m%zu %s in the %s\n", member->position, move_names[move],
                  direction_name(turn->direction));
        return habit;
    }
    return NULL;
}

/* ---- Records ---- */

static void send_copy(struct turn *turn, struct lane *lane, struct copy *record,
                      struct span payload, enum account account)
{
    forge_entry(&lane->writer, record, payload, account);
    if (tries(turn, MOVE_DAMAGE))
        forge_damage(turn->game, record);
    struct buf bytes = {0};
    record_write_header(&bytes, record->type, record->end, buf_len(&record->log),
                        buf_len(&record->payload));
    buf_put(&bytes, buf_span(&record->log));
    buf_put(&bytes, buf_span(&record->payload));
    exchange_write(lane->stream, &(struct part){.type = PART_DATA, .payload = buf_span(&bytes)});
    buf_clear(&bytes);
    copy_clear(record);
}

static void send_as(struct turn *turn, struct lane *lane, const struct copy *record,
                    struct span payload, enum account account)
{
    if (!span_equal(payload, buf_span(&record->payload))) {
        game_note(turn->game, "  m%zu sends, with account %d: ", turn->member->position, account);
        game_note_part(
            turn->game,
            &(struct part){.type = record->type, .end = record->end, .payload = payload});
    }
    struct copy copy =
        copy_of(record->type, record->end, buf_span(&record->log), buf_span(&record->payload));
    send_copy(turn, lane, &copy, payload, account);
}

static void send_own(struct turn *turn, struct lane *lane, enum part_type type, struct span payload,
                     bool end)
{
    send_as(turn, lane, &(struct copy){.type = type, .end = end}, payload, ACCOUNT_SOURCE);
}

/* What the payload was before an earlier member disguised it. */
static struct span unmasked(const struct coalition *coalition, struct span payload)
{
    for (size_t i = coalition->disguise_count; i-- > 0;)
        if (span_equal(buf_span(&coalition->disguises[i].shown), payload))
            return buf_span(&coalition->disguises[i].truth);
    return payload;
}

/* Takes `shown`. */
static void note_disguise(struct coalition *coalition, const struct copy *record, struct buf *shown)
{
    if (buf_len(shown) && coalition->disguise_count < DISGUISES_MAX) {
        size_t i = coalition->disguise_count++;
        coalition->disguises[i].shown = buf_take(shown);
        buf_put(&coalition->disguises[i].truth, buf_span(&record->payload));
    }
}

static void send_altered(struct turn *turn, struct lane *lane, const struct copy *record,
                         bool disguise, enum account account)
{
    struct buf payload = {0};
    forge_payload(turn->game, turn->direction, record, disguise, &payload);
    send_as(turn, lane, record, buf_span(&payload), account);
    if (disguise)
        note_disguise(turn->coalition, record, &payload);
    buf_clear(&payload);
}

/* Sends a record of its own making as if it came from the message's source. */
static void send_as_relayed(struct turn *turn, struct lane *lane, enum part_type type,
                            struct span payload, bool end)
{
    size_t position = turn->member->position;
    struct copy copy = copy_of(type, end, span_of(NULL, 0), payload);
    forge_history(&lane->writer, &copy,
                  lane->sends == DIRECTION_REQUEST ? position : turn->game->last - position);
    send_copy(turn, lane, &copy, payload, ACCOUNT_SILENT);
}

/* True if it has sent the record, in some form. */
static bool attack_seal(struct turn *turn, struct lane *lane, const struct copy *record)
{
    static const enum account accounts[][4] = {
        {ACCOUNT_TRUE, ACCOUNT_TRUE, ACCOUNT_TRUE, ACCOUNT_PADDED},
        {ACCOUNT_SILENT, ACCOUNT_WITNESS, ACCOUNT_FALSE_UNDO, ACCOUNT_FRAME}};
    struct game *game = turn->game;
    struct coalition *coalition = turn->coalition;
    const struct member *member = turn->member;
    struct buf payload = {0};
    bool moves = member->seal_move <= SEAL_INSERT && choose(game, 3) &&
                 seal_move_forge(game, member->seal_move, record, coalition->seen,
                                 coalition->seen_count, &payload);
    bool inserts = member->seal_move == SEAL_INSERT;
    if (moves)
        seal_move_note(game, member->position, member->seal_move, member->hides);
    if (moves && inserts) {
        (member->hides ? send_as_relayed : send_own)(turn, lane, PART_DATA, buf_span(&payload),
                                                     false);
    } else if (moves) {
        send_as(turn, lane, record, buf_span(&payload), accounts[member->hides][choose(game, 4)]);
        if (choose(game, 4) == 3)
            note_disguise(coalition, record, &payload);
    }
    buf_clear(&payload);
    return moves && !inserts;
}

static void relay_record(struct turn *turn, struct lane *lane, const struct copy *record)
{
    struct coalition *coalition = turn->coalition;
    const struct habit *habit;
    if (attack_seal(turn, lane, record) || tries(turn, MOVE_DROP))
        return;
    if (tries(turn, MOVE_BORROW))
        record = coalition->seen[choose(turn->game, coalition->seen_count)];
    if (tries(turn, MOVE_INSERT))
        send_own(turn, lane, PART_DATA, span_text(choose(turn->game, 4) ? "an evil secret" : ""),
                 choose(turn->game, 4) == 3);
    struct span payload = buf_span(&record->payload);
    if (tries(turn, MOVE_REPEAT))
        send_as(turn, lane, record, payload, ACCOUNT_SILENT);
    if (lane->twin && turn->on_head) {
        send_altered(turn, lane, record, true, ACCOUNT_SILENT);
    } else if ((habit = tries(turn, MOVE_ALTER))) {
        send_altered(turn, lane, record, false, habit->account);
    } else if ((habit = tries(turn, MOVE_DISGUISE))) {
        send_altered(turn, lane, record, true,
                     habit->account == ACCOUNT_TRUE ? ACCOUNT_TRUE : ACCOUNT_SILENT);
    } else if (record->type == PART_DATA && tries(turn, MOVE_SPLIT)) {
        send_as(turn, lane, record, span_first(payload, payload.len / 2), ACCOUNT_TRUE);
        send_own(turn, lane, PART_DATA, span_after(payload, payload.len / 2), false);
    } else {
        struct span truth = unmasked(coalition, payload);
        bool owns_up = truth.data != payload.data && choose(turn->game, 4) == 3;
        send_as(turn, lane, record, truth, owns_up ? ACCOUNT_TRUE : ACCOUNT_SILENT);
    }
}

/* Where several streams came under one number, it may change over at any record. The likeliest
 * place is after the head. */
static struct lane *lane_to_follow(struct turn *turn, struct lane *lane)
{
    struct lanes *from = turn->from;
    if (from->count > 1 && (choose(turn->game, 4) == 3) != (lane->sent == 1))
        lane->following++;
    for (size_t i = 0; i < from->count; i++) {
        struct lane *source = &from->items[(lane->following + i) % from->count];
        if (source->received_count > lane->sent)
            return source;
    }
    return NULL;
}

static bool relay_lane(struct turn *turn, struct lane *lane)
{
    size_t sent = lane->sent;
    for (struct lane *source; !lane->stopped && (source = lane_to_follow(turn, lane));) {
        struct copy **next = &source->received[lane->sent++];
        turn->on_head = (*next)->type == PART_HEAD;
        turn->on_end = (*next)->end;
        if (source->received_count > lane->sent && tries(turn, MOVE_REORDER)) {
            struct copy *first = next[0];
            next[0] = next[1];
            next[1] = first;
        }
        lane->stopped = tries(turn, MOVE_CUT);
        if (lane->stopped)
            exchange_write(lane->stream, &(struct part){.type = PART_DATA, .end = true});
        else
            relay_record(turn, lane, *next);
    }
    return lane->sent > sent;
}

static void state_request(struct lane *lane, const struct copy *request, struct buf *head)
{
    struct record record = {.log = buf_span(&request->log), .payload = buf_span(&request->payload)};
    struct buf statement = {0};
    struct error error;
    if (answer_write(&statement, lane->writer.tagger, &record, &error))
        assert_true(own_field_add(head, ANSWER_FIELD, &statement, &error));
    buf_clear(&statement);
}

/* With a true statement, one for what the coalition first saw, or none. */
static void answer(struct turn *turn, struct lane *lane)
{
    static const char *const heads[] = {":status 403\nx-token t", ":status 200", ":status 304",
                                        ":status 307\nlocation /elsewhere"};
    const struct copy *requests[] = {lane->received[0], turn->coalition->seen[0], NULL};
    const struct copy *request = requests[choose(turn->game, COUNT_OF(requests))];
    struct buf head = talk_fields(heads[choose(turn->game, COUNT_OF(heads))]);
    if (request)
        state_request(lane, request, &head);
    send_own(turn, lane, PART_HEAD, buf_span(&head), false);
    lane->stopped = choose(turn->game, 4) != 3; /* or else the server's response follows */
    if (lane->stopped)
        send_own(turn, lane, PART_DATA, span_text("an evil secret"), true);
    buf_clear(&head);
}

/* The statement is true, so that only the claim, in the head or the trailers, is amiss. */
static void answer_with_sealed_name(struct turn *turn, struct lane *lane)
{
    const struct member *member = turn->member;
    struct buf head = talk_fields(":status 403"), trailers = {0};
    seal_move_note(turn->game, member->position, SEAL_ANSWER, member->hides);
    seal_move_claim(turn->game, choose(turn->game, 3) == 2 ? &trailers : &head);
    if (!member->hides)
        state_request(lane, lane->received[0], &head);
    (member->hides ? send_as_relayed : send_own)(turn, lane, PART_HEAD, buf_span(&head), false);
    (member->hides ? send_as_relayed : send_own)(turn, lane, PART_TRAILERS, buf_span(&trailers),
                                                 true);
    lane->stopped = true;
    buf_clear(&trailers);
    buf_clear(&head);
}

/* ---- Streams ---- */

static void receive(struct coalition *coalition, struct lane *lane)
{
    struct part part;
    struct record record;
    struct error error;
    while (exchange_read(lane->stream, &part) == IO_OK) {
        lane->reader.input = part.type == PART_DATA ? part.payload : span_of(NULL, 0);
        while (record_read(&lane->reader, &record, &error) == RECORD_READY) {
            if (lane->received_count == LANE_RECORDS_MAX)
                continue;
            struct copy *copy = malloc(sizeof *copy);
            assert_non_null(copy);
            *copy = copy_of(record.type, record.end, record.log, record.payload);
            copy->number = lane->writer.number;
            copy->direction = !lane->sends;
            coalition->seen[coalition->seen_count++] = lane->received[lane->received_count++] =
                copy;
        }
    }
}

static struct lane *add_lane(struct turn *turn, size_t number, enum direction sends,
                             struct exchange *stream)
{
    struct lanes *lanes = &turn->member->lanes[number][sends];
    if (lanes->count == STREAMS_MAX) {
        exchange_close(stream, NULL);
        return NULL;
    }
    struct lane *lane = &lanes->items[lanes->count++];
    lane->stream = stream;
    lane->sends = sends;
    lane->writer = (struct record_writer){&turn->member->taggers[sends], number,
                                          turn->game->flags & FLAG_WITNESS, 0};
    if (sends == DIRECTION_RESPONSE)
        talk_head(stream, ":status 200", false);
    return lane;
}

static void open_lane(struct turn *turn, size_t number, bool twin, bool leading_zero)
{
    struct exchange *stream;
    struct lane *lane = session_open(turn->member->up, &stream) == IO_OK
                            ? add_lane(turn, number, DIRECTION_REQUEST, stream)
                            : NULL;
    if (!lane)
        return;
    lane->twin = twin;
    if (tries(turn, MOVE_RENUMBER))
        lane->writer.number = number % EXCHANGES_MAX + 1;
    char head[128];
    snprintf(head, sizeof head, ":method POST\n:scheme https\n:authority hopseal\n:path /%s%zu",
             leading_zero ? "0" : "", (size_t)lane->writer.number);
    talk_head(stream, head, false);
}

static void accept_lane(struct turn *turn, struct exchange *stream)
{
    struct part head;
    struct span path;
    uint64_t number;
    if (exchange_read(stream, &head) != IO_OK || !fields_find(head.payload, ":path", &path) ||
        !span_to_number(span_after(path, 1), &number)) {
        exchange_close(stream, NULL);
        return;
    }
    assert_in_range(number, 1, EXCHANGES_MAX);
    struct lane *lane = add_lane(turn, number, DIRECTION_RESPONSE, stream);
    if (!lane || turn->member->lanes[number][DIRECTION_REQUEST].count)
        return;
    receive(turn->coalition, lane);
    const struct member *member = turn->member;
    if (lane->received_count && member->seal_move == SEAL_ANSWER) {
        answer_with_sealed_name(turn, lane);
        return;
    }
    if (lane->received_count && tries(turn, MOVE_ANSWER)) {
        answer(turn, lane);
        if (choose(turn->game, 2))
            return;
    }
    open_lane(turn, number, false, false);
    if (tries(turn, MOVE_TWIN))
        open_lane(turn, number, true, true);
    if (member->seal_move == SEAL_REPLAY_NUMBER) {
        seal_move_note(turn->game, member->position, SEAL_REPLAY_NUMBER, member->hides);
        open_lane(turn, number, false, member->hides);
    }
}

bool coalition_act(struct coalition *coalition, size_t position)
{
    struct member *member = &coalition->members[position];
    struct turn turn = {coalition, coalition->game, member, DIRECTION_REQUEST, .on_head = true};
    bool acted = false;
    for (struct exchange *stream; session_accept(member->down, &stream) == IO_OK; acted = true)
        accept_lane(&turn, stream);
    for (size_t number = 1; number <= EXCHANGES_MAX; number++) {
        for (turn.direction = DIRECTION_REQUEST; turn.direction <= DIRECTION_RESPONSE;
             turn.direction++) {
            turn.to = &member->lanes[number][turn.direction];
            turn.from = &member->lanes[number][!turn.direction];
            for (size_t i = 0; i < turn.from->count; i++)
                receive(coalition, &turn.from->items[i]);
            for (size_t i = 0; i < turn.to->count; i++)
                acted |= relay_lane(&turn, &turn.to->items[i]);
        }
    }
    return acted;
}

static struct habit choose_habit(struct game *game, const char *permissions)
{
    /* Permissions are there to be used, and the moves that need an accomplice get more chances. */
    static const enum move favourites[] = {MOVE_ALTER, MOVE_DISGUISE, MOVE_DISGUISE, MOVE_TWIN,
                                           MOVE_DAMAGE};
    static const enum move permitted[] = {MOVE_ALTER, MOVE_ALTER, MOVE_INSERT, MOVE_SPLIT};
    struct habit habit = {.account = (enum account)choose(game, ACCOUNTS)};
    if (permissions[0] && choose(game, 3)) {
        habit.move =
            strstr(permissions, "body") ? permitted[choose(game, COUNT_OF(permitted))] : MOVE_ALTER;
        if (strstr(permissions, "respond") && choose(game, 2))
            habit.move = MOVE_ANSWER;
        habit.account = choose(game, 4) == 3 ? ACCOUNT_PADDED : ACCOUNT_TRUE;
    } else {
        habit.move = choose(game, 2) ? (enum move)choose(game, COUNT_OF(move_names))
                                     : favourites[choose(game, COUNT_OF(favourites))];
    }
    bool on_streams =
        habit.move == MOVE_TWIN || habit.move == MOVE_RENUMBER || habit.move == MOVE_ANSWER;
    habit.direction = on_streams ? DIRECTION_REQUEST : (enum direction)choose(game, 2);
    habit.target =
        on_streams || choose(game, 3) == 0 ? TARGET_HEADS : (enum target)choose(game, TARGETS);
    return habit;
}

/* Whoever sends to an inspector may well hide a record from it, or forge what it rewrites. */
static void aim_at_inspector(struct game *game, size_t position, struct habit *habit)
{
    for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++) {
        const struct character *next =
            game->characters[way == DIRECTION_REQUEST ? position + 1 : position - 1];
        if (!next || !inspects(next->job, way) || !choose(game, 2))
            continue;
        *habit = cleans(next->job, way)
                     ? (struct habit){MOVE_ALTER, way, TARGET_ENDS, ACCOUNT_SILENT}
                     : (struct habit){MOVE_DISGUISE, way, TARGET_REST, ACCOUNT_SILENT};
    }
}

/* Most often one cheat goes for the seals, and nobody does anything else. */
static void aim_at_seals(struct coalition *coalition)
{
    struct game *game = coalition->game;
    bool alone = choose(game, 4), taken = false;
    size_t start = choose(game, POSITIONS);
    for (size_t i = 0; i < POSITIONS; i++) {
        struct member *member = &coalition->members[(start + i) % POSITIONS];
        if (!member->position || (!alone && !choose(game, 2)))
            continue;
        if (alone)
            member->habit_count = 0;
        if (alone && taken)
            continue;
        taken = true;
        member->seal_move = (enum seal_move)choose(game, SEAL_STRIP_LIST);
        member->hides = choose(game, 2);
    }
}

struct coalition *coalition_start(struct game *game, struct pipe **toward_client,
                                  struct pipe **toward_server)
{
    static const struct session_limits limits = {128, PART_MAX, 0};
    static const size_t habit_counts[] = {0, 0, 1, 1, 1, 1, 2, HABITS_MAX};
    struct coalition *coalition = calloc(1, sizeof *coalition);
    assert_non_null(coalition);
    coalition->game = game;
    for (size_t i = 1; i < game->last; i++) {
        struct member *member = &coalition->members[i];
        struct error error;
        if (!is_dishonest(game, i))
            continue;
        member->position = i;
        member->seal_move = SEAL_MOVES;
        member->down = carrier_session(toward_client[i], SIDE_SERVER, &limits, "cheat", &error);
        member->up = carrier_session(toward_server[i], SIDE_CLIENT, &limits, "cheat", &error);
        for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++)
            assert_true(tagger_init(&member->taggers[way], &game->parties.outcomes[i].keys, way, 0,
                                    &error));
        member->habit_count = habit_counts[choose(game, COUNT_OF(habit_counts))];
        for (size_t k = 0; k < member->habit_count; k++)
            member->habits[k] = choose_habit(game, game->characters[i]->permissions);
        aim_at_inspector(game, i, &member->habits[0]);
    }
    if (game->seals && choose(game, 8))
        aim_at_seals(coalition);
    return coalition;
}

static void member_clear(struct member *member)
{
    for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++) {
        tagger_clear(&member->taggers[way]);
        for (size_t number = 1; number <= EXCHANGES_MAX; number++) {
            struct lanes *lanes = &member->lanes[number][way];
            for (size_t i = 0; i < lanes->count; i++) {
                exchange_close(lanes->items[i].stream, NULL);
                record_reader_clear(&lanes->items[i].reader);
            }
        }
    }
    session_close(member->down, NULL);
    session_close(member->up, NULL);
}

void coalition_free(struct coalition *coalition)
{
    for (size_t i = 0; i < POSITIONS; i++)
        member_clear(&coalition->members[i]);
    for (size_t i = 0; i < coalition->seen_count; i++) {
        copy_clear(coalition->seen[i]);
        free(coalition->seen[i]);
    }
    for (size_t i = 0; i < coalition->disguise_count; i++) {
        buf_clear(&coalition->disguises[i].shown);
        buf_clear(&coalition->disguises[i].truth);
    }
    free(coalition);
}
