#include "middlebox/modsecurity/rules.h"

#include <ctype.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "common/base/file.h"
#include "common/base/text.h"

/* With no action set, the library would silently leave out what is past a body's limit. */
#define DEFAULTS "SecRequestBodyLimitAction Reject\nSecResponseBodyLimitAction Reject\n"

/* Without the engine, Reject too leaves out what is past a limit, but does not say so. */
#define WATCHING                                                                                   \
    "SecRuleEngine DetectionOnly\nSecRequestBodyLimitAction "                                      \
    "ProcessPartial\nSecResponseBodyLimitAction ProcessPartial\n"

/* What lasts from one reading of the same files to the next. */
struct rule_reading {
    bool detection_only;
    uint64_t faulty; /* the hash of the files that gave `fault` */
    struct error fault;
};

/* Its parser keeps its state in globals. */
static pthread_mutex_t parser_lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- Finding the files ---- */

/* A pattern counts only in what was written, and not in the name of the configuration's folder. */
static void put_pattern(struct buf *pattern, const char *path, const char *written)
{
    size_t folder_len = strlen(path) > strlen(written) ? strlen(path) - strlen(written) : 0;
    for (size_t i = 0; path[i]; i++)
        buf_printf(pattern, i < folder_len && strchr("*?[\\", path[i]) ? "\\%c" : "%c", path[i]);
    buf_put_uint(pattern, 1, 0);
}

static void find_files(struct node item, glob_t *files)
{
    const char *path = node_path(item);
    struct buf pattern = {0};
    if (path)
        put_pattern(&pattern, path, node_text(item, ""));
    if (pattern.failed)
        node_fail(item, "out of memory");
    else if (path && glob((const char *)buf_span(&pattern).data, files->gl_pathc ? GLOB_APPEND : 0,
                          NULL, files) != 0)
        node_fail(item, "%s: no such file", path);
    else if (files->gl_pathc > RULE_FILES_MAX)
        node_fail(item, "a filter may have at most %d rule files", RULE_FILES_MAX);
    buf_clear(&pattern);
}

/* Has the file watched, names the usual faults, and adds it to the hash. The library reads the file
 * itself, so what counts is on the disk, and not a version that was held back. */
static void check_file(struct node list, const char *path, uint64_t *hash)
{
    struct buf watched = {0}, bytes = {0};
    struct error error;
    if (!file_read(path, RULE_FILE_BYTES_MAX, &watched, &error) ||
        !file_read_afresh(path, RULE_FILE_BYTES_MAX, &bytes, &error))
        node_fail(list, "%s", error.message);
    else if (text_without_bom(buf_span(&bytes)).len < buf_len(&bytes) ||
             span_has(buf_span(&bytes), 0))
        node_fail(list, "%s:1: ModSecurity reads only UTF-8 without a byte order mark", path);
    *hash = span_hash(span_hash(*hash, span_text(path)), buf_span(&bytes));
    buf_clear(&watched);
    buf_clear(&bytes);
}

/* The files are included in one text, since only then does a later setting override an earlier one.
 * Include takes few characters, but it does take a star in place of the others. */
static void put_include(struct buf *text, struct node list, const char *path)
{
    char pattern[PATH_MAX], *real = realpath(".", NULL);
    int len = snprintf(pattern, sizeof pattern, "%s%s%s", path[0] == '/' || !real ? "" : real,
                       path[0] == '/' ? "" : "/", path);
    free(real);
    size_t kept = 0;
    for (const char *at = pattern; *at; at++)
        if (isalnum((uint8_t)*at) || strchr("_/.-", *at))
            pattern[kept++] = *at;
        else if (pattern[kept - 1] != '*')
            pattern[kept++] = '*';
    pattern[kept] = '\0';
    glob_t found = {0};
    if (len >= PATH_MAX || glob(pattern, 0, NULL, &found) != 0 || found.gl_pathc != 1)
        node_fail(list,
                  "%s: ModSecurity cannot tell this name from another; use only letters, digits "
                  "and \"_.-\"",
                  path);
    globfree(&found);
    buf_printf(text, "Include %s\n", pattern);
}

/* ---- Errors ---- */

