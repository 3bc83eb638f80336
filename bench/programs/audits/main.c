/* The CPU cost of the audits, without TLS or a network.
 *
 *     bench-audits REPEATS
 *
 * For 0 to 8 middleboxes it prints a line of JSON with the mean microseconds of each step. */
#include <stdio.h>
#include <stdlib.h>

#include "common/audit/handshake/keys.h"
#include "common/audit/handshake/path_check.h"
#include "common/audit/record/verifier.h"
#include "common/audit/record/writer.h"
#include "support/parties.h"

enum {
    MIDDLEBOXES = 8,
    BATCH = 16, /* a step that is as quick as reading the clock is timed this many at once */
    BODY_SIZE = 2048,
};

enum step {
    AUTHENTICATION,
    PARAMETERS,
    MODIFICATION,
    CLIENT,
    SERVER,
    PRIMITIVES,
    STEPS,
};

static const char *const step_names[STEPS] = {"authentication", "parameters", "modification",
                                              "client",         "server",     "primitives"};

static struct parties parties;
static struct error *const error = &parties.error;

static void require(bool ok)
{
    if (ok)
        return;
    fprintf(stderr, "bench-audits: a step failed: %s\n", error->message);
    abort();
}

/* The microseconds of CPU since the last call. */
static double lap(void)
{
    static double last;
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    double before = last;
    last = (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
    return last - before;
}

static void time_handshake(double spent[STEPS])
{
    size_t last = parties.last;
    struct ephemeral ephemeral = parties.ephemerals[last];
    parties_clear(&parties);
    lap();
    require(parties_greet(&parties));
    spent[CLIENT] += lap();
    parties.server = server_handshake_attest(&ephemeral, parties.credentials[last], &parties.hello,
                                             &parties.server_policy, &parties.far[last - 1], NULL,
                                             &parties.attestations, error);
    spent[SERVER] += lap();
    require(parties.server);
    for (size_t i = last - 1; i > 0; i--)
        require(parties_attest_at(&parties, i));
    lap();
    require(parties_confirm(&parties));
    spent[CLIENT] += lap();
    require(parties_relay(&parties));
    lap();
    require(parties_accept(&parties));
    spent[SERVER] += lap();
}

/* The client's check of the path again. Authentication is all of it but the parameters. */
static void time_path(double spent[STEPS])
{
    static struct attestations list;
    struct statements *statements = &list.statements;
    struct path *path = path_new("origin.test");
    require(path);
    struct path_check checker = {&parties.client_policy, statements, 0, path, time(NULL), error};
    lap();
    require(attestations_read(buf_span(&parties.attestations), &parties.hello,
                              parties.credentials[1]->identity, &list, error));
    statements->items[statements->count++] =
        (struct statement){.form = FORM_CONFIRM, .server_side = parties.near[0]};
    require(path_check_run(&checker));
    double whole = lap();
    for (int i = 0; i < BATCH; i++)
        require(path_check_segments(&checker));
    double parameters = lap() / BATCH;
    spent[PARAMETERS] += parameters;
    spent[AUTHENTICATION] += whole - parameters;
    path_release(path);
}

/* Appends the record for `part` as it reaches the client, witnessed by every middlebox. */
static void relay(struct tagger taggers[], uint64_t count, struct part part, struct buf *out)
{
    struct buf received = {0};
    struct record record;
    for (size_t i = parties.last; i > 0; i--) {
        struct record_writer writer = {&taggers[i], 1, true, count};
        struct buf sent = {0};
        require(record_write(&writer, &part, &sent, error));
        buf_put(&sent, part.payload);
        buf_clear(&received);
        received = sent;
        struct record_reader reader = {.input = buf_span(&received)};
        require(record_read(&reader, &record, error) == RECORD_READY);
        part = record_part(&record);
    }
    buf_put(out, buf_span(&received));
    buf_clear(&received);
}

static void check_records(struct verifier *verifier, struct record_reader *reader, int count)
{
    struct record record;
    struct release release;
    for (int i = 0; i < count; i++)
        require(record_read(reader, &record, error) == RECORD_READY &&
                verifier_check(verifier, &record, &release, error) && release.count == 1);
}

static void time_records(double spent[STEPS])
{
    static const uint8_t body[BODY_SIZE];
    const struct path *path = client_handshake_path(parties.client);
    struct tagger taggers[PARTIES_MAX] = {0};
    require(tagger_init(&taggers[0], &parties.client_keys, DIRECTION_REQUEST, path->count, error));
    for (size_t i = 1; i <= parties.last; i++)
        require(tagger_init(&taggers[i],
                            i == parties.last ? &parties.server_keys : &parties.outcomes[i].keys,
                            DIRECTION_RESPONSE, 0, error));
    struct buf head = {0}, records = {0};
    fields_add_text(&head, ":status", "200");
    relay(taggers, 0, (struct part){.type = PART_HEAD, .payload = buf_span(&head)}, &records);
    for (uint64_t i = 1; i <= BATCH; i++)
        relay(taggers, i, (struct part){.type = PART_DATA, .payload = {body, BODY_SIZE}}, &records);

    struct verifier verifier;
    struct record_reader reader = {.input = buf_span(&records)};
    verifier_init(&verifier, path, &taggers[0], DIRECTION_RESPONSE, 1);
    check_records(&verifier, &reader, 1);
    lap();
    check_records(&verifier, &reader, BATCH);
    spent[MODIFICATION] += lap() / BATCH;
    verifier_clear(&verifier);
    buf_clear(&head);
    buf_clear(&records);
    for (size_t i = 0; i <= parties.last; i++)
        tagger_clear(&taggers[i]);
}

/* One signature check and one X25519 derivation on contexts made beforehand, as `openssl speed`
 * times them: the least that a further middlebox can cost. */
static void time_primitives(double spent[STEPS])
{
    uint8_t digest[32] = {1}, signature[80], secret[SHARE_SIZE];
    size_t signature_len = sizeof signature, secret_len = sizeof secret;
    EVP_PKEY *own = share_new(parties.ephemerals[0].key, secret, error);
    EVP_PKEY *peer = share_new(parties.ephemerals[1].key, secret, error);
    EVP_PKEY_CTX *check = EVP_PKEY_CTX_new(parties.credentials[1]->key, NULL);
    EVP_PKEY_CTX *derive = EVP_PKEY_CTX_new(own, NULL);
    require(check && derive && EVP_PKEY_sign_init(check) == 1 &&
            EVP_PKEY_sign(check, signature, &signature_len, digest, sizeof digest) == 1 &&
            EVP_PKEY_verify_init(check) == 1 && EVP_PKEY_derive_init(derive) == 1 &&
            EVP_PKEY_derive_set_peer(derive, peer) == 1);
    lap();
    require(EVP_PKEY_verify(check, signature, signature_len, digest, sizeof digest) == 1 &&
            EVP_PKEY_derive(derive, secret, &secret_len) == 1);
    spent[PRIMITIVES] += lap();
    EVP_PKEY_CTX_free(check);
    EVP_PKEY_CTX_free(derive);
    EVP_PKEY_free(own);
    EVP_PKEY_free(peer);
}

static void measure(struct pki *pki, size_t middleboxes, uint64_t repeats)
{
    double spent[STEPS] = {0};
    parties_init(&parties, pki, middleboxes);
    require(parties_run(&parties)); /* fills the cache of verified chains */
    for (uint64_t i = 0; i < repeats; i++) {
        time_handshake(spent);
        time_path(spent);
        time_records(spent);
        time_primitives(spent);
    }
    parties_clear(&parties);
    for (int step = 0; step < STEPS; step++)
        printf("%s\"%s\": %.3f", step ? ", " : "{", step_names[step],
               spent[step] / (double)repeats);
    puts("}");
}

int main(int argc, char **argv)
{
    uint64_t repeats;
    if (argc != 2 || !span_to_number(span_text(argv[1]), &repeats) || !repeats) {
        fputs("usage: bench-audits REPEATS\n", stderr);
        return 2;
    }
    struct pki *pki = pki_new();
    for (size_t middleboxes = 0; middleboxes <= MIDDLEBOXES; middleboxes++)
        measure(pki, middleboxes, repeats);
    pki_free(pki);
    buf_release_pool();
    return 0;
}
