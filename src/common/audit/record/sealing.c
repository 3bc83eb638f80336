#include "common/audit/record/sealing.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/err.h>

#include "common/base/head.h"

enum {
    NONCE_BYTES = 12,
    LIST_WIDTH = 2,
};

/* ---- The cipher ---- */

/* Runs `text` through a keyed context, up to the tag. */
static bool transform(EVP_CIPHER_CTX *cipher, const struct sealing *sealing,
                      const struct part *part, struct span text, uint8_t *into)
{
    const uint64_t number = htobe64(sealing->number);
    const uint32_t count = htobe32((uint32_t)sealing->count);
    const uint8_t kind[] = {(uint8_t)part->type, part->end};
    uint8_t nonce[NONCE_BYTES];
    memcpy(nonce, &number, sizeof number);
    memcpy(nonce + sizeof number, &count, sizeof count);
    int len;
    return EVP_CipherInit_ex2(cipher, NULL, NULL, nonce, -1, NULL) &&
           EVP_CipherUpdate(cipher, NULL, &len, kind, sizeof kind) &&
           (!text.len || EVP_CipherUpdate(cipher, into, &len, text.data, (int)text.len));
}

/* `into` has room for the tag too, and may be where `plain` is. */
static bool encrypt_part(const struct sealing *sealing, const struct part *part, struct span plain,
                         uint8_t *into, struct error *error)
{
    if (sealing->count > UINT32_MAX)
        return fail(error, CHECK_LIMIT, "a sealed %s has more than 2^32 records",
                    direction_name(sealing->direction));
    EVP_CIPHER_CTX *cipher = sealing->tagger->seal;
    uint8_t *tag = into + plain.len;
    OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, SEAL_TAG_SIZE),
                           OSSL_PARAM_END};
    int len;
    return (transform(cipher, sealing, part, plain, into) &&
            EVP_CipherFinal_ex(cipher, tag, &len) && EVP_CIPHER_CTX_get_params(cipher, params)) ||
           fail(error, CHECK_INTERNAL, "OpenSSL cannot compute AES-GCM; memory may be short");
}

static bool refuse(const struct sealing *sealing, const char *what, struct error *error)
{
    return fail(error, CHECK_RECORD_FORMAT, "the %s has %s", direction_name(sealing->direction),
                what);
}

/* `into` has room for all of `sealed`, and may be where that is. */
static bool decrypt_part(const struct sealing *sealing, const struct part *part, struct span sealed,
                         uint8_t *into, struct error *error)
{
    if (sealed.len >= SEAL_TAG_SIZE && sealing->count <= UINT32_MAX) {
        EVP_CIPHER_CTX *cipher = sealing->tagger->open;
        struct span text = span_first(sealed, sealed.len - SEAL_TAG_SIZE);
        OSSL_PARAM params[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG,
                                                       (void *)(text.data + text.len),
                                                       SEAL_TAG_SIZE),
                               OSSL_PARAM_END};
        int len;
        if (transform(cipher, sealing, part, text, into) &&
            EVP_CIPHER_CTX_set_params(cipher, params) &&
            EVP_CipherFinal_ex(cipher, into + text.len, &len) == 1)
            return true;
        ERR_clear_error();
    }
    return refuse(sealing, "a seal that does not open", error);
}

/* ---- Bodies ---- */

static bool seal_data(const struct sealing *sealing, const struct part *part, struct buf *out,
                      struct error *error)
{
    size_t len = part->payload.len + SEAL_TAG_SIZE;
    uint8_t *room = buf_reserve(out, len);
    if (!room)
        return fail_memory(error);
    if (!encrypt_part(sealing, part, part->payload, room, error))
        return false;
    buf_commit(out, len);
    return true;
}

static bool open_data(const struct sealing *sealing, const struct part *part, struct buf *out,
                      struct error *error)
{
    struct span sealed = part->payload;
    uint8_t *room = buf_reserve(out, sealed.len);
    if (!room)
        return fail_memory(error);
    if (!decrypt_part(sealing, part, sealed, room, error))
        return false;
    buf_commit(out, sealed.len - SEAL_TAG_SIZE);
    return true;
}

/* ---- Field lists ---- */

static bool is_sealed(const struct sealing *sealing, struct span name)
{
    return seals_hide_field(sealing->seals, sealing->direction, name);
}

/* As fields_next(), and gives the field as the list has it. */
static bool next_whole(struct reader *list, struct field *field, struct span *whole)
{
    struct span before = list->rest;
    bool more = fields_next(list, field);
    *whole = span_first(before, before.len - list->rest.len);
    return more;
}

