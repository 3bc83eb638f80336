#include "client/policy/delegation.h"

static struct key_files read_key(struct node mapping)
{
    return (struct key_files){node_path(node_require(mapping, "cert")),
                              node_path(node_require(mapping, "key"))};
}

const struct loan *loan_read(struct node mapping)
{
    struct config *config = mapping.config;
    struct loan *loan = config_alloc(config, 1, sizeof *loan);
    if (!loan)
        return NULL;
    /* Whoever can run a program can also load code into it, so a path alone lends to everyone. */
    struct node users = node_require(mapping, "users"), ports = node_get(mapping, "ports");
    loan->users = config_alloc(config, node_count(users), sizeof *loan->users);
    for (size_t i = 0; loan->users && i < node_count(users); i++)
        loan->users[loan->user_count++] = node_text(node_at(users, i), "");
    loan->ports = config_alloc(config, node_count(ports), sizeof *loan->ports);
    for (size_t i = 0; loan->ports && i < node_count(ports); i++)
        loan->ports[loan->port_count++] =
            (uint16_t)node_number(node_at(ports, i), 1, UINT16_MAX, 1);

    struct node keys = node_get(mapping, "server-keys"), own = node_get(mapping, "client-key");
    if (node_count(keys) > LOAN_KEYS_MAX)
        node_fail(keys, "there are more than %d", LOAN_KEYS_MAX);
    for (size_t i = 0; i < node_count(keys) && i < LOAN_KEYS_MAX; i++)
        loan->server_keys[loan->server_key_count++] = read_key(node_at(keys, i));
    if (node_present(own))
        loan->client_key = read_key(own);
    return config_ok(config) ? loan : NULL;
}

void loan_describe(const struct loan *loan, struct buf *out)
{
    for (size_t i = 0; i < loan->port_count; i++)
        buf_printf(out, "port %u, ", loan->ports[i]);
    for (size_t i = 0; i < loan->server_key_count; i++)
        buf_printf(out, "server key %s, ", loan->server_keys[i].key);
    if (loan->client_key.key)
        buf_printf(out, "client key %s, ", loan->client_key.key);
    buf_put_text(out, loan->user_count ? "to" : "to no user");
    for (size_t i = 0; i < loan->user_count; i++)
        buf_printf(out, " %s", loan->users[i]);
}
