/* No flags or files accept what a rule of the machine's policy refuses.
 *
 * Each round draws a machine's policy, a user's flags and files, and paths. The model below judges
 * a path from the drawn values, as docs/reference/policy.md words the rules, and shares no code
 * with them. */
#include "support/unit.h"

#include <stdlib.h>

#include "client/cli/options.h"
#include "client/connect/connector.h"
#include "support/command_line.h"
#include "support/pki.h"

enum {
    ROUNDS = 200,
    PATHS_PER_ROUND = 30,
    SECTIONS = 5,
    WORDS_MAX = 32,
    UNSTATED = -1,
};

enum key {
    TLS13,
    TLS_MAX,
    CIPHERS12,
    CIPHERS13,
    CURVES,
    AUDIT,
    PARTIAL,
    REQUIRE,
    READ_ONLY,
    WITNESS,
    DISTINCT,
    CACERT,
    MIDDLEBOX_CA,
    LAYER_CA,
    MIN_LAYERS,
    KEYS,
};

/* A rule's value is an index into its `values`. */
static const struct {
    const char *name, *values[3];
} keys[KEYS] = {
    {"tlsv1.3", {"false", "true"}},
    {"tls-max", {"1.3", "1.2"}},
    {"ciphers", {"ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-GCM-SHA384"}},
    {"tls13-ciphers",
     {"TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256",
      "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256"}},
    {"curves", {"X25519", "P-256"}},
    {"require-audit", {"false", "true"}},
    {"allow-partial", {"false", "true"}},
    {"require", {"[]", "[A.test]", "[a.test, b.test.]"}},
    {"read-only", {"false", "true"}},
    {"witness", {"false", "true"}},
    {"distinct-suites", {"false", "true"}},
    {"cacert", {"0.pem", "1.pem"}},
    {"middlebox-ca", {"0.pem", "1.pem"}},
    {"layer-ca", {"0.pem", "1.pem"}},
    {"min-layers", {"1", "2", "3"}},
};

static const uint16_t suites[] = {0xc02b, 0xc02c, 0x1301, 0x1302, 0x1303}, groups[] = {0x1d, 0x17};
static const char *const origins[] = {"www.origin.test", "img.origin.test", "other.test"};
static const char *const programs[] = {"/opt/tool", "/opt/other"};

static struct pki *pki;
static const char *machine_path;
static uint64_t seed = 7;
static struct identity *servers[2], *middleboxes[2][2]; /* by CA, and then a.test or b.test */

const char *policy_machine_path(void)
{
    return machine_path;
}

static size_t draw(size_t bound)
{
    return random_below(&seed, bound);
}

/* Sections from the weakest to the strongest: the top, *.origin.test, www.origin.test, the program
 * /opt/tool, and *.origin.test within that. */
struct drawn_policy {
    int stated[SECTIONS][KEYS];
};

static void put_section(struct buf *yaml, const char *before, const int *stated, const char *after)
{
    buf_put_text(yaml, before);
    for (size_t key = 0; key < KEYS; key++)
        if (stated[key] != UNSTATED)
            buf_printf(yaml, "%s: %s, ", keys[key].name, keys[key].values[stated[key]]);
    buf_put_text(yaml, after);
}

static const char *save(const char *name, struct buf *text)
{
    const char *path = pki_write(pki, name, buf_span(text));
    buf_clear(text);
    return path;
}

static const char *draw_policy(struct drawn_policy *policy, const char *name, size_t rarity)
{
    for (size_t section = 0; section < SECTIONS; section++)
        for (size_t key = 0; key < KEYS; key++)
            policy->stated[section][key] =
                draw(rarity) ? UNSTATED : (int)draw(keys[key].values[2] ? 3 : 2);
    struct buf yaml = {0};
    put_section(&yaml, "{", policy->stated[0], "origins: [");
    put_section(&yaml, "{", policy->stated[2], "names: WWW.origin.test.}, ");
    put_section(&yaml, "{", policy->stated[1], "names: '*.origin.test'}], programs: [");
    put_section(&yaml, "{", policy->stated[3], "path: /opt/tool, origins: [");
    put_section(&yaml, "{", policy->stated[4], "names: '*.origin.test'}]}]}");
    return save(name, &yaml);
}