/* `hidden` has the list with its length, and becomes the field's value before base64. */
static bool add_seal_field(const struct sealing *sealing, const struct part *part,
                           struct buf *hidden, struct buf *out, struct error *error)
{
    size_t used = buf_len(hidden);
    size_t len = (used + SEAL_TAG_SIZE + SEAL_BLOCK - 1) / SEAL_BLOCK * SEAL_BLOCK;
    size_t text_len = len / 3 * 4;
    if (text_len > UINT16_MAX)
        return fail(error, CHECK_LIMIT, "the sealed fields would take more than %d bytes",
                    UINT16_MAX);
    buf_put_block(out, 2, span_text(SEAL_FIELD));
    buf_put_uint(out, 2, text_len);
    uint8_t *padding = buf_reserve(hidden, len - used), *text = buf_reserve(out, text_len + 1);
    if (!padding || !text)
        return fail_memory(error);
    uint8_t *bytes = padding - used;
    memset(padding, 0, len - used);
    if (!encrypt_part(sealing, part, span_of(bytes, len - SEAL_TAG_SIZE), bytes, error))
        return false;
    buf_commit(out, (size_t)EVP_EncodeBlock(text, bytes, (int)len));
    return fields_check_size(buf_span(out), error) || fail_within(error, "no room for the seal");
}

static bool seal_fields(const struct sealing *sealing, const struct part *part, struct buf *out,
                        struct error *error)
{
    struct buf hidden = {0};
    /* So that neither has to grow. */
    size_t most = LIST_WIDTH + part->payload.len + SEAL_TAG_SIZE + SEAL_BLOCK;
    buf_reserve(&hidden, most);
    buf_reserve(out, most / 3 * 4 + sizeof SEAL_FIELD + 2 * LIST_WIDTH);
    struct block list = buf_open_block(&hidden, LIST_WIDTH);
    struct reader reader = reader_of(part->payload);
    struct span whole;
    for (struct field field; next_whole(&reader, &field, &whole);)
        buf_put(is_sealed(sealing, field.name) ? &hidden : out, whole);
    if (buf_len(&hidden) <= UINT16_MAX)
        buf_close_block(&hidden, list);
    bool ok = add_seal_field(sealing, part, &hidden, out, error);
    buf_clear(&hidden);
    return ok;
}

/* Copies the fields that came in the clear, and finds the value of the one seal among them. */
static bool take_clear(const struct sealing *sealing, struct span list, struct buf *out,
                       struct span *seal, struct error *error)
{
    size_t seals = 0;
    struct reader reader = reader_of(list);
    struct span whole;
    for (struct field field; next_whole(&reader, &field, &whole);) {
        if (span_is(field.name, SEAL_FIELD)) {
            *seal = field.value;
            seals++;
        } else if (is_sealed(sealing, field.name)) {
            return fail(error, CHECK_RECORD_FORMAT, "the %s has %.*s in the clear, which is sealed",
                        direction_name(sealing->direction), SPAN_ARGS(field.name));
        } else {
            buf_put(out, whole);
        }
    }
    return seals == 1 || refuse(sealing, seals ? "more than one seal" : "no seal", error);
}

/* No error quotes what was sealed, since a notice takes it to the middleboxes. */
static bool find_hidden(const struct sealing *sealing, struct span plain, struct span *list,
                        struct error *error)
{
    struct reader padded = reader_of(plain);
    *list = read_block(&padded, LIST_WIDTH);
    struct reader reader = reader_of(*list);
    for (struct field field; fields_next(&reader, &field);)
        if (!is_sealed(sealing, field.name))
            return refuse(sealing, "a sealed field that the site does not list", error);
    if (padded.failed || !reader_done(&reader) || padded.rest.len >= SEAL_BLOCK ||
        !span_is_zeros(padded.rest))
        return refuse(sealing, "a malformed seal", error);
    return true;
}

static bool open_fields(const struct sealing *sealing, const struct part *part, struct buf *out,
                        struct error *error)
{
    struct span text = {0}, list;
    buf_reserve(out, part->payload.len);
    if (!take_clear(sealing, part->payload, out, &text, error))
        return false;
    size_t len = text.len / 4 * 3;
    /* OpenSSL would read padding as zeros, wherever it stands. */
    if (!text.len || text.len % (SEAL_BLOCK / 3 * 4) || memchr(text.data, '=', text.len))
        return refuse(sealing, "a malformed seal", error);
    uint8_t *room = buf_reserve(out, len);
    if (!room)
        return fail_memory(error);
    if (EVP_DecodeBlock(room, text.data, (int)text.len) != (int)len)
        return refuse(sealing, "a malformed seal", error);
    if (!decrypt_part(sealing, part, span_of(room, len), room, error) ||
        !find_hidden(sealing, span_of(room, len - SEAL_TAG_SIZE), &list, error))
        return false;
    memmove(room, room + LIST_WIDTH, list.len);
    buf_commit(out, list.len);
    return true;
}

bool part_seal(const struct sealing *sealing, struct part *part, struct buf *out,
               struct error *error)
{
    if (!(part->type == PART_DATA ? seal_data : seal_fields)(sealing, part, out, error))
        return false;
    part->payload = buf_span(out);
    return true;
}

bool part_open(const struct sealing *sealing, struct part *part, struct buf *out,
               struct error *error)
{
    if (!(part->type == PART_DATA ? open_data : open_fields)(sealing, part, out, error))
        return false;
    part->payload = buf_span(out);
    return true;
}
