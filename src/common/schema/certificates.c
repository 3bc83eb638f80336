#include "common/schema/certificates.h"
#include "common/config/files.h"

#include "common/pki/revocation.h"
#include "common/pki/system_anchors.h"

static void release_anchors(void *anchors)
{
    anchors_free(anchors);
}

static void release_crls(void *lists)
{
    crls_free(lists);
}

static void release_credential(void *credential)
{
    credential_free(credential);
}

static void *own(struct node node, void *object, void (*release)(void *), const struct error *error)
{
    if (!object)
        node_fail(node, "%s", error->message);
    return config_own(node.config, object, release);
}

static STACK_OF(X509_CRL) * load_crls(struct node list)
{
    STACK_OF(X509_CRL) *lists = NULL;
    struct error error = {0};
    if (node_count(list) == 0)
        node_fail_named(list, "crl is empty; list at least one file, or leave it out");
    for (size_t i = 0; config_ok(list.config) && i < node_count(list); i++) {
        const char *file = node_path(node_at(list, i));
        if (file && !crls_load(&lists, file, &error))
            node_fail(node_at(list, i), "%s", error.message);
    }
    for (int i = 0; config_ok(list.config) && i < sk_X509_CRL_num(lists); i++)
        if (!crl_check_current(sk_X509_CRL_value(lists, i), time(NULL), CHECK_CONFIG, &error))
            node_fail(list, "%s", error.message);
    return config_own(list.config, lists, release_crls);
}

/* `key` stands for the files in `crl`. */
static void add_crls(struct anchors *anchors, struct node crl, struct span key)
{
    STACK_OF(X509_CRL) *lists = config_shared(crl.config, key);
    if (!lists)
        lists = config_share(crl.config, key, load_crls(crl));
    struct error error = {0};
    if (config_ok(crl.config) && !anchors_add_crls(anchors, lists, false, &error))
        node_fail(crl, "%s", error.message);
}

static void put_path(struct buf *key, const char *kind, const char *path)
{
    buf_put_text(key, kind);
    buf_put_block(key, 4, span_text(path ? path : ""));
}

/* The system's if `path` is absent. */
static struct anchors *read_anchors(struct node path, struct node crl)
{
    struct config *config = path.config;
    const char *file = node_path(path);
    struct buf key = {0};
    put_path(&key, "anchors", file);
    size_t crl_start = buf_len(&key);
    put_path(&key, node_present(crl) ? "lists" : "none", NULL);
    for (size_t i = 0; i < node_count(crl); i++)
        put_path(&key, "crl", node_path(node_at(crl, i)));
    if (key.failed)
        node_fail(path, "out of memory");

    struct anchors *anchors = config_shared(config, buf_span(&key));
    if (!anchors && config_ok(config)) {
        struct error error = {0};
        anchors = file ? anchors_load(file, &error) : anchors_system(&error);
        anchors = config_share(config, buf_span(&key), own(path, anchors, release_anchors, &error));
        if (anchors && node_present(crl))
            add_crls(anchors, crl, span_after(buf_span(&key), crl_start));
    }
    buf_clear(&key);
    return config_ok(config) ? anchors : NULL;
}

struct anchors *node_anchors_or_system(struct node path)
{
    return read_anchors(path, (struct node){.config = path.config});
}

struct anchors *scope_anchors(struct node mapping, const char *key)
{
    return node_present(node_get(mapping, key)) ? scope_anchors_or_system(mapping, key) : NULL;
}

struct anchors *scope_anchors_or_system(struct node mapping, const char *key)
{
    return read_anchors(node_get(mapping, key), node_get(mapping, "crl"));
}

void scope_check_crl(struct node mapping, struct anchors *const *stores, size_t count)
{
    struct node crl = node_get(mapping, "crl");
    bool used = !node_present(crl);
    for (size_t i = 0; i < count; i++)
        used |= anchors_require_crls(stores[i]);
    if (!used)
        node_fail_named(crl,
                        "crl holds no list from a CA that is trusted here; an intermediate CA's "
                        "list needs its root's beside it");
}

void node_staple(struct node path, struct credential *credential)
{
    const char *file = node_path(path);
    struct error error = {0};
    if (!file || !config_ok(path.config))
        return;
    if (!credential)
        node_fail_named(path, "%s needs a certificate beside it", path.key);
    else if (!credential_load_staple(credential, file, &error))
        node_fail(path, "%s", error.message);
}

static void note_expiry(struct config *config, const char *path, const struct identity *identity)
{
    struct config_file *file = config_files(config);
    while (file && file->path != path)
        file = file->earlier;
    struct tm parts;
    if (file && ASN1_TIME_to_tm(X509_get0_notAfter(identity->leaf), &parts)) {
        file->subject = identity->name;
        file->expires = timegm(&parts);
    }
}

struct credential *node_credential(struct node cert_path, struct node key_path)
{
    if (node_present(cert_path) != node_present(key_path)) {
        struct node given = node_present(cert_path) ? cert_path : key_path;
        struct node missing = node_present(cert_path) ? key_path : cert_path;
        node_fail_named(given, "\"%s\" needs \"%s\" beside it", given.key, missing.key);
        return NULL;
    }
    const char *cert_file = node_path(cert_path);
    const char *key_file = node_path(key_path);
    if (!cert_file || !key_file || !config_ok(cert_path.config))
        return NULL;

    /* The certificate is read alone first, so that an error points at the file that has it. */
    struct error error = {0};
    struct identity *identity = identity_load(cert_file, &error);
    struct node culprit = identity ? key_path : cert_path;
    struct credential *credential = identity ? credential_load(cert_file, key_file, &error) : NULL;
    identity_release(identity);
    if (credential)
        note_expiry(cert_path.config, cert_file, credential->identity);
    return own(culprit, credential, release_credential, &error);
}

struct credential *node_origin_credential(struct node cert_path, struct node key_path)
{
    struct credential *credential = node_credential(cert_path, key_path);
    if (credential && credential->identity->grant)
        node_fail(cert_path, "this is a middlebox's certificate; use one from `cert server`");
    return credential;
}

struct credential *node_server_credential(struct node mapping)
{
    struct credential *credential =
        node_origin_credential(node_require(mapping, "cert"), node_require(mapping, "key"));
    node_staple(node_get(mapping, "ocsp"), credential);
    return credential;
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
