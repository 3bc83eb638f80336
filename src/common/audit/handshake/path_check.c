#include "common/audit/handshake/path_check.h"

#include <errno.h>

#include "common/audit/handshake/endorsement.h"
#include "common/audit/path_rules.h"

bool excuse_if_starved(struct error *error)
{
    return errno == ENOMEM && fail_memory(error);
}

static bool check_client(const struct statement *statement, const struct client_policy *policy,
                         struct identity **identity, time_t now, struct error *error)
{
    *identity = NULL;
    bool by_gateway = statement->role == ROLE_GATEWAY;
    if (!policy->anchors || by_gateway || !statement->chain.len) {
        if (policy->anchors && !policy->optional)
            return fail(error, CHECK_CLIENT_CERTIFICATE, "a client certificate is required%s",
                        by_gateway ? ", and a gateway's word does not count as one" : "");
        return statement_verify(statement, NULL, error);
    }
    struct identity *client =
        client_policy_verify(policy, statement->chain, statement->staple, now, error);
    if (!client || !statement_verify(statement, client, error)) {
        identity_release(client);
        return false;
    }
    *identity = client;
    return true;
}

bool path_check_client(const struct statements *statements, const struct client_policy *policy,
                       struct identity **identity, time_t now, struct error *error)
{
    const struct statement *in_confirm = &statements->items[statements->count - 1];
    if (!statements->introduction.chain.len)
        return check_client(in_confirm, policy, identity, now, error);
    *identity = NULL;
    if (!statement_verify(in_confirm, NULL, error))
        return false;
    if (check_client(&statements->introduction, policy, identity, now, error))
        return true;
    /* The client could not know whose certificates we take, and would pass without one. */
    if (!policy->optional || error->check != CHECK_CLIENT_CERTIFICATE || errno == ENOMEM)
        return false;
    *error = (struct error){0};
    return true;
}

static void fill_path(const struct path_check *checker)
{
    struct path *path = checker->path;
    path->count = checker->statements->count;
    path->self = checker->self;
    for (size_t i = 0; i < path->count; i++) {
        path->parties[i].role = statement_at(checker, i)->role;
        path->parties[i].current = statement_at(checker, i)->abilities & ABILITY_CURRENT;
    }
    /* Of a segment's two reports, the path shows the one that was made nearer to us. */
    for (size_t i = 0; i + 1 < path->count; i++)
        path->segments[i] = checker->self == 0 ? statement_at(checker, i)->server_side
                                               : statement_at(checker, i + 1)->client_side;
    path->flags |= statement_at(checker, path->count - 1)->flags;
}

void path_check_abandon(const struct path_check *checker)
{
    fill_path(checker);
    for (size_t i = 0; i < checker->path->count; i++) {
        struct party *party = &checker->path->parties[i];
        struct span chain = statement_at(checker, i)->chain;
        struct error ignored;
        if (!party->identity && chain.len)
            party->identity = identity_parse(chain, CHECK_ATTESTATION, &ignored);
    }
}

bool path_check_blame(const struct path_check *checker, size_t position)
{
    path_check_abandon(checker);
    return path_blame(checker->path, position, checker->error);
}

/* A middlebox that our anchors do not accept, for the reason in the error. */
static struct identity *take_as_vouched(const struct path_check *checker, struct span chain)
{
    struct error *error = checker->error;
    if (!checker->policy->accept_vouched) {
        error->check = CHECK_PATH;
        error_prefix(error, "unknown middleboxes are refused");
        return NULL;
    }
    *error = (struct error){0};
    struct identity *identity = identity_parse(chain, CHECK_MIDDLEBOX_CERTIFICATE, error);
    if (identity && (!identity->grant || !grant_covers(identity->grant, checker->path->origin))) {
        error_set(error, CHECK_MIDDLEBOX_CERTIFICATE,
                  "its certificate is not that of a middlebox for %s", checker->path->origin);
        identity_release(identity);
        return NULL;
    }
    return identity;
}

