/* The attestations, as a client and a middlebox take them. */
#include "common/audit/handshake/message.h"
#include "fuzz/harness/fuzz.h"
#include "fuzz/harness/handshake.h"

void fuzz_start(void)
{
    for (unsigned kind = 0; kind < PATH_KINDS; kind++)
        fuzz_seed(kind,
                  span_after(buf_span(&honest_path(kind)->attestations), MESSAGE_HEADER_SIZE));
}

void fuzz_run(struct span input)
{
    unsigned kind = fuzz_choice(&input) % PATH_KINDS;
    struct parties parties = fresh_path(kind);
    assert_true(parties_greet(&parties));
    buf_put_uint(&parties.attestations, 1, MESSAGE_ATTESTATIONS);
    buf_put_block(&parties.attestations, 3, input);

    bool ok = parties_confirm(&parties);
    check_outcome(ok, client_handshake_path(parties.client), &parties.error);
    /* The keys depend on every body, so only a signature can have changed. */
    if (ok)
        assert_memory_equal(parties.client_keys.send, honest_path(kind)->client_keys.send,
                            sizeof parties.client_keys.send);
    else
        assert_int_equal(buf_len(&parties.confirm), 0);

    if (parties.last > 1 && !parties_attest_at(&parties, 1))
        fuzz_check_error(&parties.error);
    parties_clear(&parties);
}
