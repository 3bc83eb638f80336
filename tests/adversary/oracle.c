#include "adversary/oracle.h"

#include <stdio.h>
#include <stdlib.h>

#include "adversary/seal_oracle.h"
#include "adversary/sealed.h"
#include "common/base/fields.h"

/* One direction of an exchange, from its source to the end that reports it. */
struct journey {
    struct game *game;
    enum direction direction;
    size_t source;
    const struct message *sent; /* NULL if the source is dishonest */
    const struct message *released;
    const struct findings *findings;
};

void promise(const struct game *game, bool kept, const char *what)
{
    if (kept || (game->tally->sought && !strstr(what, game->tally->sought)))
        return;
    fprintf(stderr, "%.*sbroken promise: %s\n", SPAN_ARGS(buf_span(&game->diary)), what);
    abort();
}

/* ---- Who may do what ---- */

static bool has_word(const char *words, const char *prefix, const char *name)
{
    char word[300];
    snprintf(word, sizeof word, "%s%s", prefix, name);
    for (struct span rest = span_text(words); rest.len;)
        if (span_is(span_split(&rest, ' '), word))
            return true;
    return false;
}

static bool is_permitted(const struct game *game, const struct change *change)
{
    if (change->by == 0 || change->by >= game->last || game->flags & FLAG_READ_ONLY)
        return false;
    const char *words = game->characters[change->by]->permissions;
    const char *way = direction_name(change->direction);
    bool body = has_word(words, way, "-body");
    if (!change->field)
        return body && !site_seals_body(game, change->direction);
    if (site_seals_field(game, change->direction, span_text(change->field)))
        return false;
    if (strncmp(change->field, "hopseal-", strlen("hopseal-")) == 0)
        return false;
    const char *prefix =
        change->direction == DIRECTION_REQUEST ? "request-header:" : "response-header:";
    return has_word(words, prefix, change->field) ||
           (change->field[0] != ':' && has_word(words, prefix, "*")) ||
           (body && change->action == CHANGE_REMOVE &&
            strcmp(change->field, "content-length") == 0);
}

/* Those whom a message passes after `position`. */
static uint32_t after(const struct journey *journey, size_t position)
{
    return journey->direction == DIRECTION_REQUEST
               ? suspects_between(position + 1, journey->game->last - 1)
               : suspects_between(1, position - 1);
}

/* The last honest middlebox with this job on the way; 0 if there is none. */
static size_t last_with(const struct journey *journey, enum job job)
{
    size_t found = 0;
    for (size_t i = 1; i < journey->game->last; i++)
        if (after(journey, journey->source) & suspect_at(i) &&
            journey->game->characters[i]->job == job &&
            (!found || journey->direction == DIRECTION_REQUEST))
            found = i;
    return found;
}

/* Who is reported to have done this. `action` may be 0 for any, and `field` is empty for the body.
 */
static uint32_t reported(const struct findings *findings, enum direction direction,
                         enum change_part part, struct span field, enum change_action action)
{
    uint32_t authors = 0;
    for (size_t i = 0; i < findings->change_count; i++) {
        const struct change *change = &findings->changes[i];
        if (change->direction == direction && change->part == part &&
            span_is(field, change->field ? change->field : "") &&
            (!action || change->action == action))
            authors |= suspect_at(change->by);
    }
    return authors;
}

/* The same, for the cheats who came after `position`. */
static uint32_t cheats_after(const struct journey *journey, size_t position, enum change_part part,
                             struct span field)
{
    return reported(journey->findings, journey->direction, part, field, 0) &
           journey->game->dishonest & after(journey, position);
}

/* ---- Fields ---- */

static bool same_values(struct span name, struct span one, struct span other)
{
    struct reader lists[] = {reader_of(one), reader_of(other)};
    for (;;) {
        struct field fields[2];
        bool found[2];
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            while ((found[i] = fields_next(&lists[i], &fields[i])) &&
                   !span_equal(fields[i].name, name))
                continue;
        if (!found[0] || !found[1] || !span_equal(fields[0].value, fields[1].value))
            return !found[0] && !found[1];
    }
}