/* Sets the identity of a middlebox that our anchors do not know, for the reason in the error. */
static enum trust trust_otherwise(const struct path_check *checker, struct party *party,
                                  struct span chain)
{
    struct span endorsements = statement_at(checker, checker->path->count - 1)->endorsements;
    struct endorsement endorsement;
    struct error ignored;
    struct identity *claimed =
        endorsements.len ? identity_parse(chain, CHECK_MIDDLEBOX_CERTIFICATE, &ignored) : NULL;
    if (claimed && endorsement_find(endorsements, claimed, &endorsement) &&
        endorsement_check(&endorsement, claimed, checker->path->origin, checker->now,
                          checker->error)) {
        *checker->error = (struct error){0};
        party->identity = claimed;
        party->endorsed_until = endorsement_end(&endorsement);
        return TRUST_ENDORSED;
    }
    identity_release(claimed);
    if (checker->self != 0)
        party->identity = take_as_vouched(checker, chain);
    return party->identity ? TRUST_VOUCHED : TRUST_NONE;
}

/* Sets the party's identity, and returns the trust that its certificate earns. */
static enum trust check_certificate(const struct path_check *checker, size_t position)
{
    const struct audit_policy *policy = checker->policy;
    struct party *party = &checker->path->parties[position];
    const struct statement *statement = statement_at(checker, position);
    struct presented presented = {.chain = statement->chain, .staple = statement->staple};
    struct error *error = checker->error;
    bool is_server = party->role == ROLE_SERVER;
    party->identity = anchors_verify_presented(
        is_server ? policy->origin_anchors : policy->middlebox_anchors, &presented,
        is_server ? USAGE_ORIGIN : USAGE_MIDDLEBOX, checker->path->origin, checker->now, error);
    if (party->identity)
        return TRUST_ANCHOR;
    excuse_if_starved(error);
    if (party->role != ROLE_MIDDLEBOX || presented.disowned || error->check == CHECK_INTERNAL)
        return TRUST_NONE;
    return trust_otherwise(checker, party, statement->chain);
}

/* An endorsement caps a middlebox however it came to be trusted, so that both ends agree. */
static bool settle_grant(const struct path_check *checker, size_t position)
{
    struct path *path = checker->path;
    struct party *party = &path->parties[position];
    struct span endorsements = statement_at(checker, path->count - 1)->endorsements;
    struct endorsement endorsement = {0};
    if (party->identity->grant && endorsement_find(endorsements, party->identity, &endorsement) &&
        !(path->capped[position] = endorsement_cap(&endorsement, party->identity->grant)))
        return fail_memory(checker->error);
    party->endorsed = path->capped[position] && span_is(endorsement.name, party->identity->name);
    return party->role != ROLE_GATEWAY || grant_allows_gateway(path_grant(path, position)) ||
           fail(checker->error, CHECK_MIDDLEBOX_CERTIFICATE,
                "its %s lacks the permission \"gateway\"",
                grant_allows_gateway(party->identity->grant) ? "endorsement" : "certificate");
}

static bool check_party(const struct path_check *checker, size_t position)
{
    struct party *party = &checker->path->parties[position];
    enum trust trust = check_certificate(checker, position);
    if (trust != TRUST_NONE && settle_grant(checker, position) &&
        statement_verify(statement_at(checker, position), party->identity, checker->error)) {
        party->trust = trust;
        return true;
    }
    /* The hello and the attestation, with its certificate, passed through everyone on the client's
     * side of it. */
    if (position > 0 && checker->error->check != CHECK_INTERNAL)
        checker->error->suspects = suspects_between(checker->self == 0, position - 1);
    return path_check_blame(checker, position);
}

/* In the order of signing, so that the first failure is the one nearest to its cause, and the
 * server's endorsements are verified before they are used. */
static bool check_parties(const struct path_check *checker)
{
    struct path *path = checker->path;
    for (size_t i = path->count; i-- > 0;)
        if (i != checker->self && path->parties[i].role != ROLE_CLIENT && !check_party(checker, i))
            return false;
    if (checker->self == 0)
        return true;
    struct identity *client;
    if (!path_check_client(checker->statements, &checker->policy->clients, &client, checker->now,
                           checker->error))
        return path_check_blame(checker, 0);
    if (client) {
        path->parties[0].identity = client;
        path->parties[0].trust = TRUST_ANCHOR;
    }
    return true;
}

