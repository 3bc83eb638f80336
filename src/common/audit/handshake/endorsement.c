#include "common/audit/handshake/endorsement.h"

#include <stdlib.h>

#include "common/audit/handshake/attestations.h"
#include "common/pki/revocation.h"

void endorsement_write(struct buf *list, const struct identity *middlebox)
{
    time_t until = seconds_of(X509_get0_notAfter(middlebox->leaf));
    buf_put(list, span_of(middlebox->spki_sha256, SPKI_HASH_SIZE));
    buf_put_block(list, 1, span_text(middlebox->name));
    buf_put_uint(list, 8, until < 0 ? 0 : (uint64_t)until);
    struct block permissions = buf_open_block(list, 2);
    for (size_t i = 0; i < middlebox->grant->permission_count; i++)
        buf_put_block(list, 1, span_text(middlebox->grant->permissions[i]));
    buf_close_block(list, permissions);
}

/* Returns the hash of its key. */
static struct span read_endorsement(struct reader *reader, struct endorsement *endorsement)
{
    struct span key = read_bytes(reader, SPKI_HASH_SIZE);
    endorsement->name = read_block(reader, 1);
    endorsement->until = read_uint(reader, 8);
    endorsement->permissions = read_block(reader, 2);
    return key;
}

bool endorsements_are_well_formed(struct span list)
{
    struct reader reader = reader_of(list);
    for (size_t count = 0; count < ENDORSEMENTS_MAX && reader_more(&reader); count++) {
        struct endorsement endorsement;
        read_endorsement(&reader, &endorsement);
        struct reader permissions = reader_of(endorsement.permissions);
        for (size_t i = 0; i < GRANT_PERMISSIONS_MAX && reader_more(&permissions); i++)
            read_block(&permissions, 1);
        if (!reader_done(&permissions))
            return false;
    }
    return reader_done(&reader);
}

bool endorsement_find(struct span list, const struct identity *middlebox, struct endorsement *found)
{
    struct span key = span_of(middlebox->spki_sha256, SPKI_HASH_SIZE);
    for (struct reader reader = reader_of(list); reader_more(&reader);)
        if (span_equal(read_endorsement(&reader, found), key))
            return !reader.failed;
    return false;
}

bool endorsement_check(const struct endorsement *endorsement, const struct identity *middlebox,
                       const char *origin, time_t now, struct error *error)
{
    const enum check check = CHECK_MIDDLEBOX_CERTIFICATE;
    if (!middlebox->grant || !grant_covers(middlebox->grant, origin))
        return fail(error, check, "the certificate of %s is not that of a middlebox for %s",
                    middlebox->name, origin);
    if (!span_is(endorsement->name, middlebox->name))
        return fail(error, check, "%s endorses the key of %s only under the name %.*s", origin,
                    middlebox->name, SPAN_ARGS(endorsement->name));
    return (uint64_t)now < endorsement->until ||
           fail(error, check, "the certificate of %s that %s endorses has expired", middlebox->name,
                origin);
}

/* Adds those of `from` that `other` allows. */
static void add_allowed(struct grant *capped, const struct grant *from, const struct grant *other)
{
    for (size_t i = 0; i < from->permission_count; i++)
        if (grant_implies(other, from->permissions[i]) &&
            !grant_implies(capped, from->permissions[i]))
            capped->permissions[capped->permission_count++] = from->permissions[i];
}

struct grant *endorsement_cap(const struct endorsement *endorsement, const struct grant *grant)
{
    struct {
        struct grant grant;
        char *permissions[2 * GRANT_PERMISSIONS_MAX];
        char texts[]; /* a NUL takes the place of each length */
    } *capped = malloc(sizeof *capped + endorsement->permissions.len);
    if (!capped)
        return NULL;
    char *permissions[GRANT_PERMISSIONS_MAX];
    struct grant endorsed = {.permissions = permissions};
    struct reader reader = reader_of(endorsement->permissions);
    char *text = capped->texts;
    while (reader_more(&reader) && endorsed.permission_count < GRANT_PERMISSIONS_MAX) {
        struct span permission = read_block(&reader, 1);
        if (permission.len && span_to_text(permission, text, permission.len + 1)) {
            permissions[endorsed.permission_count++] = text;
            text += permission.len + 1;
        }
    }
    capped->grant = *grant;
    capped->grant.permissions = capped->permissions;
    capped->grant.permission_count = 0;
    add_allowed(&capped->grant, grant, &endorsed);
    add_allowed(&capped->grant, &endorsed, grant);
    return &capped->grant;
}

bool endorsement_settle(struct span attestations, const struct hello *hello,
                        const struct identity *peer, struct anchors *origin_anchors, time_t now,
                        struct error *error)
{
    struct attestations list;
    struct endorsement endorsement;
    struct error unreadable;
    const struct statement *server = &list.statements.items[0];
    if (!attestations_read(attestations, hello, peer, &list, &unreadable) ||
        !endorsement_find(server->endorsements, peer, &endorsement))
        return false;
    struct presented presented = {.chain = server->chain, .staple = server->staple};
    struct identity *origin = anchors_verify_presented(origin_anchors, &presented, USAGE_ORIGIN,
                                                       hello->origin, now, error);
    bool verified = origin && statement_verify(server, origin, error);
    identity_release(origin);
    if (!verified)
        error_prefix(error, "the server that endorses %s", peer->name);
    return verified && endorsement_check(&endorsement, peer, hello->origin, now, error);
}
