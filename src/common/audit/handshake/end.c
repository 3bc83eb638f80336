#include "common/audit/handshake/end.h"

bool handshake_end_start(struct handshake_end *end, enum statement_form form,
                         const struct ephemeral *ephemeral, const char *origin,
                         const struct hearsay *stock, struct error *error)
{
    bool at_client = form == FORM_CONFIRM;
    end->own.form = form;
    end->own.role = at_client ? ROLE_CLIENT : ROLE_SERVER;
    end->own.abilities = OWN_ABILITIES;
    end->path = path_new(origin);
    if (!end->path)
        return fail_memory(error);
    if (stock) {
        struct hearsay *kept = at_client ? &end->path->before : &end->path->beyond;
        *kept = (struct hearsay){.present = true, .segment = stock->segment};
        if (stock->identity) {
            kept->identity = identity_hold(stock->identity);
            end->own.stock_chain = kept->identity->chain;
        }
        end->own.stock_staple = stock->staple;
        end->own.role = ROLE_GATEWAY;
        *(at_client ? &end->own.client_side : &end->own.server_side) = stock->segment;
    }
    end->key = share_new(ephemeral->key, end->own.share, error);
    return end->key;
}

bool handshake_end_is_fresh(const struct handshake_end *end, struct error *error)
{
    return end->key || fail(error, CHECK_INTERNAL, "a handshake cannot finish twice");
}

bool handshake_end_derive(const struct handshake_end *end, const struct path_check *checker,
                          struct keyring *keys)
{
    keys->position = checker->self;
    for (size_t i = 1; i + 1 < end->path->count; i++) {
        const struct statement *middlebox = statement_at(checker, i);
        struct pair_keys wanted = {0};
        *(checker->self == 0 ? &wanted.response : &wanted.request) = keys->receive[i];
        if (!pair_keys_derive(end->key, middlebox->share, &middlebox->transcript, wanted,
                              CHECK_ATTESTATION, checker->error))
            return path_check_blame(checker, i);
    }
    return true;
}

bool handshake_end_finish(struct handshake_end *end, bool ok, struct keyring *keys,
                          struct error *error)
{
    if (!ok)
        excuse_if_starved(error);
    EVP_PKEY_free(end->key);
    end->key = NULL;
    if (!ok)
        keyring_wipe(keys);
    return ok;
}

void handshake_end_clear(struct handshake_end *end)
{
    EVP_PKEY_free(end->key);
    path_release(end->path);
}
