/* Revocation lists. They are apart from pki.h because making one takes the middlebox's code. */
#pragma once

#include "support/pki.h"

/* Writes ca.crl, which revokes nothing, in the folder, and returns its path. */
const char *crl_for_one_day(struct pki *pki);
