/* Notices, and the framing that they share with the other messages. */
#include "common/audit/handshake/notice.h"

#include "common/audit/handshake/message.h"
#include "fuzz/harness/fuzz.h"

void fuzz_start(void)
{
    struct buf out = {0};
    notice_write(
        &out,
        &(struct error){.check = CHECK_CONNECT, .suspects = 2, .message = "caf\xc3\xa9 is down"},
        "m.test");
    fuzz_seed(0, buf_span(&out));
    buf_clear(&out);
}

void fuzz_run(struct span input)
{
    enum message_type expected = fuzz_choice(&input) & 1 ? MESSAGE_CONFIRM : MESSAGE_ATTESTATIONS;
    struct error error, passed_on;
    size_t len = 0;
    if (message_scan(input, expected, &len, &error) == SCAN_REFUSED)
        assert_non_null(check_name(error.check));
    assert_true(len <= input.len);
    if (!notice_read(input, &error))
        return;
    assert_true(error.reporter[0]);
    struct buf again = {0};
    notice_write(&again, &error, "relay");
    assert_true(notice_read(buf_span(&again), &passed_on));
    assert_int_equal(passed_on.check, error.check);
    assert_string_equal(passed_on.reporter, error.reporter);
    assert_string_equal(passed_on.message, error.message);
    fuzz_check_error(&passed_on);
    buf_clear(&again);
}
