/* The state that the handshake's tests share. Each test program includes this once. */
#pragma once

#include "common/audit/handshake/message.h"
#include "support/parties.h"
#include "support/unit.h"

static struct pki *pki, *stranger; /* nobody trusts the stranger */
static struct parties parties;

static inline int make_authorities(void **state)
{
    (void)state;
    pki = pki_new();
    stranger = pki_new();
    return 0;
}

static inline int free_authorities(void **state)
{
    (void)state;
    parties_clear(&parties);
    pki_free(pki);
    pki_free(stranger);
    return 0;
}

static inline void start_path(size_t middleboxes)
{
    parties_clear(&parties);
    parties_init(&parties, pki, middleboxes);
}

#define AT(position) (1U << (position))

#define assert_passes(step)                                                                        \
    do {                                                                                           \
        if (!(step))                                                                               \
            FAIL("refused: %s\n", parties.error.message);                                          \
    } while (0)

#define assert_refuses(step, check, words, blamed)                                                 \
    do {                                                                                           \
        assert_false(step);                                                                        \
        assert_error(&parties.error, check, words);                                                \
        assert_int_equal(parties.error.suspects, blamed);                                          \
    } while (0)

/* Runs the handshake anew, as far as the client's checks. */
static inline bool reach_client(void)
{
    parties_clear(&parties);
    return parties_greet(&parties) && parties_attest(&parties);
}

/* Adds a zero to the body of a message, and counts it in the header. */
static inline void lengthen(struct buf *message, enum message_type type)
{
    struct buf longer = {0};
    struct block body = message_open(&longer, type);
    buf_put(&longer, span_after(buf_span(message), MESSAGE_HEADER_SIZE));
    buf_put_uint(&longer, 1, 0);
    buf_close_block(&longer, body);
    buf_clear(message);
    *message = longer;
}

/* The client refuses, and sends nothing. */
#define assert_client_refuses(check, words, blamed)                                                \
    do {                                                                                           \
        assert_passes(reach_client());                                                             \
        assert_refuses(parties_confirm(&parties), check, words, blamed);                           \
        assert_int_equal(buf_len(&parties.confirm), 0);                                            \
    } while (0)

/* The client and the middleboxes are content, and the server refuses. */
#define assert_server_refuses(check, words, blamed)                                                \
    do {                                                                                           \
        assert_passes(reach_client() && parties_confirm(&parties) && parties_relay(&parties));     \
        assert_refuses(parties_accept(&parties), check, words, blamed);                            \
    } while (0)

/* Both ends refuse by their own checks. */
#define assert_both_refuse(check, words, blamed_by_client, blamed_by_server)                       \
    do {                                                                                           \
        assert_client_refuses(check, words, blamed_by_client);                                     \
        assert_passes(parties_confirm_blindly(&parties));                                          \
        assert_refuses(parties_accept(&parties), check, words, blamed_by_server);                  \
    } while (0)
