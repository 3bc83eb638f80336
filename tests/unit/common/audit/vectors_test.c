/* The C code makes the bytes of docs/internals/vectors.json from its inputs, and accepts them. */
#include <jansson.h>
#include <openssl/pem.h>

#include "common/audit/handshake/notice.h"
#include "common/audit/record/answer.h"
#include "common/audit/record/declaration.h"
#include "common/audit/record/receipt.h"
#include "common/audit/record/sealing.h"
#include "common/audit/record/verifier.h"
#include "common/audit/record/writer.h"
#include "common/channel/exchange_id.h"
#include "common/connect/pooled_stream.h"
#include "support/parties_fixture.h"
#include "support/talk.h"

static json_t *vectors;
static struct anchors *anchors;
static struct credential *credentials[40];
static size_t credential_count;
static struct hearsay hearsay[2];
static struct buf seal_list;

static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    if (!value)
        FAIL("no member \"%s\"\n", key);
    return value;
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(member(object, key));
}

static unsigned number_of(const json_t *object, const char *key)
{
    return (unsigned)json_integer_value(member(object, key));
}

/* Valid until the next call. */
static struct span unhex(const json_t *hex)
{
    static uint8_t bytes[4096];
    size_t len = 0;
    assert_true(OPENSSL_hexstr2buf_ex(bytes, sizeof bytes, &len, json_string_value(hex), '\0'));
    return span_of(bytes, len);
}

static void copy_hex(uint8_t into[32], const json_t *object, const char *key)
{
    struct span bytes = unhex(member(object, key));
    assert_int_equal(bytes.len, 32);
    memcpy(into, bytes.data, 32);
}

static void assert_hex(struct span bytes, const json_t *hex)
{
    struct span expected = unhex(hex);
    assert_int_equal(bytes.len, expected.len);
    assert_memory_equal(bytes.data, expected.data, expected.len);
}

static struct credential *credential_of(const json_t *holder)
{
    json_t *entry = member(member(vectors, "certificates"), text_of(holder, "certificate"));
    struct buf chain = {0};
    buf_put_block(&chain, 2, unhex(member(entry, "der")));
    struct identity *identity = identity_parse(buf_span(&chain), CHECK_CONFIG, &parties.error);
    buf_clear(&chain);
    struct span seed = unhex(member(entry, "private_key"));
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed.data, seed.len);
    assert_passes(identity && key && credential_count < COUNT_OF(credentials));
    credentials[credential_count] = credential_new(identity, key, &parties.error);
    assert_passes(credentials[credential_count]);
    return credentials[credential_count++];
}

static struct tls_params choices_of(const json_t *segment)
{
    return (struct tls_params){.version = (uint16_t)number_of(segment, "version"),
                               .suite = (uint16_t)number_of(segment, "suite"),
                               .group = (uint16_t)number_of(segment, "group")};
}

static const struct hearsay *hearsay_of(const json_t *party, struct hearsay *storage)
{
    json_t *json = json_object_get(party, "hearsay");
    if (json)
        *storage = (struct hearsay){.present = true,
                                    .segment = choices_of(json),
                                    .identity = credential_of(json)->identity};
    return json ? storage : NULL;
}