/* The number of the last line on which an action gives this id, or 0. */
static unsigned line_with_id(const char *path, struct span id)
{
    struct buf bytes = {0};
    struct error ignored;
    unsigned found = 0, number = 1;
    (void)!file_read_afresh(path, RULE_FILE_BYTES_MAX, &bytes, &ignored);
    for (struct span rest = buf_span(&bytes); rest.len; number++) {
        struct span line = span_trim(span_split(&rest, '\n'));
        const uint8_t *at = line.len ? memmem(line.data, line.len, "id:", 3) : NULL;
        if (!at || span_starts(line, "#"))
            continue;
        struct span value = span_after(line, (size_t)(at - line.data) + 3);
        value = span_after(value, span_starts(value, "'"));
        if (span_equal(span_first(value, id.len), id) &&
            (value.len == id.len || !isdigit(value.data[id.len])))
            found = number;
    }
    buf_clear(&bytes);
    return found;
}

/* Rewords the library's message as "FILE:LINE: what", as far as it tells. `path` is the file that
 * was being read, which may include others. */
static void reword(const char *message, const char *path, struct error *error)
{
    static const char file_is[] = "Rules error. File: ", line_is[] = ". Line: ",
                      id_is[] = "Rule id: ", no_id[] = "Rules must have an ID.";
    const char *file = strstr(message, file_is), *line = file ? strstr(file, line_is) : NULL;
    const char *column = line ? strstr(line, "Column: ") : NULL;
    const char *what = column ? strstr(column, ". ") : NULL;
    struct span rest = span_after(span_text(message), strlen(id_is)), id = span_split(&rest, ' ');
    unsigned number = span_starts(span_text(message), id_is) ? line_with_id(path, id) : 0;
    what = !what ? message : what[2] ? what + 2 : "the rule is not valid";
    int len = (int)strcspn(what, "\r\n");
    if (number)
        error_set(error, CHECK_CONFIG, "%s:%u: the rule id %.*s is used twice", path, number,
                  SPAN_ARGS(id));
    else if (span_starts(span_text(message), no_id))
        error_set(error, CHECK_CONFIG, "%s:%lu: the rule has no id", path,
                  strtoul(strrchr(message, ' '), NULL, 10));
    else if (column && line > file + strlen(file_is))
        error_set(error, CHECK_CONFIG, "%.*s:%lu: %.*s", (int)(line - file - strlen(file_is)),
                  file + strlen(file_is), strtoul(line + strlen(line_is), NULL, 10), len, what);
    else
        error_set(error, CHECK_CONFIG, "%s: %.*s", path, len, what);
}

/* ---- Loading ---- */

/* Adds the text, or without one the file. Gives the number of rules, or -1. */
static int add_rules(RulesSet *set, const char *text, const char *path, struct error *error)
{
    const char *message = NULL;
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable(); /* the parser frees nothing when it fails */
#endif
    int count = text ? msc.rules_add(set, text, &message) : msc.rules_add_file(set, path, &message);
#ifdef __SANITIZE_ADDRESS__
    __lsan_enable();
#endif
    if (count < 0)
        reword(message ? message : "ModSecurity refuses it", path, error);
    free((void *)message);
    return count;
}

/* File by file, since the library's messages often name none, or the wrong one. */
static int count_rules(const glob_t *files, struct error *error)
{
    RulesSet *set = msc.create_rules_set();
    int total = 0;
    for (size_t i = 0; total >= 0 && i < files->gl_pathc; i++) {
        int count = add_rules(set, NULL, files->gl_pathv[i], error);
        total = count < 0 ? -1 : total + count;
    }
    msc.rules_cleanup(set);
    return total;
}

static bool parse(struct msc_rules *rules, const char *text, const glob_t *files,
                  struct error *error)
{
    static const char together[] = "the files together";
    int apart = count_rules(files, error);
    int count = apart < 0 ? -1 : add_rules(rules->set, text, together, error);
    if (count < 0 || add_rules(rules->probe->set, PROBE_RULES, together, error) < 0)
        return false;
    if (count != apart)
        return fail(error, CHECK_CONFIG,
                    "a file ends within a quote or a chain, which takes in rules of the next");
    const char *message = NULL;
    bool ok = msc.rules_merge(rules->probe->set, rules->set, &message) >= 0 ||
              fail(error, CHECK_CONFIG, "%s: %s", together, message);
    free((void *)message);
    if (ok)
        msc_probe_survey(rules->probe, rules->set);
    return ok;
}

