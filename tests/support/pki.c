#include "support/pki.h"

#include <dirent.h>
#include <openssl/ocsp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/pki/save.h"

enum {
    DAY = 24 * 60 * 60
};

struct pki_owned {
    struct pki_owned *next;
    void *memory;
    struct credential *credential;
};

static void require(bool ok, const char *cause)
{
    if (ok)
        return;
    fprintf(stderr, "pki: %s\n", cause);
    abort();
}

static void own(struct pki *pki, void *memory, struct credential *credential)
{
    struct pki_owned *owned = malloc(sizeof *owned);
    require(owned && (memory || credential), "out of memory");
    *owned = (struct pki_owned){pki->owned, memory, credential};
    pki->owned = owned;
}

static char *join(struct pki *pki, const char *first, const char *between, const char *last)
{
    char *text = NULL;
    require(asprintf(&text, "%s%s%s", first, between, last) >= 0, "out of memory");
    own(pki, text, NULL);
    return text;
}

static char *copy_or(struct pki *pki, const char *text, const char *fallback)
{
    return join(pki, text ? text : fallback, "", "");
}

static char **split(struct pki *pki, char *list, size_t *count)
{
    char **words = calloc(strlen(list) + 1, sizeof *words);
    own(pki, words, NULL);
    char *rest = NULL;
    *count = 0;
    for (char *word = strtok_r(list, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        words[(*count)++] = word;
    return words;
}

struct span pki_staple(struct pki *pki, const struct credential *subject, int status, long lifetime,
                       uint8_t der[STAPLE_MAX])
{
    X509 *ca = pki->ca->identity->leaf;
    OCSP_BASICRESP *basic = OCSP_BASICRESP_new();
    OCSP_CERTID *id = OCSP_cert_to_id(EVP_sha256(), subject->identity->leaf, ca);
    ASN1_TIME *now = X509_gmtime_adj(NULL, 0), *next = X509_gmtime_adj(NULL, lifetime);
    require(OCSP_basic_add1_status(basic, id, status, 0, now, now, lifetime ? next : NULL) &&
                OCSP_basic_sign(basic, ca, pki->ca->key, EVP_sha256(), NULL, OCSP_NOCERTS),
            "cannot make an OCSP response");
    OCSP_RESPONSE *response = OCSP_response_create(OCSP_RESPONSE_STATUS_SUCCESSFUL, basic);
    uint8_t *end = der;
    int len = i2d_OCSP_RESPONSE(response, &end);
    OCSP_RESPONSE_free(response);
    OCSP_BASICRESP_free(basic);
    OCSP_CERTID_free(id);
    ASN1_TIME_free(now);
    ASN1_TIME_free(next);
    return span_of(der, (size_t)len);
}

const char *pki_path(struct pki *pki, const char *file)
{
    return join(pki, pki->folder, "/", file);
}

const char *pki_write(struct pki *pki, const char *file, struct span contents)
{
    const char *path = pki_path(pki, file);
    FILE *stream = fopen(path, "wb");
    require(stream, path);
    require(!contents.len || fwrite(contents.data, contents.len, 1, stream) == 1, path);
    require(fclose(stream) == 0, path);
    return path;
}

static struct grant grant_of(struct pki *pki, const struct pki_order *order)
{
    struct grant grant = {.service = copy_or(pki, order->service, ""),
                          .url = copy_or(pki, order->url, "")};
    grant.origins = split(pki, copy_or(pki, order->origins, "*"), &grant.origin_count);
    grant.permissions = split(pki, copy_or(pki, order->permissions, ""), &grant.permission_count);
    return grant;
}

struct credential *pki_issue(struct pki *pki, struct pki_order order)
{
    struct error error = {0};
    struct grant grant = grant_of(pki, &order);
    time_t now = time(NULL);
    time_t usual_end = order.expired ? now - DAY / 2 : now + 30 * DAY;
    struct cert_order full = {
        .kind = order.kind,
        .names = &order.names,
        .name_count = 1,
        .grant = order.kind == CERT_MIDDLEBOX ? &grant : NULL,
        .not_before = order.not_before ? order.not_before : now - DAY,
        .not_after = order.not_after ? order.not_after : usual_end,
        .key = issue_key(order.key_type, &error),
    };
    require(full.key, error.message);
    if (order.kind == CERT_SERVER)
        full.names = (const char **)split(pki, copy_or(pki, order.names, ""), &full.name_count);

    struct identity *identity =
        issue_certificate(&full, order.issuer ? order.issuer : pki->ca, &error);
    require(identity, error.message);
    if (order.file) {
        const char *prefix = pki_path(pki, order.file);
        require(save_pair(identity, join(pki, prefix, ".", "pem"), full.key,
                          join(pki, prefix, ".", "key"), &error),
                error.message);
    }
    struct credential *credential = credential_new(identity, full.key, &error);
    require(credential, error.message);
    own(pki, NULL, credential);
    return credential;
}

struct credential *pki_server(struct pki *pki, const char *names)
{
    return pki_issue(pki, (struct pki_order){.kind = CERT_SERVER, .names = names});
}

struct credential *pki_client(struct pki *pki, const char *name)
{
    return pki_issue(pki, (struct pki_order){.kind = CERT_CLIENT, .names = name});
}

struct credential *pki_middlebox(struct pki *pki, const char *name, const char *permissions)
{
    return pki_issue(
        pki, (struct pki_order){.kind = CERT_MIDDLEBOX, .names = name, .permissions = permissions});
}

struct pki *pki_new(void)
{
    struct pki *pki = calloc(1, sizeof *pki);
    require(pki, "out of memory");
    const char *temporary = getenv("TMPDIR");
    pki->folder = mkdtemp(join(pki, temporary ? temporary : "/tmp", "/", "hopseal-pki-XXXXXX"));
    require(pki->folder, "cannot make a temporary folder");
    pki->ca = pki_issue(pki, (struct pki_order){.kind = CERT_CA, .names = "Test CA", .file = "ca"});
    struct error error = {0};
    pki->anchors = anchors_load(pki_path(pki, "ca.pem"), &error);
    require(pki->anchors, error.message);
    return pki;
}

void pki_free(struct pki *pki)
{
    DIR *folder = opendir(pki->folder);
    require(folder, pki->folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    rmdir(pki->folder);

    anchors_free(pki->anchors);
    while (pki->owned) {
        struct pki_owned *owned = pki->owned;
        pki->owned = owned->next;
        free(owned->memory);
        credential_free(owned->credential);
        free(owned);
    }
    free(pki);
}

int pki_setup(void **state)
{
    *state = pki_new();
    return 0;
}

int pki_teardown(void **state)
{
    pki_free(*state);
    return 0;
}
