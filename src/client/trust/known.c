#include "client/trust/known.h"

#include <stdio.h>
#include <unistd.h>

#include "client/trust/known_file.h"
#include "common/base/file.h"

static void entry_of(const struct host_port *origin, const struct path *path,
                     struct known_entry *entry)
{
    *entry = (struct known_entry){.origin = *origin, .verdict = path->verdict};
    memcpy(entry->key, path->parties[path->count - 1].identity->spki_sha256, SPKI_HASH_SIZE);
    for (size_t i = 1; i + 1 < path->count; i++) {
        const struct identity *identity = path->parties[i].identity;
        struct known_party *party = &entry->middleboxes[entry->count++];
        if (!name_normalise(span_text(identity->name), party->name))
            snprintf(party->name, sizeof party->name, "unnamed");
        memcpy(party->key, identity->spki_sha256, SPKI_HASH_SIZE);
    }
}

/* ---- The difference ---- */

static void start_clause(struct buf *out)
{
    buf_put_text(out, buf_len(out) ? "; " : "");
}

static void tell_key(struct buf *out, const char *whose, const uint8_t *was, const uint8_t *now)
{
    char old[KEY_TEXT_SIZE];
    char new[KEY_TEXT_SIZE];
    if (memcmp(was, now, SPKI_HASH_SIZE) == 0)
        return;
    start_clause(out);
    buf_printf(out, "%s key was %s, and is now %s", whose, key_text(was, old), key_text(now, new));
}

static void put_names(struct buf *out, const struct known_entry *entry)
{
    buf_put_text(out, entry->count ? "" : "direct");
    for (size_t i = 0; i < entry->count; i++)
        buf_printf(out, "%s%s", i ? " > " : "", entry->middleboxes[i].name);
}

static void tell_path(struct buf *out, const struct known_entry *was, const struct known_entry *now)
{
    if (now->verdict < was->verdict) {
        start_clause(out);
        buf_printf(out, "the verdict was %s, and is now %s", verdict_name(was->verdict),
                   verdict_name(now->verdict));
    }
    bool same_names = was->count == now->count;
    for (size_t i = 0; same_names && i < now->count; i++)
        same_names = strcmp(was->middleboxes[i].name, now->middleboxes[i].name) == 0;
    for (size_t i = 0; same_names && i < now->count; i++) {
        char whose[NAME_SIZE + 2];
        snprintf(whose, sizeof whose, "%s's", now->middleboxes[i].name);
        tell_key(out, whose, was->middleboxes[i].key, now->middleboxes[i].key);
    }
    if (same_names)
        return;
    start_clause(out);
    buf_put_text(out, "the path was ");
    put_names(out, was);
    buf_put_text(out, ", and is now ");
    put_names(out, now);
}

/* ---- The decision ---- */

struct decision {
    bool writes;
    struct known_entry entry; /* what to write */
    struct buf difference;
};

static bool compare(const struct known_origins *known, const struct known_entry *was,
                    const struct path *path, struct decision *decision, struct error *error)
{
    struct known_entry now = decision->entry;
    struct buf *difference = &decision->difference;
    if (known->remember != REMEMBER_KEY)
        tell_path(difference, was, &now);
    size_t about_path = buf_len(difference);
    if (known->remember != REMEMBER_PATH)
        tell_key(difference, "its", was->key, now.key);
    if (difference->failed)
        return fail_memory(error);
    bool confirmed = !about_path && known->second_path_counts && path->confirmed;
    if (buf_len(difference) && !known->accept_changes && !confirmed)
        return fail(error, CHECK_KNOWN_ORIGIN, "%s is not as %s remembers it: %.*s", path->origin,
                    known->file, SPAN_ARGS(buf_span(difference)));

    /* What was not compared stays as it was, so that narrowing the check cannot launder a change.
     */
    if (known->remember == REMEMBER_KEY) {
        decision->entry = *was;
        memcpy(decision->entry.key, now.key, SPKI_HASH_SIZE);
    } else if (known->remember == REMEMBER_PATH) {
        memcpy(decision->entry.key, was->key, SPKI_HASH_SIZE);
    }
    decision->writes = buf_len(difference) || decision->entry.verdict > was->verdict;
    return true;
}

/* Reads the file and decides. With `locked`, it also writes. */
static bool decide(const struct known_origins *known, const struct host_port *origin,
                   const struct path *path, bool locked, struct decision *decision,
                   struct error *error)
{
    struct buf text = {0};
    struct known_entry was;
    struct span line;
    buf_clear(&decision->difference);
    entry_of(origin, path, &decision->entry);
    bool ok =
        (file_is_absent(known->file) || file_read(known->file, KNOWN_FILE_MAX, &text, error)) &&
        known_file_find(known->file, buf_span(&text), origin, &was, &line, error);
    decision->writes = path->verdict != VERDICT_PARTIAL;
    bool listed = ok && (line.len || (known->any_port && was.origin.port));
    was.origin = *origin;
    if (listed && path->verdict == VERDICT_PARTIAL)
        ok = fail(error, CHECK_KNOWN_ORIGIN,
                  "%s is not as %s remembers it: the verdict was %s, and now there is only a "
                  "gateway's word for its key",
                  path->origin, known->file, verdict_name(was.verdict));
    else if (listed)
        ok = compare(known, &was, path, decision, error);
    if (ok && decision->writes && locked) {
        struct buf new = {0};
        known_file_rewrite(&new, buf_span(&text), line, &decision->entry);
        if (buf_len(&new) > KNOWN_FILE_MAX)
            ok = fail(error, CHECK_CONFIG, "%s: it would grow past %d MiB; delete some lines",
                      known->file, KNOWN_FILE_MAX >> 20);
        else
            ok = new.failed ? fail_memory(error) : file_replace(known->file, buf_span(&new), error);
        buf_clear(&new);
    }
    buf_clear(&text);
    return ok;
}

bool known_origins_check(const struct known_origins *known, const struct host_port *origin,
                         const struct path *path, struct error *error)
{
    struct decision decision = {0};
    bool ok = !known->file || decide(known, origin, path, false, &decision, error);
    buf_clear(&decision.difference);
    return ok;
}

bool known_origins_learn(const struct known_origins *known, const struct host_port *origin,
                         const struct path *path, struct error *error)
{
    if (!known->file)
        return true;
    struct decision decision = {0};
    bool ok = decide(known, origin, path, false, &decision, error);
    /* Another client may have written meanwhile, so decide again under the lock. */
    if (ok && decision.writes) {
        int lock = file_lock(known->file, error);
        ok = lock >= 0 && decide(known, origin, path, true, &decision, error);
        if (lock >= 0)
            close(lock);
    }
    if (ok && buf_len(&decision.difference) && !known->quiet)
        fprintf(stderr, "hopseal-client: %s has changed%s: %.*s\n", path->origin,
                known->accept_changes ? "" : ", as the second path confirms",
                SPAN_ARGS(buf_span(&decision.difference)));
    buf_clear(&decision.difference);
    return ok;
}