static void free_rules(void *object)
{
    struct msc_rules *rules = object;
    pthread_mutex_lock(&parser_lock);
    msc.rules_cleanup(rules->probe->set);
    msc.rules_cleanup(rules->set);
    pthread_mutex_unlock(&parser_lock);
}

/* A renewal tries bad files again and again, and each failure of the parser leaks memory and can
 * leak a descriptor. So it gets the same files only once. */
static struct msc_rules *load(struct node list, struct rule_reading *reading, const char *text,
                              const glob_t *files, uint64_t hash)
{
    struct msc_rules *rules = config_alloc(list.config, 1, sizeof *rules);
    struct msc_probe *probe = config_alloc(list.config, 1, sizeof *probe);
    if (!rules || !probe)
        return NULL;
    pthread_mutex_lock(&parser_lock);
    *probe = (struct msc_probe){.set = msc.create_rules_set(), .lock = PTHREAD_MUTEX_INITIALIZER};
    *rules =
        (struct msc_rules){list.config, msc.create_rules_set(), probe, reading->detection_only};
    bool known_bad = reading->fault.check && reading->faulty == hash;
    if (!known_bad && parse(rules, text, files, &reading->fault))
        reading->fault = (struct error){0};
    else
        node_fail(list, "%s", reading->fault.message);
    reading->faulty = hash;
    pthread_mutex_unlock(&parser_lock);
    return config_own(list.config, rules, free_rules);
}

static const void *read_rules(struct node list, void *context)
{
    struct rule_reading *reading = context;
    glob_t files = {0};
    struct buf text = {0};
    uint64_t hash = SPAN_HASH_START;
    for (size_t i = 0; i < node_count(list); i++)
        find_files(node_at(list, i), &files);
    buf_put_text(&text, DEFAULTS);
    for (size_t i = 0; config_ok(list.config) && i < files.gl_pathc; i++) {
        check_file(list, files.gl_pathv[i], &hash);
        put_include(&text, list, files.gl_pathv[i]);
    }
    buf_printf(&text, "%s%c", reading->detection_only ? WATCHING : "", 0);
    if (text.failed)
        node_fail(list, "out of memory");
    const struct msc_rules *rules =
        config_ok(list.config)
            ? load(list, reading, (const char *)buf_span(&text).data, &files, hash)
            : NULL;
    buf_clear(&text);
    globfree(&files);
    return rules;
}

static struct section *new_section(struct node list, bool detection_only)
{
    struct rule_reading *reading = config_alloc(config_whole(list.config), 1, sizeof *reading);
    if (!reading)
        return NULL;
    reading->detection_only = detection_only;
    return node_section(list, read_rules, reading);
}

struct msc_rule_source msc_rules_read(struct node list, bool detection_only)
{
    struct config *whole = config_whole(list.config);
    struct error error;
    if (!node_count(list))
        node_fail(list, "list at least one file");
    if (config_ok(list.config) && !msc_load(&error))
        node_fail(list, "%s", error.message);
    struct buf key = {0};
    buf_printf(&key, "modsecurity %d", detection_only);
    for (size_t i = 0; i < node_count(list); i++)
        buf_put_block(&key, 4, span_text(node_text(node_at(list, i), "")));
    struct msc_rule_source source = {0};
    if (!key.failed && config_ok(list.config) &&
        !(source.section = config_shared(whole, buf_span(&key))))
        source.section = config_share(whole, buf_span(&key), new_section(list, detection_only));
    buf_clear(&key);
    if (!(source.first = node_needs(list, source.section)))
        node_fail(list, "out of memory");
    return source;
}

/* ---- Using them ---- */

/* A configuration that has been replaced has no latest edition. */
const struct msc_rules *msc_rules_take(const struct msc_rule_source *source)
{
    struct config *edition;
    const struct msc_rules *latest = section_take(source->section, &edition);
    if (!latest)
        config_hold(source->first->edition);
    return latest ? latest : source->first;
}
