/* What a cheat can make of a record. */
#pragma once

#include "adversary/game.h"
#include "common/audit/record/writer.h"

/* A record that owns its bytes. */
struct copy {
    enum part_type type;
    bool end;
    struct buf log, payload;
    uint64_t number; /* these two of one that was received */
    enum direction direction;
};

struct copy copy_of(enum part_type type, bool end, struct span log, struct span payload);
void copy_clear(struct copy *copy);

/* How a cheat accounts for what it did. */
enum account {
    ACCOUNT_SILENT,     /* as if it had changed nothing */
    ACCOUNT_TRUE,       /* as an honest writer would */
    ACCOUNT_PADDED,     /* the same, with steps that cancel */
    ACCOUNT_FALSE_UNDO, /* true digests, and no steps */
    ACCOUNT_WITNESS,    /* it says that it was given what it sends */
    ACCOUNT_SOURCE,     /* it throws the log away */
    ACCOUNT_FRAME,      /* it lays the change at its neighbour's door */
    ACCOUNTS,
};

/* Appends some other payload for the record to `out`. A `disguise` is meant to mislead a filter. */
void forge_payload(struct game *game, enum direction direction, const struct copy *record,
                   bool disguise, struct buf *out);

/* Makes `payload` the record's, and adds the cheat's entry to its log. */
void forge_entry(struct record_writer *writer, struct copy *record, struct span payload,
                 enum account account);

/* Gives a record of the cheat's own the log of one that passed `parties` others. It has no key for
 * their tags. */
void forge_history(struct record_writer *writer, struct copy *record, size_t parties);

/* Damages a record that has its entry. */
void forge_damage(struct game *game, struct copy *record);
