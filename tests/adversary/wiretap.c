#include "adversary/wiretap.h"

#include <openssl/evp.h>
#include <stdlib.h>

#include "adversary/seal_oracle.h"

/* ---- Segments ---- */

struct tap {
    struct pipe pipe;
    struct buf *copy;
};

static enum io tap_read(struct pipe *pipe, uint8_t *into, size_t size, size_t *got)
{
    return io_outcome(pipe_read(pipe->lower, into, size, got), &pipe->lower->error, &pipe->error);
}

static void tap_write(struct pipe *pipe, struct span bytes)
{
    buf_put(CONTAINER_OF(pipe, struct tap, pipe)->copy, bytes);
    pipe_write(pipe->lower, bytes);
}

static enum io tap_room(struct pipe *pipe)
{
    return io_outcome(pipe_room(pipe->lower), &pipe->lower->error, &pipe->error);
}

static void tap_shutdown(struct pipe *pipe)
{
    pipe_shutdown(pipe->lower);
}

static void tap_close(struct pipe *pipe, bool clean)
{
    (clean ? pipe_close : pipe_abort)(pipe->lower);
    free(CONTAINER_OF(pipe, struct tap, pipe));
}

struct pipe *wiretap_pipe(struct pipe *pipe, struct buf *copy)
{
    static const struct pipe_ops ops = {tap_read, tap_write, tap_room, tap_shutdown,
                                        .close = tap_close};
    struct tap *tap = malloc(sizeof *tap);
    assert_non_null(tap);
    *tap = (struct tap){{.ops = &ops, .lower = pipe}, copy};
    return &tap->pipe;
}

/* ---- The cipher ---- */

static struct {
    struct game *game;
    struct {
        const EVP_CIPHER_CTX *context;
        uint8_t key[KEY_SIZE];
    } keyed[4]; /* two at each end */
    size_t count;
} watch;

void wiretap_cipher(struct game *game)
{
    watch.game = game;
    watch.count = 0;
}

/* The linker sends the product's calls here. */
typedef int cipher_init(EVP_CIPHER_CTX *context, const EVP_CIPHER *cipher, const uint8_t *key,
                        const uint8_t *nonce, int encrypts, const OSSL_PARAM *params);
cipher_init real_init __asm__("__real_EVP_CipherInit_ex2");
cipher_init tapped_init __asm__("__wrap_EVP_CipherInit_ex2");

int tapped_init(EVP_CIPHER_CTX *context, const EVP_CIPHER *cipher, const uint8_t *key,
                const uint8_t *nonce, int encrypts, const OSSL_PARAM *params)
{
    int result = real_init(context, cipher, key, nonce, encrypts, params);
    if (watch.game && key) {
        assert_in_range(watch.count, 0, COUNT_OF(watch.keyed) - 1);
        watch.keyed[watch.count].context = context;
        memcpy(watch.keyed[watch.count++].key, key, KEY_SIZE);
    }
    for (size_t i = 0; nonce && i < watch.count; i++)
        if (watch.keyed[i].context == context && EVP_CIPHER_CTX_is_encrypting(context))
            seal_oracle_nonce(watch.game, span_of(watch.keyed[i].key, KEY_SIZE),
                              span_of(nonce, (size_t)EVP_CIPHER_CTX_get_iv_length(context)));
    return result;
}
