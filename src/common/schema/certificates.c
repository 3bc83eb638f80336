#include "common/schema/certificates.h"

#include "common/config/section.h"
#include "common/pki/pem.h"
#include "common/pki/revocation.h"
#include "common/pki/system_anchors.h"
#include "common/schema/expiry.h"

static void release_anchors(void *anchors)
{
    anchors_free(anchors);
}

static void add_crl_file(STACK_OF(X509_CRL) * *lists, struct node path)
{
    const char *file = node_path(path);
    STACK_OF(X509_CRL) *own = NULL;
    struct error error = {0};
    if (file && crls_load(&own, file, &error) && crls_merge(lists, own, &error))
        expiry_note_crls(path.config, file, own);
    else if (file)
        node_fail(path, "%s", error.message);
    crls_free(own);
}

static void add_crls(struct anchors *anchors, struct node list)
{
    STACK_OF(X509_CRL) *lists = NULL;
    struct error error = {0};
    if (node_count(list) == 0)
        node_fail_named(list, "crl is empty; list at least one file, or leave it out");
    for (size_t i = 0; config_ok(list.config) && i < node_count(list); i++)
        add_crl_file(&lists, node_at(list, i));
    /* In a renewal, crls_load() has done this for the lists that are new. */
    for (int i = 0; !renewable_is_renewing() && i < sk_X509_CRL_num(lists); i++)
        if (!crl_check_current(sk_X509_CRL_value(lists, i), time(NULL), CHECK_CONFIG, &error))
            node_fail(list, "%s", error.message);
    if (config_ok(list.config) && !anchors_add_crls(anchors, lists, false, &error))
        node_fail(list, "%s", error.message);
    crls_free(lists);
}

static void add_ca_file(struct anchors **anchors, struct node path)
{
    const char *file = node_path(path);
    struct error error = {0};
    if (!file)
        return;
    STACK_OF(X509) *cas = pem_load_certificates(file, &error);
    expiry_note_cas(path.config, file, cas);
    if (!anchors_take(anchors, file, cas, &error))
        node_fail(path, "%s", error.message);
}

/* The system's if `path` is absent. The caller frees them. */
static struct anchors *load_anchors(struct node path, struct node crl)
{
    struct anchors *anchors = NULL;
    struct error error = {0};
    if (config_ok(path.config) && !node_present(path) && !(anchors = anchors_system(&error)))
        node_fail(path, "%s", error.message);
    for (size_t i = 0; config_ok(path.config) && i < node_count(path); i++)
        add_ca_file(&anchors, node_at(path, i));
    if (config_ok(path.config) && node_present(crl))
        add_crls(anchors, crl);
    if (config_ok(path.config))
        return anchors;
    anchors_free(anchors);
    return NULL;
}

static void fail_unrelated(struct node crl)
{
    node_fail_named(crl, "crl holds no list from a CA that is trusted here; an intermediate CA's "
                         "list needs its root's beside it");
}

/* The anchors from one set of files, which all that name that set share. Inside a section they are
 * renewed in place, so a new CRL costs the same however many sites use it. */
struct trust_store {
    struct node path, crl;
    struct anchors *anchors;
    struct section *section; /* NULL outside one */
};

static const void *renew_store(struct node node, void *context)
{
    const struct trust_store *store = context;
    struct node path = store->path, crl = store->crl;
    path.config = crl.config = node.config;
    struct anchors *latest = load_anchors(path, crl);
    /* Another CA's list, saved by mistake, would bring every revoked certificate back. */
    if (latest && anchors_require_crls(store->anchors) && !anchors_require_crls(latest))
        fail_unrelated(crl);
    if (config_ok(node.config))
        anchors_renew(store->anchors, latest);
    else
        anchors_free(latest);
    return store; /* for an edition, which lists when these files expire */
}

