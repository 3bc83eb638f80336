/* A game: real honest parties, with real filters, against a coalition that holds the keys of any of
 * up to four middleboxes. Every choice in it is read from a string of bytes, so a seeded generator
 * and a fuzzer can both play. The oracle holds the outcome against docs/reference/security.md.
 *
 *     cast.c       who may stand on the path      handshake.c  the handshake, and plots against it
 *     honest.c     the ends and honest relays     coalition.c  the coalition's streams
 *     scanner.c    an honest inspector's judge    forgery.c    what it does to records
 *     oracle.c     the promises                   pooling.c    pooled segments, and lies about them
 *     sealed.c     the site's list of seals       seal_moves.c what a cheat does about seals
 *     wiretap.c    bytes and nonces, as they go   seal_oracle.c  the promises of seals
 */
#pragma once

#include "support/parties.h"
#include "support/unit.h"

enum {
    BOXES_MAX = 4,
    POSITIONS = BOXES_MAX + 2,
    EXCHANGES_MAX = 2, /* numbered from 1 */
    STREAMS_MAX = 3,   /* under one number, on one segment */
};

/* What an honest middlebox does. The rest differ only in their permissions. */
enum job {
    JOB_RELAY,
    JOB_REDACT_REQUESTS,  /* "secret" becomes "[removed]" */
    JOB_REDACT_RESPONSES, /* likewise */
    JOB_BLOCK,            /* answers what is under /admin/ */
    JOB_STRIP_TOKEN,      /* removes x-token, both ways */
    JOB_SCAN_REQUESTS,    /* an inspector, which only refuses; see scanner.h */
    JOB_SCAN_RESPONSES,
    JOB_CLEAN_REQUESTS, /* one that also redacts */
    JOB_CLEAN_RESPONSES,
    JOB_CHEAT,
};

static inline bool cleans(enum job job, enum direction direction)
{
    return job == (direction == DIRECTION_REQUEST ? JOB_CLEAN_REQUESTS : JOB_CLEAN_RESPONSES);
}

static inline bool inspects(enum job job, enum direction direction)
{
    return cleans(job, direction) ||
           job == (direction == DIRECTION_REQUEST ? JOB_SCAN_REQUESTS : JOB_SCAN_RESPONSES);
}

struct character {
    enum job job;
    const char *permissions, *filters;
};

/* What was sent or released of one direction of an exchange. */
struct message {
    bool has_interim, has_head, ended;
    struct buf head, body, trailers;
    struct buf sealed; /* at an end: all of it that the site seals, interim heads included */
};

/* What an inspector let pass. */
struct sighting {
    bool passed;
    struct buf body; /* with its own changes */
};

struct story {
    struct message sent[2], released[2]; /* by direction */
    unsigned served;                     /* how often the server was given the request */

    /* By position: what an honest middlebox answered, and the head that it was shown. */
    struct message answers[POSITIONS];
    struct buf shown[POSITIONS];
    /* Likewise: what it sent in each direction, and what its inspector judged. */
    struct message relayed[POSITIONS][2];
    struct sighting sightings[POSITIONS];

    /* By the client's findings. */
    size_t answered_by; /* 0 for the server */
    bool forwarded;
};

/* What a cheat may say of one of its segments. */
enum lie {
    LIE_SHARING,          /* the opposite of the truth */
    LIE_OTHER_STREAM,     /* the binding of a channel beside this one, which has the same hello */
    LIE_OTHER_HELLO,      /* that which this stream would have under another hello */
    LIE_WHOLE_CONNECTION, /* that which the connection would have if it were not pooled */
    LIES,
};

/* What a cheat may do about seals. Each is done openly, as by a true entry in the log, or hidden.
 */
enum seal_move {
    SEAL_STRIP,
    SEAL_SWAP_EXCHANGES,
    SEAL_SWAP_DIRECTIONS,
    SEAL_REPLAY, /* that of another record of the same message */
    SEAL_RETARGET,
    SEAL_ADD_NAME,
    SEAL_ADD_LOOK_ALIKE,
    SEAL_INSERT,
    SEAL_REPLAY_NUMBER, /* a whole request; hidden by a leading zero */
    SEAL_ANSWER,        /* hidden behind a made-up log */
    SEAL_STRIP_LIST,    /* this and the next are in the handshake */
    SEAL_UNANNOUNCE,
    SEAL_MOVES,
};

