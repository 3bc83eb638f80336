/* For tests of sessions: writing parts as text, and reading what an exchange gives as text. */
#pragma once

#include "common/http/session.h"
#include "support/wire.h"

/* A field list from lines such as ":status 200\ncontent-length 5". The caller clears it. */
struct buf talk_fields(const char *lines);

void talk_head(struct exchange *exchange, const char *lines, bool end);
void talk_data(struct exchange *exchange, const char *text, bool end);
void talk_trailers(struct exchange *exchange, const char *lines);

/* These wait, and fail the test if no exchange comes. */
struct exchange *talk_open(struct session *session);
struct exchange *talk_accept(struct session *session);

/* A session of HTTP/1.1 or HTTP/2, as `version` is 1 or 2. */
struct session *talk_session(int version, struct pipe *pipe, enum side side,
                             const struct session_limits *limits, struct error *error);

/* These close what is there, if anything, and leave NULL in its place. */
void talk_close(struct exchange **exchange, const struct error *why);
void talk_hang_up(struct session **session);

/* Opens `*stream` anew on `from` with this head, and gives the answer of `to` to accepting it. */
enum io talk_offer(struct session *from, struct session *to, const char *head,
                   struct exchange **stream);

/* Appends what the exchange gives until the loop settles, in a form that does not depend on how
 * DATA was split: a head as "[name value,name value]", DATA as it is, trailers as "{...}", the end
 * as "$", and a failure as "!" and the name of its check. Returns the last answer. */
enum io talk_listen(struct exchange *exchange, struct buf *heard);
void talk_show(struct buf *heard, const struct part *part); /* one part, in that form */

#define assert_heard(exchange, text) assert_heard_at(exchange, text, __FILE__, __LINE__)
void assert_heard_at(struct exchange *exchange, const char *text, const char *file, int line);

/* Writes a known pattern of DATA until the exchange stays full or `limit` is reached, going on from
 * `*sent`. talk_swallow() reads what has arrived of it, checks it, and returns the last answer. */
void talk_flood(struct exchange *exchange, size_t *sent, size_t limit);
enum io talk_swallow(struct exchange *exchange, size_t *received);