static void model_rules(const struct drawn_policy *policy, size_t origin, size_t program, int *rule)
{
    const bool applies[SECTIONS] = {true, origin < 2, origin == 0, program == 0,
                                    program == 0 && origin < 2};
    for (size_t key = 0; key < KEYS; key++) {
        rule[key] = UNSTATED;
        for (size_t section = 0; section < SECTIONS; section++)
            if (applies[section] && policy->stated[section][key] != UNSTATED)
                rule[key] = policy->stated[section][key];
    }
}

/* A segment, or a layer, with whoever is at its far end. */
struct link {
    int suite, group, ca, name;
};

struct drawn_path {
    enum verdict verdict;
    size_t middleboxes, outer, layers;
    struct link segments[4], layer[2];
};

static struct link draw_link(void)
{
    return (struct link){(int)draw(5), (int)draw(2), (int)draw(2), (int)draw(2)};
}

static struct drawn_path draw_path(const struct layers *layers)
{
    struct drawn_path path = {.verdict = draw(3), .outer = layers->outer, .layers = layers->count};
    if (path.verdict != VERDICT_PLAIN)
        path.middleboxes = draw(3) + (path.verdict == VERDICT_PARTIAL);
    for (size_t i = 0; i <= path.middleboxes; i++)
        path.segments[i] = draw_link();
    for (size_t i = 0; i < path.layers; i++)
        path.layer[i] = draw_link();
    return path;
}

/* Each of these gives the rules that are broken, a bit for each. */
static unsigned broken_if(bool broken, enum key key)
{
    return (unsigned)broken << key;
}

static unsigned model_link(const int *rule, struct link link, enum key anchors)
{
    bool old = link.suite < 2;
    return broken_if(rule[TLS13] == 1 && old, TLS13) |
           broken_if(rule[TLS_MAX] == 1 && !old, TLS_MAX) |
           broken_if(rule[CIPHERS12] != UNSTATED && old && link.suite != rule[CIPHERS12],
                     CIPHERS12) |
           broken_if(rule[CIPHERS13] != UNSTATED && link.suite == 2 + rule[CIPHERS13], CIPHERS13) |
           broken_if(rule[CURVES] != UNSTATED && link.group != rule[CURVES], CURVES) |
           broken_if(rule[anchors] != UNSTATED && link.ca != rule[anchors], anchors);
}

static unsigned model_path(const int *rule, const struct drawn_path *path)
{
    bool plain = path->verdict == VERDICT_PLAIN, partial = path->verdict == VERDICT_PARTIAL;
    unsigned broken = 0, seen = 0;
    int met = 0;
    for (size_t i = 0; i <= path->middleboxes; i++) {
        struct link link = path->segments[i];
        broken |= model_link(rule, link, i < path->middleboxes ? MIDDLEBOX_CA : CACERT);
        broken |= broken_if(rule[DISTINCT] == 1 && (plain || seen >> link.suite & 1), DISTINCT);
        seen |= 1U << link.suite;
        met += i < path->middleboxes && link.name == met;
    }
    for (size_t i = 0; i < path->layers; i++) {
        enum key fallback = i < path->outer ? MIDDLEBOX_CA : CACERT;
        broken |=
            model_link(rule, path->layer[i], rule[LAYER_CA] == UNSTATED ? fallback : LAYER_CA);
    }
    return broken | broken_if(rule[AUDIT] == 1 && plain, AUDIT) |
           broken_if(rule[PARTIAL] == 0 && partial, PARTIAL) |
           broken_if(met < rule[REQUIRE], REQUIRE) |
           broken_if(rule[READ_ONLY] == 1 && (plain || partial), READ_ONLY) |
           broken_if(rule[WITNESS] == 1 && plain, WITNESS) |
           broken_if((int)path->layers < rule[MIN_LAYERS], MIN_LAYERS);
}

