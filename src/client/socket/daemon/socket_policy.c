#include "client/socket/daemon/socket_policy.h"

#include <pwd.h>
#include <unistd.h>

#include "client/policy/parameters.h"

/* A listener has no origin, and so is under the rules for "". */
static bool find_demands(const struct choices *choices, const char *origin, struct demands *demands,
                         struct error *error)
{
    const struct policy *policy = choices->user->daemon->options->policy;
    if (!choices->caller.program[0] && policy_names_programs(policy))
        return fail(error, CHECK_CONFIG,
                    "the policy has rules by program, and the daemon cannot tell which this is; "
                    "it has to run as root, and see the same files");
    return policy_demands(policy, origin, choices->caller.program, demands, error);
}

static bool is_user(const char *name, uid_t uid)
{
    uint64_t number;
    if (span_to_number(span_text(name), &number))
        return number == uid;
    char spare[4096];
    struct passwd entry, *found = NULL;
    return getpwnam_r(name, &entry, spare, sizeof spare, &found) == 0 && found &&
           found->pw_uid == uid;
}

/* NULL if nothing is lent to this caller. */
static const struct loan *loan_of(const struct choices *choices, const struct demands *demands)
{
    const struct rule *rule = demands_first(demands, RULE_LEND);
    for (size_t i = 0; rule && i < rule->loan->user_count; i++)
        if (is_user(rule->loan->users[i], choices->caller.uid))
            return rule->loan;
    return NULL;
}

/* Read at each use, so that a renewed certificate needs no restart. */
static struct credential *load_lent(const struct key_files *files, const struct demands *demands,
                                    struct error *error)
{
    struct credential *credential = credential_load(files->cert, files->key, error);
    if (!credential)
        rule_cite(demands_first(demands, RULE_LEND), error);
    return credential;
}

/* The certificates and the proxy's password in the daemon's own options are those of the user who
 * started it. The password would be written on a socket that the caller has connected. */
static void withhold_own_secrets(const struct options *options, struct approach *approach)
{
    approach->proxy.fields = span_of(NULL, 0);
    approach->policy.credential = NULL;
    for (size_t i = 0; i < approach->layers.count; i++)
        for (size_t k = 0; k < options->layers.count; k++)
            if (approach->layers.items[i].credential == options->layers.items[k].credential)
                approach->layers.items[i].credential = NULL;
}

static bool find_tunnel(const struct demands *demands, const struct approach *approach,
                        struct host_port *tunnel, struct error *error)
{
    const struct rule *rule = demands_on(demands, RULE_TUNNEL);
    *tunnel = rule ? rule->address : (struct host_port){0};
    if (rule || !approach->policy.require_audit)
        return true;
    error_set(error, CHECK_VERDICT,
              "an audit is required, but the policy names no `tunnel` for %s, so this would be "
              "ordinary TLS",
              approach->origin.host);
    rule = demands_against(demands, VERDICT_PLAIN);
    return rule && rule_cite(rule, error);
}

bool terms_for_connecting(const struct choices *choices, const struct host_port *origin,
                          struct approach *approach, struct host_port *tunnel,
                          struct credential **lent, struct error *error)
{
    struct destination destination = {.origin = *origin, .program = choices->caller.program};
    struct demands demands;
    if (!find_demands(choices, origin->host, &demands, error) ||
        !connector_approach(choices->user->connector, &destination, approach, error) ||
        !find_tunnel(&demands, approach, tunnel, error))
        return false;
    if (choices->caller.uid != geteuid())
        withhold_own_secrets(choices->user->daemon->options, approach);
    const struct loan *loan = choices->credential_count ? NULL : loan_of(choices, &demands);
    if (!loan || !loan->client_key.key)
        return true;
    approach->policy.credential = *lent = load_lent(&loan->client_key, &demands, error);
    return *lent;
}

bool terms_for_accepting(struct choices *choices, struct tls_policy *policy, struct error *error)
{
    struct demands demands;
    struct narrowers narrowers = {0};
    bool changed;
    *policy = choices->user->daemon->options->tls;
    if (!find_demands(choices, "", &demands, error) || !demands_check_key_log(&demands, error) ||
        !parameters_narrow(&demands, policy, &changed, &narrowers, error))
        return false;
    const struct loan *loan = choices->credential_count ? NULL : loan_of(choices, &demands);
    for (size_t i = 0; loan && i < loan->server_key_count; i++) {
        if (!(choices->credentials[i] = load_lent(&loan->server_keys[i], &demands, error))) {
            while (i--)
                credential_free(choices->credentials[i]);
            return false;
        }
    }
    if (loan) {
        choices->credential_count = loan->server_key_count;
        choices->has_lent_keys = loan->server_key_count;
    }
    return true;
}

static const struct loan *listeners_loan(const struct choices *choices)
{
    struct demands demands;
    struct error ignored;
    return find_demands(choices, "", &demands, &ignored) ? loan_of(choices, &demands) : NULL;
}

bool terms_lend_server_key(const struct choices *choices)
{
    const struct loan *loan = listeners_loan(choices);
    return loan && loan->server_key_count;
}

bool terms_lend_port(const struct choices *choices, uint16_t port)
{
    const struct loan *loan = listeners_loan(choices);
    for (size_t i = 0; loan && i < loan->port_count; i++)
        if (loan->ports[i] == port)
            return true;
    return false;
}
