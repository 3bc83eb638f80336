/* PEM, as people save it. */
#include "common/pki/pem_text.h"

#include <stdlib.h>

#include "fuzz/harness/fuzz.h"

void fuzz_start(void)
{
    fuzz_seed_literal(0,
                      "\xef\xbb\xbfnote\r\n-----BEGIN A-----\r\n  MAMC AQE=\r\n-----END A-----\r\n"
                      "-----BEGIN B-----\nProc-Type: 4,ENCRYPTED\n\nAAAA\n-----END B-----");
    fuzz_seed_literal(0, "\xff\xfe-\0-\0-\0-\0-\0B\0E\0G\0I\0N\0 \0A\0-\0-\0-\0-\0-\0\n\0");
    fuzz_seed_literal(0, "\x30\x82\0\3\2\1\1\x30\3\2\1\1");
}

void fuzz_run(struct span input)
{
    fuzz_choice(&input);
    if (!input.len)
        return;
    uint8_t *bytes = malloc(input.len);
    assert_non_null(bytes);
    memcpy(bytes, input.data, input.len);
    struct pem_text pem = pem_text_of(bytes, input.len);
    struct pem_text_block block;
    struct error error;
    enum pem_text_result result;
    while ((result = pem_text_next(&pem, &block, &error)) == PEM_TEXT_BLOCK)
        assert_true(!block.der.len || (block.der.data >= bytes &&
                                       block.der.data + block.der.len <= bytes + input.len));
    if (result == PEM_TEXT_DAMAGED)
        fuzz_check_error(&error);
    free(bytes);
}
