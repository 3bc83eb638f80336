#include "client/policy/policy.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/renewable.h"

struct origin_section {
    struct patterns names;
    struct rules rules;
};

/* The top of a file, or an item of its `programs`. */
struct scope {
    const char *program;
    struct rules rules;
    struct origin_section *origins;
    size_t origin_count;
};

struct file {
    struct config *config;
    struct scope top;
    struct scope *programs;
    size_t program_count;
};

struct policy {
    struct file files[POLICY_FILES_MAX];
    size_t count;
};

static void read_scope(struct node node, struct scope *scope)
{
    rules_read(node, &scope->rules);
    struct node list = node_get(node, "origins");
    scope->origins = config_alloc(node.config, node_count(list), sizeof *scope->origins);
    for (size_t i = 0; scope->origins && i < node_count(list); i++) {
        struct origin_section *section = &scope->origins[scope->origin_count++];
        struct node item = node_at(list, i), names = node_require(item, "names");
        section->names = node_patterns(names);
        if (!section->names.count)
            node_fail(names, "the list is empty");
        rules_read(item, &section->rules);
    }
}

static void read_programs(struct node list, struct file *file)
{
    file->programs = config_alloc(list.config, node_count(list), sizeof *file->programs);
    for (size_t i = 0; file->programs && i < node_count(list); i++) {
        struct scope *scope = &file->programs[file->program_count++];
        struct node item = node_at(list, i), path = node_require(item, "path");
        scope->program = node_text(path, "/");
        if (scope->program[0] != '/')
            node_fail(path, "\"%s\" is not an absolute path", scope->program);
        read_scope(item, scope);
    }
}

static struct config *open_file(const char *path, struct error *error)
{
    struct buf yaml = {0};
    bool ok = file_read(path, CONFIG_BYTES_MAX, &yaml, error);
    /* That is what a failed write leaves, and it must not lift every rule. */
    struct stat status;
    if (ok && !buf_len(&yaml) && (stat(path, &status) != 0 || S_ISREG(status.st_mode)))
        ok = fail(error, CHECK_CONFIG, "%s: it is empty; for no rules, write \"version: 1\"", path);
    struct config *config = ok ? config_parse(path, buf_span(&yaml), error) : NULL;
    buf_clear(&yaml);
    return config;
}

static bool add_file(struct policy *policy, const char *path, struct error *error)
{
    if (policy->count == POLICY_FILES_MAX)
        return fail(error, CHECK_CONFIG, "%s: more than %d policy files", path, POLICY_FILES_MAX);
    struct file *file = &policy->files[policy->count++];
    file->config = open_file(path, error);
    if (!file->config)
        return false;
    struct node root = config_root(file->config);
    read_scope(root, &file->top);
    read_programs(node_get(root, "programs"), file);
    return config_finish(file->config, error);
}

/* Only a name that is missing from a folder in good order means "no policy". A link to nowhere,
 * at any level, or a folder that may not be searched, could be hiding one. */
static bool is_absent(const char *path)
{
    char part[PATH_MAX];
    struct stat status;
    if (snprintf(part, sizeof part, "%s", path) >= (int)sizeof part || lstat(part, &status) == 0)
        return false;
    for (char *slash; errno == ENOENT && (slash = strrchr(part, '/'));) {
        *slash = '\0';
        if (!part[0])
            return true;
        if (lstat(part, &status) == 0)
            return stat(part, &status) == 0;
    }
    return false;
}

struct policy *policy_load(char *const *further, size_t count, struct error *error)
{
    struct policy *policy = calloc(1, sizeof *policy);
    if (!policy)
        return fail_memory_null(error);
    const char *machine = policy_machine_path();
    bool ok = renewable_file_is_absent(machine, CONFIG_BYTES_MAX, is_absent(machine)) ||
              add_file(policy, machine, error);
    if (!ok)
        error_prefix(error, "the machine's policy");
    for (size_t i = 0; ok && i < count; i++)
        ok = add_file(policy, further[i], error);
    if (ok)
        return policy;
    policy_free(policy);
    return NULL;
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; policy && i < policy->count; i++)
        config_release(policy->files[i].config);
    free(policy);
}

const char *policy_file(const struct policy *policy, size_t index)
{
    return node_file(config_root(policy->files[index].config));
}

static size_t closeness(const struct patterns *names, const char *origin)
{
    size_t best = 0;
    for (size_t i = 0; i < names->count; i++) {
        size_t match = name_match(names->items[i], origin);
        best = match > best ? match : best;
    }
    return best;
}

/* For each kind, the closest section that states it wins, and of equals the later. */
static void overlay(const struct scope *scope, const char *origin, struct rules *rules)
{
    size_t best[RULE_KINDS] = {0};
    for (size_t kind = 0; kind < RULE_KINDS; kind++)
        if (scope->rules.of[kind])
            rules->of[kind] = scope->rules.of[kind];
    for (size_t i = 0; i < scope->origin_count; i++) {
        const struct origin_section *section = &scope->origins[i];
        size_t match = closeness(&section->names, origin);
        for (size_t kind = 0; match && kind < RULE_KINDS; kind++) {
            if (section->rules.of[kind] && match >= best[kind]) {
                rules->of[kind] = section->rules.of[kind];
                best[kind] = match;
            }
        }
    }
}

/* Links are followed afresh, since an upgrade may move them while a daemon runs. */
static bool is_program(const char *written, const char *program)
{
    char real[PATH_MAX];
    return strcmp(written, program) == 0 || (realpath(written, real) && strcmp(real, program) == 0);
}

