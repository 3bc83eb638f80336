/* An end's real channel against the other end, which is dishonest: it has the keys of a real
 * handshake, and makes its records and seals by hand. Each test runs in both directions. */
#include "common/audit/record/sealing.h"
#include "common/channel/carrier.h"
#include "common/channel/private.h"
#include "support/parties_fixture.h"
#include "support/talk.h"

#define SECRET "s3cr3t"
#define LISTED "x-token " SECRET
#define POST ":method POST\n:scheme https\n:authority origin.test\n:path /"
#define HEARD_POST "[:method POST,:scheme https,:authority origin.test,:path /"
#define TOKEN "request-header:x-token response-header:x-token"
#define BODY "request-body response-body"

static const uint64_t LAST_COUNT = UINT32_MAX;

static struct duel {
    enum direction way; /* in which the cheat sends */
    struct buf list;
    struct session *honest, *cheat; /* the second is a bare carrier */
    struct exchange *exchange, *stream;
    const struct keyring *keys; /* the cheat's */
    struct tagger tagger;
    struct record_writer writer;
} duel;

static bool cheat_is_client(void)
{
    return duel.way == DIRECTION_REQUEST;
}

static void hang_up(void)
{
    talk_close(&duel.exchange, NULL);
    talk_close(&duel.stream, NULL);
    talk_hang_up(&duel.honest);
    talk_hang_up(&duel.cheat);
    tagger_clear(&duel.tagger);
    parties_clear(&parties);
    buf_clear(&duel.list);
    duel = (struct duel){.way = duel.way};
}

/* Opens an exchange, up to the cheat's first record. `parts` are separated by spaces. */
static void start(const char *parts)
{
    struct error *error = &parties.error;
    hang_up();
    start_path(0);
    for (struct span rest = span_text(parts); rest.len;)
        buf_put_block(&duel.list, 1, span_split(&rest, ' '));
    parties.server_policy.seals = buf_span(&duel.list);
    assert_passes(parties_run(&parties));

    bool client = cheat_is_client();
    struct pipe *near, *far;
    wire_pair(&near, &far);
    duel.keys = client ? &parties.client_keys : &parties.server_keys;
    duel.cheat = carrier_session(near, client ? SIDE_CLIENT : SIDE_SERVER, &SESSION_LIMITS_DEFAULT,
                                 "cheat", error);
    duel.honest =
        client ? channel_endpoint(far, SIDE_SERVER, server_handshake_path(parties.server),
                                  &parties.server_keys, &SESSION_LIMITS_DEFAULT, "honest", error)
               : channel_endpoint(far, SIDE_CLIENT, client_handshake_path(parties.client),
                                  &parties.client_keys, &SESSION_LIMITS_DEFAULT, "honest", error);
    assert_passes(tagger_init(&duel.tagger, duel.keys, duel.way, 0, error));
    duel.writer = (struct record_writer){.tagger = &duel.tagger, .number = 1};
    if (client) {
        duel.stream = talk_open(duel.cheat);
        talk_head(duel.stream, ":method POST\n:scheme https\n:authority hopseal\n:path /1", false);
        duel.exchange = talk_accept(duel.honest);
    } else {
        duel.exchange = talk_open(duel.honest);
        talk_head(duel.exchange, POST, false);
        duel.stream = talk_accept(duel.cheat);
        talk_head(duel.stream, ":status 200", false);
    }
}

/* ---- The cheat ---- */

/* For its next record. Without seals its key is all zeros. */
static struct buf seal_by_hand(enum part_type type, bool end, struct span plain)
{
    struct buf nonce = {0}, sealed = {0};
    buf_put_uint(&nonce, 8, duel.writer.number);
    buf_put_uint(&nonce, 4, duel.writer.count & UINT32_MAX);
    const uint8_t associated[] = {(uint8_t)type, end};
    uint8_t *text = buf_reserve(&sealed, plain.len + SEAL_TAG_SIZE), *tag = text + plain.len;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int len;
    assert_true(EVP_EncryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, duel.keys->seal[duel.way],
                                   buf_span(&nonce).data) &&
                EVP_EncryptUpdate(cipher, NULL, &len, associated, sizeof associated) &&
                EVP_EncryptUpdate(cipher, text, &len, plain.data, (int)plain.len) &&
                EVP_EncryptFinal_ex(cipher, tag, &len) &&
                EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, SEAL_TAG_SIZE, tag));
    buf_commit(&sealed, plain.len + SEAL_TAG_SIZE);
    EVP_CIPHER_CTX_free(cipher);
    buf_clear(&nonce);
    return sealed;
}