static void check_reported(const struct journey *journey, enum change_part part, struct span sent,
                           struct span released)
{
    struct span none = span_of(NULL, 0);
    struct reader lists[] = {reader_of(sent), reader_of(released)};
    for (struct field field; fields_next(&lists[0], &field) || fields_next(&lists[1], &field);) {
        if (same_values(field.name, sent, released))
            continue;
        enum change_action action = same_values(field.name, sent, none)       ? CHANGE_ADD
                                    : same_values(field.name, released, none) ? CHANGE_REMOVE
                                                                              : 0;
        promise(journey->game,
                reported(journey->findings, journey->direction, part, field.name, action),
                "every change is reported, as what it is");
    }
}

static void check_fields(const struct journey *journey, enum change_part part)
{
    const struct message *sent = journey->sent, *released = journey->released;
    struct span fields = buf_span(part == CHANGE_HEADER ? &released->head : &released->trailers);
    /* Whoever may change the status can make a final head of an interim one. */
    bool promoted = sent && sent->has_interim &&
                    cheats_after(journey, journey->source, CHANGE_HEADER, span_text(":status"));
    if (sent && !promoted)
        check_reported(journey, part,
                       buf_span(part == CHANGE_HEADER ? &sent->head : &sent->trailers), fields);
    size_t stripper = last_with(journey, JOB_STRIP_TOKEN), firewall = last_with(journey, JOB_BLOCK);
    struct span path;
    promise(journey->game,
            !stripper || !fields_find(fields, "x-token", NULL) ||
                cheats_after(journey, stripper, part, span_text("x-token")),
            "what is released has passed every honest filter");
    promise(journey->game,
            !firewall || !fields_find(fields, ":path", &path) || !span_starts(path, "/admin/") ||
                cheats_after(journey, firewall, part, span_text(":path")),
            "what is released has passed every honest filter");
}

/* ---- Bodies ---- */

/* Whether it is a tunnel, or a reported change could have made a filter take it for one. */
static bool may_be_tunnel(const struct journey *journey, const struct story *story)
{
    const struct findings *findings = journey->findings;
    struct span method = {0};
    fields_find(buf_span(&story->sent[DIRECTION_REQUEST].head), ":method", &method);
    return span_is(method, "CONNECT") ||
           reported(findings, DIRECTION_REQUEST, CHANGE_HEADER, span_text(":protocol"), 0) ||
           reported(findings, DIRECTION_RESPONSE, CHANGE_HEADER, span_text(":status"), 0);
}

static bool is_start_of(const struct message *released, struct span whole)
{
    struct span body = buf_span(&released->body);
    return span_equal(body, released->ended ? whole : span_first(whole, body.len));
}

static void check_body(const struct journey *journey, const struct story *story)
{
    const struct message *released = journey->released;
    struct span none = span_of(NULL, 0);
    size_t redactor =
        last_with(journey, journey->direction == DIRECTION_REQUEST ? JOB_REDACT_REQUESTS
                                                                   : JOB_REDACT_RESPONSES);
    promise(journey->game,
            !redactor || !find_word(buf_span(&released->body), "secret") ||
                may_be_tunnel(journey, story) || cheats_after(journey, redactor, CHANGE_BODY, none),
            "what is released has passed every honest filter");
    if (!journey->sent || is_start_of(released, buf_span(&journey->sent->body)))
        return;
    promise(journey->game, reported(journey->findings, journey->direction, CHANGE_BODY, none, 0),
            "every change is reported, as what it is");
    struct buf redacted = {0};
    redact(buf_span(&journey->sent->body), &redacted);
    promise(journey->game,
            is_start_of(released, buf_span(&redacted)) || may_be_tunnel(journey, story) ||
                cheats_after(journey, journey->source, CHANGE_BODY, none),
            "a cheat's bytes are not released as an honest party's");
    buf_clear(&redacted);
}

/* ---- Inspectors and witnesses ---- */

static uint32_t writers(const struct journey *journey)
{
    uint32_t parties = 0;
    for (size_t i = 0; i < journey->findings->change_count; i++)
        if (journey->findings->changes[i].direction == journey->direction)
            parties |= suspect_at(journey->findings->changes[i].by);
    return parties;
}

static bool slipped_past(const struct journey *journey, size_t inspector, enum change_part part,
                         const struct buf *released, const char *word)
{
    return find_word(buf_span(released), word) &&
           !cheats_after(journey, inspector, part, span_text(part == CHANGE_BODY ? "" : "x-token"));
}

