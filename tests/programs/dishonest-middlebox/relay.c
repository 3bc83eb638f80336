#include <stdlib.h>
#include <unistd.h>

#include "common/base/fields.h"
#include "common/channel/carrier.h"
#include "dishonest.h"

enum {
    EXCHANGES_MAX = 4,
};

struct relay {
    struct cheat *cheat;
    struct session *client, *server;
    struct tagger taggers[2];            /* by direction */
    struct flow flows[EXCHANGES_MAX][2]; /* by exchange and direction */
    size_t count;
    struct exchange *replay;
    struct buf first_response; /* its stream's DATA, as it came */
};

static void take_records(struct relay *relay, struct flow *flow, struct span bytes)
{
    const struct trick *trick = relay->cheat->trick;
    bool cheats = trick->relay && flow->direction == relay->cheat->direction;
    struct record record;
    flow->reader.input = bytes;
    while (!flow->stopped &&
           record_read(&flow->reader, &record, &relay->cheat->error) == RECORD_READY) {
        flow->data_records += record.type == PART_DATA;
        (cheats ? trick->relay : relay_honestly)(flow, &record);
    }
}

static void overhear(const struct relay *relay, struct span bytes)
{
    if (relay->cheat->trick->plot == PLOT_EAVESDROP && bytes.len &&
        write(STDOUT_FILENO, bytes.data, bytes.len) < 0)
        abort();
}

static void pump(struct relay *relay, struct flow *flow)
{
    bool swaps = relay->cheat->trick->plot == PLOT_SWAP_EXCHANGES;
    struct part part;
    while (exchange_read(flow->from, &part) == IO_OK) {
        overhear(relay, part.payload);
        if (part.type == PART_DATA) {
            if (swaps && flow == &relay->flows[0][DIRECTION_RESPONSE])
                buf_put(&relay->first_response, part.payload);
            take_records(relay, flow, part.payload);
        } else {
            exchange_write(flow->to, &part);
            if (swaps && flow == &relay->flows[1][DIRECTION_RESPONSE]) {
                take_records(relay, flow, buf_span(&relay->first_response));
                flow->stopped = true;
            }
        }
    }
}

static bool begin_exchange(struct relay *relay, struct exchange *accepted)
{
    struct exchange *opened;
    struct part head;
    struct span path;
    uint64_t number;
    if (relay->count == EXCHANGES_MAX || exchange_read(accepted, &head) != IO_OK ||
        !fields_find(head.payload, ":path", &path) ||
        !span_to_number(span_after(path, 1), &number) ||
        session_open(relay->server, &opened) != IO_OK)
        return false;
    overhear(relay, head.payload);
    exchange_write(opened, &head);
    if (relay->cheat->trick->plot == PLOT_REPLAY_EXCHANGE && !relay->replay &&
        session_open(relay->server, &relay->replay) == IO_OK)
        exchange_write(relay->replay, &head);
    bool witness = relay->cheat->outcome.flags & FLAG_WITNESS;
    for (enum direction direction = 0; direction <= DIRECTION_RESPONSE; direction++)
        relay->flows[relay->count][direction] = (struct flow){
            .from = direction == DIRECTION_REQUEST ? accepted : opened,
            .to = direction == DIRECTION_REQUEST ? opened : accepted,
            .direction = direction,
            .writer = {&relay->taggers[direction], number, witness, 0},
        };
    relay->count++;
    return true;
}

static void serve(struct relay *relay)
{
    while (session_state(relay->client) == IO_WAIT && session_state(relay->server) == IO_WAIT) {
        run_one_turn();
        struct exchange *accepted;
        if (session_accept(relay->client, &accepted) == IO_OK && !begin_exchange(relay, accepted))
            exchange_close(accepted, NULL);
        for (size_t i = 0; i < 2 * relay->count; i++)
            pump(relay, &relay->flows[i / 2][i % 2]);
    }
    relay->cheat->error = relay->server->error.check ? relay->server->error : relay->client->error;
}

void cheat_relay(struct cheat *cheat)
{
    struct error *error = &cheat->error;
    const char *name = cheat->credential->identity->name;
    const struct keyring *keys = &cheat->outcome.keys;
    struct relay relay = {
        .cheat = cheat,
        .client = carrier_session(cheat->client, SIDE_SERVER, &SESSION_LIMITS_DEFAULT, name, error),
        .server = carrier_session(cheat->server, SIDE_CLIENT, &SESSION_LIMITS_DEFAULT, name, error),
    };
    cheat->client = cheat->server = NULL;
    if (relay.client && relay.server &&
        tagger_init(&relay.taggers[DIRECTION_REQUEST], keys, DIRECTION_REQUEST, 0, error) &&
        tagger_init(&relay.taggers[DIRECTION_RESPONSE], keys, DIRECTION_RESPONSE, 0, error))
        serve(&relay);

    /* A refusal is passed on, so that tests see it at both ends. */
    session_close(relay.client, error);
    session_close(relay.server, error);
    for (size_t i = 0; i < 2 * relay.count; i++) {
        struct flow *flow = &relay.flows[i / 2][i % 2];
        exchange_close(flow->from, NULL);
        record_reader_clear(&flow->reader);
        buf_clear(&flow->kept);
    }
    exchange_close(relay.replay, NULL);
    buf_clear(&relay.first_response);
    tagger_clear(&relay.taggers[DIRECTION_REQUEST]);
    tagger_clear(&relay.taggers[DIRECTION_RESPONSE]);
}
