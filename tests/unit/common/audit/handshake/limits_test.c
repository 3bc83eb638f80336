/* Both sides of each limit on the handshake's messages. The numbers are those of
 * docs/internals/protocol.md, and not the code's constants, because a peer of another release
 * relies on them. */

#include "common/audit/handshake/attestations.h"
#include "common/audit/handshake/message.h"
#include "common/audit/handshake/notice.h"
#include "support/forge.h"
#include "support/parties_fixture.h"

enum {
    MOST_ATTESTATIONS = 128 * 1024,
    MOST_CHAIN = 32 * 1024,
    LONG_CHAIN = 28 * 1024,
    SHORT_CHAIN = 2 * 1024,
    LONG_PATH = 4, /* middleboxes */
};

/* By position. Each borrows its key, and owns its identity. */
static struct credential padded[PARTIES_MAX];

static int release_padded(void **state)
{
    (void)state;
    parties_clear(&parties);
    for (size_t i = 0; i < PARTIES_MAX; i++)
        identity_release(padded[i].identity);
    memset(padded, 0, sizeof padded);
    return 0;
}

/* The model's certificate, with a comment that brings its chain to `len` bytes. The length of the
 * authority's signature varies, so that takes a few tries. */
static struct buf chain_of_length(const struct credential *model, size_t len)
{
    static char comment[MOST_CHAIN + 1];
    struct buf chain = {0};
    size_t comment_len = len / 2;
    for (int tries = 0; tries < 200 && buf_len(&chain) != len; tries++) {
        memset(comment, 'x', comment_len);
        comment[comment_len] = '\0';
        buf_clear(&chain);
        forge(&chain, (struct forgery){model, pki->ca, .name = "nsComment", .value = comment});
        comment_len = comment_len + len - buf_len(&chain);
    }
    assert_int_equal(buf_len(&chain), len);
    return chain;
}

/* Gives a party a chain of `len` bytes, and an Ed25519 key, whose signatures have one length. */
static void pad(size_t position, size_t len)
{
    struct pki_order order = {CERT_MIDDLEBOX, "padded.test", .key_type = KEY_ED25519};
    if (position == 0)
        order.kind = CERT_CLIENT;
    if (position == parties.last)
        order = (struct pki_order){.names = "origin.test", .key_type = KEY_ED25519};
    const struct credential *model = pki_issue(pki, order);
    struct buf chain = chain_of_length(model, len);
    identity_release(padded[position].identity);
    padded[position] = (struct credential){
        .identity = identity_parse(buf_span(&chain), CHECK_CONFIG, &parties.error),
        .key = model->key};
    buf_clear(&chain);
    assert_passes(padded[position].identity);
    parties.credentials[position] = &padded[position];
}

static size_t attestations_length(void)
{
    return buf_len(&parties.attestations) - MESSAGE_HEADER_SIZE;
}

/* A path on which the attestations come to `len` bytes at the client's neighbour. */
static void start_long_path(size_t len)
{
    start_path(LONG_PATH);
    for (size_t i = 1; i <= parties.last; i++)
        pad(i, i == 1 ? SHORT_CHAIN : LONG_CHAIN);
    assert_passes(reach_client());
    pad(1, SHORT_CHAIN + len - attestations_length());
}

static void the_longest_attestations_and_client_chain_make_a_channel(void **state)
{
    (void)state;
    start_long_path(MOST_ATTESTATIONS);
    pad(0, MOST_CHAIN);
    assert_passes(parties_run(&parties));
    assert_int_equal(attestations_length(), MOST_ATTESTATIONS);
}

static void a_middlebox_writes_no_longer_attestations(void **state)
{
    (void)state;
    start_long_path(MOST_ATTESTATIONS + 1);
    assert_false(reach_client());
    assert_error(&parties.error, CHECK_LIMIT, "the attestations would pass 131072 bytes");
    assert_non_null(parties.middleboxes[2]);
    assert_int_equal(buf_len(&parties.attestations), 0);
}

static void nobody_reads_longer_attestations(void **state)
{
    (void)state;
    start_long_path(MOST_ATTESTATIONS);
    assert_passes(reach_client());
    lengthen(&parties.attestations, MESSAGE_ATTESTATIONS);

    assert_false(parties_confirm(&parties));
    assert_error(&parties.error, CHECK_LIMIT, "131073 bytes; the limit is 131072");
    parties.error = (struct error){0};
    assert_false(parties_attest_at(&parties, 1));
    assert_error(&parties.error, CHECK_LIMIT, "131073 bytes; the limit is 131072");
}