static void set_up(const json_t *vector)
{
    json_t *list = member(vector, "parties");
    size_t last = json_array_size(list) - 1;
    parties_clear(&parties);
    parties_init(&parties, NULL, last - 1);
    for (size_t i = 0; i <= last; i++) {
        parties.credentials[i] = credential_of(json_array_get(list, i));
        copy_hex(parties.ephemerals[i].key, json_array_get(list, i), "ephemeral_key");
    }
    for (size_t i = 0; i < last; i++) {
        json_t *segment = json_array_get(member(vector, "segments"), i);
        parties.near[i] = choices_of(segment);
        copy_hex(parties.near[i].binding, segment, "binding");
        parties.near[i].shared = json_object_get(segment, "stream");
        parties.far[i] = parties.near[i];
    }
    copy_hex(parties.ephemerals[0].nonce, vector, "nonce");
    struct audit_policy policy = {.tls = parties.client_policy.tls,
                                  .origin_anchors = anchors,
                                  .middlebox_anchors = anchors,
                                  .allow_partial = true};
    parties.client_policy = parties.server_policy = policy;
    parties.client_policy.flags = number_of(json_array_get(list, 0), "flags");
    parties.server_policy.flags = number_of(json_array_get(list, last), "flags");
    parties.server_policy.takes_pooled = json_object_get(json_array_get(list, last), "pools");
    json_t *seals = json_object_get(vector, "seals");
    buf_clear(&seal_list);
    for (size_t i = 0; i < json_array_size(seals); i++)
        buf_put_block(&seal_list, 1, span_text(json_string_value(json_array_get(seals, i))));
    parties.server_policy.seals = buf_span(&seal_list);
    parties.relays_take_pooled = json_object_get(json_array_get(list, 1), "pools");
    parties.before = hearsay_of(json_array_get(list, 0), &hearsay[0]);
    parties.beyond = hearsay_of(json_array_get(list, last), &hearsay[1]);
    struct client_policy clients = {anchors, .optional = true};
    if (!parties.beyond)
        parties.server_policy.clients = clients;
    if (json_object_get(json_array_get(list, 1), "asks_client")) {
        parties.relay_clients = clients;
        parties.client_policy.first_hop_credential = parties.credentials[0];
        parties.credentials[0] = NULL;
    }
}

static const struct keyring *keys_at(size_t position)
{
    if (position == 0)
        return &parties.client_keys;
    return position == parties.last ? &parties.server_keys : &parties.outcomes[position].keys;
}

static void check_handshake(const json_t *vector)
{
    set_up(vector);
    assert_passes(reach_client() && parties_confirm(&parties));
    json_t *outputs = member(vector, "outputs");
    assert_hex(buf_span(&parties.attestations), member(outputs, "attestations"));
    assert_hex(buf_span(&parties.confirm), member(outputs, "confirm"));
    assert_passes(parties_relay(&parties) && parties_accept(&parties));

    json_t *id = member(outputs, "channel_id");
    assert_hex(span_of(client_handshake_path(parties.client)->id, CHANNEL_ID_SIZE), id);
    assert_hex(span_of(server_handshake_path(parties.server)->id, CHANNEL_ID_SIZE), id);
    for (size_t i = 1; i < parties.last; i++)
        assert_hex(span_of(parties.outcomes[i].id, CHANNEL_ID_SIZE), id);

    struct trail trail = {0};
    for (size_t i = 1; i < parties.last; i++)
        assert_true(trail_add(&trail, parties.near[i - 1].suite, &parties.error));
    struct buf extension = {0};
    hello_extension_write(&extension, &parties.hello, &trail);
    assert_hex(buf_span(&extension), member(outputs, "extension_at_server"));
    buf_clear(&extension);

    for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++) {
        json_t *keys = member(member(outputs, "keys"), direction_name(way));
        for (size_t i = way; i < parties.last + way; i++)
            assert_hex(span_of(keys_at(i)->send[way], KEY_SIZE), json_array_get(keys, i));
    }
}

/* A receipt's payload comes from what the server found in the request. A null value is the one in
 * the list that was `received`. */
static void write_payload(struct buf *payload, const json_t *step, const struct findings *found,
                          struct span received)
{
    json_t *fields = json_object_get(step, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field = json_array_get(fields, i);
        const char *name = json_string_value(json_array_get(field, 0));
        const char *text = json_string_value(json_array_get(field, 1));
        struct span value = span_text(text ? text : "");
        assert_true(text || fields_find(received, name, &value));
        fields_add(payload, span_text(name), value);
    }
    if (json_object_get(step, "text"))
        buf_put_text(payload, text_of(step, "text"));
    if (json_object_get(step, "changes"))
        receipt_write(payload, found, 0);
}

