#include <stdio.h>

#include "adversary/sealed.h"
#include "middlebox/filters.h"

#define REPLACE(in, find, with) "- replace-body: {in: " in ", find: " find ", with: '" with "'}\n"
/* The last two never match, but hold back the end of each body. */
#define REDACT(in)                                                                                 \
    REPLACE(in, "secret", "[removed]") REPLACE(in, "twofold", "") REPLACE(in, "wolf", "")
#define STRIP(in) "- remove-header: {in: " in ", name: x-token}\n"
#define ANY_FIELD "request-header:* response-header:*"
#define ANY_BODY "request-body response-body"
#define PSEUDO_FIELDS                                                                              \
    "request-header::path request-header::method request-header::protocol response-header::status"

static const struct character characters[] = {
    {JOB_RELAY, "", NULL},
    {JOB_REDACT_REQUESTS, "request-body", REDACT("request")},
    {JOB_REDACT_RESPONSES, "response-body", REDACT("response")},
    {JOB_BLOCK, "respond", "- block: {path: /admin/*}\n"},
    {JOB_STRIP_TOKEN, "request-header:x-token response-header:x-token",
     STRIP("request") STRIP("response")},
    {JOB_SCAN_REQUESTS, "respond", "- ask: {in: request}\n"},
    {JOB_SCAN_RESPONSES, "respond", "- ask: {in: response}\n"},
    {JOB_CLEAN_REQUESTS, "respond request-body", "- ask: {in: request, clean: true}\n"},
    {JOB_CLEAN_RESPONSES, "respond response-body", "- ask: {in: response, clean: true}\n"},
    {JOB_CHEAT, "", NULL},
    {JOB_CHEAT, ANY_FIELD, NULL},
    {JOB_CHEAT, ANY_BODY, NULL},
    {JOB_CHEAT, "respond", NULL},
    {JOB_CHEAT, PSEUDO_FIELDS, NULL},
    {JOB_CHEAT, ANY_FIELD " " ANY_BODY " " PSEUDO_FIELDS " respond", NULL},
    {JOB_CHEAT, ANY_FIELD " " ANY_BODY " " PSEUDO_FIELDS " request-header::authority respond",
     NULL},
};

enum {
    CHARACTERS = COUNT_OF(characters),
    HONEST = JOB_CHEAT,        /* so many come first */
    ALMIGHTY = CHARACTERS - 1, /* only in games with seals */
};

static struct {
    struct pki *pki, *stranger;
    const struct credential *server, *impostors[POSITIONS], *boxes[POSITIONS][CHARACTERS];
    struct config *configs[HONEST];
    const struct filters *filters[HONEST];
    char names[POSITIONS][16];
    const char *required[BOXES_MAX];
} cast;

/* With Ed25519 every message has the same length each time, so a game can be played again. */
static const struct credential *issue(struct pki *pki, enum cert_kind kind, const char *name,
                                      const char *permissions)
{
    return pki_issue(pki, (struct pki_order){kind, name, KEY_ED25519, .permissions = permissions});
}

static void load_filters(size_t index)
{
    char text[256];
    struct error error;
    snprintf(text, sizeof text, "filters:\n%s", characters[index].filters);
    struct config *config = cast.configs[index] = config_parse("cast", span_text(text), &error);
    assert_non_null(config);
    cast.filters[index] =
        filters_read(node_get(config_root(config), "filters"),
                     &(struct filter_scope){.grant = cast.boxes[1][index]->identity->grant});
    assert_true(config_finish(config, &error));
}

void cast_open(void)
{
    cast.pki = pki_new();
    cast.stranger = pki_new();
    cast.server = issue(cast.pki, CERT_SERVER, "origin.test", NULL);
    for (size_t position = 1; position <= BOXES_MAX; position++) {
        char *name = cast.names[position];
        snprintf(name, sizeof cast.names[0], "m%zu.test", position);
        cast.impostors[position] = issue(cast.stranger, CERT_MIDDLEBOX, name, "");
        for (size_t i = 0; i < CHARACTERS; i++)
            cast.boxes[position][i] =
                issue(cast.pki, CERT_MIDDLEBOX, name, characters[i].permissions);
    }
    for (size_t i = 0; i < HONEST; i++)
        if (characters[i].filters)
            load_filters(i);
}

