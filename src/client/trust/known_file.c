#include "client/trust/known_file.h"
#include "common/base/text.h"

#define MAGIC "hopseal-known-origins"

static struct span next_word(struct span *rest)
{
    *rest = span_trim(*rest);
    size_t len = 0;
    while (len < rest->len && rest->data[len] != ' ' && rest->data[len] != '\t')
        len++;
    struct span word = span_first(*rest, len);
    *rest = span_after(*rest, len);
    return word;
}

static bool read_header(struct span line, struct error *error)
{
    uint64_t version;
    if (!span_is(next_word(&line), MAGIC) || !span_to_number(span_trim(line), &version) || !version)
        return fail(error, CHECK_CONFIG,
                    "this is not a file of known origins, which starts \"%s %d\"", MAGIC,
                    KNOWN_ORIGINS_VERSION);
    return version <= KNOWN_ORIGINS_VERSION ||
           fail(error, CHECK_CONFIG, "its version is above %d; a newer Hopseal wrote it",
                KNOWN_ORIGINS_VERSION);
}

static bool read_entry(struct span line, struct known_entry *entry, struct error *error)
{
    if (!host_port_parse(next_word(&line), 443, &entry->origin, error))
        return false;
    struct span word = next_word(&line);
    entry->verdict = span_is(word, "audited") ? VERDICT_AUDITED : VERDICT_PLAIN;
    if (!span_is(word, verdict_name(entry->verdict)))
        return fail(error, CHECK_CONFIG, "\"%.*s\" is not audited or plain", SPAN_ARGS(word));
    word = next_word(&line);
    if (!key_text_read(word, entry->key))
        return fail(error, CHECK_CONFIG, "\"%.*s\" is not sha256//BASE64", SPAN_ARGS(word));
    for (entry->count = 0; (word = next_word(&line)).len; entry->count++) {
        if (entry->count == MIDDLEBOXES_MAX)
            return fail(error, CHECK_CONFIG, "more than %d middleboxes", MIDDLEBOXES_MAX);
        struct known_party *party = &entry->middleboxes[entry->count];
        struct span key = word;
        if (!name_normalise(span_split(&key, '='), party->name) || !key_text_read(key, party->key))
            return fail(error, CHECK_CONFIG, "\"%.*s\" is not NAME=sha256//BASE64",
                        SPAN_ARGS(word));
    }
    return true;
}

/* Without its comment, its carriage return and the blanks around it. */
static struct span content_of(struct span line)
{
    line = span_split(&line, '#');
    if (line.len && line.data[line.len - 1] == '\r')
        line.len--;
    return span_trim(line);
}

bool known_file_find(const char *name, struct span text, const struct host_port *origin,
                     struct known_entry *entry, struct span *line, struct error *error)
{
    *line = span_of(NULL, 0);
    entry->origin.port = 0;
    if (span_starts(text, "\xff\xfe") || span_starts(text, "\xfe\xff"))
        return fail(error, CHECK_CONFIG, "%s: it is in UTF-16; save it as UTF-8", name);
    text = text_without_bom(text);
    bool header_seen = false;
    for (size_t number = 1; text.len; number++) {
        struct span content = content_of(span_split(&text, '\n'));
        if (!content.len)
            continue;
        struct known_entry each;
        bool ok = header_seen ? read_entry(content, &each, error) : read_header(content, error);
        bool same_host = ok && header_seen && strcmp(each.origin.host, origin->host) == 0;
        if (same_host && !entry->origin.port)
            *entry = each;
        if (same_host && each.origin.port == origin->port) {
            ok = !line->len || fail(error, CHECK_CONFIG, "%s is listed twice", origin->host);
            *entry = each;
            *line = content;
        }
        if (!ok)
            return fail_within(error, "%s:%zu", name, number);
        header_seen = true;
    }
    return true;
}

static void write_entry(struct buf *out, const struct known_entry *entry)
{
    char origin[HOST_PORT_TEXT_SIZE];
    char key[KEY_TEXT_SIZE];
    buf_printf(out, "%s %s %s", host_port_text(&entry->origin, origin),
               verdict_name(entry->verdict), key_text(entry->key, key));
    for (size_t i = 0; i < entry->count; i++)
        buf_printf(out, " %s=%s", entry->middleboxes[i].name,
                   key_text(entry->middleboxes[i].key, key));
}

static bool has_header(struct span text)
{
    text = text_without_bom(text);
    while (text.len)
        if (content_of(span_split(&text, '\n')).len)
            return true;
    return false;
}

void known_file_rewrite(struct buf *out, struct span text, struct span line,
                        const struct known_entry *entry)
{
    if (line.len) {
        size_t start = (size_t)(line.data - text.data);
        buf_put(out, span_first(text, start));
        write_entry(out, entry);
        buf_put(out, span_after(text, start + line.len));
        return;
    }
    buf_put(out, text);
    if (text.len && text.data[text.len - 1] != '\n')
        buf_put_text(out, "\n");
    if (!has_header(text))
        buf_printf(out, "%s %d\n", MAGIC, KNOWN_ORIGINS_VERSION);
    write_entry(out, entry);
    buf_put_text(out, "\n");
}
