/* hopseal-middlebox cert: a small certificate authority. */
#pragma once

#include "middlebox/cert/options.h"

/* `argv[0]` is "cert". Returns the exit status. */
int cert_main(int argc, char **argv);

/* Prints each certificate in the file, or else each CRL, to standard output in order. Fails with
 * CHECK_CONFIG if the file cannot be read, or if the programs would refuse to parse one. */
MUST_CHECK bool cert_show(const char *path, struct error *error);

/* Replaces the CA's list at `path`, or starts it, with the options' certificate added if they name
 * one. Runs for one CA take turns, by a lock on `key_path`. On failure the list is as it was. */
MUST_CHECK bool cert_revoke(const struct cert_options *options, const struct credential *ca,
                            const char *key_path, const char *path, struct error *error);
