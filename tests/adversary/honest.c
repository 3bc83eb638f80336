#include "adversary/honest.h"

#include <stdio.h>
#include <stdlib.h>

#include "adversary/oracle.h"
#include "adversary/scanner.h"
#include "adversary/seal_oracle.h"
#include "common/channel/private.h"
#include "common/http/forwarding.h"
#include "middlebox/filters.h"
#include "support/talk.h"

enum {
    CALLS_MAX = 16 /* at one party; a cheat may open more than the client did */
};

/* One exchange at one party. A middlebox has both sides of it. */
struct call {
    struct exchange tap, far_tap; /* at a middlebox: between each channel and the filters */
    struct scanner_context context;
    struct story *story;
    struct buf request; /* at the server: its head */
    size_t position;
    struct exchange *down, *up; /* toward the client, and toward the server */
    struct findings own;
    struct forwarding forwarding;
    bool over;
};

struct station {
    struct session *down, *up;
    struct call calls[CALLS_MAX];
    size_t count;
};

struct honest {
    struct game *game;
    struct station stations[POSITIONS];
    bool progress;
};

static struct call *add_call(struct honest *honest, size_t position, uint64_t number)
{
    struct station *station = &honest->stations[position];
    assert_in_range(station->count, 0, CALLS_MAX - 1);
    assert_in_range(number, 1, EXCHANGES_MAX);
    struct call *call = &station->calls[station->count++];
    call->story = &honest->game->stories[number];
    call->position = position;
    honest->progress = true;
    return call;
}

/* ---- The ends ---- */

/* Gives a list a cookie and a token whose values no other list of the game has. */
static void add_secrets(struct game *game, enum direction direction, struct buf *list)
{
    const char *cookie = direction == DIRECTION_REQUEST ? "cookie" : "set-cookie";
    const char *names[] = {cookie, "x-token", cookie};
    fields_remove(list, "x-token");
    for (size_t i = 0, count = choose(game, COUNT_OF(names) + 1); i < COUNT_OF(names) - count;
         i++) {
        char value[32];
        snprintf(value, sizeof value, SECRET_START "%03u", game->secrets++);
        fields_add_text(list, names[i], value);
    }
}

static void say(struct game *game, struct call *call, enum part_type type, const char *text,
                bool end)
{
    enum direction direction = call->up ? DIRECTION_REQUEST : DIRECTION_RESPONSE;
    struct buf list = type == PART_DATA ? (struct buf){0} : talk_fields(text);
    if (game->seals && type != PART_DATA)
        add_secrets(game, direction, &list);
    struct part part = {
        .type = type, .end = end, .payload = type == PART_DATA ? span_text(text) : buf_span(&list)};
    message_take(&call->story->sent[direction], &part);
    seal_oracle_send(game, call->story, direction, &part);
    exchange_write(call->up ? call->up : call->down, &part);
    buf_clear(&list);
}

/* 27 bytes that name the exchange and direction, with one secret whole, and across two records
 * another or a virus. */
static void say_body(struct game *game, struct call *call, bool trailers)
{
    char first[64], second[64];
    ptrdiff_t number = call->story - game->stories;
    char way = call->up ? '>' : '<';
    bool infected = choose(game, 4) == 3;
    snprintf(first, sizeof first, "%td%c a secret, and %s", number, way, infected ? "vir" : "sec");
    snprintf(second, sizeof second, "%s%td%ctw", infected ? "us," : "ret", number, way);
    say(game, call, PART_DATA, first, false);
    say(game, call, PART_DATA, second, !trailers);
    if (trailers)
        say(game, call, PART_TRAILERS, "x-token late\nx-sum 1", true);
}

static void send_request(struct game *game, struct call *call)
{
#define REQUEST(method, path)                                                                      \
    ":method " method "\n:scheme https\n:authority origin.test\n:path " path
    static const struct {
        const char *head;
        bool body, trailers;
    } requests[] = {
        {REQUEST("POST", "/upload\nx-token t"), true, false},
        {REQUEST("POST", "/upload\ncontent-length 27"), true, false},
        {REQUEST("POST", "/upload"), true, true},
        {REQUEST("POST", "/admin/users"), true, false},
        {REQUEST("GET", "/page\nx-token t\nx-role user"), false, false},
        {REQUEST("GET", "/page\nrange bytes=0-"), false, false},
        {REQUEST("HEAD", "/page"), false, false},
        {":method CONNECT\n:authority origin.test:22", true, false},
    };
#undef REQUEST
    size_t index = choose(game, COUNT_OF(requests));
    game_note(game, "the client sends request %zu\n", index);
    say(game, call, PART_HEAD, requests[index].head, !requests[index].body);
    if (requests[index].body)
        say_body(game, call, requests[index].trailers);
}