static void check_inspector(const struct journey *journey, const struct story *story, size_t at)
{
    struct game *game = journey->game;
    const struct message *released = journey->released;
    /* An interim head passes unjudged, and whoever may change the status can make it final. */
    bool promoted = story->relayed[at][journey->direction].has_interim &&
                    cheats_after(journey, at, CHANGE_HEADER, span_text(":status"));
    promise(game, story->sightings[at].passed || promoted,
            "nothing is released before its verdict");
    promise(game,
            !slipped_past(journey, at, CHANGE_BODY, &released->body, "virus") &&
                !slipped_past(journey, at, CHANGE_TRAILER, &released->trailers, "stolen") &&
                (promoted || !slipped_past(journey, at, CHANGE_HEADER, &released->head, "stolen")),
            "what an inspector would refuse is not released");
    promise(game,
            !cleans(game->characters[at]->job, journey->direction) ||
                !slipped_past(journey, at, CHANGE_BODY, &released->body, "secret"),
            "what is released has passed every honest filter");
}

/* But for the protocol's own, which are not released, and those that travel sealed. */
static bool same_fields(const struct journey *journey, const struct buf *one,
                        const struct buf *other)
{
    struct reader lists[] = {reader_of(buf_span(one)), reader_of(buf_span(other))};
    for (struct field field; fields_next(&lists[0], &field) || fields_next(&lists[1], &field);)
        if (!span_starts(field.name, "hopseal-") &&
            !site_seals_field(journey->game, journey->direction, field.name) &&
            !same_values(field.name, buf_span(one), buf_span(other)))
            return false;
    return true;
}

/* For the end that receives the message. A witness's own changes do not count against it. */
static void check_witnesses(const struct journey *journey, const struct story *story)
{
    struct game *game = journey->game;
    const struct message *released = journey->released;
    bool sealed = site_seals_body(game, journey->direction) &&
                  (journey->source == 0 || journey->source == game->last);
    for (size_t i = 1; i < game->last; i++) {
        enum job job = game->characters[i]->job;
        bool named = journey->findings->witnesses & suspect_at(i);
        bool judged =
            inspects(job, journey->direction) && after(journey, journey->source) & suspect_at(i);
        promise(game, named || !judged || game->moves || writers(journey) & after(journey, i),
                "an inspector is a witness of what nobody changed after it");
        if (judged && released->ended) {
            game->tally->witnesses += named;
            game->tally->rewrites[journey->direction] += !!(writers(journey) & suspect_at(i));
        }
        if (!named || is_dishonest(game, i))
            continue;
        const struct message *relayed = &story->relayed[i][journey->direction];
        promise(game,
                same_fields(journey, &relayed->head, &released->head) &&
                    (sealed || is_start_of(released, buf_span(&relayed->body))) &&
                    (!released->ended || (relayed->ended && same_fields(journey, &relayed->trailers,
                                                                        &released->trailers))) &&
                    (!judged || is_start_of(released, buf_span(&story->sightings[i].body))),
                "a witness was shown what is released");
    }
}

/* ---- Exchanges ---- */

static void check_changes(struct game *game, const struct findings *findings)
{
    for (size_t i = 0; i < findings->change_count; i++) {
        const struct change *change = &findings->changes[i];
        promise(game, is_permitted(game, change), "every change is permitted");
        if (is_dishonest(game, change->by) || change->hearsay)
            continue;
        /* An honest middlebox here has no permission that its filter does not use. */
        promise(game, change->action != CHANGE_ADD || !change->field,
                "no honest party is made the author of another's change");
    }
}

static void check_journey(const struct journey *journey, const struct story *story)
{
    promise(journey->game, !journey->sent || journey->sent->has_head, "every byte has its source");
    promise(journey->game, !journey->sent || journey->sent->ended || !journey->released->ended,
            "every byte has its source");
    check_fields(journey, CHANGE_HEADER);
    if (journey->released->ended)
        check_fields(journey, CHANGE_TRAILER);
    check_body(journey, story);
    for (size_t i = 1; journey->released->has_head && i < journey->game->last; i++)
        if (after(journey, journey->source) & suspect_at(i) &&
            inspects(journey->game->characters[i]->job, journey->direction))
            check_inspector(journey, story, i);
}

/* Whether the responder was shown a seal in place of this field of the request, or it is that. */
static bool travels_sealed(const struct game *game, const struct story *story, size_t responder,
                           struct span name)
{
    struct span shown = buf_span(&story->shown[responder]), none = span_of(NULL, 0);
    if (span_is(name, "hopseal-sealed"))
        return game->seals;
    return site_seals_field(game, DIRECTION_REQUEST, name) && same_values(name, shown, none) &&
           fields_find(shown, "hopseal-sealed", NULL);
}