static void an_attested_chain_has_32_kib(void **state)
{
    (void)state;
    start_path(2);
    pad(2, MOST_CHAIN);
    assert_passes(parties_run(&parties));

    /* No program would load this chain, so it takes the place of one that was loaded. */
    struct identity *loaded = padded[2].identity;
    struct span loaded_chain = loaded->chain;
    struct buf chain = chain_of_length(&padded[2], MOST_CHAIN + 1);
    loaded->chain = buf_span(&chain);
    bool attested = reach_client();
    loaded->chain = loaded_chain;
    buf_clear(&chain);
    assert_passes(attested);
    assert_false(parties_confirm(&parties));
    assert_error(&parties.error, CHECK_MIDDLEBOX_CERTIFICATE, "longer than 32768 bytes");
    assert_true(parties.error.suspects & AT(2));
}

static void the_longest_notice_can_be_read(void **state)
{
    (void)state;
    struct error sent = {.check = CHECK_PATH}, got = {0};
    memset(sent.message, 'm', sizeof sent.message - 1);
    char reporter[NAME_SIZE] = "";
    memset(reporter, 'r', sizeof reporter - 1);
    struct buf notice = {0};
    size_t len;
    notice_write(&notice, &sent, reporter);
    assert_int_equal(message_scan(buf_span(&notice), MESSAGE_CONFIRM, &len, &got), SCAN_REFUSED);
    buf_clear(&notice);
    assert_error(&got, CHECK_PATH, sent.message);
}

/* An anonymous client's confirm with one extension, made by hand and given to the server. */
static bool accepts_extension(unsigned type, const char *data)
{
    struct error *error = &parties.error;
    struct attestations list = {0};
    uint8_t share[SHARE_SIZE], key[KEY_SIZE], mac[CONFIRM_MAC_SIZE];
    start_path(0);
    assert_passes(reach_client());
    EVP_PKEY *pair = share_new(parties.ephemerals[0].key, share, error);
    assert_passes(pair &&
                  attestations_read(buf_span(&parties.attestations), &parties.hello,
                                    parties.credentials[1]->identity, &list, error) &&
                  pair_keys_derive(pair, list.statements.items[0].share, &list.transcript,
                                   (struct pair_keys){.confirm = key}, CHECK_ATTESTATION, error));
    EVP_PKEY_free(pair);

    struct buf *out = &parties.confirm;
    struct block message = message_open(out, MESSAGE_CONFIRM);
    buf_put_block(out, 3, list.middleboxes);
    struct block body = buf_open_block(out, 3);
    buf_put_uint(out, 1, ROLE_CLIENT);
    buf_put_uint(out, 2, 0); /* no chain */
    buf_put_uint(out, 2, parties.near[0].version);
    buf_put_uint(out, 2, parties.near[0].suite);
    buf_put_uint(out, 2, parties.near[0].group);
    buf_put(out, span_of(parties.near[0].binding, BINDING_SIZE));
    struct block extensions = buf_open_block(out, 2);
    buf_put_uint(out, 2, type);
    buf_put_block(out, 2, span_text(data));
    buf_close_block(out, extensions);
    buf_close_block(out, body);
    buf_put_uint(out, 2, 0); /* no signature */
    assert_passes(confirm_mac(key, span_after(buf_span(out), MESSAGE_HEADER_SIZE), mac, error));
    buf_put(out, span_of(mac, sizeof mac));
    buf_close_block(out, message);
    return parties_accept(&parties);
}

static void unknown_extensions_are_refused_from_0x8000_up_even_without_data(void **state)
{
    (void)state;
    static const char *const data[] = {"", "data"};
    for (size_t i = 0; i < COUNT_OF(data); i++) {
        assert_passes(accepts_extension(0x7fff, data[i]));
        assert_false(accepts_extension(0x8000, data[i]));
        assert_error(&parties.error, CHECK_CONFIRM, "unknown critical extension 0x8000");
    }
}

static void a_known_critical_extension_without_data_is_absent(void **state)
{
    (void)state;
    assert_passes(accepts_extension(0x8010, ""));
    assert_false(accepts_extension(0x8010, "data"));
    assert_error(&parties.error, CHECK_CONFIRM, "malformed confirm");
}

#define padded_test(function) cmocka_unit_test_teardown(function, release_padded)

int main(void)
{
    const struct CMUnitTest tests[] = {
        padded_test(the_longest_attestations_and_client_chain_make_a_channel),
        padded_test(a_middlebox_writes_no_longer_attestations),
        padded_test(nobody_reads_longer_attestations),
        padded_test(an_attested_chain_has_32_kib),
        cmocka_unit_test(the_longest_notice_can_be_read),
        cmocka_unit_test(unknown_extensions_are_refused_from_0x8000_up_even_without_data),
        cmocka_unit_test(a_known_critical_extension_without_data_is_absent),
    };
    return cmocka_run_group_tests(tests, make_authorities, free_authorities);
}
