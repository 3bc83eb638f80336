#include "common/audit/handshake/statement.h"

#include "common/audit/handshake/endorsement.h"
#include "common/pki/signature.h"

enum {
    EXTENSION_CRITICAL = 0x8000,
    EXTENSION_STAPLE = 0x0010,
    EXTENSION_STOCK_STAPLE = 0x0011,
    EXTENSION_ABILITIES = 0x0020,
    EXTENSION_SHARED = 0x0021,
    EXTENSION_ENDORSEMENTS = EXTENSION_CRITICAL | 0x0010, /* to ignore it would lift the caps */
    EXTENSION_SEALS = EXTENSION_CRITICAL | 0x0011,        /* or send a secret in the clear */

    SHARED_CLIENT_SIDE = 0x01,
    SHARED_SERVER_SIDE = 0x02,
};

static const struct {
    const char *name, *context;
    enum check check;
} forms[] = {
    [FORM_ATTESTATION] = {"attestation", "hopseal/1 attestation", CHECK_ATTESTATION},
    [FORM_CONFIRM] = {"confirm", "hopseal/1 confirm", CHECK_CONFIRM},
    [FORM_INTRODUCTION] = {"introduction", "hopseal/1 introduction", CHECK_CONFIRM},
};

static void write_choices(struct buf *out, const struct tls_params *params)
{
    buf_put_uint(out, 2, params->version);
    buf_put_uint(out, 2, params->suite);
    buf_put_uint(out, 2, params->group);
}

static void read_choices(struct reader *reader, struct tls_params *params)
{
    params->version = (uint16_t)read_uint(reader, 2);
    params->suite = (uint16_t)read_uint(reader, 2);
    params->group = (uint16_t)read_uint(reader, 2);
}

static void write_report(struct buf *out, const struct tls_params *params)
{
    write_choices(out, params);
    buf_put(out, span_of(params->binding, BINDING_SIZE));
}

static void read_report(struct reader *reader, struct tls_params *params)
{
    read_choices(reader, params);
    read_into(reader, params->binding, BINDING_SIZE);
}

static void write_extension(struct buf *out, unsigned type, struct span data)
{
    if (!data.len)
        return;
    buf_put_uint(out, 2, type);
    buf_put_block(out, 2, data);
}

static void write_body(struct buf *out, const struct statement *statement,
                       const struct credential *signer)
{
    bool attests = statement->form == FORM_ATTESTATION;
    const struct tls_params *first = attests ? &statement->client_side : &statement->server_side;
    const struct tls_params *second = attests ? &statement->server_side : &statement->client_side;
    buf_put_uint(out, 1, statement->role);
    buf_put_block(out, 2, signer ? signer->identity->chain : span_of(NULL, 0));
    if (attests) {
        buf_put(out, span_of(statement->share, SHARE_SIZE));
        buf_put_uint(out, 1, statement->flags);
    }
    write_report(out, first);
    if (statement->role == ROLE_MIDDLEBOX)
        write_report(out, second);
    if (statement->role == ROLE_GATEWAY) {
        write_choices(out, second);
        buf_put_block(out, 2, statement->stock_chain);
    }
    struct block extensions = buf_open_block(out, 2);
    if (signer)
        write_extension(out, EXTENSION_STAPLE, buf_span(&signer->staple));
    write_extension(out, EXTENSION_STOCK_STAPLE, statement->stock_staple);
    uint8_t abilities = (uint8_t)statement->abilities;
    write_extension(out, EXTENSION_ABILITIES, span_of(&abilities, abilities ? 1 : 0));
    uint8_t shared = (statement->client_side.shared ? SHARED_CLIENT_SIDE : 0) |
                     (statement->server_side.shared ? SHARED_SERVER_SIDE : 0);
    write_extension(out, EXTENSION_SHARED, span_of(&shared, shared ? 1 : 0));
    write_extension(out, EXTENSION_ENDORSEMENTS, statement->endorsements);
    write_extension(out, EXTENSION_SEALS, statement->seals);
    buf_close_block(out, extensions);
}

static void read_shared(struct span data, struct statement *statement)
{
    unsigned sides = data.len ? data.data[0] : 0;
    bool between = statement->role == ROLE_MIDDLEBOX, attests = statement->form == FORM_ATTESTATION;
    statement->client_side.shared = (between || attests) && sides & SHARED_CLIENT_SIDE;
    statement->server_side.shared = (between || !attests) && sides & SHARED_SERVER_SIDE;
}