static struct record record_in(const struct buf *wire)
{
    struct record_reader reader = {.input = buf_span(wire)};
    struct record record;
    assert_int_equal(record_read(&reader, &record, &parties.error), RECORD_READY);
    return record;
}

/* The record as it reaches its receiver. */
static struct buf make_record(const json_t *vector, struct record_writer *writers,
                              const struct findings *found, const struct seals *seals,
                              enum direction way)
{
    static const char *const types[] = {"", "HEAD", "DATA", "TRAILERS", "RECEIPT"};
    struct part part = {.end = json_is_true(member(vector, "end"))};
    while (strcmp(types[part.type], text_of(vector, "type")) != 0)
        part.type++;
    struct buf wire = {0};
    struct record received;
    for (size_t i = 0; i < json_array_size(member(vector, "log")); i++) {
        json_t *step = json_array_get(member(vector, "log"), i);
        struct record_writer *writer = &writers[number_of(step, "party")];
        struct buf payload = {0}, sealed = {0}, next = {0};
        if (i > 0) {
            received = record_in(&wire);
            part = record_part(&received);
        }
        write_payload(&payload, step, found, part.payload);
        if (buf_len(&payload))
            part.payload = buf_span(&payload);
        part.inspected = strcmp(text_of(step, "entry"), "WITNESS") == 0;
        struct sealing sealing = {writer->tagger, seals, way, writer->number, writer->count};
        if (i == 0 && sealing_applies(seals, way, part.type))
            assert_passes(part_seal(&sealing, &part, &sealed, &parties.error));
        assert_passes(record_write(writer, &part, &next, &parties.error));
        buf_put(&next, part.payload);
        buf_clear(&sealed);
        buf_clear(&payload);
        buf_clear(&wire);
        wire = next;
    }
    return wire;
}

/* Appends what the receiver releases to `heard`. */
static void check_direction(const json_t *exchange, enum direction way, struct verifier *verifiers,
                            struct buf *heard)
{
    size_t receiver = way == DIRECTION_REQUEST ? parties.last : 0;
    uint64_t number = number_of(exchange, "number");
    struct tagger taggers[PARTIES_MAX];
    struct record_writer writers[PARTIES_MAX];
    for (size_t i = 0; i <= parties.last; i++) {
        assert_passes(tagger_init(&taggers[i], keys_at(i), i == receiver ? !way : way,
                                  i == receiver ? parties.last + 1 : 0, &parties.error));
        writers[i] = (struct record_writer){.tagger = &taggers[i], .number = number};
    }
    struct path *path =
        receiver ? server_handshake_path(parties.server) : client_handshake_path(parties.client);
    verifier_init(&verifiers[way], path, &taggers[receiver], way, number);

    json_t *expected = member(member(exchange, "outputs"), direction_name(way));
    for (size_t i = 0; i < json_array_size(expected); i++) {
        json_t *vector = json_array_get(member(exchange, direction_name(way)), i);
        struct buf wire =
            make_record(vector, writers, &verifiers[DIRECTION_REQUEST].findings, path->seals, way);
        assert_hex(buf_span(&wire), json_array_get(expected, i));
        struct record record = record_in(&wire);
        struct release release;
        assert_passes(verifier_check(&verifiers[way], &record, &release, &parties.error));
        for (size_t k = 0; k < release.count; k++)
            talk_show(heard, &release.parts[k]);
        buf_clear(&wire);
    }
    assert_int_equal(verifiers[way].sequence.phase, AWAITS_NOTHING);
    for (size_t i = 0; i <= parties.last; i++)
        tagger_clear(&taggers[i]);
}

