/* The path of a connection: who is on it and how each segment is protected. It is immutable once
 * the handshake has made it, reference-counted, and stays on one thread. */
#pragma once
#include "common/audit/params.h"
#include "common/audit/seals.h"
#include "common/base/part.h"
#include "common/pki/identity.h"

enum {
    MIDDLEBOXES_MAX = 16,
    PARTIES_MAX = MIDDLEBOXES_MAX + 2,
    LAYERS_MAX = 8, /* with the segment layer */
    EXTRA_LAYERS_MAX = LAYERS_MAX - 1,
    CHANNEL_ID_SIZE = 12,
};

enum verdict {
    VERDICT_PLAIN,   /* no channel: ordinary TLS, or cleartext on the `http` listener */
    VERDICT_PARTIAL, /* a gateway ends the channel for a stock peer */
    VERDICT_AUDITED,
};

/* The numbers are those on the wire. */
enum role {
    ROLE_CLIENT = 0,
    ROLE_SERVER = 1,
    ROLE_MIDDLEBOX = 2,
    ROLE_GATEWAY = 3,
};

enum trust {
    TRUST_NONE,     /* anonymous, ourselves, or not checked here */
    TRUST_ANCHOR,   /* chains to our own anchors */
    TRUST_VOUCHED,  /* at the server: the client accepted it */
    TRUST_ENDORSED, /* the server's attestation lists its key */
};

enum {
    FLAG_WITNESS = 1,
    FLAG_READ_ONLY = 2,
};

struct party {
    enum role role;
    enum trust trust;
    struct identity *identity; /* owned; NULL for a client without a certificate */
    bool required;             /* our policy names it */
    bool endorsed;             /* the server lists its key, under this very name */
    bool current;              /* it announced the current rules */
    time_t endorsed_until;     /* with TRUST_ENDORSED */
};

static inline bool party_is_intermediary(const struct party *party)
{
    return party->role == ROLE_MIDDLEBOX || party->role == ROLE_GATEWAY;
}

/* What a gateway says of the stock peer beyond it. */
struct hearsay {
    bool present;
    struct tls_params segment;
    struct identity *identity; /* owned; NULL for a client without a certificate */
    struct span staple;        /* only while a gateway attests: the stock server's */
};

struct layer_facts {
    bool outer;
    enum library library; /* at our end */
    struct tls_params params;
    struct identity *server, *client; /* owned; `client` may be NULL */
};

/* The layers that were built, outermost first. */
struct built_layers {
    struct layer_facts items[EXTRA_LAYERS_MAX];
    size_t count;
};

void built_layers_clear(struct built_layers *built);

struct findings;

struct path {
    unsigned references;
    enum verdict verdict;
    bool confirmed;     /* by a second path; set before any request runs */
    bool routes_differ; /* and that left from, or went to, another IP address than this one */
    char origin[NAME_SIZE];
    char dialled[HOST_PORT_TEXT_SIZE]; /* if we opened it: the first hop, with its port; else "" */
    unsigned flags;                    /* those of the hello and of the server, together */
    uint8_t id[CHANNEL_ID_SIZE];       /* of a channel whose handshake went well; no secret */
    size_t count; /* of parties: the channel's two ends, and the middleboxes between */
    size_t self;  /* on a channel: our own position */
    struct party parties[PARTIES_MAX];
    struct grant *capped[PARTIES_MAX];           /* owned; for a party that the server endorses */
    struct tls_params segments[PARTIES_MAX - 1]; /* segment i joins parties i and i + 1 */
    struct hearsay before, beyond;               /* before party 0, and beyond the last */
    struct built_layers layers; /* added as they are built, before any request runs in them */
    struct seals *seals;        /* owned; what the server's attestation lists, or NULL */
    struct findings *tunnel;    /* owned; on a channel: those of the tunnel around inner layers */
};

/* An empty path with one reference, or NULL for lack of memory. */
struct path *path_new(const char *origin);

/* The path of an ordinary TLS connection. It holds the identities, either of which may be NULL. */
struct path *path_plain(const char *origin, const struct tls_params *segment,
                        struct identity *client, struct identity *server);

struct path *path_hold(struct path *path);
void path_release(struct path *path); /* NULL is allowed */

/* The origin for the server, "client" for an anonymous client, else the certificate's name. A
 * middlebox is "unknown" if its certificate is unreadable, or to one that is not its neighbour. */
const char *path_party_name(const struct path *path, size_t position);

/* What a party may do: its certificate's grant, within the server's endorsement of it if there is
 * one. NULL unless it is a middlebox or a gateway. */
const struct grant *path_grant(const struct path *path, size_t position);

/* The same by its certificate alone, which is all that the party itself goes by. */
const struct grant *path_certified(const struct path *path, size_t position);

/* Whether the certificate of any middlebox between the ends has this permission. */
bool path_has_grant(const struct path *path, const char *permission);

/* The certificate of the client itself, verified end to end: that of the innermost layer that has
 * one. NULL if there is none. */
const struct identity *path_client(const struct path *path);

/* The origin's certificate on the segment layer, which beyond a gateway is hearsay. */
const struct identity *path_server(const struct path *path);

const char *verdict_name(enum verdict verdict);
const char *trust_name(enum trust trust); /* NULL for TRUST_NONE */

/* The parties through whom, or from whom, `position` receives in `direction`. The server is what
 * the client set out to reach, so it is left out; a gateway in its place is not. */
uint32_t path_senders(const struct path *path, size_t position, enum direction direction);

/* The position of the first middlebox or gateway that is not current; `count` if there is none. */
size_t path_find_outdated(const struct path *path);

/* The suspects of an error: positions `first` to `last`, both included. */
static inline uint32_t suspects_between(size_t first, size_t last)
{
    return first > last || last >= PARTIES_MAX ? 0 : (2U << last) - (1U << first);
}

static inline uint32_t suspect_at(size_t position)
{
    return suspects_between(position, position);
}