/* Types have to ascend, so that none can occur twice. */
static bool read_extensions(struct span bytes, struct statement *statement)
{
    struct reader reader = reader_of(bytes);
    for (unsigned least = 0; reader_more(&reader);) {
        unsigned type = (unsigned)read_uint(&reader, 2);
        struct span data = read_block(&reader, 2);
        if (type < least)
            return false;
        least = type + 1;
        if (type == EXTENSION_STAPLE)
            statement->staple = data;
        else if (type == EXTENSION_STOCK_STAPLE)
            statement->stock_staple = data;
        else if (type == EXTENSION_ABILITIES)
            statement->abilities = data.len ? data.data[0] : 0;
        else if (type == EXTENSION_SHARED)
            read_shared(data, statement);
        else if (type == EXTENSION_ENDORSEMENTS)
            statement->endorsements = data;
        else if (type == EXTENSION_SEALS)
            statement->seals = data;
        else if (type & EXTENSION_CRITICAL)
            statement->critical = type;
    }
    return reader_done(&reader) && endorsements_are_well_formed(statement->endorsements) &&
           seals_are_well_formed(statement->seals) &&
           (!(statement->endorsements.len || statement->seals.len) ||
            statement->role == ROLE_SERVER);
}

static bool read_body(struct span body, struct statement *statement)
{
    bool attests = statement->form == FORM_ATTESTATION;
    struct tls_params *first = attests ? &statement->client_side : &statement->server_side;
    struct tls_params *second = attests ? &statement->server_side : &statement->client_side;
    struct reader reader = reader_of(body);
    uint64_t role = read_uint(&reader, 1);
    if (role != ROLE_GATEWAY &&
        (attests ? role != ROLE_SERVER && role != ROLE_MIDDLEBOX : role != ROLE_CLIENT))
        return false;
    statement->role = (enum role)role;
    statement->chain = read_block(&reader, 2);
    if (attests) {
        read_into(&reader, statement->share, SHARE_SIZE);
        statement->flags = (unsigned)read_uint(&reader, 1);
    }
    read_report(&reader, first);
    if (role == ROLE_MIDDLEBOX)
        read_report(&reader, second);
    if (role == ROLE_GATEWAY) {
        read_choices(&reader, second);
        statement->stock_chain = read_block(&reader, 2);
    }
    unsigned known_flags = role == ROLE_MIDDLEBOX ? 0 : FLAG_WITNESS;
    return read_extensions(read_block(&reader, 2), statement) && reader_done(&reader) &&
           !(statement->flags & ~known_flags) && (statement->chain.len || role == ROLE_CLIENT);
}

bool statement_write(struct buf *out, const struct statement *statement,
                     const struct credential *signer, struct transcript *transcript,
                     struct error *error)
{
    struct block body = buf_open_block(out, 3);
    size_t start = buf_len(out);
    write_body(out, statement, signer);
    buf_close_block(out, body);
    if (out->failed)
        return fail_memory(error);
    if (!transcript_add(transcript, span_after(buf_span(out), start), error))
        return false;

    struct block signature = buf_open_block(out, 2);
    if (signer && !signature_make(signer, forms[statement->form].context,
                                  span_of(transcript->hash, TRANSCRIPT_SIZE), out, error))
        return false;
    buf_close_block(out, signature);
    return !out->failed || fail_memory(error);
}

bool statement_read(struct reader *reader, enum statement_form form, struct transcript *transcript,
                    struct statement *statement, struct error *error)
{
    *statement = (struct statement){.form = form};
    struct span body = read_block(reader, 3);
    statement->signature = read_block(reader, 2);
    if (reader->failed || !read_body(body, statement) ||
        (statement->chain.len == 0) != (statement->signature.len == 0))
        return fail(error, forms[form].check, "malformed %s", forms[form].name);
    if (!transcript_add(transcript, body, error))
        return false;
    statement->transcript = *transcript;
    return true;
}

bool statement_verify(const struct statement *statement, const struct identity *signer,
                      struct error *error)
{
    enum statement_form form = statement->form;
    struct span content = span_of(statement->transcript.hash, TRANSCRIPT_SIZE);
    if (signer && !signature_valid(signer, forms[form].context, content, statement->signature))
        return fail(error, forms[form].check,
                    "its signature fails: the hello or an attestation was changed on the way");
    if (statement->critical)
        return fail(error, forms[form].check, "its %s has the unknown critical extension 0x%04x",
                    forms[form].name, statement->critical);
    return true;
}