static void check_exchange(const json_t *vector, const char *released)
{
    json_t *exchange = member(vector, "exchange");
    struct exchange_id id = {.number = number_of(exchange, "number")};
    char text[EXCHANGE_ID_TEXT_SIZE];
    memcpy(id.stem, client_handshake_path(parties.client)->id, sizeof id.stem);
    assert_string_equal(exchange_id_text(&id, text), text_of(member(exchange, "outputs"), "id"));
    struct verifier verifiers[2];
    struct buf heard = {0};
    check_direction(exchange, DIRECTION_REQUEST, verifiers, &heard);
    check_direction(exchange, DIRECTION_RESPONSE, verifiers, &heard);
    assert_span(buf_span(&heard), released);
    buf_clear(&heard);
    verifier_clear(&verifiers[DIRECTION_REQUEST]);
    verifier_clear(&verifiers[DIRECTION_RESPONSE]);
}

#define HEARD_POST "[:method POST,:scheme https,:authority origin.test,:path /,"

static void an_audited_channel_and_its_exchange(void **state)
{
    (void)state;
    json_t *vector = member(member(vectors, "handshakes"), "audited");
    check_handshake(vector);
    check_exchange(vector, HEARD_POST "content-length 4,via waf]ping$"
                                      "[:status 200,server cdn]PONG!{grpc-status 0}$");
}

static void a_channel_with_seals_and_its_exchange(void **state)
{
    (void)state;
    json_t *vector = member(member(vectors, "handshakes"), "sealed");
    check_handshake(vector);
    json_t *outputs = member(vector, "outputs");
    assert_hex(buf_span(&seal_list), member(outputs, "seals"));
    for (enum direction way = DIRECTION_REQUEST; way <= DIRECTION_RESPONSE; way++) {
        json_t *key = member(member(outputs, "seal_keys"), direction_name(way));
        assert_hex(span_of(parties.client_keys.seal[way], KEY_SIZE), key);
        assert_hex(span_of(parties.server_keys.seal[way], KEY_SIZE), key);
    }
    check_exchange(
        vector, HEARD_POST
        "accept */*,via waf,cookie id=1,content-length 4,authorization Bearer t,"
        "cookie theme=dark]ping$"
        "[:status 103,link </a.css>; rel=preload]"
        "[:status 200,server cdn,content-length 4,"
        "set-cookie id=1111111111111111111111111111111111111111111111111111111111111]"
        "pong{grpc-status 0,"
        "set-cookie id=22222222222222222222222222222222222222222222222222222222222222}$");
}

static void a_channel_between_two_gateways(void **state)
{
    (void)state;
    check_handshake(member(member(vectors, "handshakes"), "gateways"));
}

static void a_channel_with_an_introduction(void **state)
{
    (void)state;
    check_handshake(member(member(vectors, "handshakes"), "introduced"));
}

static void check_answer(const char *handshake)
{
    json_t *outputs =
        member(member(member(member(vectors, "handshakes"), handshake), "exchange"), "outputs");
    struct buf wire = {0}, statement = {0};
    buf_put(&wire, unhex(json_array_get(member(outputs, "request"), 0)));
    struct record record = record_in(&wire);
    struct tagger tagger;
    assert_passes(
        tagger_init(&tagger, &(struct keyring){0}, DIRECTION_RESPONSE, 0, &parties.error) &&
        answer_write(&statement, &tagger, &record, &parties.error));
    assert_hex(buf_span(&statement), member(outputs, "answer"));
    tagger_clear(&tagger);
    buf_clear(&statement);
    buf_clear(&wire);
}

static void the_statement_of_an_answer(void **state)
{
    (void)state;
    check_answer("audited");
    check_answer("sealed");
}

