/* A section: a piece of a daemon's configuration, such as a site, that is read again by itself when
 * a file that it was made from changes.
 *
 * Each reading is an edition: a config of its own, which owns what that reading made and shares the
 * text of the whole. Holding an edition keeps the whole's settings too, but none of its other
 * editions: those go when the whole's last holder does. */
#pragma once

#include "common/base/renewable.h"
#include "common/config/config.h"

struct section;

/* Reads `node`, whose config is the new edition. With a NULL result no edition is kept. */
typedef const void *section_reader(struct node node, void *context);

/* Reads the section for the first time. The whole owns it, and has to own `context`. NULL after an
 * error. Call it only while the file is first read. */
struct section *node_section(struct node node, section_reader *read, void *context);

/* The config that `config` is an edition of, or else itself. */
struct config *config_whole(struct config *config);

/* From any thread: whether a later edition, or a later whole, has taken its place. */
bool config_is_replaced(struct config *edition);

/* From any thread, while the whole is held: what the latest reading returned. It lasts until the
 * caller releases `*edition`. */
const void *section_take(struct section *section, struct config **edition);

/* For a reader: has its section be read again whenever `other` has been. */
void node_follows(struct node node, struct section *other);

/* The same, and as section_take() for its own edition to hold. NULL after an error. */
const void *node_needs(struct node node, struct section *other);

/* For a reader, of a section that renews something in place: has that go on for as long as the
 * reader's edition lasts, even once the whole has been replaced. */
void node_uses(struct node node, struct section *other);

/* Calls `visit` for the latest edition of each section, while the whole is held. */
void config_each_edition(struct config *whole, void (*visit)(struct config *, void *),
                         void *context);

/* Says that `whole`, which no other thread has yet, replaces `former`. */
void config_succeed(struct config *whole, struct config *former);

/* One round for the sections of `whole`, which is held, and for what is still used of those that it
 * replaced. One thread at a time may call it. */
void config_renew(struct config *whole, struct renewal *renewal);
