#include "client/policy/rule.h"

#include <stdio.h>
#include <strings.h>

#include "client/trust/known.h"
#include "common/audit/seals.h"
#include "common/base/text.h"
#include "common/connect/forward_proxy.h"
#include "common/schema/layers.h"
#include "common/schema/seals.h"

/* Takes `text`, and returns a copy that the config owns. */
static const char *keep_text(struct node node, struct buf *text)
{
    char *copy = text->failed ? NULL : config_alloc(node.config, buf_len(text) + 1, 1);
    if (!copy)
        node_fail(node, "out of memory");
    else if (buf_span(text).data)
        memcpy(copy, buf_span(text).data, buf_len(text));
    buf_clear(text);
    return copy;
}

static void put_item(struct buf *list, const char *item)
{
    buf_printf(list, "%s%s", buf_len(list) ? ", " : "", item);
}

/* An empty list could be read as "none" or as "any", so it is neither. */
static size_t count_items(struct node list)
{
    if (!node_count(list))
        node_fail(list, "the list is empty");
    return node_count(list);
}

static void read_switch(struct node node, struct rule *rule)
{
    rule->on = node_bool(node, false);
    rule->value = rule->on ? "true" : "false";
}

/* For a key whose `false` is the restriction. */
static void read_permission(struct node node, struct rule *rule)
{
    read_switch(node, rule);
    rule->on = !rule->on;
}

static void read_tls12(struct node node, struct rule *rule)
{
    read_switch(node, rule);
    rule->number = TLS_1_2;
}

static void read_tls13(struct node node, struct rule *rule)
{
    read_switch(node, rule);
    rule->number = rule->on ? TLS_1_3 : TLS_1_2;
}

static void read_tls_max(struct node node, struct rule *rule)
{
    struct error error;
    uint16_t version = TLS_1_3;
    rule->value = node_text(node, "default");
    if (strcmp(rule->value, "default") != 0 && !tls_version_parse(rule->value, &version, &error))
        node_fail(node, "%s", error.message);
    rule->number = version;
}

/* A YAML list and a text with colons come to the same. */
static const char *joined(struct node list)
{
    struct buf text = {0};
    for (size_t i = 0, count = count_items(list); i < count; i++)
        buf_printf(&text, "%s%s", i ? ":" : "", node_text(node_at(list, i), ""));
    return keep_text(list, &text);
}

static void keep_ids(struct node node, struct rule *rule, const uint16_t *ids, size_t count,
                     const char *(*name_of)(uint16_t, char *))
{
    uint16_t *copy = config_alloc(node.config, count, sizeof *copy);
    struct buf names = {0};
    if (!count)
        node_fail(node, "it allows nothing");
    for (size_t i = 0; copy && i < count; i++) {
        char spare[TLS_NAME_SIZE];
        copy[rule->count++] = ids[i];
        put_item(&names, name_of(ids[i], spare));
    }
    rule->ids = copy;
    rule->value = keep_text(node, &names);
}

static void read_suites(struct node node, struct rule *rule, uint16_t version)
{
    struct tls_policy parsed = {0};
    struct error error;
    const char *list = joined(node);
    if (list && !tls_policy_set_suites(&parsed, version, list, &error))
        node_fail(node, "%s", error.message);
    keep_ids(node, rule, parsed.suites, parsed.suite_count, tls_suite_name);
}

static void read_suites12(struct node node, struct rule *rule)
{
    read_suites(node, rule, TLS_1_2);
}

static void read_suites13(struct node node, struct rule *rule)
{
    read_suites(node, rule, TLS_1_3);
}

static void read_groups(struct node node, struct rule *rule)
{
    struct tls_policy parsed = {0};
    struct error error;
    const char *list = joined(node);
    if (list && !tls_policy_set_groups(&parsed, list, &error))
        node_fail(node, "%s", error.message);
    keep_ids(node, rule, parsed.groups, parsed.group_count, tls_group_name);
}

static void read_texts(struct node list, struct rule *rule, const char *(*read)(struct node))
{
    struct buf all = {0};
    rule->texts = config_alloc(list.config, node_count(list), sizeof *rule->texts);
    for (size_t i = 0; rule->texts && i < node_count(list); i++) {
        const char *text = read(node_at(list, i));
        rule->texts[rule->count++] = text;
        put_item(&all, text ? text : "");
    }
    rule->on = rule->count;
    rule->value = keep_text(list, &all);
    if (!rule->count)
        rule->value = "[]";
}

