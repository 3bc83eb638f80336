#include "client/policy/delegation.h"

static struct key_files read_key(struct node mapping)
{
    return (struct key_files){node_path(node_require(mapping, "cert")),
                              node_path(node_require(mapping, "key"))};
}

const struct delegation *delegation_read(struct node mapping)
{
    struct config *config = mapping.config;
    struct delegation *delegation = config_alloc(config, 1, sizeof *delegation);
    if (!delegation)
        return NULL;
    /* Whoever can run a program can also load code into it, so a path alone lends to everyone. */
    struct node users = node_require(mapping, "users"), ports = node_get(mapping, "ports");
    delegation->users = config_alloc(config, node_count(users), sizeof *delegation->users);
    for (size_t i = 0; delegation->users && i < node_count(users); i++)
        delegation->users[delegation->user_count++] = node_text(node_at(users, i), "");
    delegation->ports = config_alloc(config, node_count(ports), sizeof *delegation->ports);
    for (size_t i = 0; delegation->ports && i < node_count(ports); i++)
        delegation->ports[delegation->port_count++] =
            (uint16_t)node_number(node_at(ports, i), 1, UINT16_MAX, 1);

    struct node keys = node_get(mapping, "server-keys"), own = node_get(mapping, "client-key");
    if (node_count(keys) > DELEGATION_KEYS_MAX)
        node_fail(keys, "there are more than %d", DELEGATION_KEYS_MAX);
    for (size_t i = 0; i < node_count(keys) && i < DELEGATION_KEYS_MAX; i++)
        delegation->server_keys[delegation->server_key_count++] = read_key(node_at(keys, i));
    if (node_present(own))
        delegation->client_key = read_key(own);
    return config_ok(config) ? delegation : NULL;
}

void delegation_describe(const struct delegation *delegation, struct buf *out)
{
    for (size_t i = 0; i < delegation->port_count; i++)
        buf_printf(out, "port %u, ", delegation->ports[i]);
    for (size_t i = 0; i < delegation->server_key_count; i++)
        buf_printf(out, "server key %s, ", delegation->server_keys[i].key);
    if (delegation->client_key.key)
        buf_printf(out, "client key %s, ", delegation->client_key.key);
    buf_put_text(out, delegation->user_count ? "to" : "to no user");
    for (size_t i = 0; i < delegation->user_count; i++)
        buf_printf(out, " %s", delegation->users[i]);
}