static void send_record(enum part_type type, bool end, struct span payload)
{
    struct buf wire = {0};
    struct part part = {.type = type, .end = end, .payload = payload};
    assert_passes(record_write(&duel.writer, &part, &wire, &parties.error));
    buf_put(&wire, payload);
    exchange_write(duel.stream, &(struct part){.type = PART_DATA, .payload = buf_span(&wire)});
    buf_clear(&wire);
}

static void send_sealed_data(const char *text, bool end)
{
    struct buf sealed = seal_by_hand(PART_DATA, end, span_text(text));
    send_record(PART_DATA, end, buf_span(&sealed));
    buf_clear(&sealed);
}

/* A field list. Zeros make an honest head with an empty seal. */
struct list_order {
    enum part_type type;
    bool end;
    const char *start;          /* in place of the usual pseudo-fields */
    const char *clear, *hidden; /* as for talk_fields() */
    int more_seals;             /* than one */
    int more_padding;           /* than the least, in bytes */
    int more_length;            /* than the hidden list has */
    uint8_t last_byte;          /* of the padding */
    bool for_other_end;         /* it is sealed with the opposite flag */
    const char *value;          /* in place of the seal's */
};

static void send_list(struct list_order order)
{
    enum part_type type = order.type ? order.type : PART_HEAD;
    bool end = order.end || type == PART_TRAILERS;
    const char *start = type == PART_TRAILERS ? "" : cheat_is_client() ? POST : ":status 200";
    struct buf list = talk_fields(order.start ? order.start : start), plain = {0};
    struct buf clear = talk_fields(order.clear ? order.clear : "");
    struct buf hidden = talk_fields(order.hidden ? order.hidden : "");
    buf_put(&list, buf_span(&clear));
    buf_put_uint(&plain, 2, buf_len(&hidden) + (size_t)order.more_length);
    buf_put(&plain, buf_span(&hidden));
    size_t padding = (96 - (buf_len(&plain) + SEAL_TAG_SIZE) % 96) % 96;
    for (size_t left = padding + (size_t)order.more_padding; left > 0; left--)
        buf_put_uint(&plain, 1, left == 1 ? order.last_byte : 0);
    struct buf sealed = seal_by_hand(type, end != order.for_other_end, buf_span(&plain));
    char value[512];
    assert_true(buf_len(&sealed) < sizeof value / 4 * 3);
    EVP_EncodeBlock((uint8_t *)value, buf_span(&sealed).data, (int)buf_len(&sealed));
    for (int i = 0; i <= order.more_seals; i++)
        fields_add_text(&list, "hopseal-sealed", order.value ? order.value : value);
    send_record(type, end, buf_span(&list));
    struct buf *used[] = {&list, &clear, &hidden, &plain, &sealed};
    for (size_t i = 0; i < COUNT_OF(used); i++)
        buf_clear(used[i]);
}

#define SEND(...) send_list((struct list_order){__VA_ARGS__})

/* ---- The honest end ---- */

/* `rest` follows the head's pseudo-fields. */
static void assert_head_heard(const char *rest)
{
    char text[256];
    snprintf(text, sizeof text, "%s%s", cheat_is_client() ? HEARD_POST : "[:status 200", rest);
    assert_heard(duel.exchange, text);
}

/* Nothing more is released, and the cheat is sent a notice as any middlebox would be. */
static void assert_refused(const char *words, const char *unquoted)
{
    assert_heard(duel.exchange, "!record-format");
    assert_error(&duel.exchange->error, CHECK_RECORD_FORMAT, words);
    assert_int_equal(duel.exchange->error.suspects, cheat_is_client() ? AT(0) : 0);
    RUN_UNTIL(session_state(duel.cheat) == IO_FAILED);
    const struct error *notice = &duel.cheat->error;
    assert_string_equal(notice->reporter, "honest");
    assert_non_null(strstr(notice->message, words));
    assert_null(strstr(notice->message, unquoted));
}

/* In a head, in trailers, and in a response's interim head. */
static void assert_list_refused(const char *parts, struct list_order order, const char *words)
{
    start(parts);
    send_list(order);
    assert_refused(words, SECRET);
    if (!cheat_is_client()) {
        start(parts);
        order.start = ":status 103";
        send_list(order);
        assert_refused(words, SECRET);
    }
    start(parts);
    SEND(.more_seals = strstr(parts, direction_name(duel.way)) ? 0 : -1);
    assert_head_heard("]");
    order.start = NULL;
    order.type = PART_TRAILERS;
    send_list(order);
    assert_refused(words, SECRET);
}