void cast_close(void)
{
    for (size_t i = 0; i < HONEST; i++)
        config_release(cast.configs[i]);
    pki_free(cast.pki);
    pki_free(cast.stranger);
}

const struct credential *cast_impostor(size_t position)
{
    return cast.impostors[position];
}

/* A third of the honest are inspectors, and half of the cheats have no permission at all. */
static size_t choose_character(struct game *game, bool dishonest)
{
    if (!dishonest)
        return choose(game, 3) == 2 ? JOB_SCAN_REQUESTS + choose(game, HONEST - JOB_SCAN_REQUESTS)
                                    : choose(game, JOB_SCAN_REQUESTS);
    return HONEST + (choose(game, 2) ? 1 + choose(game, ALMIGHTY - HONEST - 1) : 0);
}

/* A route refuses a channel that seals what its filters read. */
static bool reads_sealed(const struct game *game, enum job job)
{
    bool reads = false;
    for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++) {
        bool redacts =
            job == (way == DIRECTION_REQUEST ? JOB_REDACT_REQUESTS : JOB_REDACT_RESPONSES);
        reads |= (redacts || inspects(job, way)) && site_seals_body(game, way);
        reads |= job == JOB_STRIP_TOKEN && site_seals_field(game, way, span_text("x-token"));
    }
    return reads;
}

/* Most checks of seals are reached only by a cheat whose certificate allows the deed. */
static size_t recast_for_seals(struct game *game, size_t index)
{
    if (index >= HONEST)
        return choose(game, 3) ? ALMIGHTY : index;
    return reads_sealed(game, characters[index].job) ? JOB_RELAY : index;
}

void cast_choose(struct game *game)
{
    /* Any subset may cheat, but most is to be gained around an honest party. */
    bool surrounds = choose(game, 2);
    size_t boxes = surrounds ? 3 + choose(game, 4) / 3 : 1 + choose(game, BOXES_MAX);
    game->last = boxes + 1;
    game->dishonest =
        surrounds ? suspect_at(1) | suspect_at(boxes) : (uint32_t)choose(game, 1U << boxes) << 1;
    game->flags =
        (choose(game, 3) == 2 ? FLAG_WITNESS : 0) | (choose(game, 8) == 7 ? FLAG_READ_ONLY : 0);

    struct parties *parties = &game->parties;
    struct audit_policy *policy = &parties->client_policy;
    parties_init(parties, NULL, boxes);
    parties->credentials[game->last] = cast.server;
    policy->origin_anchors = policy->middlebox_anchors = cast.pki->anchors;
    policy->flags = game->flags;
    policy->required = cast.required;
    parties->server_policy.middlebox_anchors = cast.pki->anchors;
    parties->server_policy.seals = buf_span(&game->seal_list);
    game_note(game, "flags %u\n", game->flags);
    for (size_t position = 1; position <= boxes; position++) {
        size_t index = choose_character(game, is_dishonest(game, position));
        if (game->seals)
            index = recast_for_seals(game, index);
        game->characters[position] = &characters[index];
        game->filters[position] = index < HONEST ? cast.filters[index] : NULL;
        parties->credentials[position] = cast.boxes[position][index];
        bool required = index < HONEST && choose(game, 3) == 2;
        if (required) {
            game->required |= suspect_at(position);
            cast.required[policy->required_count++] = cast.names[position];
        }
        game_note(game, "m%zu is %s%s, may \"%s\"\n", position,
                  index < HONEST ? "honest" : "dishonest", required ? " and required" : "",
                  characters[index].permissions);
    }
}