static const char *read_name(struct node node)
{
    char *name = config_alloc(node.config, 1, NAME_SIZE);
    const char *text = node_text(node, "");
    if (name && !name_normalise(span_text(text), name))
        node_fail(node, "\"%s\" is not a host name", text);
    return name;
}

static void read_names(struct node node, struct rule *rule)
{
    read_texts(node, rule, read_name);
}

static void read_sealed_parts(struct node node, struct rule *rule)
{
    if (node_count(node) > SEALS_MAX)
        node_fail(node, "a site seals at most %d parts", SEALS_MAX);
    read_texts(node, rule, node_sealed_part);
}

static void read_paths(struct node node, struct rule *rule)
{
    read_texts(node, rule, node_path);
}

static void read_anchors(struct node node, struct rule *rule)
{
    if (count_items(node))
        read_paths(node, rule);
}

static void read_verdicts(struct node list, struct rule *rule, const char *verdict)
{
    static const char *const names[] = {"audited", "partial", "plain", NULL};
    struct buf all = {0};
    bool audited = false;
    rule->on = true;
    for (size_t i = 0; i < node_count(list); i++) {
        const char *name = names[node_choice(node_at(list, i), names, 0)];
        audited |= name == names[0];
        rule->on &= strcmp(name, verdict) != 0;
        put_item(&all, name);
    }
    if (!audited)
        node_fail(list, "the best verdict, audited, has to be among them");
    rule->value = keep_text(list, &all);
}

static void read_verdicts_for_plain(struct node node, struct rule *rule)
{
    read_verdicts(node, rule, "plain");
}

static void read_verdicts_for_partial(struct node node, struct rule *rule)
{
    read_verdicts(node, rule, "partial");
}

static void read_min_layers(struct node node, struct rule *rule)
{
    rule->number = node_number(node, 1, LAYERS_MAX, 1);
    rule->value = node_text(node, "");
}

static void read_layers(struct node node, struct rule *rule)
{
    struct layers *layers = config_alloc(node.config, 1, sizeof *layers);
    if (!layers)
        return;
    layers_read_client(node, NULL, layers);
    struct buf text = {0};
    buf_printf(&text, "%zu outer, %zu inner", layers->outer, layers->count - layers->outer);
    rule->layers = layers;
    rule->value = keep_text(node, &text);
}

/* A text, or `false` for none. */
static void read_optional(struct node node, struct rule *rule)
{
    rule->value = node_text(node, "false");
    rule->on = strcasecmp(rule->value, "false") != 0;
    if (!rule->value[0] || strcasecmp(rule->value, "true") == 0)
        node_fail(node, "expected a value, or false for none");
}

static void read_optional_path(struct node node, struct rule *rule)
{
    read_optional(node, rule);
    if (rule->on)
        rule->value = node_path(node);
}

static void read_pins(struct node node, struct rule *rule)
{
    struct pins *pins = config_alloc(node.config, 1, sizeof *pins);
    struct error error;
    read_optional(node, rule);
    if (rule->on && !span_starts(span_text(rule->value), "sha256/"))
        rule->value = node_path(node);
    if (rule->on && config_ok(node.config) && !pins_parse(pins, rule->value, &error))
        node_fail(node, "%s", error.message);
    rule->pins = pins;
}

static void read_remember(struct node node, struct rule *rule)
{
    static const char *const choices[] = {
        [REMEMBER_ALL] = "all", [REMEMBER_KEY] = "key", [REMEMBER_PATH] = "path", NULL};
    rule->number = (uint64_t)node_choice(node, choices, REMEMBER_ALL);
    rule->value = choices[rule->number];
}

static void read_address(struct node node, struct rule *rule)
{
    read_optional(node, rule);
    rule->on = rule->on && node_host_port(node, 0, &rule->address);
}

static void read_proxy(struct node node, struct rule *rule)
{
    struct proxy proxy = {0};
    struct error error;
    read_optional(node, rule);
    if (rule->on && !proxy_load(&proxy, rule->value, rule->key, &error))
        node_fail_named(node, "%s", error.message);
    buf_wipe(&proxy.fields);
}

