/* What the segments and layers of a path have in common, so that one break would open several. */
#pragma once

#include "common/tls/layers/layers.h"

enum {
    DIVERSITY_MAX = 32, /* more than the segments and layers of any path */
};

enum trait {
    TRAIT_FAMILY,
    TRAIT_GROUP,
    TRAIT_SIGNATURE,
    TRAIT_HASH,
    TRAIT_LIBRARY,
    TRAIT_COUNT,
};

/* Start with a zeroed one, and add from the outside in. */
struct diversity {
    struct diversity_member {
        const char *kind; /* "outer", "segment" or "inner" */
        size_t number;
        const char *traits[TRAIT_COUNT]; /* NULL where it is not known */
    } members[DIVERSITY_MAX];
    size_t count;
};

/* `signer` is the accepting side's certificate, or NULL if it is not known. */
void diversity_add_segment(struct diversity *diversity, const struct tls_params *params,
                           const struct identity *signer);

/* Adds either the outer or the inner ones. */
void diversity_add_layers(struct diversity *diversity, const struct built_layers *layers,
                          bool outer);

/* Adds what a site would negotiate with peers on their defaults, over that many segments. */
void diversity_predict(struct diversity *diversity, const struct tls_policy *policy,
                       const struct credential *credential, size_t segments,
                       const struct layers *layers);

/* Appends a line for each thing shared, such as "hash SHA-256: segment 1, inner 2", or the line
 * "nothing". Each starts with `indent`. */
void diversity_write(struct buf *out, const struct diversity *diversity, const char *indent);