/* What the oracle looks for on the wire. */
enum trace {
    TRACE_VALUE,
    TRACE_VALUE_HASH, /* as in an undo list */
    TRACE_LIST_DIGEST,
    TRACE_DATA,
    TRACE_DATA_HASH,
    TRACE_NOTICE, /* no secret; it shows that notices are searched */
    TRACES,
};

/* How the value of a field starts that a site may seal. */
#define SECRET_START "private-"

/* What a series of games came to, which shows that they are not idle. */
struct tally {
    const char *sought; /* if set, only a promise with these words counts */
    unsigned games, untouched, moves;
    unsigned changes_accepted, answers_accepted; /* a dishonest party's */
    unsigned inspectors_answers[2], rewrites[2]; /* that an end accepted, by direction */
    unsigned witnesses;                          /* honest inspectors, of a whole message */
    unsigned refusals[CHECK_SECOND_PATH + 1];    /* by check */

    /* Of the games in which an end accepted a path that shows a pooled segment. */
    unsigned pooled_games, pooled_refusals[CHECK_SECOND_PATH + 1];
    unsigned lies_refused[LIES], lies_agreed; /* the second between two cheats, and so accepted */

    /* Of the games with seals. */
    unsigned sealed_games, sealed_responses, sealed_answers, nonces;
    unsigned seal_moves[SEAL_MOVES][2], seal_moves_refused[SEAL_MOVES][2]; /* open, and hidden */
    unsigned traces_hidden, traces_found[TRACES]; /* the second of what is not sealed */
};

struct game {
    struct span choices;
    struct tally *tally;
    size_t last; /* the server's position */
    const struct character *characters[POSITIONS];
    const struct filters *filters[POSITIONS];
    uint32_t dishonest, required; /* by position */
    uint32_t pooled, lied_about;  /* by segment; segment i joins positions i and i + 1 */
    unsigned lies;                /* a bit for each kind that was told */
    bool seen_pooled;             /* in a path that an end accepted */
    unsigned flags;
    size_t exchanges;
    struct story stories[1 + EXCHANGES_MAX];
    unsigned moves;
    struct parties parties;
    struct buf diary; /* printed if a promise is broken */

    unsigned seals;       /* a bit for each part that the site lists; see sealed.h */
    struct buf seal_list; /* as it attests them */
    unsigned secrets;     /* how many the ends have made up */
    unsigned seal_moves[SEAL_MOVES][2];
    bool unannounced;                /* some attestation lacks the ability */
    struct buf wires[2 * POSITIONS]; /* all that was sent, each way on each segment */
    struct buf traces, nonces;       /* the seal oracle's */
};

/* Plays one game, on the caller's loop. A broken promise is printed, and aborts the program. */
void game_play(struct span choices, struct tally *tally);

/* The next choice, below `count`. Once the bytes have run out it is 0, which is always the tamest.
 */
size_t choose(struct game *game, size_t count);

/* The same from the far end of the bytes, which leaves every other choice of a seed as it is. */
size_t choose_aside(struct game *game, uint8_t count);

static inline bool is_pooled(const struct game *game, size_t segment)
{
    return game->pooled >> segment & 1;
}

static inline bool is_dishonest(const struct game *game, size_t position)
{
    return game->dishonest & suspect_at(position);
}

void game_note(struct game *game, const char *format, ...) PRINTF_LIKE(2);
void game_note_part(struct game *game, const struct part *part);

void message_take(struct message *message, const struct part *part);

/* Where it first stands, or NULL. */
const uint8_t *find_word(struct span text, const char *word);

/* Appends `text` with "[removed]" for each "secret". */
void redact(struct span text, struct buf *out);

/* cast.c. It has to be opened before the first game. */
void cast_open(void);
void cast_close(void);
void cast_choose(struct game *game);

/* Another authority's certificate, under the name of the middlebox at `position`. */
const struct credential *cast_impostor(size_t position);

/* pooling.c. `hellos` has the hello as each party sends it on. */
void pooling_choose(struct game *game);
void pooling_bind(struct game *game, const struct hello *hellos);
void pooling_lie(struct game *game, size_t position, const struct hello *hellos);

/* handshake.c. True if every party has its keys. */
bool handshake_play(struct game *game);