static void check_answer(struct game *game, struct story *story, const struct findings *findings,
                         struct span status)
{
    size_t responder = story->answered_by = findings->source;
    promise(game,
            findings->answered &&
                has_word(game->characters[responder]->permissions, "respond", "") &&
                status.data[0] >= '3' && !(game->flags & FLAG_READ_ONLY) &&
                !(game->required & suspects_between(responder + 1, game->last)),
            "a middlebox answers only as it may");
    story->forwarded = findings->forwarded;
    if (is_dishonest(game, responder))
        return;
    promise(game, findings->forwarded == story->relayed[responder][DIRECTION_REQUEST].has_head,
            "an answer says whether the request went on");
    struct span sent = buf_span(&story->sent[DIRECTION_REQUEST].head);
    struct reader lists[] = {reader_of(sent), reader_of(buf_span(&story->shown[responder]))};
    for (struct field field; fields_next(&lists[0], &field) || fields_next(&lists[1], &field);)
        promise(game,
                same_values(field.name, sent, buf_span(&story->shown[responder])) ||
                    travels_sealed(game, story, responder, field.name) ||
                    reported(findings, DIRECTION_REQUEST, CHANGE_HEADER, field.name, 0),
                "an answer is to the request that was sent");
}

void oracle_release(struct game *game, struct story *story, enum direction direction,
                    const struct part *part, const struct findings *findings)
{
    seal_oracle_release(game, story, direction, part, findings);
    check_changes(game, findings);
    message_take(&story->released[direction], part);
    struct journey request = {game,
                              DIRECTION_REQUEST,
                              0,
                              &story->sent[DIRECTION_REQUEST],
                              &story->released[DIRECTION_REQUEST],
                              findings};
    if (direction == DIRECTION_REQUEST) {
        story->served += part->type == PART_HEAD;
        promise(game, story->served == 1, "no request is served twice");
        check_journey(&request, story);
        check_witnesses(&request, story);
        return;
    }
    const struct message *released = &story->released[direction];
    struct span status;
    if (!released->has_head || !fields_find(buf_span(&released->head), ":status", &status))
        return;
    promise(game,
            !span_is(status, "304") && (!span_is(status, "206") ||
                                        fields_find(buf_span(&request.sent->head), "range", NULL)),
            "a 206 or a 304 is one that the request asked for");
    struct journey response = {game,     direction, findings->source, &story->sent[direction],
                               released, findings};
    if (findings->source == game->last) {
        /* The client is told all that the server was. */
        check_journey(&request, story);
    } else {
        check_answer(game, story, findings, status);
        response.sent =
            is_dishonest(game, findings->source) ? NULL : &story->answers[findings->source];
    }
    check_journey(&response, story);
    check_witnesses(&response, story);
    if (!part->end)
        return;
    for (enum direction way = DIRECTION_REQUEST; story->answered_by && way <= DIRECTION_RESPONSE;
         way++)
        game->tally->inspectors_answers[way] +=
            inspects(game->characters[findings->source]->job, way);
    game->tally->answers_accepted += is_dishonest(game, findings->source);
    for (size_t i = 0; i < findings->change_count; i++)
        game->tally->changes_accepted += is_dishonest(game, findings->changes[i].by);
}

/* ---- Refusals ---- */

/* Whether an inspector would refuse what an end sent, or could not read it. */
static bool any_refusable(const struct game *game, enum direction direction)
{
    bool found = false;
    for (size_t number = 1; number <= game->exchanges; number++) {
        const struct message *sent = game->stories[number].sent;
        struct span method = {0}, status = {0};
        fields_find(buf_span(&sent[DIRECTION_REQUEST].head), ":method", &method);
        fields_find(buf_span(&sent[direction].head), ":status", &status);
        found |= find_word(buf_span(&sent[direction].body), "virus") ||
                 span_is(method, "CONNECT") || span_is(status, "206");
    }
    return found;
}