static struct tls_params params_of(struct link link)
{
    return (struct tls_params){.version = link.suite < 2 ? TLS_1_2 : TLS_1_3,
                               .suite = suites[link.suite],
                               .group = groups[link.group]};
}

/* It borrows the identities. */
static void build_path(const struct drawn_path *drawn, const char *origin, struct path *path)
{
    *path = (struct path){.verdict = drawn->verdict, .count = 1};
    snprintf(path->origin, sizeof path->origin, "%s", origin);
    for (size_t i = 0; i <= drawn->middleboxes; i++) {
        struct link link = drawn->segments[i];
        bool last = i == drawn->middleboxes;
        if (last && drawn->verdict == VERDICT_PARTIAL) {
            path->parties[i].role = ROLE_GATEWAY;
            path->beyond = (struct hearsay){
                .present = true, .segment = params_of(link), .identity = servers[link.ca]};
            break;
        }
        path->segments[i] = params_of(link);
        path->parties[path->count++] = (struct party){
            .role = last ? ROLE_SERVER : ROLE_MIDDLEBOX,
            .trust = TRUST_ANCHOR,
            .identity = last ? servers[link.ca] : middleboxes[link.ca][link.name],
        };
    }
    for (size_t i = 0; i < drawn->layers; i++) {
        struct link link = drawn->layer[i];
        path->layers.items[path->layers.count++] = (struct layer_facts){
            .outer = i < drawn->outer,
            .params = params_of(link),
            .server = i < drawn->outer ? middleboxes[link.ca][0] : servers[link.ca],
        };
    }
}

static const char *draw_config(void)
{
    static const char *const lines[] = {"allow-partial: true\n", "require-audit: false\n",
                                        "cacert: 1.pem\n", "middlebox-ca: [0.pem, 1.pem]\n",
                                        "tlsv1.2: true\n"};
    static const char *const layers[] = {"[]", "[{}]", "[{ca: 1.pem}, {tls: {min: '1.2'}}]",
                                         "[{name: a.test, ca: 0.pem}, {ca: 0.pem}]"};
    struct buf yaml = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        buf_put_text(&yaml, draw(2) ? lines[i] : "");
    buf_printf(&yaml, "layers: %s\n", layers[draw(COUNT_OF(layers))]);
    return save("config.yaml", &yaml);
}

static void draw_options(struct options *options, struct drawn_policy *further)
{
    static const char *const flags[] = {
        "--allow-partial",      "--no-require-audit", "--no-read-only", "--no-witness",
        "--no-distinct-suites", "--tlsv1.2",          "--tls-max=1.3",  "--curves=P-256:X25519",
        "--ciphers=ALL",        "--require=b.test"};
    const char *words[WORDS_MAX] = {"url.test", "--config", draw_config(), "--policy",
                                    draw_policy(further, "further.yaml", 40)};
    size_t count = 5;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (draw(2))
            words[count++] = flags[i];
    if (draw(2)) {
        words[count++] = "--cacert";
        words[count++] = pki_path(pki, draw(2) ? "0.pem" : "1.pem");
    }
    *options = command_line((char *const *)words);
}

struct tally {
    size_t accepted, sole_cause[KEYS];
};

/* A refusal has to cite a rule that is broken, with the file that states it. */
static bool cites_one_of(const struct error *error, unsigned broken, const char *file)
{
    for (size_t key = 0; key < KEYS; key++) {
        char citation[ERROR_MESSAGE_SIZE];
        snprintf(citation, sizeof citation, "rule %s at %s:1)", keys[key].name,
                 pki_path(pki, file));
        if (broken >> key & 1 && strstr(error->message, citation))
            return true;
    }
    return false;
}

