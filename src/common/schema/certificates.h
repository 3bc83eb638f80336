/* Certificates named in a configuration file. The config owns what these return. They return NULL
 * if the key is absent, or after recording an error at the right node. */
#pragma once

#include "common/config/config.h"
#include "common/pki/clients.h"
#include "common/pki/credential.h"

enum {
    CA_FILES_MAX = 100 /* in one list */
};

/* From the file or the list of them in the mapping's `key`, under the mapping's `crl`. The second
 * gives the system's if the key is absent. Equal files give the same anchors, so they are not to be
 * changed. */
struct anchors *scope_anchors(struct node mapping, const char *key);
struct anchors *scope_anchors_or_system(struct node mapping, const char *key);

/* Has the section be read again when the anchors of scope_anchors() are renewed, for a reader that
 * makes something from what they say. */
void scope_follow_anchors(struct node mapping, const char *key);

/* Refuses a `crl` that bears on none of the mapping's trust stores, which may be NULL. */
void scope_check_crl(struct node mapping, struct anchors *const *stores, size_t count);

/* A client's. One of the two without the other is an error. */
struct credential *node_credential(struct node cert_path, struct node key_path);

/* For a side that accepts, from the mapping's `cert`, `key` and `ocsp`. Each may be a list, with
 * one item for each type of key. A server's `cert` and `key` are required. */
struct credential *node_server_credential(struct node mapping);
struct credential *node_middlebox_credential(struct node mapping);

/* The same from `site-cert`, `site-key` and `site-ocsp`. */
struct credential *node_site_credential(struct node mapping);

/* Reads `client-ca`, `client-auth`, `client-names` and `crl` from the mapping. */
void client_policy_read(struct node mapping, struct client_policy *policy);