static void send_response(struct game *game, struct call *call)
{
    struct span request = buf_span(&call->request);
    struct head head;
    struct error error;
    assert_true(head_parse(request, DIRECTION_REQUEST, &head, &error));
    enum request_kind kind = request_kind_of(&head);
    unsigned status = kind == REQUEST_UPGRADE                       ? 101
                      : fields_find(request, "if-none-match", NULL) ? 304
                      : fields_find(request, "range", NULL)         ? 206
                                                                    : 200;
    enum response_kind follows = response_kind_of(kind, status);
    size_t style = choose(game, 4);
    char text[128];
    snprintf(text, sizeof text, ":status %u\nx-token t\nx-id %td%s", status,
             call->story - game->stories, style == 1 ? "\ncontent-length 27" : "");
    if (style == 2)
        say(game, call, PART_HEAD, ":status 103\nx-token early", false);
    say(game, call, PART_HEAD, text, follows == RESPONSE_BODILESS);
    if (follows != RESPONSE_BODILESS)
        say_body(game, call, style == 3 && follows == RESPONSE_BODY);
}

static void run_end(struct honest *honest, struct call *call)
{
    struct game *game = honest->game;
    bool at_server = call->down;
    struct exchange *exchange = at_server ? call->down : call->up;
    enum direction direction = at_server ? DIRECTION_REQUEST : DIRECTION_RESPONSE;
    struct part part;
    enum io result;
    while ((result = exchange_read(exchange, &part)) == IO_OK) {
        honest->progress = true;
        game_note(game, "the %s is given ", at_server ? "server" : "client");
        game_note_part(game, &part);
        oracle_release(game, call->story, direction, &part, exchange_findings(exchange));
        if (at_server && part.type == PART_HEAD)
            buf_put(&call->request, part.payload);
        if (at_server && part.end)
            send_response(game, call);
    }
    call->over = result != IO_WAIT;
    if (result == IO_FAILED)
        oracle_failure(game, &exchange->error);
}

static void run_server(struct honest *honest)
{
    struct game *game = honest->game;
    struct station *server = &honest->stations[game->last];
    struct exchange *accepted;
    enum io result = IO_WAIT;
    while (server->down && (result = session_accept(server->down, &accepted)) == IO_OK)
        add_call(honest, game->last, channel_exchange_of(accepted)->writer.number)->down = accepted;
    if (result == IO_FAILED) {
        oracle_failure(game, &server->down->error);
        session_close(server->down, NULL);
        server->down = NULL;
    }
}

/* ---- Middleboxes ---- */

static struct call *call_of(struct exchange *tap)
{
    return CONTAINER_OF(tap, struct call, tap);
}

static enum io tap_read(struct exchange *tap, struct part *part)
{
    return exchange_read(tap->lower, part);
}

static enum io tap_read_request(struct exchange *tap, struct part *part)
{
    struct buf *shown = &call_of(tap)->story->shown[call_of(tap)->position];
    enum io result = tap_read(tap, part);
    if (result == IO_OK && part->type == PART_HEAD && !buf_len(shown))
        buf_put(shown, part->payload);
    return result;
}

static void tap_write_request(struct exchange *tap, const struct part *part)
{
    struct call *call = CONTAINER_OF(tap, struct call, far_tap);
    message_take(&call->story->relayed[call->position][DIRECTION_REQUEST], part);
    exchange_write(tap->lower, part);
}

static void tap_write_response(struct exchange *tap, const struct part *part)
{
    struct call *call = call_of(tap);
    struct message *answer = &call->story->answers[call->position];
    if (call->own.answered && !answer->ended)
        message_take(answer, part);
    message_take(&call->story->relayed[call->position][DIRECTION_RESPONSE], part);
    exchange_write(tap->lower, part);
}

static enum io tap_room(struct exchange *tap)
{
    return exchange_room(tap->lower);
}

static void tap_close(struct exchange *tap, const struct error *why)
{
    exchange_close(tap->lower, why);
}

static struct exchange *filtered(struct honest *honest, struct call *call, enum direction direction,
                                 struct exchange *exchange)
{
    const struct filter_context *context = &call->context.filters;
    const struct filters *filters = honest->game->filters[call->position];
    return direction == DIRECTION_REQUEST
               ? filters_on_request(filters, context, &call->own, exchange)
               : filters_on_response(filters, call->down, context, &call->own, exchange);
}