static void try_paths(const struct connect_plan *plan, const int *machine, const int *further,
                      struct tally *tally)
{
    const struct opening_settings *settings = &plan->settings;
    assert_true(machine[READ_ONLY] != 1 || settings->policy->flags & FLAG_READ_ONLY);
    assert_true(machine[WITNESS] != 1 || settings->policy->flags & FLAG_WITNESS);
    for (size_t i = 0; i < PATHS_PER_ROUND; i++) {
        struct drawn_path drawn = draw_path(settings->layers);
        struct path path;
        struct error error = {0};
        build_path(&drawn, settings->origin, &path);
        unsigned by_machine = model_path(machine, &drawn), by_user = model_path(further, &drawn);
        bool accepted = settings->approves(settings->context, &path, &error);
        if (accepted != !(by_machine | by_user) ||
            !(accepted || cites_one_of(&error, by_machine, "machine.yaml") ||
              cites_one_of(&error, by_user, "further.yaml")))
            FAIL("the model finds %#x and %#x broken; the client says \"%s\"\n", by_machine,
                 by_user, error.message);
        if (!accepted)
            assert_check_among(&error, CHECK_ORIGIN_CERTIFICATE, CHECK_MIDDLEBOX_CERTIFICATE,
                               CHECK_PATH, CHECK_VERDICT, CHECK_SEGMENT_POLICY,
                               CHECK_DISTINCT_SUITES);
        tally->accepted += accepted;
        for (size_t key = 0; key < KEYS; key++)
            tally->sole_cause[key] += by_machine == 1U << key && !by_user;
    }
}

static void play_round(struct tally *tally)
{
    struct drawn_policy machine, further;
    struct options options;
    struct error error;
    machine_path = draw_policy(&machine, "machine.yaml", 12);
    draw_options(&options, &further);
    struct connector *connector = connector_new(&options.connect, &error);
    assert_non_null(connector);

    /* One connector serves several origins, as it does on redirects. */
    for (size_t origin = 0; origin < COUNT_OF(origins); origin++) {
        size_t program = draw(COUNT_OF(programs));
        struct destination destination = {.origin.port = 443, .program = programs[program]};
        snprintf(destination.origin.host, NAME_SIZE, "%s", origins[origin]);
        int by_machine[KEYS], by_user[KEYS];
        model_rules(&machine, origin, program, by_machine);
        model_rules(&further, origin, program, by_user);
        struct connect_plan plan;
        if (connector_plan(connector, &destination, &plan, &error)) {
            try_paths(&plan, by_machine, by_user, tally);
        } else {
            assert_error(&error, CHECK_CONFIG, "(policy rule ");
            tally->sole_cause[MIN_LAYERS] += cites_one_of(&error, 1U << MIN_LAYERS, "machine.yaml");
        }
    }
    connector_free(connector);
    options_clear(&options);
}

static void issue_certificates(void)
{
    for (size_t ca = 0; ca < 2; ca++) {
        const char *name = ca ? "1" : "0";
        struct pki_order order = {.kind = CERT_CA, .names = name, .file = name};
        order = (struct pki_order){.names = "*.origin.test other.test",
                                   .issuer = pki_issue(pki, order)};
        servers[ca] = pki_issue(pki, order)->identity;
        order.kind = CERT_MIDDLEBOX;
        for (size_t i = 0; i < 2; i++) {
            order.names = i ? "b.test" : "a.test";
            middleboxes[ca][i] = pki_issue(pki, order)->identity;
        }
    }
}

static void nothing_accepts_what_the_machine_refuses(void **state)
{
    struct tally tally = {0};
    pki = *state;
    issue_certificates();
    for (size_t round = 0; round < ROUNDS; round++)
        play_round(&tally);

    /* Each rule has been all that stood in the way, so leaving any one out would have shown. */
    assert_true(tally.accepted > ROUNDS);
    for (size_t key = 0; key < KEYS; key++)
        if (!tally.sole_cause[key])
            FAIL("%s never decided a case\n", keys[key].name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_accepts_what_the_machine_refuses)};
    return cmocka_run_group_tests(tests, pki_setup, pki_teardown);
}