static void a_declaration(void **state)
{
    (void)state;
    json_t *vector = member(vectors, "declaration"), *changes = member(vector, "changes");
    struct findings own = {0};
    for (size_t i = 0; i < json_array_size(changes); i++) {
        json_t *change = json_array_get(changes, i);
        findings_note(
            &own, &(struct stated_change){
                      .direction = (enum direction)json_integer_value(json_array_get(change, 0)),
                      .part = (enum change_part)json_integer_value(json_array_get(change, 1)),
                      .action = (enum change_action)json_integer_value(json_array_get(change, 2)),
                      .field = span_text(json_string_value(json_array_get(change, 3)))});
    }
    struct buf value = {0};
    declaration_write(&value, &(struct declarer){.own = &own, .direction = DIRECTION_RESPONSE},
                      number_of(vector, "flags"));
    assert_hex(buf_span(&value), member(member(vector, "outputs"), "value"));
    buf_clear(&value);
    findings_clear(&own);
}

static void a_notice(void **state)
{
    (void)state;
    json_t *vector = member(vectors, "notice");
    struct error error;
    error_set(&error, (enum check)number_of(vector, "code"), "%s", text_of(vector, "text"));
    error.suspects = number_of(vector, "suspects");
    struct buf message = {0};
    notice_write(&message, &error, text_of(vector, "reporter"));
    assert_hex(buf_span(&message), member(member(vector, "outputs"), "message"));
    buf_clear(&message);
}

static void a_channel_on_pooled_segments(void **state)
{
    (void)state;
    json_t *vector = member(member(vectors, "handshakes"), "pooled");
    check_handshake(vector);
    struct trail trail = {0};
    for (size_t i = 1; i < parties.last; i++) {
        json_t *expected = json_array_get(member(member(vector, "outputs"), "pooled"), i - 1);
        unsigned stream = number_of(json_array_get(member(vector, "segments"), i), "stream");
        struct buf message = {0}, context = {0};
        assert_true(trail_add(&trail, parties.near[i - 1].suite, &parties.error));
        pooled_hello_write(&message, &parties.hello, &trail);
        assert_hex(buf_span(&message), member(expected, "hello"));
        assert_passes(pooled_binding_context(&context, &parties.hello, stream, &parties.error));
        assert_hex(buf_span(&context), member(expected, "context"));
        assert_true(client_handshake_path(parties.client)->segments[i].shared);
        assert_true(server_handshake_path(parties.server)->segments[i].shared);
        buf_clear(&message);
        buf_clear(&context);
    }
}

static void both_ends_have_to_say_that_a_segment_is_shared(void **state)
{
    (void)state;
    set_up(member(member(vectors, "handshakes"), "pooled"));
    parties.near[1].shared = false;
    assert_false(parties_run(&parties));
    assert_error(&parties.error, CHECK_SEGMENT_REPORT, "only one of its ends says");
    assert_int_equal(parties.error.suspects, suspects_between(1, 2));
}

static int load_vectors(void **state)
{
    make_authorities(state);
    vectors = json_load_file("../docs/internals/vectors.json", 0, NULL);
    struct span der = unhex(member(member(member(vectors, "certificates"), "ca"), "der"));
    const char *path = pki_path(pki, "vectors.pem");
    BIO *file = BIO_new_file(path, "w");
    assert_true(PEM_write_bio(file, PEM_STRING_X509, "", der.data, (long)der.len) > 0);
    BIO_free(file);
    anchors = anchors_load(path, &parties.error);
    return anchors ? 0 : -1;
}

static int free_vectors(void **state)
{
    free_authorities(state);
    while (credential_count)
        credential_free(credentials[--credential_count]);
    anchors_free(anchors);
    buf_clear(&seal_list);
    json_decref(vectors);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_audited_channel_and_its_exchange),
        cmocka_unit_test(a_channel_with_seals_and_its_exchange),
        cmocka_unit_test(a_channel_between_two_gateways),
        cmocka_unit_test(a_channel_with_an_introduction),
        cmocka_unit_test(a_channel_on_pooled_segments),
        cmocka_unit_test(both_ends_have_to_say_that_a_segment_is_shared),
        cmocka_unit_test(the_statement_of_an_answer),
        cmocka_unit_test(a_declaration),
        cmocka_unit_test(a_notice),
    };
    return cmocka_run_group_tests(tests, load_vectors, free_vectors);
}