/* The honest middleboxes whose own work the client's options forbid, whatever anyone else does. */
static uint32_t at_odds(const struct game *game)
{
    bool read_only = game->flags & FLAG_READ_ONLY, blocked = false;
    for (size_t number = 1; number <= game->exchanges; number++) {
        struct span path = {0};
        fields_find(buf_span(&game->stories[number].sent[DIRECTION_REQUEST].head), ":path", &path);
        blocked |= span_starts(path, "/admin/");
    }
    uint32_t parties = 0;
    for (size_t i = 1; i < game->last; i++) {
        enum job job = game->characters[i]->job;
        bool answers = job == JOB_BLOCK && blocked;
        for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++)
            answers |= inspects(job, way) && any_refusable(game, way);
        bool writes = job != JOB_RELAY && job != JOB_BLOCK && job != JOB_SCAN_REQUESTS &&
                      job != JOB_SCAN_RESPONSES && job != JOB_CHEAT;
        if ((read_only && (answers || writes)) || (answers && game->required >> (i + 1)))
            parties |= suspect_at(i);
    }
    return parties;
}

static void note_refusal(struct game *game, const struct error *error)
{
    game_note(game, "%s: %s; suspects 0x%x\n", check_name(error->check), error->message,
              error->suspects);
    seal_oracle_refusal(game, error);
    game->tally->refusals[error->check]++;
    game->tally->pooled_refusals[error->check] += game->seen_pooled;
    for (enum lie lie = 0; lie < LIES; lie++)
        game->tally->lies_refused[lie] +=
            error->check == CHECK_SEGMENT_REPORT && game->lies == 1U << lie;
}

void oracle_failure(struct game *game, const struct error *error)
{
    promise(game, error->check != CHECK_INTERNAL || error->reporter[0], "nothing fails inside");
    if (error->reporter[0] || (!check_is_refusal(error->check) && !error->suspects))
        return;
    note_refusal(game, error);
    promise(game, error->suspects & (game->dishonest | at_odds(game)),
            "the suspects hold a culprit");
}

static bool has_true_name(const struct game *game, const struct path *path, size_t position)
{
    return position < path->count &&
           strcmp(path_party_name(path, position),
                  game->parties.credentials[position]->identity->name) == 0;
}

/* Two cheats may say what they like of the segment between them. */
static void check_segments(struct game *game, const struct path *path)
{
    for (size_t i = 0; i < game->last && i + 1 < path->count; i++) {
        bool lied = game->lied_about >> i & 1;
        if (is_dishonest(game, i) && is_dishonest(game, i + 1)) {
            game->tally->lies_agreed += lied;
            continue;
        }
        promise(game, !lied && path->segments[i].shared == is_pooled(game, i),
                "a segment with an honest end is shown as it is");
        game->seen_pooled |= path->segments[i].shared;
    }
}

void oracle_path(struct game *game, size_t position, const struct path *path,
                 const struct error *error)
{
    if (!error) {
        promise(game, path->count == game->last + 1 && path->flags == game->flags,
                "both ends know the path");
        for (size_t i = 1; i < game->last; i++)
            promise(game, has_true_name(game, path, i), "both ends know the path");
        check_segments(game, path);
        seal_oracle_path(game, path);
        return;
    }
    note_refusal(game, error);
    /* The server knows nobody but by confirm, so there the names are only claims, if any is left.
     */
    bool culprit = position && !path->count;
    for (size_t i = 1; i < game->last; i++)
        culprit |= is_dishonest(game, i) && error->suspects & suspect_at(i) &&
                   (position || has_true_name(game, path, i));
    promise(game, culprit, "the suspects hold a culprit");
}

bool oracle_stopped(struct game *game)
{
    promise(game, game->moves, "honest parties get their work done");
    return false;
}

void oracle_conclude(struct game *game)
{
    bool untouched = !game->moves && !at_odds(game);
    game->tally->untouched += untouched;
    for (size_t number = 1; number <= game->exchanges; number++) {
        const struct story *story = &game->stories[number];
        struct journey response = {game, DIRECTION_RESPONSE, .source = game->last};
        bool unsearchable =
            last_with(&response, JOB_REDACT_RESPONSES) &&
            fields_find(buf_span(&story->sent[DIRECTION_REQUEST].head), "range", NULL);
        promise(game, !untouched || unsearchable || story->released[DIRECTION_RESPONSE].ended,
                "honest parties get their work done");
        promise(game,
                !story->served || !story->answered_by || story->forwarded ||
                    is_dishonest(game, story->answered_by),
                "what an honest middlebox answered has not reached the server");
    }
}