#define REFUSED(parts, words, ...)                                                                 \
    assert_list_refused(parts, (struct list_order){__VA_ARGS__}, words)

/* ---- Tests ---- */

static void a_cheat_that_keeps_the_rules_is_heard(void **state)
{
    (void)state;
    start(TOKEN " " BODY);
    SEND(.clear = "x-open 1", .hidden = LISTED "\ncontent-length 4");
    send_sealed_data("body", false);
    send_sealed_data("", false);
    SEND(.type = PART_TRAILERS, .hidden = LISTED);
    assert_head_heard(",x-open 1," LISTED ",content-length 4]body{" LISTED "}$");
}

static void only_listed_fields_may_be_sealed(void **state)
{
    (void)state;
    static const char *const hidden[] = {
        "x-" SECRET " " SECRET, LISTED "\nx-attack " SECRET,
        "x_token " SECRET,      "X-Token " SECRET,
        "content-length 0",     "content-type " SECRET,
        ":path /" SECRET,       ":status 403",
        "host " SECRET,         "hopseal-sealed " SECRET,
        "hopseal-changes 00",   " " SECRET,
    };
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        REFUSED(TOKEN, "a sealed field that the site does not list", .hidden = hidden[i]);
    REFUSED(cheat_is_client() ? "request-header:a response-header:x-token"
                              : "response-header:a request-header:x-token",
            "a sealed field that the site does not list", .hidden = LISTED);
}

static void a_sealed_field_has_to_be_valid(void **state)
{
    (void)state;
    REFUSED(TOKEN, "the value of x-token is malformed", .hidden = LISTED "\rx-attack: 1");
    REFUSED(BODY, "not valid HTTP: content-length", .hidden = "content-length " SECRET);
    REFUSED(BODY, "not valid HTTP: content-length", .hidden = "content-length 0\ncontent-length 0");
}

static void a_listed_field_may_not_come_in_the_clear(void **state)
{
    (void)state;
    REFUSED(TOKEN, "x-token in the clear", .clear = LISTED);
    REFUSED(TOKEN, "x-token in the clear", .clear = LISTED, .hidden = LISTED);
    REFUSED(BODY, "content-length in the clear", .clear = "content-length 0");
}

static void a_list_has_exactly_one_seal(void **state)
{
    (void)state;
    REFUSED(TOKEN, "more than one seal", .hidden = LISTED, .more_seals = 1);
    REFUSED(TOKEN, "no seal", .more_seals = -1);
    REFUSED(BODY, "no seal", .more_seals = -1);
}

static void nothing_is_sealed_without_a_list(void **state)
{
    (void)state;
    REFUSED("", "the site lists nothing", .hidden = LISTED);
    REFUSED(cheat_is_client() ? "response-body" : "request-body", "the site lists nothing",
            .hidden = LISTED);
}

static void padding_is_the_fewest_zeros(void **state)
{
    (void)state;
    REFUSED(TOKEN, "a malformed seal", .hidden = LISTED, .last_byte = 1);
    REFUSED(TOKEN, "a malformed seal", .hidden = LISTED, .more_padding = 96);
    REFUSED(TOKEN, "a malformed seal", .hidden = LISTED, .more_padding = 3);
    REFUSED(TOKEN, "a malformed seal", .hidden = LISTED, .more_padding = -3);

    /* The first fills a block, and the second leaves all but one byte of the next. */
    for (int len = 67; len <= 68; len++) {
        char field[96], heard[128];
        snprintf(field, sizeof field, "x-token %0*d", len, 0);
        snprintf(heard, sizeof heard, ",%s]", field);
        start(TOKEN);
        SEND(.hidden = field);
        assert_head_heard(heard);
        REFUSED(TOKEN, "a malformed seal", .hidden = field, .more_padding = 96);
    }
}

static void a_seal_has_to_be_well_formed(void **state)
{
    (void)state;
    char text[129] = {0};
    REFUSED(TOKEN, "a malformed seal", .hidden = LISTED, .more_length = -1);
    REFUSED(TOKEN, "a malformed seal", .hidden = LISTED, .more_length = 200);
    REFUSED(TOKEN, "a malformed seal", .value = "");
    REFUSED(TOKEN, "a malformed seal", .value = memset(text, '!', sizeof text - 1));
    REFUSED(TOKEN, "a malformed seal", .value = memset(text, '=', sizeof text - 1));
    REFUSED(TOKEN, "does not open", .value = memset(text, 'A', sizeof text - 1));
    REFUSED(TOKEN, "does not open", .hidden = LISTED, .for_other_end = true);
}

