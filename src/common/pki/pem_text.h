/* Finds the DER objects in a file's bytes: PEM as people save it, or bare DER. */
#pragma once

#include "common/base/error.h"

/* Reading rewrites the bytes in place, so that a key has no second copy to wipe. */
struct armour {
    uint8_t *next, *end;
    bool bare;
    unsigned line;
};

struct armour_block {
    struct span label; /* such as "CERTIFICATE"; empty for bare DER */
    struct span der;   /* empty if `encrypted` */
    bool encrypted;    /* it has the headers of a traditional encrypted key */
    unsigned line;
};

enum armour_result {
    ARMOUR_BLOCK,
    ARMOUR_END,
    ARMOUR_DAMAGED, /* with CHECK_CONFIG */
};

struct armour armour_of(uint8_t *bytes, size_t len);
enum armour_result armour_next(struct armour *armour, struct armour_block *block,
                               struct error *error);
