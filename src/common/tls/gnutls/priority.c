#include "common/tls/gnutls/priority.h"

#include "common/tls/catalog.h"

struct parts {
    gnutls_kx_algorithm_t exchange; /* unknown in TLS 1.3 */
    gnutls_cipher_algorithm_t cipher;
    gnutls_mac_algorithm_t mac;
};

/* The suite at this place in GnuTLS's list, or 0 past its end. */
static uint16_t suite_at(size_t index, struct parts *parts)
{
    unsigned char id[2];
    if (!gnu.cipher_suite_info(index, id, &parts->exchange, &parts->cipher, &parts->mac, NULL))
        return 0;
    return (uint16_t)(id[0] << 8 | id[1]);
}

/* Zeros for a suite that GnuTLS lacks. */
static struct parts parts_of(uint16_t wanted)
{
    struct parts parts;
    for (uint16_t i = 0, suite; (suite = suite_at(i, &parts)); i++)
        if (suite == wanted)
            return parts;
    return (struct parts){0};
}

bool gnu_has_suite(uint16_t suite)
{
    return parts_of(suite).cipher != GNUTLS_CIPHER_UNKNOWN;
}

/* GnuTLS knows the NIST curves by their SEC names, which are the last of their aliases. */
static gnutls_group_t group_of(uint16_t id)
{
    const struct group *group = group_by_id(id);
    const char *name = group->name;
    for (size_t i = 0; i < COUNT_OF(group->aliases) && group->aliases[i]; i++)
        name = group->aliases[i];
    return gnu.group_get_id(name);
}

bool gnu_has_group(uint16_t group)
{
    return group_of(group) != GNUTLS_GROUP_INVALID;
}

static bool has_version(const struct suite_order *order, uint16_t version)
{
    for (size_t i = 0; i < order->count; i++)
        if (suite_version(order->suites[i]) == version)
            return true;
    return false;
}

/* Whether GnuTLS would put `suite` together from the parts of those in `order`. */
static bool is_made_of(uint16_t suite, struct parts parts, const struct suite_order *order,
                       const struct parts *all)
{
    bool exchange = suite_version(suite) == TLS_1_3;
    bool cipher = false;
    bool mac = false;
    for (size_t i = 0; i < order->count; i++) {
        exchange |= all[i].exchange == parts.exchange;
        cipher |= all[i].cipher == parts.cipher;
        mac |= all[i].mac == parts.mac;
    }
    return exchange && cipher && mac && has_version(order, suite_version(suite));
}

static bool stays_within(const struct suite_order *order, const struct parts *all,
                         const struct suite_order *allowed)
{
    struct parts parts;
    for (uint16_t i = 0, suite; (suite = suite_at(i, &parts)); i++)
        if (is_made_of(suite, parts, order, all) &&
            !numbers_hold(allowed->suites, allowed->count, suite))
            return false;
    return true;
}

void gnu_narrow_offer(struct suite_order *order)
{
    const struct suite_order allowed = *order;
    struct parts all[POLICY_SUITES_MAX];
    order->count = 0;
    for (size_t i = 0; i < allowed.count; i++) {
        all[order->count] = parts_of(allowed.suites[i]);
        order->suites[order->count++] = allowed.suites[i];
        if (!stays_within(order, all, &allowed))
            order->count--;
    }
}

void gnu_priority_write(struct buf *out, const struct suite_order *order,
                        const struct tls_policy *policy, bool is_client)
{
    buf_put_text(out, "NONE:%SERVER_PRECEDENCE:+COMP-NULL:+CTYPE-X509:+SIGN-ALL"
                      ":-SIGN-RSA-SHA1:-SIGN-ECDSA-SHA1");
    /* A server never renegotiates, and would turn away a client that offers only TLS 1.3 and so,
     * like a current OpenSSL, does not mention RFC 5746. */
    buf_put_text(out, is_client ? ":%SAFE_RENEGOTIATION" : "");
    buf_put_text(out, has_version(order, TLS_1_3) ? ":+VERS-TLS1.3" : "");
    buf_put_text(out, has_version(order, TLS_1_2) ? ":+VERS-TLS1.2" : "");
    for (size_t i = 0; i < order->count; i++) {
        struct parts parts = parts_of(order->suites[i]);
        buf_printf(out, ":+%s:+%s", gnu.cipher_get_name(parts.cipher), gnu.mac_get_name(parts.mac));
        if (suite_version(order->suites[i]) == TLS_1_2)
            buf_printf(out, ":+%s", gnu.kx_get_name(parts.exchange));
    }
    for (size_t i = 0; i < policy->group_count; i++)
        buf_printf(out, ":+GROUP-%s", gnu.group_get_name(group_of(policy->groups[i])));
    buf_put_uint(out, 1, 0);
}

bool gnu_params_read(gnutls_session_t session, const struct suite_order *order,
                     struct tls_params *params)
{
    params->version = gnu.protocol_get_version(session) == GNUTLS_TLS1_3 ? TLS_1_3 : TLS_1_2;
    const char *name = gnu.group_get_name(gnu.group_get(session));
    const struct group *group = name ? group_by_name(span_text(name)) : NULL;
    params->group = group ? group->id : 0;
    for (size_t i = 0; i < order->count; i++) {
        struct parts parts = parts_of(order->suites[i]);
        if (suite_version(order->suites[i]) == params->version &&
            parts.cipher == gnu.cipher_get(session) && parts.mac == gnu.mac_get(session) &&
            (params->version == TLS_1_3 || parts.exchange == gnu.kx_get(session))) {
            params->suite = order->suites[i];
            return true;
        }
    }
    return false;
}