static void a_listed_body_may_not_come_in_the_clear(void **state)
{
    (void)state;
    static const char *const texts[] = {"", SECRET, SECRET ", and more than a tag's length"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        start(BODY);
        SEND(.hidden = "");
        assert_head_heard("]");
        send_record(PART_DATA, true, span_text(texts[i]));
        assert_refused("does not open", SECRET);
    }
}

/* Nothing marks DATA as sealed, so nobody opens it. The application gets the very bytes that every
 * firewall on the path saw, as it would any other that it cannot make sense of. */
static void a_body_that_is_not_listed_is_released_as_it_travelled(void **state)
{
    (void)state;
    start(TOKEN);
    SEND(.hidden = "");
    assert_head_heard("]");
    struct buf sealed = seal_by_hand(PART_DATA, false, span_text(SECRET)), heard = {0};
    send_record(PART_DATA, false, buf_span(&sealed));
    assert_int_equal(talk_listen(duel.exchange, &heard), IO_WAIT);
    assert_true(span_equal(buf_span(&heard), buf_span(&sealed)));
    buf_clear(&heard);
    buf_clear(&sealed);
}

static void a_sealed_length_is_kept_and_not_quoted(void **state)
{
    (void)state;
    start(BODY);
    SEND(.hidden = "content-length 31337", .end = true);
    assert_refused("short of its content-length", "31337");

    start(BODY);
    SEND(.hidden = "content-length 1");
    assert_head_heard(",content-length 1]");
    send_sealed_data(SECRET, true);
    assert_refused("more body than its head allows", SECRET);
}

/* Its nonce would be that of the exchange's first record. */
static void a_record_beyond_the_last_nonce_is_not_opened(void **state)
{
    (void)state;
    start(BODY);
    SEND(.hidden = "");
    assert_head_heard("]");
    channel_exchange_of(duel.exchange)->verifier.checker.counts[duel.keys->position] = LAST_COUNT;
    duel.writer.count = LAST_COUNT;
    send_sealed_data("last", false);
    assert_heard(duel.exchange, "last");
    send_sealed_data(SECRET, false);
    assert_refused("does not open", SECRET);
}

static void an_exchange_is_reset_before_a_nonce_repeats(void **state)
{
    (void)state;
    for (enum part_type type = PART_DATA; type <= PART_TRAILERS; type++) {
        struct buf heard = {0};
        start(BODY);
        if (cheat_is_client()) {
            SEND(.hidden = "");
            assert_head_heard("]");
            talk_head(duel.exchange, ":status 200", false);
        }
        channel_exchange_of(duel.exchange)->writer.count = LAST_COUNT;
        talk_data(duel.exchange, "last", false);
        assert_int_equal(exchange_room(duel.exchange), IO_OK);
        assert_int_equal(talk_listen(duel.stream, &heard), IO_WAIT);
        buf_clear(&heard);

        exchange_write(duel.exchange, &(struct part){.type = type, .end = true});
        assert_int_equal(exchange_room(duel.exchange), IO_FAILED);
        assert_error(&duel.exchange->error, CHECK_LIMIT, "more than 2^32 records");
        assert_heard(duel.stream, "!limit");
        assert_int_equal(session_state(duel.honest), IO_WAIT);
    }
}

static int teardown(void **state)
{
    hang_up();
    return wire_teardown(state);
}

#define duel_test(function) cmocka_unit_test_setup_teardown(function, wire_setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        duel_test(a_cheat_that_keeps_the_rules_is_heard),
        duel_test(only_listed_fields_may_be_sealed),
        duel_test(a_sealed_field_has_to_be_valid),
        duel_test(a_listed_field_may_not_come_in_the_clear),
        duel_test(a_list_has_exactly_one_seal),
        duel_test(nothing_is_sealed_without_a_list),
        duel_test(padding_is_the_fewest_zeros),
        duel_test(a_seal_has_to_be_well_formed),
        duel_test(a_listed_body_may_not_come_in_the_clear),
        duel_test(a_body_that_is_not_listed_is_released_as_it_travelled),
        duel_test(a_sealed_length_is_kept_and_not_quoted),
        duel_test(a_record_beyond_the_last_nonce_is_not_opened),
        duel_test(an_exchange_is_reset_before_a_nonce_repeats),
    };
    int failed = cmocka_run_group_tests_name("a dishonest client", tests, make_authorities,
                                             free_authorities);
    duel.way = DIRECTION_RESPONSE;
    return failed + cmocka_run_group_tests_name("a dishonest server", tests, make_authorities,
                                                free_authorities);
}
