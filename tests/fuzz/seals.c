/* A site's list of seals, and a sealed field list. The target has the key, as a dishonest end has,
 * so that it reaches what is inside a seal. */
#include "common/audit/record/sealing.h"
#include "common/base/fields.h"
#include "fuzz/harness/fuzz.h"

enum choice {
    LIST,
    AS_IT_CAME, /* a field list to open */
    INSIDE,     /* what a seal holds */
    BOTH_WAYS,  /* a field list to seal, and open again */
    CHOICES,
};

#define PARTS "\25request-header:cookie\14request-body\20request-header:x"
#define FIELDS "\0\6cookie\0\3a=1\0\1y\0\0\0\1x\0\1b\0\16content-length\0\0017"

static struct tagger tagger;
static struct sealing sealing = {.tagger = &tagger, .direction = DIRECTION_REQUEST, .number = 1};

static struct span hidden_fields(struct span list, bool hidden, struct buf *out)
{
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (seals_hide_field(sealing.seals, DIRECTION_REQUEST, field.name) == hidden)
            fields_add(out, field.name, field.value);
    return buf_span(out);
}

void fuzz_start(void)
{
    struct error error;
    /* Both keys are zeros, so it opens its own seals. */
    assert_true(
        tagger_init(&tagger, &(struct keyring){.has_seal = true}, DIRECTION_REQUEST, 0, &error));
    sealing.seals = seals_parse(span_text(PARTS));
    fuzz_seed_literal(LIST, PARTS);
    fuzz_seed_literal(INSIDE, "\0\15\0\6cookie\0\3a=1");
    fuzz_seed_literal(BOTH_WAYS, FIELDS);
    struct part head = {.type = PART_HEAD, .payload = span_of(FIELDS, sizeof FIELDS - 1)};
    struct buf sealed = {0};
    assert_true(part_seal(&sealing, &head, &sealed, &error));
    fuzz_seed(AS_IT_CAME, head.payload);
    buf_clear(&sealed);
}

static void read_list(struct span list)
{
    if (!list.len || !seals_are_well_formed(list))
        return;
    struct seals *seals = seals_parse(list);
    struct buf again = {0};
    for (size_t i = 0; i < seals->count; i++) {
        char part[SEAL_PART_SIZE];
        struct error error;
        assert_true(seal_part_read(seals->parts[i].text, part, &error));
        buf_put_block(&again, 1, span_text(part));
    }
    assert_true(span_equal(buf_span(&again), list));
    assert_false(seals_hide_field(seals, DIRECTION_REQUEST, span_text(":path")) ||
                 seals_hide_field(seals, DIRECTION_REQUEST, span_text("content-type")));
    buf_clear(&again);
    seals_release(seals);
}

/* Whatever opens shows a middlebox every field that is not listed. */
static bool open_list(struct span list, struct buf *opened)
{
    struct part head = {.type = PART_HEAD, .payload = list};
    struct error error;
    if (!part_open(&sealing, &head, opened, &error)) {
        fuzz_check_error(&error);
        return false;
    }
    struct buf clear = {0}, unlisted = {0};
    struct reader reader = reader_of(list);
    for (struct field field; fields_next(&reader, &field);)
        if (!span_is(field.name, SEAL_FIELD))
            fields_add(&clear, field.name, field.value);
    assert_true(span_equal(hidden_fields(head.payload, false, &unlisted), buf_span(&clear)));
    buf_clear(&clear);
    buf_clear(&unlisted);
    return true;
}

static void open_inside(struct span inside, struct buf *opened)
{
    static const uint8_t nonce[] = {0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0}, kind[] = {PART_HEAD, 0};
    uint8_t bytes[3 * SEAL_BLOCK] = {0}, text[sizeof bytes / 3 * 4 + 1];
    uint8_t *tag = bytes + sizeof bytes - SEAL_TAG_SIZE;
    inside = span_first(inside, (size_t)(tag - bytes));
    if (inside.len)
        memcpy(bytes, inside.data, inside.len);
    int len;
    assert_true(EVP_EncryptInit_ex2(tagger.seal, NULL, NULL, nonce, NULL) &&
                EVP_EncryptUpdate(tagger.seal, NULL, &len, kind, sizeof kind) &&
                EVP_EncryptUpdate(tagger.seal, bytes, &len, bytes, (int)(tag - bytes)) &&
                EVP_EncryptFinal_ex(tagger.seal, tag, &len) &&
                EVP_CIPHER_CTX_ctrl(tagger.seal, EVP_CTRL_AEAD_GET_TAG, SEAL_TAG_SIZE, tag));
    struct buf list = {0};
    fields_add(&list, span_text(SEAL_FIELD),
               span_of(text, (size_t)EVP_EncodeBlock(text, bytes, sizeof bytes)));
    open_list(buf_span(&list), opened);
    buf_clear(&list);
}

static void seal_and_open(struct span list, struct buf *opened)
{
    struct part head = {.type = PART_HEAD, .payload = list};
    struct buf sealed = {0}, expected = {0};
    struct error error;
    if (!part_seal(&sealing, &head, &sealed, &error)) {
        assert_int_equal(error.check, CHECK_LIMIT);
    } else if (!fields_find(list, SEAL_FIELD, NULL)) {
        assert_int_equal(hidden_fields(head.payload, true, &expected).len, 0);
        assert_true(open_list(head.payload, opened));
        hidden_fields(list, false, &expected);
        assert_true(span_equal(buf_span(opened), hidden_fields(list, true, &expected)));
    }
    buf_clear(&sealed);
    buf_clear(&expected);
}

void fuzz_run(struct span input)
{
    struct buf opened = {0};
    unsigned choice = fuzz_choice(&input) % CHOICES;
    if (choice == LIST)
        read_list(input);
    else if (choice == AS_IT_CAME)
        open_list(input, &opened);
    else if (choice == INSIDE)
        open_inside(input, &opened);
    else
        seal_and_open(input, &opened);
    buf_clear(&opened);
}