static struct trust_store *store_new(struct node path, struct node crl)
{
    struct config *whole = config_whole(path.config);
    struct trust_store *store = config_alloc(whole, 1, sizeof *store);
    struct error ignored;
    if (!store)
        return NULL;
    *store = (struct trust_store){.path = path, .crl = crl};
    bool renews = whole != path.config;
    store->anchors = config_own(
        whole, renews ? anchors_renewable(&ignored) : load_anchors(path, crl), release_anchors);
    if (store->anchors && renews)
        store->section = node_section(path, renew_store, store);
    return store->anchors ? store : NULL;
}

static void put_path(struct buf *key, const char *kind, const char *path)
{
    buf_put_text(key, kind);
    buf_put_block(key, 4, span_text(path ? path : ""));
}

static const struct trust_store *read_store(struct node path, struct node crl)
{
    struct config *whole = config_whole(path.config);
    struct buf key = {0};
    if (node_present(path) && !node_count(path))
        node_fail_named(path, "%s is empty; list at least one file, or leave it out", path.key);
    if (node_count(path) > CA_FILES_MAX)
        node_fail_named(path, "%s lists more than %d files; put the CAs in one", path.key,
                        CA_FILES_MAX);
    for (size_t i = 0; config_ok(path.config) && i < node_count(path); i++)
        put_path(&key, "anchors", node_path(node_at(path, i)));
    put_path(&key, node_present(crl) ? "lists" : "none", NULL);
    for (size_t i = 0; i < node_count(crl); i++)
        put_path(&key, "crl", node_path(node_at(crl, i)));
    const struct trust_store *store = key.failed ? NULL : config_shared(whole, buf_span(&key));
    if (!store && !key.failed && config_ok(path.config))
        store = config_share(whole, buf_span(&key), store_new(path, crl));
    buf_clear(&key);
    if (!store)
        node_fail(path, "out of memory");
    else if (store->section)
        node_uses(path, store->section);
    return config_ok(path.config) ? store : NULL;
}

static struct anchors *anchors_of(const struct trust_store *store)
{
    return store ? store->anchors : NULL;
}

void scope_follow_anchors(struct node mapping, const char *key)
{
    if (!node_present(node_get(mapping, key)))
        return;
    const struct trust_store *store = read_store(node_get(mapping, key), node_get(mapping, "crl"));
    if (store && store->section)
        node_follows(mapping, store->section);
}

struct anchors *scope_anchors(struct node mapping, const char *key)
{
    return node_present(node_get(mapping, key)) ? scope_anchors_or_system(mapping, key) : NULL;
}

struct anchors *scope_anchors_or_system(struct node mapping, const char *key)
{
    return anchors_of(read_store(node_get(mapping, key), node_get(mapping, "crl")));
}

void scope_check_crl(struct node mapping, struct anchors *const *stores, size_t count)
{
    struct node crl = node_get(mapping, "crl");
    bool used = !node_present(crl);
    for (size_t i = 0; i < count; i++)
        used |= anchors_require_crls(stores[i]);
    if (!used)
        fail_unrelated(crl);
}

void client_policy_read(struct node mapping, struct client_policy *policy)
{
    static const char *const modes[] = {"require", "optional", NULL};
    struct node ca = node_get(mapping, "client-ca");
    struct node mode = node_get(mapping, "client-auth");
    struct node list = node_get(mapping, "client-names");
    if (!node_present(ca) && (node_present(mode) || node_present(list)))
        node_fail(node_present(mode) ? mode : list, "this needs client-ca beside it");
    if (node_present(list) && node_count(list) == 0)
        node_fail_named(list, "client-names is empty; list at least one, or leave it out");
    policy->anchors = scope_anchors(mapping, "client-ca");
    policy->optional = node_choice(mode, modes, 0);
    size_t count = node_count(list);
    const char **names = count ? config_alloc(mapping.config, count, sizeof *names) : NULL;
    for (size_t i = 0; names && i < count; i++)
        names[i] = node_text(node_at(list, i), "");
    policy->names = names;
    policy->name_count = names ? count : 0;
}