static bool check_stock_server(const struct path_check *checker, const struct statement *gateway)
{
    struct hearsay *beyond = &checker->path->beyond;
    *beyond = (struct hearsay){.present = true, .segment = gateway->server_side};
    if (checker->policy->flags & FLAG_READ_ONLY)
        return fail(checker->error, CHECK_VERDICT,
                    "read-only cannot be checked beyond it, because the server is a stock one");
    struct presented presented = {.chain = gateway->stock_chain, .staple = gateway->stock_staple};
    beyond->identity =
        anchors_verify_presented(checker->policy->origin_anchors, &presented, USAGE_ORIGIN,
                                 checker->path->origin, checker->now, checker->error);
    return beyond->identity;
}

static bool note_stock_client(const struct path_check *checker, const struct statement *gateway)
{
    struct hearsay *before = &checker->path->before;
    *before = (struct hearsay){.present = true, .segment = gateway->client_side};
    if (!gateway->stock_chain.len)
        return true;
    before->identity = identity_parse(gateway->stock_chain, CHECK_CONFIRM, checker->error);
    return before->identity;
}

static bool check_other_end(const struct path_check *checker)
{
    size_t position = checker->self == 0 ? checker->path->count - 1 : 0;
    const struct statement *end = statement_at(checker, position);
    if (end->role != ROLE_GATEWAY)
        return true;
    bool ok;
    if (!checker->policy->allow_partial)
        ok = fail(checker->error, CHECK_VERDICT,
                  "it ends the channel for a stock %s, and the verdict partial is not allowed",
                  position ? "server" : "client");
    else
        ok = position ? check_stock_server(checker, end) : note_stock_client(checker, end);
    return ok || path_check_blame(checker, position);
}

static bool check_current(const struct path_check *checker)
{
    size_t position = path_find_outdated(checker->path);
    if (!checker->policy->require_current || position == checker->path->count)
        return true;
    error_set(checker->error, CHECK_PATH,
              "it does not announce the current rules of the audit, which are required");
    return path_check_blame(checker, position);
}

/* A middlebox that has not read the list would take a message without its sealed parts for whole.
 */
static bool check_seals(const struct path_check *checker)
{
    struct path *path = checker->path;
    struct span list = statement_at(checker, path->count - 1)->seals;
    for (size_t i = 1; list.len && i + 1 < path->count; i++) {
        if (statement_at(checker, i)->abilities & ABILITY_ACCEPTS_SEALS)
            continue;
        error_set(
            checker->error, CHECK_PATH,
            "the site seals parts of its messages, and it does not announce that it accepts that");
        return path_check_blame(checker, i);
    }
    if (list.len && !(path->seals = seals_parse(list)))
        return fail_memory(checker->error);
    return path_seals(path, checker->policy->must_seal, checker->policy->must_seal_count,
                      checker->error);
}

static bool check_required(const struct path_check *checker)
{
    const struct audit_policy *policy = checker->policy;
    struct path *path = checker->path;
    uint32_t found = 0;
    bool ok =
        path_passes_through(path, policy->required, policy->required_count, &found, checker->error);
    if (!ok && checker->error->suspects)
        path_check_abandon(checker);
    for (size_t i = 0; i < path->count; i++) {
        struct party *party = &path->parties[i];
        party->required = found >> i & 1;
        for (size_t k = 0; ok && k < policy->also_required_count; k++)
            party->required |= party_is_middlebox(party, policy->also_required[k]);
    }
    return ok;
}

bool path_check_run(const struct path_check *checker)
{
    struct path *path = checker->path;
    fill_path(checker);
    if (!check_parties(checker) || !check_other_end(checker) || !path_check_segments(checker) ||
        !check_current(checker) || !check_seals(checker) || !check_required(checker))
        return false;
    path->verdict =
        path->before.present || path->beyond.present ? VERDICT_PARTIAL : VERDICT_AUDITED;
    return true;
}