static void close_call(struct call *call)
{
    exchange_close(call->up, NULL);
    exchange_close(call->down, NULL);
    findings_clear(&call->own);
    buf_clear(&call->request);
    call->up = call->down = NULL;
    call->over = true;
}

static void run_passage(struct honest *honest, struct call *call)
{
    static const struct exchange_ops tap_ops = {tap_read, tap_write_request, tap_room,
                                                .close = tap_close};
    enum io result = IO_OK;
    struct error error;
    struct part first;
    if (!call->up && (result = exchange_read(call->down, &first)) == IO_OK) {
        result = channel_continue(honest->stations[call->position].up, call->down, &call->up);
        assert_int_not_equal(result, IO_WAIT);
        if (result == IO_OK) {
            call->far_tap = (struct exchange){.ops = &tap_ops, .lower = call->up};
            call->up = filtered(honest, call, DIRECTION_RESPONSE, &call->far_tap);
            forwarding_start(&call->forwarding, call->down, call->up, &first);
            honest->progress = true;
        }
    }
    uint64_t parts = call->forwarding.parts;
    if (result == IO_OK)
        result = forwarding_run(&call->forwarding, &error);
    honest->progress |= result != IO_WAIT || parts != call->forwarding.parts;
    if (result != IO_WAIT)
        close_call(call);
}

/* It outlives a failed segment, so that a cheat can go on with the other. */
static void run_middlebox(struct honest *honest, size_t position)
{
    static const struct exchange_ops tap_ops = {tap_read_request, tap_write_response, tap_room,
                                                .close = tap_close};
    struct exchange *accepted;
    while (session_accept(honest->stations[position].down, &accepted) == IO_OK) {
        struct call *call =
            add_call(honest, position, channel_exchange_of(accepted)->writer.number);
        call->tap = (struct exchange){.ops = &tap_ops, .lower = accepted};
        call->context = scanner_context(&call->story->sightings[position]);
        call->context.filters.seals = honest->game->parties.outcomes[position].seals;
        call->down = filtered(honest, call, DIRECTION_REQUEST, &call->tap);
    }
}

/* ---- All of them ---- */

void honest_run(struct honest *honest)
{
    struct game *game = honest->game;
    do {
        honest->progress = false;
        wire_settle();
        for (size_t position = 0; position <= game->last; position++) {
            bool at_end = position == 0 || position == game->last;
            if (position == game->last)
                run_server(honest);
            else if (!at_end && !is_dishonest(game, position))
                run_middlebox(honest, position);
            struct station *station = &honest->stations[position];
            for (struct call *call = station->calls; call < station->calls + station->count; call++)
                if (!call->over)
                    (at_end ? run_end : run_passage)(honest, call);
        }
    } while (honest->progress);
}

struct honest *honest_start(struct game *game, struct pipe **toward_client,
                            struct pipe **toward_server)
{
    static const struct session_limits limits = {CALLS_MAX, PART_MAX, 0};
    struct honest *honest = calloc(1, sizeof *honest);
    assert_non_null(honest);
    honest->game = game;
    struct parties *parties = &game->parties;
    struct station *stations = honest->stations;
    struct error error;
    stations[0].up =
        channel_endpoint(toward_server[0], SIDE_CLIENT, client_handshake_path(parties->client),
                         &parties->client_keys, &limits, "client", &error);
    stations[game->last].down = channel_endpoint(toward_client[game->last], SIDE_SERVER,
                                                 server_handshake_path(parties->server),
                                                 &parties->server_keys, &limits, "server", &error);
    for (size_t i = 1; i < game->last; i++) {
        if (is_dishonest(game, i))
            continue;
        const struct middlebox_outcome *outcome = &parties->outcomes[i];
        struct path *path =
            middlebox_path(outcome, "origin.test", parties->credentials[i]->identity);
        assert_true(channel_relay(toward_client[i], toward_server[i], path, &outcome->keys, &limits,
                                  "relay", &stations[i].down, &stations[i].up, &error));
        path_release(path);
    }
    game->exchanges = 1 + (choose(game, 3) + (game->seals != 0)) / 2;
    for (size_t number = 1; number <= game->exchanges; number++) {
        struct call *call = add_call(honest, 0, number);
        call->up = talk_open(stations[0].up);
        send_request(game, call);
    }
    return honest;
}

void honest_free(struct honest *honest)
{
    for (struct station *station = honest->stations; station < honest->stations + POSITIONS;
         station++) {
        for (size_t i = 0; i < station->count; i++)
            close_call(&station->calls[i]);
        session_close(station->down, NULL);
        session_close(station->up, NULL);
    }
    free(honest);
}