/* False if the file has no section for it. */
static bool overlay_program(const struct file *file, const char *program, const char *origin,
                            struct rules *rules)
{
    bool found = false;
    for (size_t i = 0; i < file->program_count; i++) {
        if (is_program(file->programs[i].program, program)) {
            overlay(&file->programs[i], origin, rules);
            found = true;
        }
    }
    return found;
}

bool policy_demands(const struct policy *policy, const char *origin, const char *program,
                    char *const *ancestors, struct demands *demands, struct error *error)
{
    char own[PATH_MAX];
    *demands = (struct demands){.count = policy->count};
    for (size_t i = 0; i < policy->count; i++) {
        const struct file *file = &policy->files[i];
        if (file->program_count && !program && !(program = realpath("/proc/self/exe", own)))
            return fail(
                error, CHECK_CONFIG,
                "%s has rules by program, and /proc/self/exe does not say which this is: %s",
                policy_file(policy, i), strerror(errno));
        overlay(&file->top, origin, &demands->files[i]);
        bool found = overlay_program(file, program, origin, &demands->files[i]);
        for (size_t k = 0; !found && ancestors && ancestors[k]; k++)
            found = overlay_program(file, ancestors[k], origin, &demands->files[i]);
    }
    return true;
}

const struct rule *demands_first(const struct demands *demands, enum rule_kind kind)
{
    for (size_t i = 0; i < demands->count; i++)
        if (demands->files[i].of[kind])
            return demands->files[i].of[kind];
    return NULL;
}

const struct rule *demands_on(const struct demands *demands, enum rule_kind kind)
{
    for (size_t i = 0; i < demands->count; i++)
        if (rule_on(&demands->files[i], kind))
            return demands->files[i].of[kind];
    return NULL;
}

const struct rule *demands_against(const struct demands *demands, enum verdict verdict)
{
    static const enum rule_kind need_audit[] = {
        RULE_NO_PLAIN,         RULE_REQUIRE,     RULE_REQUIRE_CURRENT, RULE_REQUIRE_SEALED,
        RULE_READ_ONLY,        RULE_WITNESS,     RULE_DISTINCT_SUITES, RULE_SECOND_ADDRESS,
        RULE_SECOND_INTERFACE, RULE_SECOND_PROXY};
    static const enum rule_kind need_server[] = {RULE_NO_PARTIAL, RULE_READ_ONLY,
                                                 RULE_REQUIRE_SEALED};
    const struct rule *rule = NULL;
    for (size_t i = 0; verdict == VERDICT_PARTIAL && !rule && i < COUNT_OF(need_server); i++)
        rule = demands_on(demands, need_server[i]);
    for (size_t i = 0; verdict == VERDICT_PLAIN && !rule && i < COUNT_OF(need_audit); i++)
        rule = demands_on(demands, need_audit[i]);
    return rule;
}

/* Whatever is not listed here counts, so that a new kind of rule cannot be tunnelled around. */
static bool binds_connection(const struct rule *rule, enum rule_kind kind)
{
    switch (kind) {
    case RULE_NO_PARTIAL:
    case RULE_MIDDLEBOX_CA:
    case RULE_LAYER_CA:
    case RULE_REMEMBER:
    case RULE_TUNNEL:
    case RULE_LEND:
    case RULE_NO_KEY_LOG:
        return false;
    case RULE_MIN_LAYERS:
        return rule->number > 1;
    default:
        return rule->on || rule->number || rule->count || rule->layers;
    }
}

const struct rule *demands_against_passthrough(const struct demands *demands)
{
    for (size_t i = 0; i < demands->count; i++)
        for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++)
            if (demands->files[i].of[kind] && binds_connection(demands->files[i].of[kind], kind))
                return demands->files[i].of[kind];
    return NULL;
}

/* GnuTLS reads the variable by itself, so the only sure way is not to connect. */
bool demands_check_key_log(const struct demands *demands, struct error *error)
{
    const struct rule *rule = demands_on(demands, RULE_NO_KEY_LOG);
    const char *path = getenv("SSLKEYLOGFILE");
    if (!rule || !path || !path[0])
        return true;
    error_set(error, CHECK_CONFIG, "keys may not be logged; unset SSLKEYLOGFILE");
    return rule_cite(rule, error);
}

static bool visit_rules(const struct rules *rules, rule_visitor *visit, struct error *error)
{
    for (enum rule_kind kind = 0; kind < RULE_KINDS; kind++)
        if (rules->of[kind] && !visit(rules->of[kind], kind, error))
            return false;
    return true;
}

static bool visit_scope(const struct scope *scope, rule_visitor *visit, struct error *error)
{
    bool ok = visit_rules(&scope->rules, visit, error);
    for (size_t i = 0; ok && i < scope->origin_count; i++)
        ok = visit_rules(&scope->origins[i].rules, visit, error);
    return ok;
}

bool policy_each_rule(const struct policy *policy, rule_visitor *visit, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < policy->count; i++) {
        const struct file *file = &policy->files[i];
        ok = visit_scope(&file->top, visit, error);
        for (size_t k = 0; ok && k < file->program_count; k++)
            ok = visit_scope(&file->programs[k], visit, error);
    }
    return ok;
}

bool policy_names_programs(const struct policy *policy)
{
    for (size_t i = 0; i < policy->count; i++)
        if (policy->files[i].program_count)
            return true;
    return false;
}