static void read_delegation(struct node node, struct rule *rule)
{
    struct buf text = {0};
    if ((rule->delegation = delegation_read(node)))
        delegation_describe(rule->delegation, &text);
    rule->value = keep_text(node, &text);
}

/* Keys of one kind exclude each other within a section. */
static const struct key {
    const char *name;
    enum rule_kind kind;
    void (*read)(struct node node, struct rule *rule);
} keys[] = {
    {"tlsv1.2", RULE_TLS_MIN, read_tls12},
    {"tlsv1.3", RULE_TLS_MIN, read_tls13},
    {"tls-max", RULE_TLS_MAX, read_tls_max},
    {"ciphers", RULE_SUITES_1_2, read_suites12},
    {"tls13-ciphers", RULE_SUITES_1_3, read_suites13},
    {"curves", RULE_GROUPS, read_groups},
    {"require-audit", RULE_NO_PLAIN, read_switch},
    {"allow-partial", RULE_NO_PARTIAL, read_permission},
    {"verdicts", RULE_NO_PLAIN, read_verdicts_for_plain},
    {"verdicts", RULE_NO_PARTIAL, read_verdicts_for_partial},
    {"require", RULE_REQUIRE, read_names},
    {"require-current", RULE_REQUIRE_CURRENT, read_switch},
    {"require-sealed", RULE_REQUIRE_SEALED, read_sealed_parts},
    {"read-only", RULE_READ_ONLY, read_switch},
    {"witness", RULE_WITNESS, read_switch},
    {"distinct-suites", RULE_DISTINCT_SUITES, read_switch},
    {"cacert", RULE_ORIGIN_CA, read_anchors},
    {"middlebox-ca", RULE_MIDDLEBOX_CA, read_anchors},
    {"layer-ca", RULE_LAYER_CA, read_anchors},
    {"crlfile", RULE_CRLS, read_paths},
    {"cert-status", RULE_CERT_STATUS, read_switch},
    {"pinnedpubkey", RULE_PINS, read_pins},
    {"known-origins", RULE_KNOWN_ORIGINS, read_optional_path},
    {"remember", RULE_REMEMBER, read_remember},
    {"second-path", RULE_SECOND_ADDRESS, read_address},
    {"second-path-interface", RULE_SECOND_INTERFACE, read_optional},
    {"second-path-proxy", RULE_SECOND_PROXY, read_proxy},
    {"min-layers", RULE_MIN_LAYERS, read_min_layers},
    {"layers", RULE_LAYERS, read_layers},
    {"allow-key-log", RULE_NO_KEY_LOG, read_permission},
    {"tunnel", RULE_TUNNEL, read_address},
    {"lend", RULE_LEND, read_delegation},
};

void rules_read(struct node mapping, struct rules *rules)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        struct node node = node_get(mapping, key->name);
        struct rule *rule = node_present(node) ? config_alloc(node.config, 1, sizeof *rule) : NULL;
        if (!rule)
            continue;
        if (rules->of[key->kind])
            node_fail(node, "\"%s\" settles this already; keep one of the two",
                      rules->of[key->kind]->key);
        *rule = (struct rule){.key = key->name, .file = node_file(node), .line = node_line(node)};
        key->read(node, rule);
        rules->of[key->kind] = rule;
    }
}

bool rule_cite(const struct rule *rule, struct error *error)
{
    enum {
        PATH_SHOWN_MAX = 200
    };
    char citation[ERROR_MESSAGE_SIZE];
    size_t len = strlen(rule->file), skipped = len > PATH_SHOWN_MAX ? len - PATH_SHOWN_MAX : 0;
    int used = snprintf(citation, sizeof citation, " (policy rule %s at %s%s:%u)", rule->key,
                        skipped ? "..." : "", rule->file + skipped, rule->line);
    char message[ERROR_MESSAGE_SIZE];
    text_printable(span_text(error->message), message, sizeof message - (size_t)used);
    struct error cited;
    error_set(&cited, error->check, "%s%s", message, citation);
    memcpy(error->message, cited.message, sizeof error->message);
    error->details |= ERROR_BY_RULE;
    return false;
}
